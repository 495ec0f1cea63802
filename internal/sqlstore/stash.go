package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// A change of mapping that does more than add rewrites the stored rows, since the source may no longer have them all.
// Their extracts wait in a stash, in decant's own table, while the tables are changed. Each entry of it is a document
// of these fields, and then of extracts.
const (
	stashTable   = "table"
	stashInPlace = "in place"
	stashBytes   = 1 << 20
)

func stashPrefix(collection string) string { return fmt.Sprintf("stash/%s/", digest(collection, nil)) }

func stashKey(collection string, n int) string {
	return fmt.Sprintf("%s%010d", stashPrefix(collection), n)
}

// stasher fills the stash of one collection.
type stasher struct {
	*collection
	tx   Tx
	next int
	// to is the view that the rows are stashed for.
	to *view
}

func (c *collection) stash(ctx context.Context, tx Tx, p proposal, spec target.Spec) error {
	extractor := shred.Extractor{Masked: layout.ChangedMasks(p.from.Layout.Mapping, p.Layout.Mapping)}
	if extractor.Masked != nil {
		extractor.Remask = spec.Remask
	}
	if extractor.Remask == nil && p.Layout.Includes(p.from.Layout) {
		return nil
	}
	from, err := c.compile(p.from.record, p.from.Layout, p.catalog)
	if err != nil {
		return err
	}
	to, err := c.compile(p.record, p.from.Layout, p.catalog)
	if err != nil {
		return err
	}
	s, counterparts := stasher{collection: c, tx: tx, to: to}, p.Layout.Counterparts(from.Layout)
	for _, t := range slices.Backward(from.tables) {
		extractor.Plan, extractor.Table = from.plan, t.Table
		if err := s.table(ctx, t, counterparts[t.Table.Table], &extractor); err != nil {
			return fmt.Errorf("rewrite the rows of %s: %w", t.Name, err)
		}
	}
	return nil
}

// table stashes the rows of one table for its counterpart, which may be nil, and deletes those that cannot stay.
func (s *stasher) table(ctx context.Context, t *storedTable, to *layout.Table, extractor *shred.Extractor) error {
	if to == nil && s.to.Layout.Table(t.Name) == nil || t.register().absent || to.Includes(t.Table.Table) && !extractor.Masks() {
		return nil
	}
	keyMasked := extractor.Remask != nil && slices.ContainsFunc(t.OwnKey(), func(i int) bool { return !t.Columns[i].Locates() && extractor.Reveals(t.Columns[i]) })
	inPlace := to != nil && to.KeepsRowsOf(t.Table.Table) && t.main.keyed && !keyMasked
	return s.pages(ctx, t, func(rows *row.Buffer) error {
		leaving := new(row.Buffer)
		if to != nil {
			var err error
			if leaving, err = s.put(ctx, to.Name, inPlace, rows, extractor); err != nil {
				return err
			}
		}
		switch {
		case t.Adopted && !inPlace && !keyMasked:
			// The rows will be matched again by their new keys.
			if err := t.side.remove(ctx, s.tx, t.locator, rows); err != nil {
				return err
			}
		case !inPlace:
			leaving = rows
		}
		return t.remove(ctx, s.tx, leaving)
	})
}

// pages visits all the rows of a table, some at a time. Their locators come from a second transaction,
// so that the first is free to write.
func (s *stasher) pages(ctx context.Context, t *storedTable, visit func(*row.Buffer) error) error {
	var locators row.Buffer
	flush := func() error {
		rows, err := t.read(ctx, s.tx, t.locator, &locators)
		if locators.Truncate(0); err != nil || rows.Len() == 0 {
			return err
		}
		return visit(rows)
	}
	err := s.run(ctx, Snapshot, func(reader Tx) error {
		return s.scan(ctx, reader, t.register(), t.locator, "", func(r row.Row) error {
			if locators.Add(r); locators.Len() < 2000 {
				return nil
			}
			return flush()
		})
	})
	if err != nil {
		return err
	}
	return flush()
}

// put stashes rows, and returns those that a mask hides altogether.
func (s *stasher) put(ctx context.Context, table string, inPlace bool, rows *row.Buffer, extractor *shred.Extractor) (*row.Buffer, error) {
	var hidden row.Buffer
	for i := 0; i < rows.Len(); s.next++ {
		entry, start := document.Begin(nil)
		entry = document.AppendField(document.AppendField(entry, stashTable, document.NewString(table)), stashInPlace, document.NewBool(inPlace))
		for ; i < rows.Len() && len(entry) < stashBytes; i++ {
			extract, err := extractor.Extract(rows.Row(i))
			switch {
			case err != nil:
				return nil, err
			case extract == nil:
				hidden.Add(rows.Row(i))
			default:
				entry = document.AppendField(entry, "", extract.Value())
			}
		}
		entry = document.End(entry, start)
		// Where a change of schema cannot be undone, this must be found out before it.
		if !inPlace && s.mustKeep(s.to) && s.to.keyless(entry) {
			return nil, errKeyless
		}
		if err := s.layouts.put(ctx, s.tx, target.Entry{Key: stashKey(s.name, s.next), Value: entry}); err != nil {
			return nil, err
		}
	}
	return &hidden, nil
}

// unstash writes the stashed rows to the tables of v, parents first, and empties the stash.
func (c *collection) unstash(ctx context.Context, tx Tx, v *view) error {
	prefix := stashPrefix(c.name)
	n, err := countRows(ctx, tx, c.layouts.name()+c.traits.Bind(withPrefix), prefix, prefix+pastASCII)
	lost := 0
	for i := int(n) - 1; i >= 0 && err == nil; i-- {
		var entry document.Document
		if err = c.layouts.visit(ctx, tx, stashKey(c.name, i), func(e target.Entry) error { entry = e.Value; return nil }); err == nil {
			err = v.restore(ctx, tx, entry, &lost)
		}
	}
	if err != nil || n == 0 {
		return err
	}
	if lost > 0 && c.mustKeep(v) {
		return errKeyless
	}
	return c.layouts.forget(ctx, tx, prefix)
}

var errKeyless = fault.Usage("some stored rows have no key of their own under the new mapping, " +
	"and those of deleted documents cannot be read again; pass --allow-drop to drop them")

// mustKeep reports whether rows may hold what the source no longer has, and may not be dropped.
func (c *collection) mustKeep(v *view) bool {
	policy := v.Layout.Mapping.Deletes
	return (policy == mapping.MarkDeleted || policy == mapping.IgnoreDeleted) && !c.options.AllowDrop
}

// unpack returns the place of an entry's table, a shredder with its rows, and the number of extracts that lack a key.
func (v *view) unpack(entry document.Document) (at int, s *shred.Shredder, keyless int) {
	at, s = slices.IndexFunc(v.tables, func(t *storedTable) bool { return t.Name == string(entry.Field(stashTable).Text()) }), v.plan.Shredder()
	for name, extract := range entry.Fields() {
		if len(name) == 0 && !s.Restore(v.tables[at].Table, extract.Document()) {
			keyless++
		}
	}
	return at, s, keyless
}

func (v *view) keyless(entry document.Document) bool {
	_, s, keyless := v.unpack(entry)
	s.Release()
	return keyless > 0
}

// restore writes the rows of one entry, and counts those that the table does not take.
func (v *view) restore(ctx context.Context, tx Tx, entry document.Document, lost *int) error {
	at, s, keyless := v.unpack(entry)
	defer s.Release()
	t, inPlace := v.tables[at], entry.Field(stashInPlace).Bool()
	*lost += keyless
	err := attempt(ctx, tx, func() error { return t.write(ctx, tx, &s.Rows[at], inPlace) })
	if inPlace || !errors.Is(err, ErrData) {
		return err
	}
	for r := range s.Rows[at].All() {
		var one row.Buffer
		one.Add(r)
		if err := attempt(ctx, tx, func() error { return t.write(ctx, tx, &one, false) }); errors.Is(err, ErrData) {
			*lost++
		} else if err != nil {
			return err
		}
	}
	return nil
}
