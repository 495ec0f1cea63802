package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func (c *collection) Extend(ctx context.Context, seen *shape.Shape) error {
	if _, grew := c.extended(c.current.Load(), seen); !grew || c.options.Mode == target.Read {
		return nil
	}
	return c.change(ctx, func(tx Tx, v *view) error {
		p, err := c.proposeGrowth(ctx, tx, v, seen)
		if err != nil || p.idle() {
			return err
		}
		return c.enact(ctx, tx, p)
	})
}

// extended returns a layout with room for what was seen. During a refill, a part of the documents must not
// bring back the guesses that the whole has ruled out.
func (c *collection) extended(v *view, seen *shape.Shape) (l *layout.Layout, grew bool) {
	if l = v.Layout.Clone(); v.Whole != nil {
		if layout.Covers(v.Whole, seen) {
			return l, false
		}
		all := new(shape.Shape)
		all.Merge(v.Whole, l.KeyFields())
		all.Merge(seen, l.KeyFields())
		seen = all
	}
	return l, c.planner.Extend(l, seen)
}

// change runs do as the only writer.
func (c *collection) change(ctx context.Context, do func(Tx, *view) error) error {
	if c.dry() {
		c.rehearsing.Lock()
		defer c.rehearsing.Unlock()
	}
	return c.withView(ctx, Exclusive, func(tx Tx, v *view) (err error) {
		if v.Previous != nil && !c.dry() {
			if v, err = c.finish(ctx, tx, v.record); err != nil {
				return err
			}
		}
		return do(tx, v)
	})
}

// proposeGrowth extends a layout, but widens no column that something stands in the way of.
func (c *collection) proposeGrowth(ctx context.Context, tx Tx, v *view, seen *shape.Shape) (proposal, error) {
	p, err := c.proposeLayout(ctx, tx, proposal{record: v.record, from: v}, func() (*layout.Layout, error) {
		l, _ := c.extended(v, seen)
		return l, nil
	})
	if err != nil {
		return p, err
	}
	p.Blocked = map[string]string{}
	maps.Copy(p.Blocked, v.Blocked)
	for _, change := range p.migration.changes() {
		obstacle, err := obstacleTo(ctx, tx, change)
		switch {
		case err != nil:
			return p, err
		case obstacle != "":
			p.Blocked[change.String()] = fmt.Sprintf("%s cannot be widened to %s, because of %s; what it cannot hold goes to _extra, or is rejected if it is a key",
				change, change.Retyping.Column.def.Type, obstacle)
			narrow(p.Layout, v.Layout, change)
		case p.Blocked[change.String()] != "":
			delete(p.Blocked, change.String())
			p.Stale = true
		}
	}
	p.migration = c.planMigration(v.Layout, p.Layout, p.catalog, p.keyed())
	return p, nil
}

// narrow takes back the widening of a column.
func narrow(l, previous *layout.Layout, change Change) {
	def := change.Retyping.Column.def
	for _, t := range l.Tables() {
		was, at := previous.Table(t.Name), t.Find(def.Name)
		switch {
		case was == nil || at < 0:
		case def.Role == layout.DocKey:
			l.SetKeyType(at, was.Columns[at].Type)
		case t.Name == change.Table:
			t.Columns[at] = was.Columns[was.Find(def.Name)]
			t.Columns[at].Wide = t.Columns[at].Type == mapping.Bigint && (t.Columns[at].Wide || def.Type == mapping.Decimal)
		}
	}
}

func (c *collection) Advance(ctx context.Context, step target.Step) error {
	switch step.Kind {
	case target.Empty:
		return c.change(ctx, func(tx Tx, v *view) error { return c.empty(ctx, tx, proposal{record: v.record, from: v}, nil) })
	case target.Settle:
		return c.settle(ctx, step.Whole)
	case target.BeginReconcile:
		if c.dry() {
			return nil
		}
		return c.transact(ctx, Shared, func(tx Tx) error { return c.rejects.clearAll(ctx, tx, c.name) })
	}
	return c.amend(ctx, func(r *record) { r.Stale = false })
}

// amend changes the stored record, but no table.
func (c *collection) amend(ctx context.Context, edit func(*record)) error {
	current := c.current.Load().record
	edited := current
	if edit(&edited); edited.Stale == current.Stale && edited.Settled == current.Settled {
		return nil
	}
	return c.change(ctx, func(tx Tx, v *view) error {
		r := v.record
		edit(&r)
		_, err := c.keep(ctx, tx, r)
		return err
	})
}

// empty deletes the rows of a first copy and enacts a proposal. Rows that were matched in an adopted table may hold
// the user's own data, so they stay for a reconciling scan to judge.
func (c *collection) empty(ctx context.Context, tx Tx, p proposal, whole *shape.Shape) error {
	if p.Settled, p.Stale, p.Whole = false, p.from.adopts, whole; c.dry() {
		c.rehearsedRejects.Store(0)
		return c.enact(ctx, tx, p)
	}
	if !p.from.adopts {
		for _, part := range c.parts(p.from.Layout) {
			if _, err := tx.Exec(ctx, "DELETE FROM "+c.traits.Table(part.Name)); err != nil {
				return err
			}
		}
	}
	if err := c.rejects.clearAll(ctx, tx, c.name); err != nil {
		return err
	}
	return c.enact(ctx, tx, p)
}

func (c *collection) settle(ctx context.Context, whole *shape.Shape) error {
	if c.current.Load().Settled {
		return nil
	}
	if err := c.Extend(ctx, whole); err != nil {
		return err
	}
	if refill, err := c.standardize(ctx, whole); err != nil {
		return err
	} else if refill {
		return target.ErrRefill
	}
	if err := c.buildKeys(ctx); errors.Is(err, ErrDuplicate) {
		// A scan can meet a key twice when its document is deleted and inserted again meanwhile.
		return cmp.Or(c.Advance(ctx, target.Step{Kind: target.Empty}), target.ErrRefill)
	} else if err != nil {
		return err
	}
	if v := c.current.Load(); v.Keyed && v.Whole == nil {
		return nil
	}
	return c.amend(ctx, func(r *record) { r.Settled, r.Whole = true, nil })
}

// standardize gives the collection the layout that all its documents call for, and reports whether that emptied it.
func (c *collection) standardize(ctx context.Context, whole *shape.Shape) (emptied bool, err error) {
	v := c.current.Load()
	plan := func() (*layout.Layout, error) { return c.planner.Standard(v.Layout, whole) }
	if standard, err := plan(); err != nil || v.adopts || v.Whole != nil || standard.Equivalent(v.Layout) {
		return false, err
	}
	err = c.change(ctx, func(tx Tx, v *view) error {
		p, err := c.proposeLayout(ctx, tx, proposal{record: v.record, from: v}, plan)
		if err != nil || p.Layout.Equivalent(v.Layout) {
			return err
		}
		p.migration.discardValues()
		for _, change := range p.migration.changes() {
			if obstacle, err := obstacleTo(ctx, tx, change); obstacle != "" || err != nil {
				return err
			}
		}
		emptied = true
		return c.empty(ctx, tx, p, whole)
	})
	return emptied, err
}

// buildKeys adds the primary keys that the first copy went without. Other collections are written meanwhile.
func (c *collection) buildKeys(ctx context.Context) error {
	v := c.current.Load()
	if c.dry() || !slices.ContainsFunc(v.tables, func(t *storedTable) bool { return !t.main.keyed }) {
		return nil
	}
	var group errgroup.Group
	if group.SetLimit(3); ctx.Value(isolated{c.store}) != nil {
		group.SetLimit(1)
	}
	for _, t := range v.tables {
		group.Go(func() error {
			return c.transact(ctx, Shared, func(tx Tx) error {
				catalog, err := tx.Inspect(ctx, []string{t.Name})
				if existing := catalog[t.Name]; existing != nil && existing.Key == nil && !t.Adopted {
					err = alteration{part: t.main, rekey: true}.reshapeFrom(ctx, tx, c.db, existing)
				}
				return err
			})
		})
	}
	return group.Wait()
}
