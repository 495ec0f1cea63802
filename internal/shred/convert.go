package shred

import (
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
)

// Converter rewrites stored rows for a changed mapping, from nothing but what they hold.
// It is for one goroutine at a time.
type Converter struct {
	from, to *Plan
	old      *Table
	builder  builder
	// remask applies the new masks, whose paths are masked.
	remask func(document.Document) (document.Document, error)
	masked []document.Path

	steps []step
	err   error
}

// step leads from a document toward a row.
type step struct {
	name  string
	index bool
}

// NewConverter returns a converter from a table of one plan to its counterpart in another. Remask may be nil.
func NewConverter(from *Plan, old *Table, to *Plan, table *Table, remask func(document.Document) (document.Document, error)) *Converter {
	c := &Converter{from: from, to: to, old: old, builder: builder{Table: table, values: make([]document.Value, len(table.Columns))}}
	if c.masked = layout.ChangedMasks(from.Layout.Mapping, to.Layout.Mapping); len(c.masked) > 0 {
		c.remask = remask
	}
	return c
}

// Convert appends the new form of a row. It appends nothing if a mask hides the row's whole item, and reports
// as unfit a row that has no value for a part of its new key.
func (c *Converter) Convert(rows *row.Buffer, r row.Row) (unfit bool, err error) {
	b, cells := &c.builder, r.Split(nil)
	extraCell := cells[c.old.Extra()]
	b.extras = b.extras[:0]
	locator, fits := c.locate(cells, extraCell)
	if !c.survives() {
		return false, c.err
	}
	values := c.read(cells, extraCell)
	for i, column := range b.Columns {
		at := slices.IndexFunc(values, func(e extra) bool { return e.path == column.origin })
		switch {
		case column.Role == layout.DeletedAt && c.old.Find(column.Name) >= 0:
			b.values[i] = valueOf(mapping.Timestamp, cells[c.old.Find(column.Name)])
		case column.Role == layout.Data && at >= 0:
			b.values[i] = values[at].value
		case column.Role == layout.Data && column.Expr == "" && (column.From.Root || column.From.Up >= b.depth()):
			b.values[i] = c.keyValue(column.From, cells, extraCell)
		}
	}
	c.keepUnplaced(values)
	if n := rows.Len(); b.emit(rows, locator, c.to.limits) != nil || !fits {
		rows.Truncate(n)
		return true, c.err
	}
	return false, c.err
}

func (t *Table) depth() int {
	if t.parent == nil {
		return 0
	}
	return t.parent.depth() + 1
}

// keyValue returns the field of the document's key that ref reads, which every row knows.
func (c *Converter) keyValue(ref mapping.Ref, cells [][]byte, extraCell []byte) document.Value {
	for i, codec := range c.from.keys {
		if codec.path == ref.Path.String() {
			return codec.value(cells[i], extraCell)
		}
	}
	return document.Value{}
}

// locate returns the row's new locator, and finds the steps that lead to its item.
func (c *Converter) locate(cells [][]byte, extraCell []byte) (locator []byte, fits bool) {
	fits = true
	for i, codec := range c.from.keys {
		var fit keyFit
		locator, fit = c.to.keys[i].append(locator, codec.value(cells[i], extraCell))
		fits = fits && fit != keyRefused
	}
	c.steps = nil
	for t := c.old; t.parent != nil; t = t.parent {
		last := step{"0", true}
		if cell := cells[t.Locator-1]; t.member != nil {
			last = step{name: string(cell)}
		}
		c.steps = slices.Concat(fieldSteps(t.Container()), []step{last}, c.steps)
	}
	return append(locator, row.Of(cells[len(c.from.keys):c.old.Locator]...)...), fits
}

func fieldSteps(path document.Path) []step {
	steps := make([]step, len(path))
	for i, name := range path {
		steps[i].name = name
	}
	return steps
}

func (c *Converter) survives() bool {
	return len(c.steps) == 0 || c.mask(c.steps, document.New().Value()).Type != document.Absent
}

// read returns the row's values, masked anew, by where they came from.
func (c *Converter) read(cells [][]byte, extraCell []byte) []extra {
	var values []extra
	stored, _ := document.ParseJSON(extraCell) // what cannot be read is absent
	for name, v := range stored.Document().Fields() {
		values = append(values, extra{string(name), v})
	}
	for i, column := range c.old.Columns {
		known := slices.ContainsFunc(values, func(e extra) bool { return e.path == column.origin })
		if column.Role == layout.Data && cells[i] != nil && !known {
			values = append(values, extra{column.origin, column.value(cells[i])})
		}
	}
	for i := range values {
		values[i].value = c.maskOrigin(values[i].path, values[i].value)
	}
	return slices.DeleteFunc(values, func(e extra) bool { return e.value.Type == document.Absent })
}

// maskOrigin masks the value of a column or an entry of _extra.
func (c *Converter) maskOrigin(origin string, v document.Value) document.Value {
	if c.remask == nil || origin == memberPath {
		return v
	}
	if name, computed := strings.CutPrefix(origin, computedMark); computed && c.old.Find(name) >= 0 {
		// It cannot be computed again, so it goes if it may give away what is now masked.
		if slices.ContainsFunc(c.old.Columns[c.old.Find(name)].Reads(), func(ref mapping.Ref) bool {
			return layout.Touches(c.masked, slices.Concat(c.old.ancestor(ref).path, ref.Path))
		}) {
			return document.Value{}
		}
		return v
	}
	text, _, _ := strings.Cut(origin, repeatMark)
	ref, err := mapping.ParseRef(text)
	if err != nil {
		return document.Value{}
	}
	return c.mask(slices.Concat(c.steps[:len(c.old.ancestor(ref).path)], fieldSteps(ref.Path)), v)
}

// ancestor returns the table in whose rows ref starts.
func (t *Table) ancestor(ref mapping.Ref) *Table {
	for up := ref.Up; t.parent != nil && (ref.Root || up > 0); up-- {
		t = t.parent
	}
	return t
}

// mask puts v in its place in an otherwise empty document, masks that, and returns what is then in the place.
func (c *Converter) mask(steps []step, v document.Value) document.Value {
	if c.remask == nil {
		return v
	}
	for _, s := range slices.Backward(steps) {
		if v = document.New(document.Field{Name: s.name, Value: v}).Value(); s.index {
			v.Type = document.Array
		}
	}
	masked, err := c.remask(v.Document())
	if err != nil {
		c.err = err
	}
	v = masked.Value()
	for _, s := range steps {
		v = v.Document().Field(s.name)
	}
	return v
}

// keepUnplaced keeps in _extra the values that no column takes, where the new mapping would have.
func (c *Converter) keepUnplaced(values []extra) {
	b := &c.builder
	for _, e := range values {
		if slices.ContainsFunc(b.Columns, func(column *Column) bool { return column.Role == layout.Data && column.origin == e.path }) {
			continue
		}
		ofKey := e.path == memberPath || b.parent == nil && slices.ContainsFunc(c.to.keys, func(k *keyCodec) bool { return k.path == e.path })
		derived := slices.ContainsFunc(c.old.derived, func(i int) bool { return c.old.Columns[i].origin == e.path })
		if ofKey || b.keepsUnnamed && !derived && !e.value.Missing() {
			b.extras = append(b.extras, e)
		}
	}
}
