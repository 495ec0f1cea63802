package sqlstore

import (
	"context"
	"slices"
	"sync"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
)

// storedTable is a table of a layout with the one or two tables of the database that hold it.
//
// Where decant's own columns cannot be in the main table, a side table has them. It has a row for each row of the
// main table, which also marks that row as decant's. Only where all the main table's rows are decant's, and it
// holds the document's key, is the side table sparse: it has just the rows with an _extra.
type storedTable struct {
	*shred.Table
	main   *part
	side   *part
	sparse bool
	// docKey, locator and identity are the positions of the document's key, of the locator, and of the main table's key.
	docKey, locator, identity []int
}

// part is a table of the database that holds some columns of a layout's table.
type part struct {
	Table
	// positions gives the place of each column in the layout's table.
	positions []int
	whole     bool
	// adopted says that the table is someone else's; foreign, that someone else chose the types of its keys.
	adopted, foreign bool
	// absent says that the table is not there, and outdated that it does not yet have the layout's columns.
	// Only a store that cannot write meets either.
	absent, outdated bool
	keyed            bool
}

func firstPositions(n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = i
	}
	return positions
}

// split returns the database's tables for a table of l, with the types that decant would give their columns.
func split(l *layout.Layout, t *layout.Table, limits layout.Limits) *storedTable {
	s := &storedTable{docKey: firstPositions(len(l.Key)), locator: firstPositions(t.Locator()), identity: t.OwnKey()}
	ownKey := s.identity != nil
	if !ownKey {
		s.identity = s.locator
	}
	locatorInMain := !slices.ContainsFunc(t.Columns[:len(s.locator)], func(c layout.Column) bool { return c.Side })
	var second []int
	if ownKey && locatorInMain && !t.Adopted {
		second = s.locator
	}
	s.main = newPart(l, t, t.Name, func(c layout.Column) bool { return !c.Side }, s.identity, second, limits)
	if s.main.adopted = t.Adopted; !t.Adopted && s.main.whole {
		return s
	}
	if s.sparse, second = locatorInMain && !t.Adopted, nil; ownKey && !s.sparse {
		second = s.identity
	}
	inSide := func(c layout.Column) bool { return c.Role != layout.Data || c.Key && !s.sparse }
	s.side = newPart(l, t, layout.Shorten(layout.OwnPrefix+"side_"+t.Name), inSide, s.locator, second, limits)
	return s
}

func newPart(l *layout.Layout, t *layout.Table, name string, has func(layout.Column) bool, key, unique []int, limits layout.Limits) *part {
	p := &part{Table: Table{Name: name, Child: t != l.Root}, positions: t.Positions(has), foreign: t.Adopted || t.Taken}
	p.whole, p.Key, p.Unique = len(p.positions) == len(t.Columns), p.place(key), p.place(unique)
	p.Columns = make([]Column, 0, len(p.positions))
	for _, position := range p.positions {
		def := t.Columns[position]
		c := Column{Name: def.Name, Kind: row.KindOf(def.Stored()), Array: def.NativeArray(), Definition: def.SQLType, NotNull: def.Locates(), def: def}
		if slices.Contains(key, position) || slices.Contains(unique, position) {
			c.KeyBytes = keyBytes(l, t, def, limits)
		}
		p.Columns = append(p.Columns, c)
	}
	return p
}

func keyBytes(l *layout.Layout, t *layout.Table, c layout.Column, limits layout.Limits) int {
	switch c.Role {
	case layout.DocKey:
		return limits.KeyBytes / len(l.Key)
	case layout.Member, layout.Index:
		return limits.MemberBytes
	}
	// An index has room for three whole keys.
	return 3 * limits.KeyBytes / max(3, len(t.OwnKey()))
}

// place turns positions in the layout's table into positions in this one.
func (p *part) place(positions []int) []int {
	var placed []int
	for _, position := range positions {
		placed = append(placed, slices.Index(p.positions, position))
	}
	return placed
}

func (p *part) project(rows *row.Buffer) *row.Buffer {
	if p.whole {
		return rows
	}
	return rows.Project(p.positions)
}

func (t *storedTable) parts() []*part {
	if t.side == nil {
		return []*part{t.main}
	}
	return []*part{t.main, t.side}
}

// register is the table that has a row, with its locator, for each row that is decant's.
func (t *storedTable) register() *part {
	if t.side != nil && !t.sparse {
		return t.side
	}
	return t.main
}

// extras is the table that has _extra.
func (t *storedTable) extras() *part { return t.parts()[len(t.parts())-1] }

func (p *part) selectBy(ctx context.Context, tx Tx, by []int, keys *row.Buffer, into *row.Buffer) error {
	if p.absent || p.outdated || keys.Len() == 0 {
		return nil
	}
	by = p.place(by)
	if !slices.ContainsFunc(p.At(by), func(c Column) bool { return c.def.Role == layout.DocKey && (p.foreign || c.def.SQLType != "") }) {
		return tx.Select(ctx, &p.Table, by, keys, func(r row.Row) error {
			into.Add(r)
			return nil
		})
	}
	// Under a collation that decant did not choose, "a" may find the row of "A", which is another document's.
	asked, found := map[string]bool{}, map[string]bool{}
	for key := range keys.All() {
		asked[string(key)] = true
	}
	return tx.Select(ctx, &p.Table, by, keys, func(r row.Row) error {
		if key := string(r.Project(nil, p.Key)); asked[string(r.Project(nil, by))] && !found[key] {
			found[key] = true
			into.Add(r)
		}
		return nil
	})
}

// lostMark stands in _extra for a row that the side table has and the main table lacks.
var lostMark = row.AppendAlien(nil, []byte("lost"))

var buffers = sync.Pool{New: func() any { return new(row.Buffer) }}

// recycle lets read use the memory of rows again.
func recycle(rows *row.Buffer) {
	rows.Truncate(0)
	buffers.Put(rows)
}

// read returns the rows whose first columns have the given keys.
func (t *storedTable) read(ctx context.Context, tx Tx, by []int, keys *row.Buffer) (*row.Buffer, error) {
	first := buffers.Get().(*row.Buffer) //nolint:forcetypeassert // the pool holds nothing else
	var second row.Buffer
	if err := t.register().selectBy(ctx, tx, by, keys, first); err != nil || t.side == nil {
		return first, err
	}
	defer recycle(first)
	other, link := t.main, t.identity
	if t.sparse {
		other, link = t.side, t.locator
	}
	links := first.Project(t.register().place(link))
	if err := other.selectBy(ctx, tx, link, links, &second); err != nil {
		return nil, err
	}
	partners, otherLink := make(map[string]row.Row, second.Len()), other.place(link)
	for r := range second.All() {
		partners[string(r.Project(nil, otherLink))] = r
	}
	var joined row.Buffer
	for i := range first.Len() {
		cells := make([][]byte, len(t.Columns))
		t.register().spread(first.Row(i), cells)
		if partner := partners[string(links.Row(i))]; partner != nil {
			other.spread(partner, cells)
		} else if !t.sparse {
			cells[t.Extra()] = lostMark
		}
		joined.Add(row.Of(cells...))
	}
	return &joined, nil
}

func (p *part) spread(r row.Row, cells [][]byte) {
	for _, position := range p.positions {
		cells[position], r = r.Next()
	}
}

func (p *part) remove(ctx context.Context, tx Tx, key []int, rows *row.Buffer) error {
	if rows.Len() == 0 {
		return nil
	}
	return tx.Delete(ctx, &p.Table, p.Key, rows.Project(key))
}

func (t *storedTable) remove(ctx context.Context, tx Tx, rows *row.Buffer) error {
	if err := t.main.remove(ctx, tx, t.identity, rows); err != nil || t.side == nil {
		return err
	}
	return t.side.remove(ctx, tx, t.locator, rows)
}

func (p *part) write(ctx context.Context, tx Tx, rows *row.Buffer, upsert bool) error {
	switch {
	case rows.Len() == 0:
		return nil
	case upsert:
		return tx.Upsert(ctx, &p.Table, p.project(rows))
	}
	return tx.Insert(ctx, &p.Table, p.project(rows))
}

// write inserts rows or, with upsert, writes rows that may be there under the same keys.
func (t *storedTable) write(ctx context.Context, tx Tx, rows *row.Buffer, upsert bool) error {
	if t.side != nil {
		// The side table comes first, since its keys are what keeps two documents from one row of an adopted table.
		if err := t.writeSide(ctx, tx, rows, upsert); err != nil {
			return err
		}
	}
	return t.main.write(ctx, tx, rows, upsert || t.Adopted)
}

func (t *storedTable) writeSide(ctx context.Context, tx Tx, rows *row.Buffer, upsert bool) error {
	if !t.sparse {
		return t.side.write(ctx, tx, rows, upsert)
	}
	var with, without row.Buffer
	for r := range rows.All() {
		if r.Cell(t.Extra()) != nil {
			with.Add(r)
		} else if upsert {
			without.Add(r.Prefix(len(t.locator)))
		}
	}
	if err := t.side.remove(ctx, tx, t.locator, &without); err != nil {
		return err
	}
	return t.side.write(ctx, tx, &with, upsert)
}
