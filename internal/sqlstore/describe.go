package sqlstore

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/target"
)

func (c *collection) Keys(ctx context.Context, strays bool, visit func(document.Key) error) error {
	return c.withView(ctx, Snapshot, func(tx Tx, v *view) (err error) {
		if c.dry() {
			if v, err = c.originalView(ctx, tx); v == nil {
				return err
			}
		}
		if err := c.rootKeys(ctx, tx, v, visit); err != nil || !strays {
			return err
		}
		return c.strayKeys(ctx, tx, v, visit)
	})
}

// originalView returns the view of what a dry run found stored, or nil.
func (c *collection) originalView(ctx context.Context, tx Tx) (*view, error) {
	if c.original == nil {
		return nil, nil
	}
	catalog, err := c.inspect(ctx, tx, c.original)
	if err != nil {
		return nil, err
	}
	return c.compile(record{Layout: c.original}, c.original, catalog)
}

const extraIsSet = `"` + layout.ExtraColumn + `" IS NOT NULL`

func (c *collection) rootKeys(ctx context.Context, tx Tx, v *view, visit func(document.Key) error) error {
	root, live := v.tables[0], "1 = 1"
	if slices.ContainsFunc(root.Table.Table.Columns, func(c layout.Column) bool { return c.Role == layout.DeletedAt }) {
		live = Quote(layout.DeletedAtColumn) + " IS NULL"
	}
	var key document.Key
	shortened := false
	err := c.scan(ctx, tx, root.register(), root.docKey, live, func(r row.Row) error {
		if v.plan.Shortened(r) {
			shortened = true
			return nil
		}
		key = v.plan.Key(key[:0], r, nil)
		return visit(key)
	})
	if err != nil || !shortened {
		return err
	}
	return c.scan(ctx, tx, root.extras(), append(slices.Clone(root.docKey), root.Extra()), live, func(r row.Row) error {
		if !v.plan.Shortened(r) {
			return nil
		}
		return visit(v.plan.Key(nil, r, r.Cell(len(root.docKey))))
	})
}

// strayKeys visits the keys that have child rows and no root row.
func (c *collection) strayKeys(ctx context.Context, tx Tx, v *view, visit func(document.Key) error) error {
	root, seen := v.tables[0].register(), map[string]bool{}
	for _, t := range v.tables[1:] {
		child, condition := t.register(), ""
		if !root.absent {
			var links []string
			for _, i := range t.docKey {
				links = append(links, "root."+Quote(root.Columns[i].Name)+" = "+c.traits.Table(child.Name)+"."+Quote(child.Columns[i].Name))
			}
			condition = "NOT EXISTS (SELECT 1 FROM " + c.traits.Table(root.Name) + " root WHERE " + strings.Join(links, " AND ") + ")"
		}
		err := c.scan(ctx, tx, child, t.docKey, condition, func(r row.Row) error {
			if seen[string(r)] {
				return nil
			}
			seen[string(r)] = true
			return visit(v.plan.Key(nil, r, nil))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) Describe(ctx context.Context, detail target.Detail) (d target.Description, err error) {
	access := Snapshot
	if detail == target.Outline && c.options.Mode == target.Sync { // a sync changes no table while it asks
		access = Glance
	}
	err = c.withView(ctx, access, func(tx Tx, v *view) error {
		d = target.Description{Tables: v.Layout.Describe(), Stale: v.Stale, Notes: slices.Compact(slices.Sorted(maps.Values(v.Blocked)))}
		for i, t := range v.tables {
			d.Stale = d.Stale || !c.dry() && (t.main.outdated || t.extras().outdated)
			if err := c.measure(ctx, tx, t, detail, &d.Tables[i]); err != nil {
				return err
			}
		}
		if c.dry() {
			d.Rejects = c.rehearsedRejects.Load()
			catalog, err := c.inspect(ctx, tx, c.original, v.Layout)
			if err == nil {
				d.Statements, err = c.planMigration(c.original, v.Layout, catalog, true).statements(ctx, tx, c.db)
			}
			return err
		}
		return c.listRejects(ctx, tx, &d)
	})
	return d, err
}

func (c *collection) listRejects(ctx context.Context, tx Tx, d *target.Description) (err error) {
	if !c.created.Load() {
		return nil
	}
	if d.FirstRejects, err = c.rejects.first(ctx, tx, c.name); d.FirstRejects == nil {
		return err
	}
	slices.SortFunc(d.FirstRejects, func(a, b target.ListedReject) int { return strings.Compare(a.Key, b.Key) })
	d.Rejects, err = c.rejects.count(ctx, tx, c.name)
	return err
}

func (c *collection) measure(ctx context.Context, tx Tx, t *storedTable, detail target.Detail, table *target.Table) (err error) {
	if detail < target.Rows || t.register().absent {
		return nil
	}
	if table.Rows, err = countRows(ctx, tx, c.traits.Table(t.register().Name)); err != nil || detail < target.Misfits {
		return err
	}
	table.Misfits = map[string]int64{}
	return c.scan(ctx, tx, t.extras(), []int{t.Extra()}, extraIsSet, func(r row.Row) error {
		extra, _ := document.ParseJSON(r.Cell(0)) // a hand edit that is not JSON holds no misfit
		for path := range extra.Document().Fields() {
			target.Tally(table.Misfits, string(path), 1)
		}
		return nil
	})
}
