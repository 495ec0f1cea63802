package shred

import (
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
)

// An extract is what a stored row holds, free of its columns, so that a changed mapping can store it again without
// the source. It is a document of these fields.
const (
	extractKey     = "key"     // the document's key
	extractPlace   = "place"   // the other cells of the locator
	extractDeleted = "deleted" // the time in _deleted_at, or null
	extractValues  = "values"  // the values, named by their origins
)

// Extractor makes extracts of one table's rows. It is for one goroutine at a time.
type Extractor struct {
	Plan  *Plan
	Table *Table
	// Remask, if set, applies new masks, whose paths are Masked.
	Remask func(document.Document) (document.Document, error)
	Masked []document.Path

	steps []step
	err   error
	// spared remembers the columns that no mask reaches.
	spared map[*Column]bool
	seen   map[string]bool
	buffer []byte
}

// step leads from a document toward a row.
type step struct {
	name  string
	index bool
}

// Masks reports whether a new mask may reach anything in the table's rows.
func (e *Extractor) Masks() bool {
	return e.Remask != nil && (layout.Touches(e.Masked, e.Table.path) ||
		slices.ContainsFunc(e.Table.Columns, func(c *Column) bool { return c.Role == layout.Data && e.Reveals(c) }))
}

// Extract returns the extract of a row, or nil if a mask hides the row's whole item.
func (e *Extractor) Extract(r row.Row) (document.Document, error) {
	t, cells := e.Table, r.Split(nil)
	e.findSteps(cells)
	if e.mask(e.steps, document.New().Value()).Type == document.Absent {
		return nil, e.err
	}
	deleted := document.Value{Type: document.Null}
	if at := t.Find(layout.DeletedAtColumn); at >= 0 && cells[at] != nil {
		deleted = valueOf(mapping.Timestamp, cells[at])
	}
	return document.New(
		document.Field{Name: extractKey, Value: document.Document(e.Plan.Key(nil, r, cells[t.Extra()])).Value()},
		document.Field{Name: extractPlace, Value: document.NewBinary(document.SubtypeGeneric, row.Of(cells[len(e.Plan.keys):t.Locator]...))},
		document.Field{Name: extractDeleted, Value: deleted},
		document.Field{Name: extractValues, Value: e.values(cells).Value()},
	), e.err
}

func (e *Extractor) findSteps(cells [][]byte) {
	e.steps = nil
	for t := e.Table; t.parent != nil; t = t.parent {
		last := step{"0", true}
		if t.member != nil {
			last = step{name: string(cells[t.Locator-1])}
		}
		e.steps = slices.Concat(fieldSteps(t.Container()), []step{last}, e.steps)
	}
}

func fieldSteps(path document.Path) []step {
	steps := make([]step, len(path))
	for i, name := range path {
		steps[i].name = name
	}
	return steps
}

// values returns a document that is valid until the next call.
func (e *Extractor) values(cells [][]byte) document.Document {
	if clear(e.seen); e.seen == nil {
		e.seen, e.spared = map[string]bool{}, map[*Column]bool{}
	}
	dst, start := document.Begin(e.buffer[:0])
	add := func(origin string, v document.Value, spared bool) {
		if v.Type == document.Absent || e.seen[origin] {
			return
		}
		if e.seen[origin] = true; !spared {
			v = e.maskOrigin(origin, v)
		}
		if v.Type != document.Absent {
			dst = document.AppendField(dst, origin, v)
		}
	}
	for origin, v := range valueOf(mapping.JSON, cells[e.Table.Extra()]).Document().Fields() {
		add(string(origin), v, false)
	}
	for i, c := range e.Table.Columns {
		if c.Role == layout.Data {
			add(c.origin, c.value(cells[i]), e.spares(c))
		}
	}
	e.buffer = document.End(dst, start)
	return e.buffer
}

func (e *Extractor) spares(c *Column) bool {
	spared, known := e.spared[c]
	if !known {
		spared = !e.Reveals(c)
		e.spared[c] = spared
	}
	return spared
}

// maskOrigin masks the value of a column or an entry of _extra.
func (e *Extractor) maskOrigin(origin string, v document.Value) document.Value {
	if e.Remask == nil || origin == memberPath {
		return v
	}
	if name, computed := strings.CutPrefix(origin, computedMark); computed {
		// It cannot be computed again, so it goes if it may give away what is now masked.
		if at := e.Table.Find(name); at < 0 || e.Reveals(e.Table.Columns[at]) {
			return document.Value{}
		}
		return v
	}
	text, _, _ := strings.Cut(origin, repeatMark)
	ref, err := mapping.ParseRef(text)
	if err != nil {
		return document.Value{}
	}
	steps := fieldSteps(ref.Path)
	if slices.ContainsFunc(e.Table.Columns, func(c *Column) bool { return c.origin == origin && !c.Inferred }) {
		for i := range steps[min(1, len(steps)):] { // in a declared path, a number is also an array index
			steps[i+1].index = layout.IsIndex(steps[i+1].name)
		}
	}
	return e.mask(slices.Concat(e.steps[:len(e.Table.ancestor(ref).path)], steps), v)
}

// Reveals reports whether a column may hold, or be computed from, what is newly masked.
func (e *Extractor) Reveals(c *Column) bool {
	reads := []mapping.Ref{c.From}
	if c.program != nil {
		reads = c.program.Reads()
	}
	return slices.ContainsFunc(reads, func(ref mapping.Ref) bool {
		return layout.Touches(e.Masked, slices.Concat(e.Table.ancestor(ref).path, ref.Path))
	})
}

// ancestor returns the table in whose rows ref starts.
func (t *Table) ancestor(ref mapping.Ref) *Table {
	for up := ref.Up; t.parent != nil && (ref.Root || up > 0); up-- {
		t = t.parent
	}
	return t
}

// mask puts v in its place in an otherwise empty document, masks that, and returns what is then in the place.
func (e *Extractor) mask(steps []step, v document.Value) document.Value {
	if e.Remask == nil {
		return v
	}
	for _, s := range slices.Backward(steps) {
		if v = document.New(document.Field{Name: s.name, Value: v}).Value(); s.index {
			v.Type = document.Array
		}
	}
	masked, err := e.Remask(v.Document())
	if err != nil {
		e.err = err
	}
	v = masked.Value()
	for _, s := range steps {
		v = v.Document().Field(s.name)
	}
	return v
}

// Restore appends to one table the row for an extract. It returns false if that lacks a part of the table's key.
func (s *Shredder) Restore(t *Table, extract document.Document) bool {
	b, rows := &s.tables[t.id], &s.Rows[t.id]
	key, values := extract.Field(extractKey), extract.Field(extractValues).Document()
	locator, fits := s.plan.AppendKey(nil, document.Key(key.Data))
	if !fits {
		return false
	}
	_, place := extract.Field(extractPlace).Binary()
	placed := map[string]bool{}
	for i, c := range t.Columns {
		switch c.Role {
		case layout.DeletedAt:
			b.values[i] = extract.Field(extractDeleted)
		case layout.Data:
			b.values[i], placed[c.origin] = values.Field(c.origin), true
			if b.values[i].Type == document.Absent && c.Expr == "" && len(c.From.Path) > 0 && t.ancestor(c.From).parent == nil {
				b.values[i] = key.Lookup(c.From.Path)
			}
		}
	}
	b.extras = b.extras[:0]
	for name, v := range values.Fields() {
		if origin := string(name); !placed[origin] && s.keepsUnplaced(t, origin) && !v.Missing() {
			b.extras = append(b.extras, extra{origin, v})
		}
	}
	if n := rows.Len(); b.emit(rows, append(locator, place...), s.plan.limits) != nil {
		rows.Truncate(n)
		return false
	}
	return true
}

// keepsUnplaced reports whether a value that no column takes belongs in _extra.
func (s *Shredder) keepsUnplaced(t *Table, origin string) bool {
	if origin == memberPath || t.parent == nil && slices.ContainsFunc(s.plan.keys, func(k *keyCodec) bool { return k.path == origin }) {
		return true
	}
	return t.keepsUnnamed && (origin == selfPath || !strings.HasPrefix(origin, "$"))
}
