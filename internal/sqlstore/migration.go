package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/decant/decant/internal/layout"
)

// migration is what turns the database's tables for one layout into those for another. It is worked out from
// the catalog, so it leaves out what an interrupted run has done, and restores what someone has dropped.
type migration struct {
	keyed       bool
	drops       []string
	creations   []*part
	alterations []alteration
}

// alteration changes one table.
type alteration struct {
	*part
	existing *Existing
	// renames maps new names to old ones.
	renames   map[string]string
	additions []Column
	retypings []Retyping
	drops     []string
	// wipe deletes the rows first.
	rekey, wipe bool
}

func (s *store) planMigration(previous, next *layout.Layout, catalog Catalog, keyed bool) migration {
	m, before, after := migration{keyed: keyed || !s.traits.LateKeys}, s.parts(previous), s.parts(next)
	find := func(parts []*part, name string) *part {
		if at := slices.IndexFunc(parts, func(p *part) bool { return p.Name == name }); at >= 0 {
			return parts[at]
		}
		return nil
	}
	for _, p := range before {
		if !p.adopted && catalog[p.Name] != nil && find(after, p.Name) == nil {
			m.drops = append(m.drops, p.Name)
		}
	}
	for i, p := range after {
		if i > 0 && strings.HasPrefix(p.Name, layout.OwnPrefix) {
			p.mirror(catalog[after[i-1].Name])
		}
		if catalog[p.Name] == nil {
			m.creations = append(m.creations, p)
		} else if a := m.alter(find(before, p.Name), p, catalog[p.Name]); !a.empty() {
			m.alterations = append(m.alterations, a)
		}
	}
	return m
}

// mirror makes a side table's copies of adopted columns compare as those do.
func (p *part) mirror(main *Existing) {
	for i, c := range p.Columns {
		if found := main.Column(c.Name); found != nil && c.def.Adopted {
			p.Columns[i].Definition = found.Definition
		}
	}
}

// needsKey reports whether a table must have its keys now.
func (m migration) needsKey(p *part) bool {
	return m.keyed || p.foreign || p.Unique != nil || slices.ContainsFunc(p.Columns, func(c Column) bool { return c.def.Key }) ||
		strings.HasPrefix(p.Name, layout.OwnPrefix)
}

func (t *Table) column(name string) *Column {
	if at := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); at >= 0 {
		return &t.Columns[at]
	}
	return nil
}

// alter compares a table with what it was, which is nil if it has just been found.
func (m migration) alter(was, p *part, existing *Existing) alteration {
	a := alteration{part: p, existing: existing, renames: map[string]string{}}
	if was == nil {
		was, a.wipe = p.found(existing), p.taken() && !p.findsRows(existing)
	}
	gone := slices.DeleteFunc(slices.Clone(was.Columns), func(c Column) bool { return p.column(c.Name) != nil })
	for _, c := range p.Columns {
		old := was.column(c.Name)
		if at := slices.IndexFunc(gone, func(g Column) bool { return renamed(g.def, c.def) }); old == nil && at >= 0 {
			old, a.renames[c.Name] = was.column(gone[at].Name), gone[at].Name
			gone = slices.Delete(gone, at, at+1)
		}
		switch {
		case existing.Column(c.Name) == nil && existing.Column(a.renames[c.Name]) == nil:
			a.additions = append(a.additions, c)
		case old != nil && !c.def.Adopted && !old.def.SameType(c.def):
			a.retypings = append(a.retypings, Retyping{Column: c, Keep: !a.wipe && layout.Widens(old.def, c.def), From: old.Kind})
		}
	}
	for _, c := range gone {
		if existing.Column(c.Name) != nil && !c.def.Adopted {
			a.drops = append(a.drops, c.Name)
		}
	}
	if !p.adopted {
		changed := was.Key != nil && (!a.sameColumns(was.At(was.Key), p.At(p.Key)) || !a.sameColumns(was.At(was.Unique), p.At(p.Unique)))
		a.rekey = a.wipe || existing.Key != nil && changed || existing.Key == nil && m.needsKey(p)
	}
	return a
}

// found returns what a table that has just been found counts as having been. An adopted one stays as it is. One that
// is taken over loses the columns that the mapping lacks, and the types that cannot hold what it declares.
func (p *part) found(existing *Existing) *part {
	was := new(part)
	if !p.taken() {
		return was
	}
	for _, e := range existing.Columns {
		c := Column{Name: e.Name}
		c.def.Expr = "unknown"
		if mapped := p.column(e.Name); mapped != nil {
			if c = *mapped; !e.holds(c) {
				c.def.SQLType = "unlike " + c.def.SQLType
			}
		}
		was.Columns = append(was.Columns, c)
	}
	return was
}

func (p *part) taken() bool { return p.foreign && !p.adopted }

func (e *ExistingColumn) holds(c Column) bool {
	return slices.Contains(e.Holds, c.def.Stored()) && e.Array == c.Array
}

// findsRows reports whether the rows in a table that is taken over can be found by their documents' keys.
func (p *part) findsRows(existing *Existing) bool {
	key := p.At(p.Key)
	return len(existing.Key) == len(key) && !slices.ContainsFunc(key, func(c Column) bool {
		e := existing.Column(c.Name)
		return !c.def.Locates() || e == nil || !e.holds(c) || !slices.Contains(existing.Key, e.Name)
	})
}

func renamed(from, to layout.Column) bool {
	return !from.Adopted && !to.Adopted && from.Role == to.Role && from.Origin() == to.Origin() &&
		(from.Role == layout.DocKey || from.Role == layout.Data && from.SameType(to))
}

func (a alteration) sameColumns(before, after []Column) bool {
	return slices.EqualFunc(before, after, func(old, c Column) bool { return strings.EqualFold(old.Name, c.Name) || old.Name == a.renames[c.Name] })
}

func (a alteration) empty() bool {
	return len(a.renames)+len(a.additions)+len(a.retypings)+len(a.drops) == 0 && !a.rekey
}

// oldName returns what a column is called before the migration.
func (a alteration) oldName(name string) string {
	if a.existing.Column(name) == nil {
		return a.renames[name]
	}
	return name
}

// changes lists what might break other people's objects.
func (m migration) changes() []Change {
	var changes []Change
	for _, table := range m.drops {
		changes = append(changes, Change{Table: table})
	}
	for _, a := range m.alterations {
		for _, column := range a.drops {
			changes = append(changes, Change{Table: a.Name, Column: column})
		}
		for _, old := range a.renames {
			changes = append(changes, Change{Table: a.Name, Column: old, Renaming: true})
		}
		for _, r := range a.retypings {
			changes = append(changes, Change{Table: a.Name, Column: a.oldName(r.Column.Name), Retyping: &r})
		}
	}
	return changes
}

// discardValues is for tables that are emptied first.
func (m migration) discardValues() {
	for _, a := range m.alterations {
		for i := range a.retypings {
			a.retypings[i].Keep = false
		}
	}
}

func (m migration) empty() bool { return len(m.drops)+len(m.creations)+len(m.alterations) == 0 }

// opening returns the statements that come before any table is reshaped.
func (m migration) opening(d Dialect) []string {
	var statements []string
	for _, table := range m.drops {
		statements = append(statements, "DROP TABLE "+d.Traits().Table(table))
	}
	for _, p := range m.creations {
		statements = append(statements, createTable(d, &p.Table, m.needsKey(p)))
	}
	for _, a := range m.alterations {
		if a.wipe {
			statements = append(statements, "DELETE FROM "+d.Traits().Table(a.Name))
		}
		for _, c := range a.Columns {
			if old := a.oldName(c.Name); old != c.Name && a.existing.Column(old) != nil {
				statements = append(statements, alterTable(d.Traits(), a.Name, []string{"RENAME COLUMN " + Quote(old) + " TO " + Quote(c.Name)})...)
			}
		}
		var additions []string
		for _, c := range a.additions {
			additions = append(additions, "ADD COLUMN "+define(d, c))
		}
		statements = slices.Concat(statements, a.dropColumns(d, false), alterTable(d.Traits(), a.Name, additions))
	}
	return statements
}

// dropColumns drops the columns that are in a key, or the others.
func (a alteration) dropColumns(d Dialect, inKey bool) []string {
	var drops []string
	for _, name := range a.drops {
		if inKey == (a.rekey && slices.ContainsFunc(a.existing.Uniques, func(key []string) bool { return slices.Contains(key, name) })) {
			drops = append(drops, "DROP COLUMN "+Quote(name))
		}
	}
	return alterTable(d.Traits(), a.Name, drops)
}

func (a alteration) reshapes() bool { return a.rekey || a.retypings != nil }

// closing returns the statements that reshape a table as it is after the opening ones.
func (a alteration) closing(ctx context.Context, tx Tx, d Dialect, existing *Existing) ([]string, error) {
	statements, err := tx.Reshape(ctx, Reshaping{&a.Table, existing, a.retypings, a.rekey})
	return append(statements, a.dropColumns(d, true)...), err
}

// statements returns what run would do.
func (m migration) statements(ctx context.Context, tx Tx, d Dialect) ([]string, error) {
	statements := m.opening(d)
	for _, a := range m.alterations {
		if a.reshapes() {
			closing, err := a.closing(ctx, tx, d, a.existing)
			if err != nil {
				return nil, err
			}
			statements = append(statements, closing...)
		}
	}
	return statements, nil
}

func (m migration) run(ctx context.Context, tx Tx, d Dialect) error {
	if err := execAll(ctx, tx, m.opening(d)); err != nil {
		return err
	}
	for _, a := range m.alterations {
		if a.reshapes() {
			if err := a.reshape(ctx, tx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a alteration) reshape(ctx context.Context, tx Tx, d Dialect) error {
	catalog, err := tx.Inspect(ctx, []string{a.Name})
	if err != nil {
		return err
	}
	return a.reshapeFrom(ctx, tx, d, catalog[a.Name])
}

func (a alteration) reshapeFrom(ctx context.Context, tx Tx, d Dialect, existing *Existing) error {
	statements, err := a.closing(ctx, tx, d, existing)
	if err != nil {
		return err
	}
	return execAll(ctx, tx, statements)
}
