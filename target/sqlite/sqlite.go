// Package sqlite is the SQLite target. It needs no cgo.
package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/target"
)

// New returns the target in a file, which the first write creates.
func New(path string) target.Target { return file(path) }

type file string

func (f file) Open(ctx context.Context, options target.Options) (target.Store, error) {
	// An absolute path is never taken for a URI or for ":memory:", and a resolved one has one lock.
	path, err := filepath.Abs(string(f))
	if resolved, linkErr := filepath.EvalSymlinks(path); linkErr == nil {
		path = resolved
	}
	var store target.Store
	if err == nil {
		store, err = sqlstore.Open(ctx, &database{path: path, turn: make(chan struct{}, 1)}, options)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, target.ErrBusy) {
		return nil, fault.Unavailable("cannot open the SQLite file %s: %w", f, err)
	}
	return store, err
}

type database struct {
	dialect
	path string

	// turn is held by the goroutine that has writer. SQLite allows one at a time.
	turn   chan struct{}
	writer *connection

	mu      sync.Mutex
	readers []*connection
}

func (db *database) TryLock(context.Context) (sqlstore.Lock, error) {
	l := lock{flock.New(db.path + "-lock")}
	if locked, err := l.TryLock(); !locked {
		return nil, err
	}
	return l, nil
}

type lock struct{ *flock.Flock }

func (lock) Held(context.Context) bool { return true }
func (l lock) Release()                { _ = l.Unlock() } // the end of the process frees it too

func (db *database) Close() error {
	var errs []error
	for _, c := range append(db.readers, db.writer) { //nolint:gocritic // the list is not used again
		if c != nil {
			errs = append(errs, c.close())
		}
	}
	db.readers, db.writer = nil, nil
	return errors.Join(errs...)
}

func (db *database) Begin(ctx context.Context, access sqlstore.Access) (sqlstore.Tx, error) {
	take, begin := db.takeWriter, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
	if access == sqlstore.Provisional { // the log is flushed as a whole
		begin = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE"
	} else if !access.Writes() {
		take, begin = db.takeReader, "BEGIN; SELECT count(*) FROM sqlite_schema WHERE 0"
	}
	tx, err := take(ctx)
	if err != nil {
		return nil, classify(err)
	}
	tx.SetInterrupt(ctx)
	if err := tx.Conn.Exec(begin); err != nil {
		tx.Rollback()
		return nil, classify(err)
	}
	return tx, nil
}

func (db *database) takeWriter(ctx context.Context) (tx *transaction, err error) {
	select {
	case db.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if db.writer == nil {
		// With a write-ahead log, readers and decant never wait for each other. Secure deletion keeps
		// deleted and newly masked values from lingering in the file.
		db.writer, err = connect(ctx, db.path, sqlite3.OPEN_CREATE, `PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;
			PRAGMA foreign_keys = OFF; PRAGMA cache_size = -8000; PRAGMA secure_delete = ON`)
	}
	if err != nil {
		<-db.turn
		return nil, err
	}
	return &transaction{connection: db.writer, release: func() { <-db.turn }}, nil
}

func (db *database) takeReader(ctx context.Context) (*transaction, error) {
	// An idle writer serves best: any other connection would read the whole schema again after each change to it.
	select {
	case db.turn <- struct{}{}:
		if db.writer != nil {
			return &transaction{connection: db.writer, release: func() { <-db.turn }}, nil
		}
		<-db.turn
	default:
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.readers) == 0 {
		if _, err := os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
			c, err := connect(ctx, ":memory:", 0, "")
			return &transaction{connection: c, release: func() { _ = c.close() }}, err
		}
		c, err := connect(ctx, db.path, 0, "PRAGMA query_only = ON")
		if err != nil {
			return nil, err
		}
		db.readers = append(db.readers, c)
	}
	c := db.readers[len(db.readers)-1]
	db.readers = db.readers[:len(db.readers)-1]
	return &transaction{connection: c, release: func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.readers = append(db.readers, c)
	}}, nil
}

// connection is a connection with its prepared statements.
type connection struct {
	*sqlite3.Conn
	statements map[string]*sqlite3.Stmt
}

func connect(ctx context.Context, path string, flags sqlite3.OpenFlag, pragmas string) (*connection, error) {
	conn, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE|flags)
	if err != nil {
		return nil, err
	}
	conn.SetInterrupt(ctx)
	err = errors.Join(conn.BusyTimeout(time.Minute), conn.CreateFunction(decimalFunction, 1, sqlite3.DETERMINISTIC, decimalText), conn.Exec(pragmas))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &connection{conn, map[string]*sqlite3.Stmt{}}, nil
}

// statement returns a prepared statement that belongs to the connection.
func (c *connection) statement(text string) (*sqlite3.Stmt, error) {
	if stmt := c.statements[text]; stmt != nil {
		return stmt, nil
	}
	if len(c.statements) >= 64 {
		c.forgetStatements()
	}
	stmt, _, err := c.Prepare(text)
	if err == nil {
		c.statements[text] = stmt
	}
	return stmt, err
}

func (c *connection) forgetStatements() {
	for _, stmt := range c.statements {
		_ = stmt.Close() // it repeats the error of the last run
	}
	clear(c.statements)
}

func (c *connection) close() error {
	c.forgetStatements()
	return c.Close()
}

// classify marks an error. SQLite's messages quote no values.
func classify(err error) error {
	switch {
	case errors.Is(err, sqlite3.CONSTRAINT_PRIMARYKEY), errors.Is(err, sqlite3.CONSTRAINT_UNIQUE):
		return sqlstore.Duplicate(strings.TrimPrefix(err.Error(), "sqlite3: constraint failed: UNIQUE constraint failed: "))
	case errors.Is(err, sqlite3.CONSTRAINT_TRIGGER):
		return err
	case errors.Is(err, sqlite3.CONSTRAINT), errors.Is(err, sqlite3.TOOBIG), errors.Is(err, sqlite3.MISMATCH):
		return fault.Mark(err, sqlstore.ErrData)
	case errors.Is(err, sqlite3.BUSY), errors.Is(err, sqlite3.LOCKED):
		return fault.Mark(err, fault.ErrTransient)
	}
	return err
}
