// Package scripttest runs testscript files against the decant command and real servers.
package scripttest

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/internal/testserver"
)

// script is the state of one script.
type script struct {
	t      testing.TB
	target testserver.SQL
	source *mongo.Database
}

type scriptKey struct{}

// Run runs the scripts in dir. Each has an empty database at $TARGET, whose dialect's name is a true condition, a free $PORT,
// and the commands that are methods in this file. Setup may be nil.
func Run(t *testing.T, dir string, target testserver.SQLTarget, setup func(*testscript.Env) error) {
	binary := testserver.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			s := &script{t: env.T().(testing.TB)}
			s.target = target.New(s.t)
			s.target.DB.SetMaxIdleConns(0) // a connection would remember the columns from before a sync
			env.Values[scriptKey{}] = s
			env.Setenv("TARGET", s.target.Address)
			env.Setenv("PASSWORD", testserver.Password)
			env.Setenv("PORT", strconv.Itoa(testserver.Port(s.t)))
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			if setup != nil {
				return setup(env)
			}
			return nil
		},
		Condition: func(name string) (bool, error) { return name == string(target.Dialect), nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": command((*script).exits), "sql": command((*script).sql), "rows": command((*script).rows),
			"await": command((*script).await), "columns": command((*script).columns), "stored": command((*script).stored),
			"mongo": command((*script).mongo), "get": command((*script).get), "replace": command((*script).replace),
		},
	})
}

func command(run func(*script, *testscript.TestScript, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if err := run(ts.Value(scriptKey{}).(*script), ts, args); !negated {
			ts.Check(err)
		} else if err == nil {
			ts.Fatalf("unexpected success")
		}
	}
}

// exits CODE ARGUMENT... runs decant.
func (*script) exits(ts *testscript.TestScript, args []string) error {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec("decant", args[1:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else if err != nil {
		return err
	}
	if strconv.Itoa(code) != args[0] {
		return fmt.Errorf("exit code %d", code)
	}
	return nil
}

// replace FILE OLD NEW edits a file. In NEW, \n ends a line.
func (*script) replace(ts *testscript.TestScript, args []string) error {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		return errors.New("no such text")
	}
	return os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], strings.ReplaceAll(args[2], `\n`, "\n"))), 0o600)
}

// sql STATEMENT... changes the target.
func (s *script) sql(_ *testscript.TestScript, args []string) error {
	s.target.Exec(s.t, args...)
	return nil
}

// rows QUERY ROW... compares the result, in any order, with rows whose cells are joined by |.
func (s *script) rows(_ *testscript.TestScript, args []string) error {
	_, got, err := s.query(args[0])
	if err == nil && !slices.Equal(got, slices.Sorted(slices.Values(args[1:]))) {
		return fmt.Errorf("got the rows %q", got)
	}
	return err
}

// await QUERY ROW... waits until rows succeeds.
func (s *script) await(ts *testscript.TestScript, args []string) error {
	testserver.Await(s.t, args[0], func(context.Context) error { return s.rows(ts, args) })
	return nil
}

// columns TABLE NAME... compares the names of a table's columns, in any order.
func (s *script) columns(_ *testscript.TestScript, args []string) error {
	got, _, err := s.query(`SELECT * FROM "` + args[0] + `"`)
	if slices.Sort(got); err == nil && !slices.Equal(got, slices.Sorted(slices.Values(args[1:]))) {
		return fmt.Errorf("got the columns %q", got)
	}
	return err
}

// stored TEXT succeeds if a name or a cell of any table, decant's own too, holds the text in any case, or its hex.
func (s *script) stored(ts *testscript.TestScript, args []string) error {
	list := "SELECT table_name FROM information_schema.tables WHERE table_schema = schema()"
	switch s.target.Dialect {
	case testserver.SQLite:
		list = "SELECT name FROM sqlite_schema WHERE type = 'table'"
	case testserver.PostgreSQL:
		list = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
	}
	_, tables, err := s.query(list)
	ts.Check(err)
	for _, table := range tables {
		columns, rows, err := s.query(`SELECT * FROM "` + table + `"`)
		ts.Check(err)
		dump := strings.ToLower(fmt.Sprint(table, columns, rows))
		if strings.Contains(dump, strings.ToLower(args[0])) || strings.Contains(dump, hex.EncodeToString([]byte(args[0]))) {
			ts.Logf("found in %s", dump)
			return nil
		}
	}
	return errors.New("not found")
}

func (s *script) query(statement string) (columns, lines []string, err error) {
	rows, err := s.target.DB.Query(statement)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	if columns, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	values, cells := make([]any, len(columns)), make([]string, len(columns))
	for i := range values {
		values[i] = new(any)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return nil, nil, err
		}
		for i, value := range values {
			cells[i] = cellText(*value.(*any))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	slices.Sort(lines)
	return columns, lines, rows.Err()
}

// cellText writes a value in one way, whichever database it came from.
func cellText(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case bool:
		return map[bool]string{false: "0", true: "1"}[v]
	case time.Time:
		return strings.TrimSuffix(v.UTC().Format(time.RFC3339Nano), "T00:00:00Z")
	case []byte:
		return cellText(string(v))
	case string:
		for _, layout := range []string{time.RFC3339, time.DateTime} {
			if t, err := time.Parse(layout, v); err == nil {
				return cellText(t)
			}
		}
		var nested any
		if strings.ContainsAny(v, "{[") && json.Unmarshal([]byte(v), &nested) == nil {
			text, _ := json.Marshal(nested)
			return string(text)
		}
	}
	return fmt.Sprint(value)
}

// mongo COMMAND... runs commands in Extended JSON on a database, whose address is then $MONGO and its name $DATABASE.
func (s *script) mongo(ts *testscript.TestScript, args []string) error {
	if s.source == nil {
		var address string
		s.source, address = testserver.SharedMongo(s.t).Database(s.t)
		ts.Setenv("MONGO", address)
		ts.Setenv("DATABASE", s.source.Name())
	}
	for _, text := range args {
		var command bson.D
		if err := bson.UnmarshalExtJSON([]byte(text), false, &command); err != nil {
			return err
		}
		if err := s.source.RunCommand(s.t.Context(), command).Err(); err != nil {
			return err
		}
	}
	return nil
}

// get PATH TEXT waits until the page that decant serves on $PORT holds the text.
func (s *script) get(ts *testscript.TestScript, args []string) error {
	testserver.Await(s.t, args[1], func(context.Context) error {
		response, err := http.Get("http://127.0.0.1:" + ts.Getenv("PORT") + args[0])
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !strings.Contains(string(body), args[1]) {
			return fmt.Errorf("got %s", body)
		}
		return err
	})
	return nil
}
