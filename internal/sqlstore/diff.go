package sqlstore

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// pair calls visit for each row that differs between two sets of rows. One of its arguments is nil for a row
// that only the other set has.
func (t *storedTable) pair(stored, wanted *row.Buffer, visit func(stored, wanted row.Row)) {
	// Rows tend to come back in the order in which they were written.
	skip := 0
	for skip < min(stored.Len(), wanted.Len()) && bytes.Equal(stored.Row(skip), wanted.Row(skip)) {
		skip++
	}
	places := make(map[string]int, stored.Len()-skip)
	for i := skip; i < stored.Len(); i++ {
		places[string(stored.Row(i).Prefix(t.Locator))] = i
	}
	matched := make([]bool, stored.Len())
	for i := skip; i < wanted.Len(); i++ {
		want := wanted.Row(i)
		at, found := places[string(want.Prefix(t.Locator))]
		if !found {
			visit(nil, want)
			continue
		}
		if matched[at] = true; !bytes.Equal(stored.Row(at), want) && t.differences(stored.Row(at), want) != nil {
			visit(stored.Row(at), want)
		}
	}
	for i := skip; i < stored.Len(); i++ {
		if !matched[i] {
			visit(stored.Row(i), nil)
		}
	}
}

// differences returns the positions of the columns in which two rows differ.
func (t *storedTable) differences(a, b row.Row) (positions []int) {
	for i, c := range t.Columns {
		var x, y []byte
		x, a = a.Next()
		if y, b = b.Next(); !c.Same(x, y) {
			positions = append(positions, i)
		}
	}
	return positions
}

// edits is what turns the stored rows of one table into the wanted ones.
type edits struct {
	removals, inserts, updates *row.Buffer
	// replaced counts the removals that make way for an insert.
	replaced int
}

func newEdits() edits {
	return edits{removals: new(row.Buffer), inserts: new(row.Buffer), updates: new(row.Buffer)}
}

func (t *storedTable) edits(stored, wanted *row.Buffer) edits {
	e, ownKey := newEdits(), t.OwnKey()
	t.pair(stored, wanted, func(stored, wanted row.Row) {
		switch {
		case stored == nil:
			e.inserts.Add(wanted)
		case wanted == nil:
			e.removals.Add(stored)
		case t.main.keyed && !slices.ContainsFunc(ownKey, func(i int) bool { return !t.Columns[i].Same(stored.Cell(i), wanted.Cell(i)) }):
			e.updates.Add(wanted)
		default:
			e.removals.Add(stored)
			e.inserts.Add(wanted)
			e.replaced++
		}
	})
	return e
}

// editsFor returns the edits that leave, for some documents, just the wanted rows in each table.
func (v *view) editsFor(ctx context.Context, tx Tx, method target.Method, keys *row.Buffer, wanted []row.Buffer) ([]edits, error) {
	all := make([]edits, len(v.tables))
	for i, t := range v.tables {
		switch all[i] = newEdits(); {
		case method == target.Append && !v.adopts:
			all[i].inserts = &wanted[i]
		case method == target.Replace && i == 0 && t.main.keyed && t.side == nil && t.main.Unique == nil:
			all[i].updates = &wanted[i]
		default:
			stored, err := t.read(ctx, tx, t.docKey, keys)
			if err != nil {
				return nil, err
			}
			all[i] = t.edits(stored, &wanted[i])
			recycle(stored)
		}
	}
	return all, nil
}

// markEdits returns the edits that set _deleted_at in the root rows that lack it.
func (v *view) markEdits(ctx context.Context, tx Tx, keys *row.Buffer) ([]edits, error) {
	root := v.tables[0]
	stored, err := root.read(ctx, tx, root.docKey, keys)
	if err != nil {
		return nil, err
	}
	var marked row.Buffer
	at, now := root.Find(layout.DeletedAtColumn), row.AppendTime(nil, row.Time, time.Now().Unix()*1e6)
	for r := range stored.All() {
		cells := r.Split(nil)
		if cells[at] == nil {
			cells[at] = now
		}
		if !bytes.Equal(cells[root.Extra()], lostMark) {
			marked.Add(row.Of(cells...))
		}
	}
	return []edits{root.edits(stored, &marked)}, nil
}

// keyRows returns the cells of those keys that the tables could hold.
func (v *view) keyRows(keys []document.Key) *row.Buffer {
	var rows row.Buffer
	for _, key := range keys {
		var ok bool
		if rows.Data, ok = v.plan.AppendKey(rows.Data, key); ok {
			rows.Close()
		}
	}
	return &rows
}

// comparison collects differences by document.
type comparison struct {
	*view
	found []*target.Difference
	// byKey is keyed by the cells of the document's key.
	byKey map[string]*target.Difference
}

func (c *collection) Compare(ctx context.Context, documents []document.Document, absent []document.Key) ([]target.Difference, error) {
	var differences []target.Difference
	err := c.withView(ctx, Snapshot, func(tx Tx, v *view) error {
		x := comparison{view: v, byKey: map[string]*target.Difference{}}
		for slice := range v.slices(documents, c.traits.SliceBytes) {
			for _, reject := range slice.rejects {
				x.found = append(x.found, &target.Difference{Key: reject.Key, Kind: target.Missing})
			}
			if err := x.compare(ctx, tx, slice.Shredder); err != nil {
				return err
			}
		}
		if err := x.compareAbsent(ctx, tx, c.store, absent); err != nil {
			return err
		}
		for _, d := range x.found {
			differences = append(differences, *d)
		}
		return nil
	})
	return differences, err
}

func (x *comparison) compare(ctx context.Context, tx Tx, s *shred.Shredder) error {
	root := x.tables[0]
	keys := s.Rows[0].Project(root.docKey)
	var roots map[string]row.Row
	for i, t := range x.tables {
		stored, err := t.read(ctx, tx, t.docKey, keys)
		if err != nil {
			return err
		}
		t.pair(stored, &s.Rows[i], func(stored, wanted row.Row) {
			if roots == nil {
				roots = x.index(&s.Rows[0])
			}
			x.note(t, stored, wanted, roots)
		})
		recycle(stored)
	}
	return nil
}

// index returns root rows by the cells of their keys.
func (v *view) index(roots *row.Buffer) map[string]row.Row {
	index := make(map[string]row.Row, roots.Len())
	for r := range roots.All() {
		index[string(r.Prefix(len(v.Layout.Key)))] = r
	}
	return index
}

func (x *comparison) note(t *storedTable, stored, wanted row.Row, roots map[string]row.Row) {
	either := wanted
	if wanted == nil {
		either = stored
	}
	cells := string(either.Prefix(len(t.docKey)))
	d := x.byKey[cells]
	if d == nil {
		root := roots[cells]
		d = &target.Difference{Key: x.plan.Key(nil, root, root.Cell(x.tables[0].Extra())), Kind: target.Changed}
		x.byKey[cells], x.found = d, append(x.found, d)
	}
	names := []string{t.Name}
	switch lost := stored == nil || bytes.Equal(stored.Cell(t.Extra()), lostMark); {
	case d.Kind == target.Missing || lost && t == x.tables[0]:
		d.Kind, names = target.Missing, nil
	case !lost && wanted != nil:
		names = nil
		for _, i := range t.differences(stored, wanted) {
			names = append(names, t.Name+"."+t.Columns[i].Name)
		}
	}
	for _, name := range names {
		if !slices.Contains(d.Columns, name) {
			d.Columns = append(d.Columns, name)
		}
	}
}

func (x *comparison) compareAbsent(ctx context.Context, tx Tx, s *store, absent []document.Key) error {
	if len(absent) == 0 {
		return nil
	}
	held, err := x.held(ctx, tx, x.keyRows(absent))
	if err != nil {
		return err
	}
	var rejected map[string]bool
	if s.created.Load() {
		if rejected, err = s.rejects.among(ctx, tx, x.Layout.Mapping.Name, absent); err != nil {
			return err
		}
	}
	for _, key := range absent {
		if cells, _ := x.plan.AppendKey(nil, key); held[string(cells)] || rejected[string(digest(x.Layout.Mapping.Name, key))] {
			x.found = append(x.found, &target.Difference{Key: key, Kind: target.Extra})
		}
	}
	return nil
}

// held reports which of the keys have rows that a delete would change.
func (v *view) held(ctx context.Context, tx Tx, keys *row.Buffer) (map[string]bool, error) {
	held := map[string]bool{}
	if v.Layout.Mapping.Deletes == mapping.IgnoreDeleted {
		return held, nil
	}
	for _, t := range slices.Backward(v.tables) {
		stored, err := t.read(ctx, tx, t.docKey, keys)
		if err != nil {
			return nil, err
		}
		mark := t.Positions(func(c layout.Column) bool { return c.Role == layout.DeletedAt })
		for r := range stored.All() {
			held[string(r.Prefix(len(t.docKey)))] = mark == nil || r.Cell(mark[0]) == nil
		}
	}
	return held, nil
}
