package testserver

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/ncruces/go-sqlite3/driver" // registers "sqlite3"
)

// cleanupPatience bounds the dropping of a database, whose server the test may have stopped.
const cleanupPatience = 5 * time.Second

// Dialect names a kind of SQL server.
type Dialect string

// The dialects.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgres"
	MySQL      Dialect = "mysql"
	MariaDB    Dialect = "mariadb"
)

// SQL is an empty database that lasts as long as its test.
type SQL struct {
	Dialect Dialect
	// Address is what a user would give decant.
	Address string
	// DB has every right. It quotes names with double quotes in all dialects.
	DB *sql.DB
}

// SQLTarget is a kind of database that decant writes to.
type SQLTarget struct {
	Dialect Dialect
	// New returns an empty database on a shared server.
	New func(TB) SQL
}

// AllSQLTargets lists every SQL target.
var AllSQLTargets = []SQLTarget{
	{SQLite, NewSQLite},
	{PostgreSQL, func(t TB) SQL { return SharedPostgres(t).Database(t) }},
	{MySQL, func(t TB) SQL { return SharedMySQL(t).Database(t) }},
	{MariaDB, func(t TB) SQL { return SharedMariaDB(t).Database(t) }},
}

// SQLTargets lists those that are quick to start and to make tables in. They suit tests that are not about the target.
var SQLTargets = AllSQLTargets[:2:2]

// EachSQL runs test as a subtest on an empty database of each of SQLTargets.
func EachSQL(t *testing.T, test func(t *testing.T, db SQL)) {
	t.Helper()
	EachOf(t, SQLTargets, test)
}

// EachOf runs test as a subtest on an empty database of each target.
func EachOf(t *testing.T, targets []SQLTarget, test func(t *testing.T, db SQL)) {
	t.Helper()
	for _, target := range targets {
		t.Run(string(target.Dialect), func(t *testing.T) { test(t, target.New(t)) })
	}
}

// NewSQLite returns a SQLite database whose file does not exist until something uses it.
func NewSQLite(t TB) SQL {
	t.Helper()
	path := filepath.Join(Dir(t), "test.db")
	return SQL{SQLite, path, openSQL(t, "sqlite3", "file:"+path+"?_pragma=busy_timeout(60000)")}
}

// Exec runs statements, and fails the test at the first error.
func (s SQL) Exec(t TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := s.DB.ExecContext(context.Background(), statement)
		check(t, statement, err)
	}
}

func openSQL(t TB, driver, address string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, address)
	check(t, "open a database", err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// createDatabase makes a database that is dropped, with the given clause, when the test ends.
func createDatabase(t TB, admin *sql.DB, dropClause string) string {
	t.Helper()
	name := freshName()
	SQL{DB: admin}.Exec(t, "CREATE DATABASE "+name)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupPatience)
		defer cancel()
		_, _ = admin.ExecContext(ctx, "DROP DATABASE "+name+dropClause)
	})
	return name
}
