package e2e

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

// tb is what testing.T and rapid.T have in common.
type tb interface {
	testserver.TB
	Context() context.Context
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t tb, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// The exit codes.
const (
	complete = iota
	failed
	wrongUsage
	incomplete
	unavailable
)

// output is what the command printed.
type output struct{ stdout, stderr string }

// command runs decant, which must end with the given code and print no password.
func command(t tb, code int, args ...string) output {
	t.Helper()
	return finish(t, code, exec.Command(testserver.Binary(t), args...))
}

func finish(t tb, code int, cmd *exec.Cmd) output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	printed := stdout.String() + stderr.String()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%q: %v, want exit code %d\n%.3000s", cmd.Args[1:], err, code, printed)
	}
	if strings.Contains(printed, testserver.Password) {
		t.Fatalf("%q printed a password:\n%s", cmd.Args[1:], printed)
	}
	return output{stdout.String(), stderr.String()}
}

// says checks that the output holds each of the texts.
func (o output) says(t tb, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Fatalf("the output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
}

func decode[T any](t tb, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

// mirror is a target database.
type mirror struct {
	testserver.SQL
	t tb
}

// eachTarget runs a test on an empty database of every SQL target.
func eachTarget(t *testing.T, test func(t *testing.T, m mirror)) {
	t.Helper()
	testserver.EachOf(t, testserver.AllSQLTargets, func(t *testing.T, db testserver.SQL) { test(t, mirror{db, t}) })
}

// another returns an empty database of the same kind, for the test t.
func (m mirror) another(t tb) mirror {
	i := slices.IndexFunc(testserver.AllSQLTargets, func(s testserver.SQLTarget) bool { return s.Dialect == m.Dialect })
	return mirror{testserver.AllSQLTargets[i].New(t), t}
}

// run runs decant sync, which must end with the given code.
func (m mirror) run(code int, source string, flags ...string) output {
	m.t.Helper()
	return command(m.t, code, append([]string{"sync", source, m.Address}, flags...)...)
}

// sync runs decant sync to completion.
func (m mirror) sync(source string, flags ...string) report.Sync {
	m.t.Helper()
	return decode[report.Sync](m.t, m.run(complete, source, append(flags, "--json")...).stdout)
}

// touched counts the rows that a sync wrote or deleted.
func touched(r report.Sync) (rows int64) {
	for _, c := range r.Collections {
		for _, table := range c.Tables {
			rows += table.Rows + table.Deleted
		}
	}
	return rows
}

// record is a row as text, by column. It has no entry for a NULL.
type record map[string]string

func (m mirror) records(query string) []record {
	m.t.Helper()
	var list []record
	m.scan(query, func(names []string, cells []sql.NullString) {
		r := record{}
		for i, cell := range cells {
			if cell.Valid {
				r[names[i]] = cell.String
			}
		}
		list = append(list, r)
	})
	return list
}

// query returns sorted rows, with | between the cells.
func (m mirror) query(query string) (lines []string) {
	m.t.Helper()
	m.scan(query, func(_ []string, cells []sql.NullString) {
		texts := make([]string, len(cells))
		for i, cell := range cells {
			if texts[i] = cell.String; !cell.Valid {
				texts[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	})
	slices.Sort(lines)
	return lines
}

func (m mirror) scan(query string, visit func(names []string, cells []sql.NullString)) {
	m.t.Helper()
	rows, err := m.DB.QueryContext(m.t.Context(), query)
	if err != nil {
		m.t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	must(m.t, err)
	cells, pointers := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range cells {
		pointers[i] = &cells[i]
	}
	for rows.Next() {
		must(m.t, rows.Scan(pointers...))
		visit(names, cells)
	}
	must(m.t, rows.Err())
}

// want checks the rows of a query, in any order.
func (m mirror) want(query string, rows ...string) {
	m.t.Helper()
	slices.Sort(rows)
	equal(m.t, query, m.query(query), rows)
}

func (m mirror) count(table string) int {
	m.t.Helper()
	return decode[int](m.t, m.query("SELECT count(*) FROM " + quote(table))[0])
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// tables lists the tables, leaving out decant's own.
func (m mirror) tables() []string {
	m.t.Helper()
	return slices.DeleteFunc(m.query(m.dialect().tables), func(name string) bool { return strings.HasPrefix(name, "_decant_") })
}

// columns returns the type of each column of a table.
func (m mirror) columns(table string) map[string]string {
	m.t.Helper()
	types := map[string]string{}
	m.scan(fmt.Sprintf(m.dialect().columns, table), func(_ []string, cells []sql.NullString) {
		types[cells[0].String] = strings.ToLower(cells[1].String)
	})
	return types
}

func (m mirror) columnNames(table string) []string { return slices.Sorted(maps.Keys(m.columns(table))) }

// contents is everything in one table.
type contents struct {
	Columns   map[string]string
	Key, Rows []string
}

// snapshot returns the named tables, or else all but decant's own.
func (m mirror) snapshot(tables ...string) map[string]contents {
	m.t.Helper()
	if tables == nil {
		tables = m.tables()
	}
	all := map[string]contents{}
	for _, table := range tables {
		var rows []string
		for _, r := range m.records("SELECT * FROM " + quote(table)) {
			extra := m.extra(r) // the order of its entries follows that of the columns, which may differ
			delete(r, "_extra")
			rows = append(rows, fmt.Sprintf("%q %q", r, extra))
		}
		slices.Sort(rows)
		all[table] = contents{m.columns(table), m.primaryKey(table), rows}
	}
	return all
}

// everything is a snapshot that includes decant's own tables.
func (m mirror) everything() map[string]contents { return m.snapshot(m.query(m.dialect().tables)...) }

func (m mirror) primaryKey(table string) []string {
	return m.query(fmt.Sprintf(m.dialect().primaryKey, table))
}

// parse reads documents from Extended JSON.
func parse(t tb, texts ...string) []bson.Raw {
	t.Helper()
	documents := make([]bson.Raw, len(texts))
	for i, text := range texts {
		must(t, bson.UnmarshalExtJSON([]byte(text), false, &documents[i]))
	}
	return documents
}

// generate reads the Extended JSON that text gives for each number below n.
func generate(t tb, n int, text func(i int) string) []bson.Raw {
	t.Helper()
	texts := make([]string, n)
	for i := range texts {
		texts[i] = text(i)
	}
	return parse(t, texts...)
}

// orders returns documents with nested objects, nested arrays and an object keyed by data.
func orders(t tb, n int) []bson.Raw {
	return generate(t, n, func(i int) string {
		items := strings.Repeat(fmt.Sprintf(`,{"sku": "S%d", "options": [{"name": "red"}]}`, i), 1+i%3)[1:]
		return fmt.Sprintf(`{"_id": {"$oid": "%024x"}, "placedAt": {"$date": {"$numberLong": "%d"}}, "customer": {"address": {"city": "C%d"}},
			"items": [%s], "tags": ["a", "t%[1]d"], "seen": {"%024[1]x": 3}}`, i, 1704067200000+i, i%7, items)
	})
}

// seed returns a new MongoDB database with one collection, and its address.
func seed(t tb, collection string, documents []bson.Raw) (*mongo.Database, string) {
	t.Helper()
	db, address := testserver.SharedMongo(t).Database(t)
	insert(t, db, collection, documents)
	return db, address
}

func insert(t tb, db *mongo.Database, collection string, documents []bson.Raw) {
	t.Helper()
	_, err := db.Collection(collection).InsertMany(t.Context(), documents)
	must(t, err)
}

// save writes a file in a new folder.
func save[T string | []byte](t tb, name string, data T) string {
	t.Helper()
	path := filepath.Join(testserver.Dir(t), name)
	must(t, os.WriteFile(path, []byte(data), 0o600))
	return path
}

// dumpFile writes a collection as mongodump does.
func dumpFile(t tb, collection string, documents []bson.Raw) string {
	t.Helper()
	return save(t, collection+".bson", []byte(slices.Concat(documents...)))
}

// awaitRows waits until a table exists and has a row.
func (m mirror) awaitRows(table string) {
	m.t.Helper()
	testserver.Await(m.t, "a row in "+table, func(ctx context.Context) error {
		return m.DB.QueryRowContext(ctx, "SELECT 1 FROM "+quote(table)+" LIMIT 1").Scan(new(int))
	})
}

func newSQLite(t tb) mirror { return mirror{testserver.NewSQLite(t), t} }
