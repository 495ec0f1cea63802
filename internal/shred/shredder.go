package shred

import (
	"errors"
	"fmt"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/target"
)

// Shredder collects the rows of documents. It is for one goroutine at a time.
type Shredder struct {
	// Rows holds the rows of each of the plan's tables, those of one document together.
	Rows []row.Buffer

	plan   *Plan
	tables []builder
	nodes  []nodeState
	// scope holds the document and the items that lead to the row being built; locator, that row's first cells.
	scope   []document.Value
	locator []byte
	stamp   uint64
	marks   []int
	err     error
}

// nodeState is what a shredder remembers about a node.
type nodeState struct {
	// count is how often the field has occurred in the row with this stamp.
	stamp uint64
	count int
}

// Shredder returns an empty shredder. Release it when its rows are no longer needed.
func (p *Plan) Shredder() *Shredder {
	if s, ok := p.shredders.Get().(*Shredder); ok {
		return s
	}
	s := &Shredder{plan: p, Rows: make([]row.Buffer, len(p.Tables)), nodes: make([]nodeState, p.nodes), marks: make([]int, len(p.Tables))}
	for _, t := range p.Tables {
		s.tables = append(s.tables, builder{Table: t, values: make([]document.Value, len(t.Columns))})
	}
	return s
}

// Release lets the plan use the shredder's memory again.
func (s *Shredder) Release() {
	for i := range s.tables {
		s.Rows[i].Truncate(0)
		s.tables[i].reset()
	}
	clear(s.scope[:cap(s.scope)])
	s.plan.shredders.Put(s)
}

// Size returns the bytes of all the rows.
func (s *Shredder) Size() (n int) {
	for i := range s.Rows {
		n += len(s.Rows[i].Data)
	}
	return n
}

// Count adds the misfits and ignored fields of the documents to a result.
func (s *Shredder) Count(result *target.Result) {
	for i := range s.tables {
		b := &s.tables[i]
		for path, n := range b.misfits {
			target.Tally(result.Table(b.Name).Misfits, path, *n)
		}
		for path, n := range b.ignored {
			target.Tally(result.Table(b.Name).Ignored, path, *n)
		}
	}
}

// Add appends the rows of a document. If it cannot be stored, Add appends none and says why, without its values.
func (s *Shredder) Add(d document.Document) error {
	for i := range s.Rows {
		s.marks[i] = s.Rows[i].Len()
	}
	root := &s.tables[0]
	s.locator, s.err, root.extras = s.locator[:0], nil, root.extras[:0]
	for i, codec := range s.plan.keys {
		v := d.Field(s.plan.Layout.Key[i].Field)
		if v.Type == document.Absent {
			return errors.New("the document has no key")
		}
		s.locate(root, codec, document.Canonical(v))
	}
	s.scope = append(s.scope[:0], d.Value())
	s.row(root, d.Value())
	if s.err != nil {
		for i := range s.Rows {
			s.Rows[i].Truncate(s.marks[i])
		}
	}
	return s.err
}

// locate appends a part of a key to the locator.
func (s *Shredder) locate(b *builder, codec *keyCodec, v document.Value) {
	var fit keyFit
	switch s.locator, fit = codec.append(s.locator, v); fit {
	case keyShortened:
		b.extras = append(b.extras, extra{codec.path, v})
	case keyRefused:
		s.err = fmt.Errorf("the key does not fit column %s.%s; make that column text", b.Name, codec.column.Name)
	}
}

// row builds the row for the last value in scope, and those of its children.
func (s *Shredder) row(b *builder, v document.Value) {
	s.stamp++
	b.stamp = s.stamp
	s.take(b, b.root, v, b.hasRest)
	for _, i := range b.derived {
		b.values[i] = s.derive(b, b.Columns[i], v)
	}
	if err := b.emit(&s.Rows[b.id], s.locator, s.plan.limits); err != nil {
		s.err = err
	}
}

func (s *Shredder) derive(b *builder, c *Column, item document.Value) document.Value {
	switch {
	case c.From.Rest:
		return document.Value{Type: document.Object, Data: b.root.appendRest(nil, item.Document())}
	case c.program == nil:
		return c.From.Lookup(s.scope)
	}
	v, err := c.program.Eval(s.scope)
	if err != nil {
		b.extras = append(b.extras, extra{c.origin, document.New(document.Field{Name: "$error", Value: document.NewString(err.Error())}).Value()})
	}
	return v
}

// take hands a value to whatever maps its path. Covered says that a column holds a value that it is a part of.
func (s *Shredder) take(b *builder, n *node, v document.Value, covered bool) {
	if !v.Nested() {
		for _, i := range n.columns {
			b.values[i] = v
		}
		if n.columns == nil && !n.key && v.Type != document.Null && !covered {
			b.stray(n, v)
		}
		return
	}
	fields := n.fields.Len() > 0 && (v.Type == document.Object || n.indexed) || n.members != nil && v.Type == document.Object
	items := n.items != nil && v.Type == document.Array
	for _, i := range n.columns {
		if b.Columns[i].whole || !fields && !items {
			b.values[i], covered = v, true
		}
	}
	if items {
		for _, t := range n.items {
			s.items(&s.tables[t.id], v.Data)
		}
	}
	switch {
	case fields || n == b.root && v.Type == document.Object && !covered:
		s.fields(b, n, v, covered || items)
	case !items && !covered && !n.key && len(v.Data) > 5:
		b.stray(n, v)
	}
}

func (s *Shredder) fields(b *builder, n *node, v document.Value, covered bool) {
	var members *document.NameSet
	c := v.Document().Cursor()
	for c.Next() {
		f := n.fields.At(c.Name)
		if f == nil {
			if n.members == nil || v.Type != document.Object {
				b.unnamed(n, c.Name, c.Value, covered)
				continue
			}
			if members == nil {
				members = new(document.NameSet)
			}
			s.member(b, n, c.Name, c.Value, members.Add(c.Name))
			continue
		}
		state := &s.nodes[f.id]
		if state.stamp == b.stamp {
			state.count++
			b.repeated(f.path, state.count, c.Value, f.keeps(b, c.Value))
			continue
		}
		if state.stamp, state.count = b.stamp, 1; len(f.columns) == 1 && !c.Value.Nested() {
			b.values[f.columns[0]] = c.Value // the usual case, without a call
		} else {
			s.take(b, f, c.Value, covered)
		}
	}
}

func (s *Shredder) items(b *builder, array document.Document) {
	depth, index := len(s.locator), int64(0)
	c := array.Cursor()
	for ; c.Next(); index++ {
		// A null with no name is a hole in a Realtime Database array, and no item.
		if len(c.Name) > 0 || c.Value.Type != document.Null {
			b.extras = b.extras[:0]
			s.locator = row.AppendInt(append(s.locator, 0, 0, 0, 8), index)
			s.child(b, c.Value)
			s.locator = s.locator[:depth]
		}
	}
}

func (s *Shredder) member(parent *builder, n *node, name []byte, v document.Value, occurrence int) {
	if occurrence > 1 {
		parent.repeated(string(n.appendPath(nil, name)), occurrence, v, n.members[0].keepsUnnamed)
		return
	}
	for _, t := range n.members {
		b, depth := &s.tables[t.id], len(s.locator)
		b.extras = b.extras[:0]
		s.locate(b, t.member, document.NewString(name))
		s.child(b, v)
		s.locator = s.locator[:depth]
	}
}

func (s *Shredder) child(b *builder, v document.Value) {
	s.scope = append(s.scope, v)
	wanted := true
	if b.where != nil {
		var err error
		if wanted, err = b.where.Test(s.scope); err != nil {
			s.err = fmt.Errorf("where of table %s: %w", b.Name, err)
		}
	}
	if wanted {
		s.row(b, v)
	}
	s.scope = s.scope[:len(s.scope)-1]
}

// appendRest appends a document of the fields of d that nothing takes.
func (n *node) appendRest(dst []byte, d document.Document) []byte {
	dst, start := document.Begin(dst)
	for name, v := range d.Fields() {
		switch f := n.fields.At(name); {
		case f == nil && n.members != nil, f != nil && (f.key || f.columns != nil || f.items != nil && v.Type == document.Array):
		case f == nil || v.Type != document.Object:
			dst = document.AppendField(dst, name, v)
		default:
			if rest := f.appendRest(nil, v.Data); len(rest) > 5 {
				dst = document.AppendField(dst, name, document.Document(rest).Value())
			}
		}
	}
	return document.End(dst, start)
}

// appendPath appends the path of a field inside n.
func (n *node) appendPath(dst, name []byte) []byte {
	if n.path != selfPath {
		dst = append(append(dst, n.path...), '.')
	}
	return document.AppendStep(dst, string(name))
}

var selfPath = document.Path{}.String()
