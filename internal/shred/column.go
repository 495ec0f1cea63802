package shred

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/expression"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
)

// Storage is what a column of a database can hold. The zero value holds whatever was declared.
type Storage struct {
	// SQLType names the type in messages.
	SQLType string
	// Holds lists the types that the column takes as they are, its own first.
	Holds  []mapping.Type
	Array  bool
	Bounds Bounds
}

// Column turns values into the cells of one column, and back.
type Column struct {
	*layout.Column
	// Kind is the kind of the cells, or of the items of a native array.
	Kind row.Kind

	as      mapping.Type // the type that values must fit; the cell is its text if Kind is not its kind
	asKind  row.Kind
	fit     fitter
	bounds  *Bounds
	plain   bool // the cell is just what fit gives
	whole   bool
	origin  string
	program *expression.Program
}

// computedMark and its name stand for a computed column in _extra. No path starts like this.
const computedMark = "$expr."

var interchangeable = [][]mapping.Type{{mapping.Bigint, mapping.Double, mapping.Decimal}, {mapping.Timestamp, mapping.Date}}

func newColumn(table string, def *layout.Column, storage Storage, options Options) (*Column, error) {
	c := &Column{Column: def, Kind: row.KindOf(def.Stored()), as: def.Type, whole: def.Whole(), origin: def.Origin()}
	if !c.adapt(storage) {
		return nil, def.Place.Errorf("column %s.%s is a %s in the database, which cannot hold a %s; change the column or its type in the mapping",
			table, def.Name, storage.SQLType, def.Type)
	}
	if c.fit, c.asKind = fitters[c.as], row.KindOf(c.as); c.Loose && c.as == mapping.JSON {
		c.fit = fitLooseJSON
	}
	bounds := storage.Bounds
	if c.Kind == row.Float {
		bounds.NoNaN, bounds.NoInfinity = !options.Limits.NaN, !options.Limits.Infinity
	}
	if bounds != (Bounds{}) {
		c.bounds = &bounds
	}
	c.plain = c.bounds == nil && c.Array == "" && c.asKind == c.Kind
	if def.Expr == "" {
		return c, nil
	}
	program, err := expression.Compile(def.Expr, options.Functions)
	if err != nil {
		return nil, def.Place.Errorf("column %s.%s: %w", table, def.Name, err)
	}
	c.program, c.origin = program, computedMark+def.Name
	return c, nil
}

// adapt chooses how to fill a column whose type in the database is not the declared one.
func (c *Column) adapt(storage Storage) bool {
	switch {
	case storage.SQLType == "":
		return true
	case len(storage.Holds) == 0 || storage.Array != (c.Array == mapping.Native):
		return false
	case slices.Contains(storage.Holds, c.Stored()):
		return true
	case storage.Holds[0] == mapping.Text:
		c.Kind = row.Text
		return c.Type != mapping.Bytes
	case c.Type == mapping.Text && c.Array != mapping.Joined && storage.Holds[0] == mapping.UUID,
		slices.ContainsFunc(interchangeable, func(family []mapping.Type) bool {
			return slices.Contains(family, c.Stored()) && slices.Contains(family, storage.Holds[0])
		}):
		c.as, c.Kind = storage.Holds[0], row.KindOf(storage.Holds[0])
		return true
	}
	return false
}

// append appends the cell for v, and reports whether it holds v exactly.
func (c *Column) append(dst []byte, v document.Value) ([]byte, bool) {
	if c.showsAsNull(v) {
		return row.AppendNull(dst), true
	}
	out, start := row.Begin(dst)
	var ok bool
	switch {
	case c.plain:
		out, ok = c.fit(out, v, !c.Inferred)
	case c.Array == "":
		out, ok = c.appendItem(out, v)
	default:
		out, ok = c.appendArray(out, v)
	}
	if ok {
		return row.End(out, start), true
	}
	if c.Loose && c.Kind == row.Text && c.Array != mapping.Native {
		if out = appendLooseText(out[:start+4], v); c.holds(out[start+4:]) {
			return row.End(out, start), false
		}
	}
	return row.AppendNull(out[:start]), false
}

func (c *Column) showsAsNull(v document.Value) bool {
	keeps := c.whole && !c.Inferred
	switch v.Type {
	case document.Absent:
		return true
	case document.Null:
		return !keeps || c.Type != mapping.JSON || c.Array != "" || c.Loose || c.program != nil
	case document.Object, document.Array:
		return !keeps && len(v.Data) == 5
	}
	return false
}

func (c *Column) holds(cell []byte) bool { return c.bounds == nil || c.bounds.hold(c.Kind, cell) }

func (c *Column) appendItem(dst []byte, v document.Value) ([]byte, bool) {
	start := len(dst)
	dst, ok := c.fit(dst, v, !c.Inferred)
	if ok && c.asKind != c.Kind {
		dst = append(dst[:start], row.AppendText(dst[len(dst):], c.asKind, dst[start:])...)
	}
	return dst, ok && (c.Array == mapping.Joined || c.holds(dst[start:]))
}

func (c *Column) separator() []byte { return []byte(cmp.Or(c.Separator, ",")) }

func (c *Column) appendArray(dst []byte, v document.Value) ([]byte, bool) {
	switch {
	case v.Type != document.Array:
		return dst, false
	case c.Array == mapping.Joined:
		return c.appendJoined(dst, v.Data)
	}
	for _, item := range v.Document().Fields() {
		if item.Type == document.Null {
			dst = row.AppendNull(dst)
			continue
		}
		out, start := row.Begin(dst)
		out, ok := c.appendItem(out, item)
		if dst = row.End(out, start); !ok {
			return dst, false
		}
	}
	return dst, true
}

// appendJoined fails unless the text would split into the same items again.
func (c *Column) appendJoined(dst []byte, array document.Document) ([]byte, bool) {
	first, separator := len(dst), c.separator()
	for _, item := range array.Fields() {
		start := len(dst)
		out, ok := c.appendItem(dst, item)
		if dst = append(out, separator...); !ok || bytes.Index(dst[start:], separator) != len(out)-start { //nolint:gocritic // out is dst
			return dst, false
		}
	}
	if len(dst) == first {
		return dst, true
	}
	dst = dst[:len(dst)-len(separator)]
	return dst, len(dst) > first && c.holds(dst[first:])
}

// value returns what a cell holds.
func (c *Column) value(cell []byte) document.Value {
	if cell == nil {
		return document.Value{}
	}
	var cells [][]byte
	switch {
	case c.Array == "":
		return c.itemValue(cell)
	case c.Array == mapping.Native:
		cells = row.Row(cell).Split(nil)
	case len(cell) > 0:
		cells = bytes.Split(cell, c.separator())
	}
	items := make([]document.Value, len(cells))
	for i, item := range cells {
		if items[i].Type = document.Null; item != nil {
			items[i] = c.itemValue(item)
		}
	}
	return document.NewArray(items...)
}

func (c *Column) itemValue(cell []byte) document.Value {
	if c.asKind == c.Kind || c.as == mapping.JSON {
		return valueOf(c.as, cell)
	}
	if typed, ok := c.fit(nil, document.NewString(cell), true); ok {
		return valueOf(c.as, typed)
	}
	return document.NewString(cell)
}

// valueOf reads a cell of a type. What is not of that type is given as text.
func valueOf(t mapping.Type, cell []byte) document.Value {
	if cell == nil {
		return document.Value{}
	}
	if text, alien := row.Alien(cell); alien && t != mapping.Bytes {
		return document.NewString(text)
	}
	switch t {
	case mapping.Bigint:
		return document.NewInt(row.IntOf(cell))
	case mapping.Double:
		return document.NewFloat(row.FloatOf(cell))
	case mapping.Boolean:
		return document.NewBool(cell[0] != 0)
	case mapping.Timestamp, mapping.Date:
		return document.NewTime(row.MicrosOf(cell))
	case mapping.UUID:
		return document.NewBinary(document.SubtypeUUID, cell)
	case mapping.Bytes:
		return document.NewBinary(document.SubtypeGeneric, cell)
	case mapping.ObjectID:
		if id, err := hex.AppendDecode(nil, cell); err == nil && len(id) == 12 {
			return document.Value{Type: document.ObjectID, Data: id}
		}
	case mapping.Decimal:
		if d, err := bson.ParseDecimal128(string(cell)); err == nil {
			return document.NewDecimal(d)
		}
	case mapping.JSON:
		if v, err := document.ParseJSON(cell); err == nil {
			return v
		}
	}
	return document.NewString(cell)
}

// Same reports whether two cells hold one value, however a database has respelled it.
func (c *Column) Same(a, b []byte) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	if bytes.Equal(a, b) {
		return true
	}
	if c.Array == mapping.Native {
		return slices.EqualFunc(row.Row(a).Split(nil), row.Row(b).Split(nil), func(a, b []byte) bool {
			return (a == nil) == (b == nil) && sameItem(c.Kind, a, b)
		})
	}
	return sameItem(c.Kind, a, b)
}

func sameItem(kind row.Kind, a, b []byte) bool {
	switch kind {
	case row.Decimal:
		a, b = trimFraction(a), trimFraction(b)
	case row.JSON:
		a, b = canonicalJSON(a), canonicalJSON(b)
	}
	return bytes.Equal(a, b)
}

func trimFraction(decimal []byte) []byte {
	if bytes.IndexByte(decimal, '.') < 0 {
		return decimal
	}
	return bytes.TrimSuffix(bytes.TrimRight(decimal, "0"), []byte{'.'})
}

func canonicalJSON(text []byte) []byte {
	v := jsontext.Value(text).Clone()
	if v.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		return text
	}
	return v
}
