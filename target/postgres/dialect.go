package postgres

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
)

type dialect struct {
	schema       string
	schemaExists bool
}

func (d dialect) Traits() sqlstore.Traits {
	traits := sqlstore.Traits{
		// Dropped columns count toward PostgreSQL's 1,600, so half are kept in reserve. A row must fit a page of 8 kB,
		// where a value that is moved out of line leaves up to 24 bytes; an index entry must fit a third of one.
		Limits: layout.Limits{
			Columns: 800, KeyColumns: 32, KeyBytes: 1024, MemberBytes: 255, RowBytes: 7800, CellBytes: 28,
			Arrays: true, NaN: true, Infinity: true,
		},
		Schema: d.schema, Parameter: "$", LateKeys: true, ManyWriters: true, ManyChanges: true, SliceBytes: 12 << 20,
	}
	if !d.schemaExists {
		traits.Setup = []string{"CREATE SCHEMA IF NOT EXISTS " + sqlstore.Quote(d.schema)}
	}
	return traits
}

// wireType is the type in whose binary form the cells of a kind are.
type wireType struct {
	name string
	oid  uint32
}

var (
	text      = wireType{"text", 25}
	wireTypes = [...]wireType{
		row.Text: text, row.Int: {"bigint", 20}, row.Float: {"double precision", 701}, row.Decimal: text, row.Bool: {"boolean", 16},
		row.Time: {"timestamp with time zone", 1184}, row.Date: {"date", 1082}, row.UUID: {"uuid", 2950}, row.Bytes: {"bytea", 17}, row.JSON: text,
	}
	// localTime is read and written as UTC, whatever the session's zone.
	localTime = wireType{"timestamp without time zone", 1114}
)

// ownType returns the type that decant gives the values of a kind.
func ownType(kind row.Kind) string {
	switch kind {
	case row.Decimal:
		return "numeric"
	case row.JSON:
		return "jsonb"
	}
	return wireTypes[kind].name
}

func arrayOf(c sqlstore.Column, item string) string {
	if c.Array {
		return item + "[]"
	}
	return item
}

// native returns the column's type, or that of its items, with no length or precision.
func native(c sqlstore.Column) string { return cmp.Or(c.Native, ownType(c.Kind)) }

func wire(c sqlstore.Column) wireType {
	if c.Kind == row.Time && c.Native == localTime.name {
		return localTime
	}
	return wireTypes[c.Kind]
}

func (dialect) Type(c sqlstore.Column) (string, shred.Storage) {
	if c.KeyBytes > 0 && c.Kind == row.Text {
		return `text COLLATE "C"`, shred.Storage{}
	}
	return arrayOf(c, ownType(c.Kind)), shred.Storage{}
}

func (dialect) Read(c sqlstore.Column) string {
	expression := sqlstore.Quote(c.Name)
	switch native(c) {
	case wire(c).name:
		return expression
	case "real": // by its digits, not its bits
		expression += "::" + arrayOf(c, "text")
	}
	return expression + "::" + arrayOf(c, wire(c).name)
}

// indexSettings sort a million keys in memory, and with one helper at most, since several keys are built at once.
const indexSettings = `SELECT set_config('maintenance_work_mem', '256MB', true),
  set_config('max_parallel_maintenance_workers', least(current_setting('max_parallel_maintenance_workers')::int, 1)::text, true)`

func (tx *transaction) Reshape(_ context.Context, r sqlstore.Reshaping) ([]string, error) {
	var changes []string
	if r.Rekey && r.Existing.Key != nil {
		changes = append(changes, "DROP CONSTRAINT "+sqlstore.Quote(r.Existing.Indexes[0]), "DROP CONSTRAINT IF EXISTS "+sqlstore.Quote(r.Table.UniqueName()))
		for _, c := range r.Table.Columns {
			if !c.NotNull && c.KeyBytes == 0 && slices.Contains(r.Existing.Key, c.Name) {
				changes = append(changes, "ALTER COLUMN "+sqlstore.Quote(c.Name)+" DROP NOT NULL")
			}
		}
	}
	for _, change := range r.Retypings {
		changes = append(changes, "ALTER COLUMN "+sqlstore.Quote(change.Column.Name)+" TYPE "+sqlstore.TypeOf(tx, change.Column)+" USING "+conversion(change))
	}
	if r.Rekey {
		for _, constraint := range r.Table.Constraints() {
			changes = append(changes, "ADD "+constraint)
		}
	}
	return []string{indexSettings, "ALTER TABLE " + tx.table(r.Table) + " " + strings.Join(changes, ", ")}, nil
}

func conversion(r sqlstore.Retyping) string {
	name := sqlstore.Quote(r.Column.Name)
	switch {
	case !r.Keep:
		return "NULL"
	case r.From == row.Time:
		return "to_char(" + name + ` AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`
	}
	// By way of text, since a cast from double to numeric keeps only 15 digits.
	return name + "::text::" + ownType(r.Column.Kind)
}
