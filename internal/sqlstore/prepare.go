package sqlstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/target"
)

// proposal is a record with the migration that it needs.
type proposal struct {
	record
	migration migration
	// from is the stored record, if there is one. The catalog describes its tables.
	from    *view
	catalog Catalog
	// remapped says that the mapping has changed.
	remapped bool
}

const (
	// fewDocuments is a sample so small that it is likely to be the whole collection. With fewValues, it has few rows too.
	fewDocuments, fewValues = 200, 50_000
	// tablesAtOnce bounds the tables that one transaction prepares, since PostgreSQL holds a lock on each.
	tablesAtOnce = 100
)

func (s *store) Prepare(ctx context.Context, specs []target.Spec) ([]target.Collection, error) {
	collections := make([]target.Collection, len(specs))
	var work []preparation
	err := s.transact(ctx, Snapshot, func(tx Tx) error {
		stored, err := s.records(ctx, tx, recordPrefix)
		if s.reserveNames(specs); err == nil {
			tx, err = s.newSurvey(ctx, tx, specs, stored)
		}
		for i := 0; i < len(specs) && err == nil; i++ {
			p := preparation{collection: &collection{store: s, name: specs[i].Name}, spec: specs[i]}
			var needed bool
			if needed, err = p.check(ctx, tx, stored[p.name]); needed {
				work = append(work, p)
			}
			collections[i] = p.collection
		}
		return err
	})
	for len(work) > 0 && err == nil {
		n := fitTogether(work)
		err = s.transact(ctx, Exclusive, func(tx Tx) error { return s.prepareAll(ctx, tx, work[:n]) })
		work = work[n:]
	}
	if err != nil {
		return nil, err
	}
	return collections, nil
}

// preparation is a collection whose tables must be made or changed for a spec.
type preparation struct {
	*collection
	spec target.Spec
	// proposal is what the check came to. It is nil if a migration has to be finished first.
	proposal *proposal
}

// fitTogether returns how much of the work one transaction does.
func fitTogether(work []preparation) (n int) {
	for tables := 0; n < len(work) && tables < tablesAtOnce; n++ {
		if tables++; work[n].proposal != nil {
			tables += len(work[n].proposal.Layout.Tables()) - 1
		}
	}
	return n
}

func (s *store) prepareAll(ctx context.Context, tx Tx, work []preparation) error {
	if allFound(work) {
		if done, err := s.found(ctx, tx, work); done || err != nil {
			return err
		}
	}
	for _, p := range work {
		if err := p.prepare(ctx, tx, p.spec); err != nil {
			return fmt.Errorf("prepare the tables of %s: %w", p.name, err)
		}
	}
	return nil
}

// reserveNames sets aside the names of tables: first the declared ones, then one for each collection.
func (s *store) reserveNames(specs []target.Spec) {
	var names []string
	for i, spec := range specs {
		s.planner.Names.ClaimDeclared(spec.Mapping.Table, spec.Name)
		if names = append(names, spec.Name); i == 0 || !slices.Equal(spec.Siblings, specs[i-1].Siblings) {
			names = append(names, spec.Siblings...)
		}
	}
	s.planner.Names.Reserve(slices.Compact(slices.Sorted(slices.Values(names))))
}

// check gives the collection the view that a spec calls for, and reports whether the database must be changed for it.
func (work *preparation) check(ctx context.Context, tx Tx, stored *view) (needed bool, err error) {
	c, spec := work.collection, work.spec
	if stored != nil {
		c.original = stored.Layout
		if err := stored.Layout.CheckKey(spec); err != nil && spec.Sample != nil {
			return false, err
		}
	}
	switch {
	case stored == nil && spec.Sample == nil:
		return false, fault.Usage("the target holds no collection %q; sync it first", spec.Name)
	case stored != nil && (spec.Sample == nil || c.options.Mode == target.Read):
		_, err = c.install(ctx, tx, stored.record, stored.version)
		return false, err
	case stored != nil && stored.Previous != nil && c.writable():
		return true, nil
	}
	p, err := c.propose(ctx, tx, spec, stored)
	if err != nil {
		return false, err
	}
	v, err := c.compile(p.record, c.original, p.catalog)
	if err != nil {
		return false, err
	}
	if stored != nil {
		v.version = stored.version
	}
	c.current.Store(v)
	work.proposal = &p
	return c.writable() && !p.idle(), nil
}

func (c *collection) prepare(ctx context.Context, tx Tx, spec target.Spec) error {
	records, err := c.records(ctx, tx, recordKey(c.name))
	if err != nil {
		return err
	}
	stored := records[c.name]
	if stored != nil && stored.Previous != nil {
		if stored, err = c.finish(ctx, tx, stored.record); err != nil {
			return err
		}
	}
	p, err := c.propose(ctx, tx, spec, stored)
	if err != nil {
		return err
	}
	if p.remapped {
		if err := c.stash(ctx, tx, p, spec); err != nil {
			return err
		}
	}
	return c.enact(ctx, tx, p)
}

func (p proposal) previous() *layout.Layout {
	if p.from == nil {
		return nil
	}
	return p.from.Layout
}

func (p proposal) idle() bool {
	return p.from != nil && p.migration.empty() && sameJSON(p.record, p.from.record)
}

func sameJSON[T any](a, b T) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// propose works out what a spec makes of a stored record, which may be nil.
func (c *collection) propose(ctx context.Context, tx Tx, spec target.Spec, stored *view) (p proposal, err error) {
	spec.Mapping.Name = spec.Name
	if stored != nil && sameJSON(spec.Mapping, stored.Layout.Mapping) {
		p, err = c.proposeGrowth(ctx, tx, stored, spec.Sample)
		// A table or column that had to be made again has lost its values.
		p.Stale = p.Stale || !c.planMigration(stored.Layout, stored.Layout, p.catalog, stored.keyed()).empty()
		return p, err
	}
	p.Keyed = spec.Sample.Documents() > 0 && spec.Sample.Documents() < fewDocuments && spec.Sample.Values() < fewValues
	if p.from = stored; stored != nil {
		p.Settled, p.Keyed, p.Stale, p.remapped = stored.Settled, stored.Keyed, true, true
	}
	if p, err = c.proposeLayout(ctx, tx, p, func() (*layout.Layout, error) { return c.planner.Plan(spec, p.previous()) }); err != nil {
		return p, err
	}
	// The rows that were found in a table are yet to be judged.
	p.Stale = p.Stale || slices.ContainsFunc(p.Layout.Tables(), func(t *layout.Table) bool { return t.Taken })
	return p, c.permit(ctx, tx, p)
}

// proposeLayout completes a proposal with the layout that plan gives, keeping what it infers clear of other people's names.
func (c *collection) proposeLayout(ctx context.Context, tx Tx, p proposal, plan func() (*layout.Layout, error)) (_ proposal, err error) {
	for clash := true; clash; clash = c.avoidForeign(p.Layout, p.previous(), p.catalog, p.from == nil || p.remapped) {
		if p.Layout, err = plan(); err != nil {
			return p, err
		}
		if p.catalog, err = c.inspect(ctx, tx, p.previous(), p.Layout); err != nil {
			return p, err
		}
	}
	if err := c.adopt(p.Layout, p.previous(), p.catalog); err != nil {
		return p, err
	}
	if slices.ContainsFunc(p.Layout.Tables(), func(t *layout.Table) bool { return t.Adopted }) { // and so has a side table
		p.catalog, err = c.inspect(ctx, tx, p.previous(), p.Layout)
	}
	p.migration = c.planMigration(p.previous(), p.Layout, p.catalog, p.keyed())
	return p, err
}

// permit refuses a change of mapping that lacks consent or that something stands in the way of.
func (c *collection) permit(ctx context.Context, tx Tx, p proposal) error {
	var losses []string
	for _, change := range p.migration.changes() {
		obstacle, err := obstacleTo(ctx, tx, change)
		if err != nil {
			return err
		}
		if obstacle != "" {
			return fault.Usage("the mapping changes %s, but %s is in the way; change or drop that first", change, obstacle)
		}
		if change.Loss() && !strings.HasPrefix(change.Table, layout.OwnPrefix) {
			losses = append(losses, change.String())
		}
	}
	if losses != nil && !c.options.AllowDrop && !c.dry() {
		return fault.Usage("the mapping no longer has %s; pass --allow-drop to drop that, with its data", strings.Join(losses, ", "))
	}
	return nil
}

func obstacleTo(ctx context.Context, tx Tx, change Change) (string, error) {
	obstacles, err := tx.Obstacles(ctx, change)
	return strings.Join(obstacles, " and "), err
}

func (c Change) String() string {
	if c.Column == "" {
		return "table " + c.Table
	}
	return "column " + c.Table + "." + c.Column
}

// enact stores a proposal and changes the tables. Where changing a table ends the transaction, the stored record
// lets the next run finish the work.
func (c *collection) enact(ctx context.Context, tx Tx, p proposal) error {
	if !c.dry() && (!p.migration.empty() || p.remapped) {
		if p.Previous = p.previous(); p.Previous == nil {
			p.Previous = p.Layout
		}
		if c.traits.ChangesCommit {
			if _, err := c.save(ctx, tx, p.record); err != nil {
				return err
			}
		}
		_, err := c.migrate(ctx, tx, p.record, p.migration, p.remapped)
		return err
	}
	_, err := c.keep(ctx, tx, p.record)
	return err
}

// keep stores a record whose tables are ready.
func (c *collection) keep(ctx context.Context, tx Tx, r record) (*view, error) {
	r.Previous = nil
	version, err := c.save(ctx, tx, r)
	if err != nil {
		return nil, err
	}
	return c.install(ctx, tx, r, version)
}

// finish completes a migration that was interrupted.
func (c *collection) finish(ctx context.Context, tx Tx, r record) (*view, error) {
	catalog, err := c.inspect(ctx, tx, r.Previous, r.Layout)
	if err != nil {
		return nil, err
	}
	return c.migrate(ctx, tx, r, c.planMigration(r.Previous, r.Layout, catalog, r.keyed()), true)
}

func (c *collection) migrate(ctx context.Context, tx Tx, r record, m migration, stashed bool) (*view, error) {
	if err := m.run(ctx, tx, c.db); err != nil {
		return nil, err
	}
	if stashed {
		v, err := c.install(ctx, tx, r, 0)
		if err == nil {
			err = c.unstash(ctx, tx, v)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.keep(ctx, tx, r)
}
