// Package shred turns documents into the rows of a layout. A Plan is compiled once; a Shredder then walks each
// document's bytes in one pass.
package shred

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/expression"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/mapping"
)

// Options describe the database that a plan is for.
type Options struct {
	Limits    layout.Limits
	Functions mapping.Functions
	// Storage says what each column of each table can hold.
	Storage map[*layout.Table][]Storage
}

// Plan is a compiled layout. It is safe for concurrent use.
type Plan struct {
	Layout *layout.Layout
	// Tables is in the order of Layout.Tables.
	Tables []*Table

	limits    layout.Limits
	keys      []*keyCodec
	nodes     int
	shredders sync.Pool
}

// Table is a compiled table.
type Table struct {
	*layout.Table
	Columns []*Column
	// Locator is the number of columns that locate a row. The last column is _extra.
	Locator int

	id     int
	parent *Table
	// path leads from a document to the rows.
	path   document.Path
	root   *node
	where  *expression.Program
	member *keyCodec
	// derived lists the columns that the walk does not fill, and keyed those in a key of the user's choosing.
	derived, keyed []int
	// spill lists the columns that give up their values when a row is too large, in that order.
	spill []int
	// keepsUnnamed says that fields which the table does not name go to _extra; hasRest, that a column takes them.
	keepsUnnamed, hasRest bool
}

// node is a path in the rows of one table.
type node struct {
	id      int
	path    string
	columns []int
	// items and members are the child tables that an array or object here fills.
	items, members []*Table
	fields         document.FieldMap[node]
	// indexed says that some of the fields are array indexes.
	indexed bool
	// key says that this is a field of the document's key.
	key bool
}

// memberPath is where _extra keeps a member's name that was shortened.
const memberPath = "$key"

// Compile prepares a layout for shredding. The layout must not change afterwards.
func Compile(l *layout.Layout, options Options) (*Plan, error) {
	p := &Plan{Layout: l, limits: options.Limits}
	root, err := p.compile(l.Root, nil, options)
	if err != nil {
		return nil, err
	}
	for i, part := range l.Key {
		c, path := root.Columns[i], document.Path{part.Field}
		p.keys = append(p.keys, newKeyCodec(c, cmp.Or(part.Usual, c.Type), options.Limits.KeyBytes/len(l.Key), path.String()))
		p.nodeAt(root.root, path, false).key = true
	}
	return p, nil
}

func (p *Plan) compile(def *layout.Table, parent *Table, options Options) (t *Table, err error) {
	t = &Table{Table: def, Locator: def.Locator(), id: len(p.Tables), parent: parent, root: p.newNode(nil)}
	t.keepsUnnamed = def.NewFields != mapping.IgnoreFields
	p.Tables = append(p.Tables, t)
	if err := p.compileColumns(t, options); err != nil {
		return nil, err
	}
	if parent != nil {
		if err := p.attach(t, options); err != nil {
			return nil, err
		}
	}
	for _, child := range def.Children {
		if _, err := p.compile(child, t, options); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (p *Plan) compileColumns(t *Table, options Options) error {
	cost := 0
	for i, def := range t.Table.Columns {
		c, err := newColumn(t.Name, &t.Table.Columns[i], options.Storage[t.Table][i], options)
		if err != nil {
			return err
		}
		t.Columns, cost = append(t.Columns, c), cost+options.Limits.Cost(def)
		if def.Key && i >= t.Locator {
			t.keyed = append(t.keyed, i)
		}
		switch {
		case def.Direct():
			n := p.nodeAt(t.root, def.From.Path, !def.Inferred)
			n.columns = append(n.columns, i)
		case def.Role == layout.Data:
			t.derived, t.hasRest = append(t.derived, i), t.hasRest || def.From.Rest
		}
	}
	if limit := options.Limits.RowBytes; limit > 0 && cost > limit {
		t.spill = t.Positions(func(c layout.Column) bool { return c.Role == layout.Data && !c.Key })
		slices.SortFunc(t.spill, func(a, b int) int { return strings.Compare(t.Columns[b].Name, t.Columns[a].Name) })
	}
	return nil
}

// attach makes the rows of t's parent lead to t.
func (p *Plan) attach(t *Table, options Options) (err error) {
	t.path = t.RowPath(t.parent.path)
	if n := p.nodeAt(t.parent.root, t.Container(), !t.Inferred); t.Members() {
		n.members = append(n.members, t)
		t.member = newKeyCodec(t.Columns[t.Locator-1], mapping.Text, options.Limits.MemberBytes, memberPath)
	} else {
		n.items = append(n.items, t)
	}
	if t.Where == "" {
		return nil
	}
	if t.where, err = expression.Compile(t.Where, options.Functions); err != nil {
		return t.Place.Errorf("where of table %s: %w", t.Name, err)
	}
	return nil
}

func (p *Plan) newNode(path document.Path) *node {
	p.nodes++
	return &node{id: p.nodes - 1, path: path.String()}
}

// nodeAt returns the node for a path, making it if need be. In a declared path, a number is also an array index.
func (p *Plan) nodeAt(n *node, path document.Path, declared bool) *node {
	for i, step := range path {
		if n.fields.At([]byte(step)) == nil {
			n.fields.Put(step, p.newNode(path[:i+1]))
		}
		if declared && layout.IsIndex(step) {
			n.indexed = true
		}
		n = n.fields.At([]byte(step))
	}
	return n
}

// Extra returns the position of the _extra column.
func (t *Table) Extra() int { return len(t.Columns) - 1 }
