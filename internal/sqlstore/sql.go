package sqlstore

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
)

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Table returns the name of a table for use in a statement.
func (t Traits) Table(name string) string {
	if t.Schema == "" {
		return Quote(name)
	}
	return Quote(t.Schema) + "." + Quote(name)
}

// Bind numbers the question marks of a condition, if the database wants that.
func (t Traits) Bind(condition string) string {
	for n := 1; t.Parameter != "" && strings.Contains(condition, "?"); n++ {
		condition = strings.Replace(condition, "?", t.Parameter+strconv.Itoa(n), 1)
	}
	return condition
}

// List joins with commas what text gives for each item.
func List[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, ", ")
}

// Names lists the quoted names of columns.
func Names(columns []Column) string {
	return List(columns, func(c Column) string { return Quote(c.Name) })
}

// Marks lists n question marks.
func Marks(n int) string { return strings.Repeat(", ?", n)[2:] }

// Texts returns the rows of a query with a number of columns, as text. NULL is empty.
func Texts(ctx context.Context, tx Tx, width int, query string, arguments ...any) (rows [][]string, err error) {
	err = tx.Query(ctx, query, make([]Column, width), func(r row.Row) error {
		var texts []string
		for _, cell := range r.Split(nil) {
			texts = append(texts, string(cell))
		}
		rows = append(rows, texts)
		return nil
	}, arguments...)
	return rows, err
}

// At returns the columns at some positions.
func (t *Table) At(positions []int) []Column {
	columns := make([]Column, len(positions))
	for i, position := range positions {
		columns[i] = t.Columns[position]
	}
	return columns
}

// SelectFrom returns a query for some columns of a table.
func SelectFrom(d Dialect, table string, columns []Column) string {
	return "SELECT " + List(columns, d.Read) + " FROM " + d.Traits().Table(table)
}

// OnConflict returns the standard clause that turns an INSERT into an upsert.
func (t *Table) OnConflict() string {
	var updates []string
	for i, c := range t.Columns {
		if !slices.Contains(t.Key, i) {
			updates = append(updates, Quote(c.Name)+" = excluded."+Quote(c.Name))
		}
	}
	clause := " ON CONFLICT (" + Names(t.At(t.Key)) + ") DO "
	if updates == nil {
		return clause + "NOTHING"
	}
	return clause + "UPDATE SET " + strings.Join(updates, ", ")
}

// KeyName returns the name of the primary key's constraint.
func (t *Table) KeyName() string { return layout.Shorten(layout.OwnPrefix + "key_" + t.Name) }

// UniqueName returns the name of the second key's constraint.
func (t *Table) UniqueName() string { return layout.Shorten(layout.OwnPrefix + "unique_" + t.Name) }

// Constraints returns the definitions of the table's keys.
func (t *Table) Constraints() []string {
	constraints := []string{"CONSTRAINT " + Quote(t.KeyName()) + " PRIMARY KEY (" + Names(t.At(t.Key)) + ")"}
	if t.Unique != nil {
		constraints = append(constraints, "CONSTRAINT "+Quote(t.UniqueName())+" UNIQUE ("+Names(t.At(t.Unique))+")")
	}
	return constraints
}

// TypeOf returns the SQL type of a column.
func TypeOf(d Dialect, c Column) string {
	if c.Definition != "" {
		return c.Definition
	}
	sqlType, _ := d.Type(c)
	return sqlType
}

func define(d Dialect, c Column) string { return Quote(c.Name) + " " + TypeOf(d, c) }

func createTable(d Dialect, t *Table, keyed bool) string {
	var lines []string
	for _, c := range t.Columns {
		line := define(d, c)
		if c.NotNull {
			line += " NOT NULL"
		}
		lines = append(lines, line)
	}
	if keyed {
		lines = append(lines, t.Constraints()...)
	}
	options := d.Traits().TableOptions
	if t.Child {
		options = d.Traits().ChildOptions
	}
	return "CREATE TABLE " + d.Traits().Table(t.Name) + " (\n  " + strings.Join(lines, ",\n  ") + "\n)" + options
}

// alterTable returns the statements that make some changes to a table.
func alterTable(traits Traits, table string, changes []string) []string {
	if traits.ManyChanges && len(changes) > 0 {
		changes = []string{strings.Join(changes, ", ")}
	}
	statements := make([]string, len(changes))
	for i, change := range changes {
		statements[i] = "ALTER TABLE " + traits.Table(table) + " " + change
	}
	return statements
}
