// Package sqlstore is the one implementation of target.Store for SQL databases. A Database supplies what
// differs between them.
package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
)

var (
	// ErrData marks an error that one row causes, so that the others can be stored without it.
	ErrData = errors.New("the database refused a row")
	// ErrDuplicate marks, besides ErrData, a row whose key another has.
	ErrDuplicate = errors.New("duplicate key")
)

// Database is an open database. It marks errors with ErrData, ErrDuplicate and fault.ErrTransient, and keeps the
// values of rows out of them. It is safe for concurrent use.
type Database interface {
	Dialect
	// Begin starts a transaction, waiting for those that its access excludes.
	Begin(ctx context.Context, access Access) (Tx, error)
	// TryLock takes the lock of a sync, which the end of the process frees. It returns nil if another has it.
	TryLock(ctx context.Context) (Lock, error)
	Close() error
}

// Lock is the lock of a sync.
type Lock interface {
	// Held reports whether the lock has not been lost, as it is with its connection.
	Held(ctx context.Context) bool
	Release()
}

// Refusal returns an error of the class ErrData.
func Refusal(format string, args ...any) error {
	return fault.Mark(fmt.Errorf(format, args...), ErrData)
}

// Duplicate returns an error of the classes ErrDuplicate and ErrData.
func Duplicate(where string) error {
	return fault.Mark(Refusal("another document has the same key (%s)", where), ErrDuplicate)
}

// Access is what a transaction may do.
type Access int

const (
	// Glance reads, and waits for no writer. Its queries may see different states, and must not be Select.
	Glance Access = iota
	// Snapshot reads one state and waits for no writer.
	Snapshot
	// Shared writes rows, beside others that do.
	Shared
	// Provisional is Shared whose commit need only be durable once a later one is. It needs Traits.InProcess.
	Provisional
	// Exclusive is the only writer, and may change the schema.
	Exclusive
)

// Writes reports whether a transaction may change the database.
func (a Access) Writes() bool { return a > Snapshot }

// Dialect writes the SQL that differs between databases.
type Dialect interface {
	Traits() Traits
	// Type returns the SQL type for a column that has no Definition, and what that holds.
	Type(c Column) (string, shred.Storage)
	// Read returns the expression that reads a column as cells of its kind.
	Read(c Column) string
}

// Traits are the plain facts about a database.
type Traits struct {
	Limits layout.Limits
	// Schema is put before the names of tables, and Setup is run before the first is created.
	Schema string
	Setup  []string
	// Parameter is put before the number of a parameter. Without it, each is a question mark.
	Parameter string
	// TableOptions and ChildOptions end the definitions of root and child tables.
	TableOptions, ChildOptions string
	// LateKeys says that it pays to build primary keys after the first copy.
	LateKeys bool
	// ManyWriters says that several transactions can write at once.
	ManyWriters bool
	// ManyChanges says that one ALTER TABLE can add or drop several columns.
	ManyChanges bool
	// ChangesCommit says that a change of the schema ends the transaction.
	ChangesCommit bool
	// InProcess says that the database cannot crash and come back while this process goes on.
	InProcess bool
	// SliceBytes is the most bytes of rows to write at a time.
	SliceBytes int
}

// Tx is a transaction. It is for one goroutine at a time. Visited rows are only valid during the visit.
type Tx interface {
	// Exec runs a statement and returns the number of rows that it matched. Arguments are string, int64 or []byte.
	Exec(ctx context.Context, statement string, arguments ...any) (int64, error)
	// Query runs a query whose results are of the given columns.
	Query(ctx context.Context, query string, columns []Column, visit func(row.Row) error, arguments ...any) error

	Insert(ctx context.Context, t *Table, rows *row.Buffer) error
	// Upsert inserts rows, or updates those that have their primary keys.
	Upsert(ctx context.Context, t *Table, rows *row.Buffer) error
	// Select visits the rows in which the columns at some positions equal one of the keys. Delete deletes them.
	Select(ctx context.Context, t *Table, by []int, keys *row.Buffer, visit func(row.Row) error) error
	Delete(ctx context.Context, t *Table, by []int, keys *row.Buffer) error

	// Inspect describes whatever has one of the names.
	Inspect(ctx context.Context, names []string) (Catalog, error)
	// Reshape returns the statements that would change the types or the keys of a table.
	Reshape(ctx context.Context, r Reshaping) ([]string, error)
	// Obstacles names the objects, such as "view sales", that would break or be lost by a change.
	Obstacles(ctx context.Context, change Change) ([]string, error)

	Commit(ctx context.Context) error
	// Rollback ends the transaction, unless Commit has.
	Rollback()
}

// Pipeline is a Tx that can run several statements in one round trip.
type Pipeline interface {
	ExecAll(ctx context.Context, statements []string) error
}

// Change is the loss of a table or a column, or a column's change of name or type.
type Change struct {
	Table string
	// Column is empty for the whole table.
	Column   string
	Renaming bool
	Retyping *Retyping
}

// Loss reports whether the table or column is dropped.
func (c Change) Loss() bool { return !c.Renaming && c.Retyping == nil }

// Table is a table as decant reads and writes it. The database's may have more columns.
type Table struct {
	Name    string
	Columns []Column
	// Key lists the primary key's columns, and Unique those of a second key, if there is one.
	Key, Unique []int
	Child       bool
}

// Column is a column of a Table.
type Column struct {
	Name string
	// Kind is that of the cells, or of an array's items.
	Kind  row.Kind
	Array bool
	// KeyBytes, for a column in a key, is the most that it needs to hold.
	KeyBytes int
	NotNull  bool
	// Definition is the SQL type, where that is not the dialect's choice.
	Definition string
	// Native is ExistingColumn.Native.
	Native string

	def layout.Column
}

// Catalog holds what exists in the database, by the name that was asked for.
type Catalog map[string]*Existing

// Existing is a table, or something else that has a table's name.
type Existing struct {
	// Other says what it is, if it is not a table.
	Other   string
	Columns []ExistingColumn
	// Key names the columns of the primary key. Uniques names those of each unique index, that one included.
	Key     []string
	Uniques [][]string
	// Indexes names those of the indexes that Reshape needs to know.
	Indexes []string
}

// ExistingColumn is a column in the database.
type ExistingColumn struct {
	Name string
	shred.Storage
	// Definition would create another column that compares as this one does.
	Definition string
	// Native is the dialect's own note on how to read and write the column.
	Native string
}

// Column returns the column called name, in any letter case, or nil.
func (e *Existing) Column(name string) *ExistingColumn {
	if e == nil {
		return nil
	}
	at := slices.IndexFunc(e.Columns, func(c ExistingColumn) bool { return c.Name == name })
	if at < 0 {
		at = slices.IndexFunc(e.Columns, func(c ExistingColumn) bool { return strings.EqualFold(c.Name, name) })
	}
	if at < 0 {
		return nil
	}
	return &e.Columns[at]
}

// Reshaping changes the types of a table's columns, its keys, or both.
type Reshaping struct {
	Table     *Table
	Existing  *Existing
	Retypings []Retyping
	// Rekey replaces the keys by those of Table. If there were any, the table is empty.
	Rekey bool
}

// Retyping changes the type of a column.
type Retyping struct {
	Column Column
	// Keep converts the values from their kind, exactly and as row.AppendText would. Otherwise they become NULL,
	// and the table is empty if the column is in a key.
	Keep bool
	From row.Kind
}
