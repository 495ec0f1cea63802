package engine_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/mongodb"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/mysql"
	"github.com/decant/decant/target/postgres"
	"github.com/decant/decant/target/sqlite"
)

type options = decant.Options

// mirror is a source and a target, with the means to look at the target's tables.
type mirror struct {
	*testing.T
	sql  testserver.SQL
	from source.Source
	to   target.Target
}

// pair is a mirror of a MongoDB database.
type pair struct {
	*mirror
	db  *mongo.Database
	url string
}

func newPair(t *testing.T, server *testserver.Mongo, db testserver.SQL) *pair {
	t.Helper()
	p := &pair{mirror: &mirror{T: t, sql: db, to: targetAt(db.Dialect, db.Address)}}
	p.db, p.url = server.Database(t)
	p.from = openMongo(t, p.url)
	return p
}

func targetAt(dialect testserver.Dialect, address string) target.Target {
	switch dialect {
	case testserver.SQLite:
		return sqlite.New(address)
	case testserver.PostgreSQL:
		return postgres.New(address, "")
	}
	return mysql.New(address, "")
}

func openMongo(t *testing.T, url string) *mongodb.Source {
	t.Helper()
	from, err := mongodb.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, from.Close()) })
	return from
}

// eachPair runs a test from the shared replica set into each kind of SQL target.
func eachPair(t *testing.T, test func(p *pair)) {
	t.Helper()
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) { test(newPair(t, testserver.SharedMongo(t), db)) })
}

// eachDialect is eachPair with MySQL and MariaDB as well.
func eachDialect(t *testing.T, test func(p *pair)) {
	t.Helper()
	testserver.EachOf(t, testserver.AllSQLTargets, func(t *testing.T, db testserver.SQL) { test(newPair(t, testserver.SharedMongo(t), db)) })
}

func postgresPair(t *testing.T, server *testserver.Mongo) *pair {
	t.Helper()
	return newPair(t, server, testserver.SharedPostgres(t).Database(t))
}

func (p *pair) parse(text string) (d bson.D) {
	p.Helper()
	require.NoError(p, bson.UnmarshalExtJSON([]byte(text), false, &d), text)
	return d
}

func (p *pair) insert(collection string, documents ...string) {
	p.Helper()
	p.run(`{"insert": %q, "documents": [%s]}`, collection, strings.Join(documents, ","))
}

func (p *pair) set(collection, id, fields string) {
	p.Helper()
	p.run(`{"update": %q, "updates": [{"q": {"_id": %s}, "u": {"$set": %s}}]}`, collection, id, fields)
}

func (p *pair) remove(collection, id string) {
	p.Helper()
	p.run(`{"delete": %q, "deletes": [{"q": {"_id": %s}, "limit": 0}]}`, collection, id)
}

func (p *pair) run(format string, args ...any) {
	p.Helper()
	require.NoError(p, p.db.RunCommand(p.Context(), p.parse(fmt.Sprintf(format, args...))).Err())
}

func (p *pair) admin(format string, args ...any) {
	p.Helper()
	require.NoError(p, p.db.Client().Database("admin").RunCommand(p.Context(), p.parse(fmt.Sprintf(format, args...))).Err())
}

// numbered returns the documents {_id: i, v: 0} for i from 0.
func numbered(n int) (documents []string) {
	for i := range n {
		documents = append(documents, fmt.Sprintf(`{"_id": %d, "v": 0}`, i))
	}
	return documents
}

// sourceRows gives _id and v of each document, in the form of rows.
func (p *pair) sourceRows(collection string) (rows []string) {
	p.Helper()
	cursor, err := p.db.Collection(collection).Find(p.Context(), bson.D{})
	require.NoError(p, err)
	var documents []bson.M
	require.NoError(p, cursor.All(p.Context(), &documents))
	for _, d := range documents {
		rows = append(rows, fmt.Sprintf("%v|%v", d["_id"], d["v"]))
	}
	return rows
}

// expectMirrored compares _id and v without decant's help.
func (p *pair) expectMirrored(collection string) {
	p.Helper()
	p.expect(`SELECT _id, v FROM `+collection, p.sourceRows(collection)...)
}

// query returns the sorted rows of a query, each with "|" between its columns.
func (m *mirror) query(text string) ([]string, error) {
	rows, err := m.sql.DB.QueryContext(m.Context(), text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	var lines []string
	for err == nil && rows.Next() {
		cells, pointers := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			pointers[i] = &cells[i]
		}
		err = rows.Scan(pointers...)
		var line []string
		for _, cell := range cells {
			line = append(line, cell.String)
		}
		lines = append(lines, strings.Join(line, "|"))
	}
	slices.Sort(lines)
	return lines, errors.Join(err, rows.Err())
}

func (m *mirror) rows(query string) []string {
	m.Helper()
	rows, err := m.query(query)
	require.NoError(m, err, query)
	return rows
}

func (m *mirror) expect(query string, want ...string) {
	m.Helper()
	require.Equal(m, slices.Sorted(slices.Values(want)), m.rows(query), query)
}

func (m *mirror) await(query string, want ...string) {
	m.Helper()
	slices.Sort(want)
	testserver.Await(m, query, func(context.Context) error {
		got, err := m.query(query)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("got %.200q, want %.200q", fmt.Sprint(got), fmt.Sprint(want))
		}
		return err
	})
}

// everything returns the rows of all tables, decant's own included.
func (m *mirror) everything() string {
	m.Helper()
	list := `SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()`
	switch m.sql.Dialect {
	case testserver.SQLite:
		list = `SELECT name FROM sqlite_schema WHERE type = 'table'`
	case testserver.MySQL, testserver.MariaDB:
		list = `SELECT table_name FROM information_schema.tables WHERE table_schema = database()`
	}
	var all []string
	for _, table := range m.rows(list) {
		all = append(append(all, table), m.rows(`SELECT * FROM "`+table+`"`)...)
	}
	return strings.Join(all, "\n")
}

func (m *mirror) trySync(o options) (report.Sync, error) {
	return decant.Sync(m.Context(), m.from, m.to, o)
}

func (m *mirror) sync(o options) report.Sync {
	m.Helper()
	result, err := m.trySync(o)
	require.NoError(m, err)
	return result
}

func (m *mirror) verify(o options) report.Verify {
	m.Helper()
	result, err := decant.Verify(m.Context(), m.from, m.to, o)
	require.NoError(m, err)
	return result
}

func (m *mirror) expectEqual(o options) {
	m.Helper()
	result := m.verify(o)
	require.True(m, result.Equal, "%+v", result)
}

func (m *mirror) status() report.Status {
	m.Helper()
	status, err := decant.Status(m.Context(), m.to, options{})
	require.NoError(m, err)
	return status
}

// follow runs a follower, and returns once it has caught up. Its result stops it.
func (m *mirror) follow(o options) (stop func() report.Sync) {
	m.Helper()
	ctx, cancel := context.WithCancel(context.WithoutCancel(m.Context()))
	caughtUp, done := make(chan struct{}), make(chan error, 1)
	observe, announce := o.Observe, sync.OnceFunc(func() { close(caughtUp) })
	o.Follow, o.Observe = true, func(e report.Event) {
		if e.Kind == report.Synced {
			announce()
		}
		if observe != nil {
			observe(e)
		}
	}
	var result report.Sync
	go func() {
		var err error
		if result, err = decant.Sync(ctx, m.from, m.to, o); err != nil {
			m.Errorf("follow: %v", err)
		}
		done <- err
	}()
	stop = sync.OnceValue(func() report.Sync {
		cancel()
		<-done
		return result
	})
	select {
	case <-caughtUp:
	case <-done:
		cancel()
		m.FailNow()
	}
	m.Cleanup(func() { stop() })
	return stop
}

func (m *mirror) mapping(collections string) *mapping.Mapping {
	m.Helper()
	parsed, err := mapping.Parse("decant.yaml", []byte("format: decant/v1\ncollections: "+collections))
	require.NoError(m, err)
	return parsed
}

func actions(result report.Sync) (list []string) {
	for _, c := range result.Collections {
		list = append(list, c.Name+" "+string(c.Action))
	}
	return list
}

func rowsTouched(result report.Sync) (n int64) {
	for _, c := range result.Collections {
		for _, table := range c.Tables {
			n += table.Rows + table.Deleted
		}
	}
	return n
}

func differences(result report.Verify) (list []string) {
	for _, c := range result.Collections {
		for _, d := range c.Differences {
			list = append(list, strings.TrimSpace(fmt.Sprint(d.Key, " ", d.Kind, " ", strings.Join(d.Columns, ","))))
		}
	}
	return list
}

// commitHook stands in for each commit. It may call commit or not, and change its answer.
type commitHook func(batch target.Batch, commit func() error) error

// hooked is a target whose commits are pause points.
type hooked struct {
	target.Target
	hook commitHook
}

type hookedStore struct {
	target.Store
	hook commitHook
}

func (h hooked) Open(ctx context.Context, o target.Options) (target.Store, error) {
	store, err := h.Target.Open(ctx, o)
	return hookedStore{store, h.hook}, err
}

func (h hookedStore) Commit(ctx context.Context, batch target.Batch) (result target.Result, err error) {
	if batch, err = batch.AwaitTurn(ctx); err != nil { // hooks see commits in their order
		return result, err
	}
	err = h.hook(batch, func() (err error) {
		result, err = h.Store.Commit(ctx, batch)
		return err
	})
	return result, err
}

// through returns the mirror with a hook on its commits.
func (m *mirror) through(hook commitHook) *mirror {
	other := *m
	other.to = hooked{m.to, hook}
	return &other
}

var errCrash = errors.New("crash")

// crashAfter lets n commits through, and fails all later ones as if the process had died.
func crashAfter(n int, counts func(target.Batch) bool) commitHook {
	var mutex sync.Mutex
	return func(batch target.Batch, commit func() error) error {
		mutex.Lock()
		defer mutex.Unlock()
		if n == 0 {
			return errCrash
		}
		if counts(batch) {
			n--
		}
		return commit()
	}
}

func anyBatch(target.Batch) bool    { return true }
func hasWrites(b target.Batch) bool { return len(b.Writes) > 0 }

// beforeWrite calls do ahead of the nth commit that has writes, counting from 1.
func beforeWrite(n int, do func()) commitHook {
	var mutex sync.Mutex
	return func(batch target.Batch, commit func() error) error {
		if hasWrites(batch) {
			mutex.Lock()
			n--
			due := n == 0
			mutex.Unlock()
			if due {
				do()
			}
		}
		return commit()
	}
}
