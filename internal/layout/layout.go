// Package layout decides which tables and columns hold a collection: those that its mapping declares,
// and those that its documents call for. It knows no SQL.
//
// The JSON form of a Layout is stored in targets: rename no JSON field.
package layout

import (
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// The names of decant's own columns that are the same in every table.
const (
	ExtraColumn     = "_extra"
	DeletedAtColumn = "_deleted_at"
)

// Layout is the tables of one collection.
type Layout struct {
	// Mapping is what was declared.
	Mapping mapping.Collection `json:"mapping"`
	Key     []KeyPart          `json:"key"`
	Root    *Table             `json:"root"`
}

// KeyPart is one field of the documents' key. Part i is column i of every table.
type KeyPart struct {
	Field string `json:"field"`
	// Usual is the type whose values are written plainly. It is empty until a document has been seen.
	Usual mapping.Type `json:"usual,omitempty"`
}

// Table is one table. Its first columns locate a row: the document's key, then an index or member name
// for each level down.
type Table struct {
	Name string `json:"name"`
	// From is as in mapping.Table.
	From      document.Path     `json:"from,omitempty"`
	Where     string            `json:"where,omitempty"`
	NewFields mapping.NewFields `json:"new_fields"`
	Columns   []Column          `json:"columns"`
	Children  []*Table          `json:"children,omitempty"`
	Inferred  bool              `json:"inferred,omitempty"`
	// Adopted says that someone else made the table and still owns it; Taken, that decant has taken it over.
	Taken   bool          `json:"taken,omitempty"`
	Adopted bool          `json:"adopted,omitempty"`
	Place   mapping.Place `json:"-"`
}

// Column is one column.
type Column struct {
	mapping.Column
	Role     Role `json:"role,omitempty"`
	Inferred bool `json:"inferred,omitempty"`
	// Wide says that a bigint column has held a number that no double can.
	Wide bool `json:"wide,omitempty"`
	// Side keeps the column in a side table.
	Side bool `json:"side,omitempty"`
	// Adopted says that someone else made the column.
	Adopted bool `json:"adopted,omitempty"`
}

// Role is what a column is for.
type Role string

// The roles.
const (
	Data      Role = ""
	DocKey    Role = "doc"
	Index     Role = "index"
	Member    Role = "member"
	Extra     Role = "extra"
	DeletedAt Role = "deleted_at"
)

// Limits is what a kind of database can hold.
type Limits struct {
	// Columns bounds the columns of a table, and KeyColumns those of an index.
	Columns, KeyColumns int
	// KeyBytes bounds a document's key, and MemberBytes a member's name, in an index.
	KeyBytes, MemberBytes int
	// RowBytes, if set, bounds a row, in which a value takes at most CellBytes.
	RowBytes, CellBytes int
	// FixedRows says that NULLs count toward RowBytes as if they were values.
	FixedRows bool
	// Arrays says that a column can be an array.
	Arrays bool
	// NaN says that a double can be NaN or negative zero, and Infinity that it can be infinite.
	NaN, Infinity bool
}

// Tables lists the tables, each before its children.
func (l *Layout) Tables() []*Table { return l.Root.appendTo(nil) }

func (t *Table) appendTo(list []*Table) []*Table {
	list = append(list, t)
	for _, child := range t.Children {
		list = child.appendTo(list)
	}
	return list
}

// Table returns the table called name, or nil. A nil layout has none.
func (l *Layout) Table(name string) *Table {
	if l == nil {
		return nil
	}
	for _, t := range l.Tables() {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// KeyFields returns the names of the key's fields.
func (l *Layout) KeyFields() []string {
	fields := make([]string, len(l.Key))
	for i, part := range l.Key {
		fields[i] = part.Field
	}
	return fields
}

// Clone returns a layout that can be changed without changing l.
func (l *Layout) Clone() *Layout {
	return &Layout{Mapping: l.Mapping, Key: slices.Clone(l.Key), Root: l.Root.clone()}
}

func (t *Table) clone() *Table {
	out := *t
	out.Columns, out.Children = slices.Clone(t.Columns), slices.Clone(t.Children)
	for i, child := range t.Children {
		out.Children[i] = child.clone()
	}
	return &out
}

// SetKeyType changes the type of one part of the key in every table.
func (l *Layout) SetKeyType(part int, to mapping.Type) {
	for _, t := range l.Tables() {
		t.Columns[part].Type = to
	}
}

// Members reports whether the rows are the members of an object rather than the items of an array.
func (t *Table) Members() bool { return len(t.From) > 0 && t.From[len(t.From)-1] == document.Any }

// Container returns the path of the array or object that the rows come from.
func (t *Table) Container() document.Path {
	if t.Members() {
		return t.From[:len(t.From)-1]
	}
	return t.From
}

// Locator returns the number of columns that locate a row.
func (t *Table) Locator() int { return len(t.Positions(Column.Locates)) }

// Positions returns the positions of the columns that satisfy a condition.
func (t *Table) Positions(condition func(Column) bool) []int {
	var positions []int
	for i, c := range t.Columns {
		if condition(c) {
			positions = append(positions, i)
		}
	}
	return positions
}

// OwnKey returns the positions of the columns that the user chose as primary key, if any.
func (t *Table) OwnKey() []int { return t.Positions(func(c Column) bool { return c.Key }) }

// Find returns the position of the column called name, in any letter case, or -1.
func (t *Table) Find(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Locates reports whether c is one of the columns that locate a row.
func (c Column) Locates() bool { return c.Role == DocKey || c.Role == Index || c.Role == Member }

// Direct reports whether c takes the value at a path inside the row's own document or item.
func (c Column) Direct() bool { return c.Role == Data && c.Expr == "" && c.From.Local() }

// Whole reports whether c takes objects and arrays as well as scalars.
func (c Column) Whole() bool { return c.Type == mapping.JSON || c.Array != "" || c.Loose }

// Origin names where the column's values come from: a path or an expression.
func (c Column) Origin() string {
	if c.Expr != "" {
		return "=" + c.Expr
	}
	return c.From.String()
}

// SameType reports whether both columns have one type in a database.
func (c Column) SameType(other Column) bool {
	return c.Stored() == other.Stored() && c.SQLType == other.SQLType && c.NativeArray() == other.NativeArray()
}

// NativeArray reports whether c is an array in the database.
func (c Column) NativeArray() bool { return c.Array == mapping.Native }

// Stored returns the type that a database holds for the column, or for the items of a native array.
func (c Column) Stored() mapping.Type {
	if c.Type == mapping.ObjectID || c.Array == mapping.Joined {
		return mapping.Text
	}
	return c.Type
}
