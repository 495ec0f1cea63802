package shred

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
)

// builder gathers the values of one table's next row.
type builder struct {
	*Table
	values  []document.Value
	extras  []extra
	stamp   uint64
	scratch []byte

	misfits, ignored tally
}

// extra is an entry of _extra.
type extra struct {
	path  string
	value document.Value
}

// repeatMark and a number follow the path of a field whose name has already occurred in its object.
const repeatMark = `\#`

// tally counts by path. Its pointers let a count rise without a string being made.
type tally map[string]*int64

func (t *tally) add(path []byte) {
	if (*t)[string(path)] == nil {
		if *t == nil {
			*t = tally{}
		}
		(*t)[string(path)] = new(int64)
	}
	*(*t)[string(path)]++
}

func (b *builder) reset() {
	clear(b.extras[:cap(b.extras)])
	clear(b.values)
	b.misfits, b.ignored = nil, nil
}

// keeps reports whether the mapping lets v be copied although it is not where or what was expected.
// A mapping that ignores unnamed fields must not let them in as parts of a misfit.
func (n *node) keeps(b *builder, v document.Value) bool {
	if b.keepsUnnamed || n.columns != nil || n.key {
		return true
	}
	return slices.ContainsFunc(slices.Concat(n.items, n.members), func(t *Table) bool {
		return t.keepsUnnamed || t.root.columns != nil && !v.Nested()
	})
}

// stray deals with a value at a mapped path that nothing there can take.
func (b *builder) stray(n *node, v document.Value) {
	if n.keeps(b, v) {
		b.extras = append(b.extras, extra{n.path, v})
	} else {
		b.ignored.add([]byte(n.path))
	}
}

// unnamed deals with a field that the table does not name.
func (b *builder) unnamed(parent *node, name []byte, v document.Value, covered bool) {
	if covered || blank(v) {
		return
	}
	b.scratch = parent.appendPath(b.scratch[:0], name)
	if b.keepsUnnamed {
		b.extras = append(b.extras, extra{string(b.scratch), v})
	} else {
		b.ignored.add(b.scratch)
	}
}

// blank reports whether v is null, [], or an object with nothing but such values in it. No column would show it.
func blank(v document.Value) bool {
	if v.Type != document.Object {
		return v.Type == document.Null || v.Type == document.Array && len(v.Data) == 5
	}
	for _, field := range v.Document().Fields() {
		if !blank(field) {
			return false
		}
	}
	return true
}

func (b *builder) repeated(path string, occurrence int, v document.Value, keep bool) {
	if blank(v) {
		return
	}
	if keep {
		b.extras = append(b.extras, extra{path + repeatMark + strconv.Itoa(occurrence), v})
	} else {
		b.ignored.add([]byte(path))
	}
}

// emit appends the row, and readies the builder for the next.
func (b *builder) emit(rows *row.Buffer, locator []byte, limits layout.Limits) (err error) {
	if b.spill != nil {
		b.shed(limits)
	}
	dst := append(rows.Data, locator...) //nolint:gocritic // stored back below
	columns, values := b.Columns[b.Locator:b.Extra()], b.values[b.Locator:b.Extra()]
	for i := range values {
		v := &values[i]
		if v.Type == document.Absent {
			dst = row.AppendNull(dst)
			continue
		}
		var exact bool
		if c := columns[i]; c.plain && v.Type != document.Null && !v.Nested() { // the usual case, with one call
			out, start := row.Begin(dst)
			if out, exact = c.fit(out, *v, !c.Inferred); exact {
				dst, v.Type = row.End(out, start), document.Absent
				continue
			}
		}
		if dst, exact = columns[i].append(dst, *v); !exact {
			b.misfit(columns[i], *v)
		}
		v.Type = document.Absent
	}
	for _, i := range b.keyed {
		if c := b.Columns[i]; row.Row(dst[len(rows.Data):]).Cell(i) == nil {
			err = fmt.Errorf("the value for the key column %s.%s is missing, or does not fit its type, %s", b.Name, c.Name, c.Type)
		}
	}
	rows.Data = b.appendExtra(dst)
	rows.Close()
	return err
}

func (b *builder) misfit(c *Column, v document.Value) {
	// Two columns may read one field.
	if !slices.ContainsFunc(b.extras, func(e extra) bool { return e.path == c.origin }) {
		b.extras = append(b.extras, extra{c.origin, v})
	}
}

// shed moves values to _extra until the row fits the database's page.
func (b *builder) shed(limits layout.Limits) {
	cost := func(i int) int {
		if b.values[i].Missing() {
			return 0
		}
		return limits.Cost(*b.Columns[i].Column)
	}
	excess := (len(b.Columns)-len(b.spill))*limits.CellBytes - limits.RowBytes
	for _, i := range b.spill {
		excess += cost(i)
	}
	for _, i := range b.spill {
		if excess <= 0 {
			return
		}
		if cost(i) > 0 {
			excess -= cost(i)
			b.misfit(b.Columns[i], b.values[i])
			b.values[i] = document.Value{}
		}
	}
}

func (b *builder) appendExtra(dst []byte) []byte {
	if len(b.extras) == 0 {
		return row.AppendNull(dst)
	}
	dst, start := row.Begin(dst)
	var seen document.NameSet
	separator := byte('{')
	for _, e := range b.extras {
		path := []byte(e.path)
		if n := seen.Add(path); n > 1 {
			path = strconv.AppendInt(append(slices.Clip(path), repeatMark...), int64(n), 10)
		}
		b.misfits.add(path)
		dst, _ = jsontext.AppendQuote(append(dst, separator), path) // paths are valid UTF-8
		dst, separator = document.AppendJSON(append(dst, ':'), e.value, document.Exact), ','
	}
	return row.End(append(dst, '}'), start)
}
