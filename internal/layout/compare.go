package layout

import (
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/target"
)

// Standard returns the layout that l would be if it had been planned from all its documents at once.
func (p Planner) Standard(l *Layout, whole *shape.Shape) (*Layout, error) {
	spec := target.Spec{Name: l.Mapping.Name, Key: l.KeyFields(), Mapping: l.Mapping, Sample: whole}
	spec.Mapping.Table.Name = l.Root.Name
	standard, err := p.Plan(spec, nil)
	if err == nil {
		standard.Mapping = l.Mapping
	}
	return standard, err
}

// Equivalent reports whether both layouts give the same rows, but for the order of the columns.
func (l *Layout) Equivalent(other *Layout) bool {
	return slices.Equal(l.Key, other.Key) && l.Includes(other) && other.Includes(l)
}

// Includes reports whether l has every table and column of other, unchanged.
func (l *Layout) Includes(other *Layout) bool {
	counterparts := l.Counterparts(other)
	for _, was := range other.Tables() {
		if !counterparts[was].Includes(was) {
			return false
		}
	}
	return true
}

// Includes reports whether t, which may be nil, has the rows and every column of was, unchanged.
func (t *Table) Includes(was *Table) bool {
	return t != nil && t.KeepsRowsOf(was) && t.NewFields == was.NewFields && !slices.ContainsFunc(was.Columns, func(c Column) bool { return !t.has(c) })
}

func (t *Table) has(c Column) bool {
	at := t.Find(c.Name)
	return at >= 0 && t.Columns[at].same(c)
}

func (c Column) same(other Column) bool {
	return c.Name == other.Name && c.Role == other.Role && c.Origin() == other.Origin() && c.Type == other.Type && c.SameType(other) &&
		c.Array == other.Array && c.Separator == other.Separator && c.Loose == other.Loose && c.Key == other.Key && c.Side == other.Side
}

// Counterparts returns, for each table of other that has one, the table of l that is filled from the same place.
func (l *Layout) Counterparts(other *Layout) map[*Table]*Table {
	counterparts := map[*Table]*Table{}
	var match func(t, was *Table)
	match = func(t, was *Table) {
		counterparts[was] = t
		for _, before := range was.Children {
			// Where two tables read one array, a name that is still there says which is which.
			if child := t.counterpart(before); child != nil && (child.Name == before.Name || other.Table(child.Name) == nil) {
				match(child, before)
			}
		}
	}
	match(l.Root, other.Root)
	return counterparts
}

// counterpart returns the child of t that is filled from the same place as other, preferably by the same name.
func (t *Table) counterpart(other *Table) *Table {
	var found *Table
	for _, child := range t.Children {
		if slices.Equal(child.From, other.From) && (found == nil || child.Name == other.Name) {
			found = child
		}
	}
	return found
}

// KeepsRowsOf reports whether the rows of was have the same place and keys in t.
func (t *Table) KeepsRowsOf(was *Table) bool {
	keys := func(t *Table) []Column {
		return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return !c.Key && !c.Locates() && c.Role != Extra })
	}
	return t.Name == was.Name && slices.EqualFunc(keys(t), keys(was), Column.same)
}

// Covers reports whether whole has seen every kind of value at every path that part has.
func Covers(whole, part *shape.Shape) bool {
	if part == nil || whole == nil {
		return part == nil
	}
	for kind, n := range part.Counts {
		if n > 0 && whole.Counts[kind] == 0 {
			return false
		}
	}
	return Covers(whole.Items, part.Items) && Covers(whole.Members, part.Members) &&
		!slices.ContainsFunc(part.Names(), func(name string) bool { return !Covers(shapeAt(whole, document.Path{name}), part.Field(name)) })
}
