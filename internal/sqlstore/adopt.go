package sqlstore

import (
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
)

// unique reports whether the table has a unique index on just these columns.
func (e *Existing) unique(columns []Column) bool {
	return slices.ContainsFunc(e.Uniques, func(names []string) bool {
		return len(names) == len(columns) && !slices.ContainsFunc(names, func(name string) bool { return (&Table{Columns: columns}).column(name) == nil })
	})
}

// foreignColumns returns the columns that t adds to a table of decant's, and whose names someone else has used there.
func foreignColumns(t, was *layout.Table, existing *Existing) []int {
	if was == nil || was.Adopted {
		return nil
	}
	return t.Positions(func(c layout.Column) bool { return was.Find(c.Name) < 0 && !c.Side && existing.Column(c.Name) != nil })
}

// avoidForeign blocks the names that l has inferred and someone else has used, and reports whether there were any.
// With adoptable, tables are left for adopt to judge.
func (s *store) avoidForeign(l, previous *layout.Layout, catalog Catalog, adoptable bool) (clash bool) {
	for _, t := range l.Tables() {
		was := previous.Table(t.Name)
		if was == nil && catalog[t.Name] != nil && !adoptable {
			s.planner.Names.Block(t.Name)
			clash = true
		}
		for _, i := range foreignColumns(t, was, catalog[t.Name]) {
			if c := t.Columns[i]; c.Inferred && c.Role == layout.Data {
				clash = s.planner.Names.BlockColumn(t.Name, c.Name) || clash
			}
		}
	}
	return clash
}

// adoptAdded marks the columns that someone else has added to a table of decant's.
func (s *store) adoptAdded(t, was *layout.Table, existing *Existing) error {
	for _, i := range foreignColumns(t, was, existing) {
		if t.Columns[i].Adopted = !t.Taken; !s.options.Adopt {
			return t.Columns[i].Place.Errorf("column %s.%s exists, and decant did not create it; pass --adopt to fill it, or choose another name",
				t.Name, t.Columns[i].Name)
		}
	}
	for _, c := range was.Columns {
		if at := t.Find(c.Name); at >= 0 {
			t.Columns[at].Adopted = c.Adopted
		}
	}
	return nil
}

// adopt marks the tables and columns of l that someone else made.
func (s *store) adopt(l, previous *layout.Layout, catalog Catalog) error {
	for _, t := range l.Tables() {
		existing, was := catalog[t.Name], previous.Table(t.Name)
		switch {
		case existing == nil && was != nil && was.Adopted:
			return fault.Usage("table %s, which decant adopted, is gone; create it again", t.Name)
		case was != nil && !was.Adopted:
			t.Taken = was.Taken
			if err := s.adoptAdded(t, was, existing); err != nil {
				return err
			}
			continue
		case existing == nil:
			continue
		case existing.Other != "":
			return t.Place.Errorf("the target has a %s called %s; give the table another name in the mapping", existing.Other, t.Name)
		case was == nil && !s.options.Adopt:
			return t.Place.Errorf("table %s exists, and decant did not create it; pass --adopt to fill it, or choose another table or schema", t.Name)
		}
		if t.Taken = was == nil && s.options.Own; t.Taken {
			continue
		}
		adoptColumns(t, was, existing)
		if err := s.adoptKey(l, t, existing); err != nil {
			return err
		}
	}
	return nil
}

func adoptColumns(t, was *layout.Table, existing *Existing) {
	t.Adopted = true
	for i := range t.Columns {
		c := &t.Columns[i]
		created := was != nil && was.Find(c.Name) >= 0 && !was.Columns[was.Find(c.Name)].Adopted
		c.Adopted = existing.Column(c.Name) != nil && !created
		c.Side = !c.Adopted && c.Inferred && c.Role != layout.Data && c.Role != layout.DeletedAt
	}
}

// adoptKey finds the columns by which rows of an adopted table are matched to documents.
func (s *store) adoptKey(l *layout.Layout, t *layout.Table, existing *Existing) error {
	matches := func() bool {
		main := split(l, t, s.traits.Limits).main
		return !slices.Contains(main.Key, -1) && existing.unique(main.At(main.Key))
	}
	if t.OwnKey() == nil && !matches() && !slices.ContainsFunc(existing.Key, func(name string) bool { return t.Find(name) < 0 }) {
		for _, name := range existing.Key {
			t.Columns[t.Find(name)].Key = true
		}
	}
	if matches() {
		return nil
	}
	advice := "give it a primary key, and map that key's columns"
	if existing.Key != nil {
		advice = "map the columns of its primary key (" + strings.Join(existing.Key, ", ") + "), and mark no others as key"
	}
	return t.Place.Errorf("rows of table %s cannot be matched to documents; %s", t.Name, advice)
}
