// Package mapping is the model of how documents become tables, and its file form, decant.yaml.
//
// The JSON form of these types is stored in targets: rename no JSON field.
package mapping

import (
	"cmp"
	"fmt"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
)

// Mapping is an allow-list of collections.
type Mapping struct {
	Collections []Collection `json:"collections"`
}

// Collection maps one source collection to one root table and its children.
// The zero value, given a name, infers everything.
type Collection struct {
	// Name is unique in the mapping.
	Name string `json:"name"`
	// Source is the collection that is read, if it is not Name. Several entries may read one collection.
	Source string `json:"source,omitempty"`
	// Query is a MongoDB filter that the server runs.
	Query   document.Document `json:"query,omitempty"`
	Deletes Deletes           `json:"deletes,omitempty"`
	Masks   []Mask            `json:"masks,omitempty"`
	// Bare keeps decant's own columns out of the tables, in side tables.
	Bare bool `json:"bare,omitempty"`
	// Table is the root table. Without a name it is named after the collection.
	Table Table `json:"table,omitzero"`
}

// SourceName returns the name of the collection that is read.
func (c Collection) SourceName() string { return cmp.Or(c.Source, c.Name) }

// Table maps documents, array items or object members to rows.
type Table struct {
	Name string `json:"name,omitempty"`
	// From leads from the parent's row to the array that fills a child table. If its last step is document.Any,
	// it leads to an object, and each member that nothing else maps is a row.
	From document.Path `json:"from,omitempty"`
	// Where is an expression that a row must satisfy.
	Where     string    `json:"where,omitempty"`
	NewFields NewFields `json:"new_fields,omitempty"`
	Columns   []Column  `json:"columns,omitempty"`
	Children  []Table   `json:"children,omitempty"`
	Place     Place     `json:"-"`
}

// Column maps one value. It has either Expr or From.
type Column struct {
	Name string `json:"name"`
	From Ref    `json:"from,omitzero"`
	Expr string `json:"expr,omitempty"`
	// Type is that of the items where Array is set.
	Type Type `json:"type"`
	// Key makes the column a part of the primary key.
	Key   bool      `json:"key,omitempty"`
	Array ArrayForm `json:"array,omitempty"`
	// Separator stands between joined items. Empty means a comma.
	Separator string `json:"separator,omitempty"`
	// SQLType replaces the target's own choice for Type when the column is created, as in "VARCHAR(20)".
	SQLType string `json:"sql_type,omitempty"`
	// Loose makes a text column show values of other types, which are still kept as misfits,
	// and makes a json column write ids and times as bare strings.
	Loose bool `json:"loose,omitempty"`
	// Comment is written beside the column in decant.yaml.
	Comment string `json:"-"`
	Place   Place  `json:"-"`
}

// Type is the type of a column.
type Type string

// The types.
const (
	Text      Type = "text"
	Bigint    Type = "bigint"
	Double    Type = "double"
	Decimal   Type = "decimal"
	Boolean   Type = "boolean"
	Timestamp Type = "timestamp"
	Date      Type = "date"
	UUID      Type = "uuid"
	Bytes     Type = "bytes"
	JSON      Type = "json"
	ObjectID  Type = "objectid"
)

// ArrayForm says how one column holds a whole array. A json column needs none.
type ArrayForm string

// The forms of an array.
const (
	// Joined is the items' text with a separator between them.
	Joined ArrayForm = "join"
	// Native is a PostgreSQL array, and a JSON array in other targets.
	Native ArrayForm = "native"
)

// NewFields says what becomes of the fields that a table does not name. Unset, a table with no columns adds them;
// any other does as the nearest table above it that sets this, or else ignores them.
type NewFields string

// The choices for fields that are not named.
const (
	IgnoreFields NewFields = "ignore"
	KeepFields   NewFields = "keep"
	AddFields    NewFields = "add"
)

// Deletes says what becomes of the rows of a deleted document. Unset, they are removed.
type Deletes string

// The choices for deleted documents.
const (
	RemoveDeleted Deletes = "remove"
	MarkDeleted   Deletes = "mark"
	IgnoreDeleted Deletes = "ignore"
)

// Mask hides the values at a path, in which document.Any stands for every item or member.
type Mask struct {
	Path   document.Path `json:"path"`
	Method MaskMethod    `json:"method"`
	// Optional allows the path to match nothing.
	Optional bool  `json:"optional,omitempty"`
	Place    Place `json:"-"`
}

// MaskMethod is a way of hiding a value.
type MaskMethod string

// The ways of hiding a value.
const (
	Hash    MaskMethod = "hash"
	Redact  MaskMethod = "redact"
	Partial MaskMethod = "partial"
	Drop    MaskMethod = "drop"
	// Stars writes "***" for a value of any type, where Redact would empty or remove it.
	Stars MaskMethod = "stars"
)

// The words that each setting takes.
var (
	types       = []Type{Text, Bigint, Double, Decimal, Boolean, Timestamp, Date, UUID, Bytes, JSON, ObjectID}
	arrayForms  = []ArrayForm{Joined, Native}
	newFields   = []NewFields{IgnoreFields, KeepFields, AddFields}
	deletes     = []Deletes{RemoveDeleted, MarkDeleted, IgnoreDeleted}
	maskMethods = []MaskMethod{Hash, Redact, Partial, Drop, Stars}
)

// Functions are Go functions that expressions may call by name. Each must give the same result for the same
// arguments, and be safe for concurrent use.
type Functions map[string]func(arguments ...any) (any, error)

// Place is where something stands in a mapping file. It is zero for a mapping made in code or read from a target.
type Place struct {
	File string
	Line int
}

// Prefix returns "file:line: " to start a message with, or nothing.
func (p Place) Prefix() string {
	if p.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", p.File, p.Line)
}

// Errorf formats an error of the class fault.ErrUsage that starts with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fault.Usage("%s%w", p.Prefix(), fmt.Errorf(format, args...))
}
