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

// foreign returns the tables of l whose names something in the catalog has that previous, which may be nil, does not know.
func foreign(l, previous *layout.Layout, catalog Catalog) []*layout.Table {
	return slices.DeleteFunc(l.Tables(), func(t *layout.Table) bool { return catalog[t.Name] == nil || previous.Table(t.Name) != nil })
}

// adopt marks the tables and columns of l that someone else made.
func (s *store) adopt(l, previous *layout.Layout, catalog Catalog) error {
	for _, t := range l.Tables() {
		existing, was := catalog[t.Name], previous.Table(t.Name)
		switch {
		case existing == nil && was != nil && was.Adopted:
			return fault.Usage("table %s, which decant adopted, is gone; create it again", t.Name)
		case existing == nil || was != nil && !was.Adopted:
			t.Taken = was != nil && was.Taken
			continue
		case existing.Other != "":
			return fault.Usage("%sthe target has a %s called %s; give the table another name in the mapping", t.Place.Prefix(), existing.Other, t.Name)
		case was == nil && !s.options.Adopt:
			return fault.Usage("%stable %s exists, and decant did not create it; pass --adopt to fill it, or choose another table or schema", t.Place.Prefix(), t.Name)
		}
		if t.Taken = was == nil && s.options.Own; !t.Taken {
			adoptColumns(t, was, existing)
		} else if existing.Key == nil {
			continue
		}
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
	return fault.Usage("%srows of table %s cannot be matched to documents; %s", t.Place.Prefix(), t.Name, advice)
}
