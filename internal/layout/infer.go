package layout

import (
	"cmp"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/mapping"
)

// Extend adds to l the columns and tables that seen calls for, and widens types. It takes nothing away,
// and reports whether it changed anything.
func (p Planner) Extend(l *Layout, seen *shape.Shape) (changed bool) {
	changed = extendKey(l, seen)
	return p.extendTable(l, l.Root, seen) || changed
}

func extendKey(l *Layout, seen *shape.Shape) (changed bool) {
	for i := range l.Key {
		part, values := &l.Key[i], seen.Field(l.Key[i].Field)
		if values == nil {
			continue
		}
		c := l.Root.Columns[i]
		if part.Usual == "" {
			part.Usual, changed = usualKeyType(values), true
			if c.Inferred && !c.Adopted {
				c.Type = part.Usual
			}
		}
		if !c.Adopted && c.SQLType == "" && !onlyKeysOf(part.Usual, values) {
			c.Type = mapping.Text
		}
		if c.Type != l.Root.Columns[i].Type {
			l.SetKeyType(i, c.Type)
			changed = true
		}
	}
	return changed
}

func (p Planner) extendTable(l *Layout, t *Table, seen *shape.Shape) (changed bool) {
	if seen == nil {
		return false
	}
	if t.NewFields == mapping.AddFields {
		s := newSurvey(p, l, t)
		s.visit(nil, seen)
		changed = s.addColumns() || s.changed
		changed = s.addTables() || changed
	}
	for _, child := range t.Children {
		changed = p.extendTable(l, child, t.rowsOf(l, child, seen)) || changed
	}
	return changed
}

// rowsOf returns the shape of a child's rows, given that of its parent's.
func (t *Table) rowsOf(l *Layout, child *Table, seen *shape.Shape) *shape.Shape {
	container := shapeAt(seen, child.Container())
	switch {
	case container == nil:
		return nil
	case !child.Members():
		return container.Items
	}
	members, mapped := new(shape.Shape), t.mappedPaths(l)
	if container.Members != nil {
		members.Merge(container.Members, nil)
	}
	for _, name := range container.Names() {
		if !mapped[child.Container().Child(name).String()] {
			members.Merge(container.Field(name), nil)
		}
	}
	return members
}

func shapeAt(s *shape.Shape, path document.Path) *shape.Shape {
	for _, step := range path {
		if s == nil {
			return nil
		}
		s = cmp.Or(s.Field(step), s.Members)
	}
	return s
}

// mappedPaths returns the paths that lead to or through something that t maps.
func (t *Table) mappedPaths(l *Layout) map[string]bool {
	mapped := map[string]bool{}
	add := func(path document.Path) {
		for i := range path {
			mapped[path[:i+1].String()] = true
		}
	}
	for _, c := range t.Columns {
		if c.Direct() || c.Role == DocKey && t == l.Root {
			add(c.From.Path)
		}
	}
	for _, child := range t.Children {
		add(child.From)
	}
	return mapped
}

// survey compares one table with the shape of its rows.
type survey struct {
	Planner
	layout *Layout
	table  *Table

	mapped   map[string]bool
	columns  map[string][]int // by path
	children map[string]bool  // by path

	changed    bool
	newColumns []candidate
	newTables  []document.Path
}

type candidate struct {
	Column
	count int64
}

func newSurvey(p Planner, l *Layout, t *Table) *survey {
	s := &survey{Planner: p, layout: l, table: t, mapped: t.mappedPaths(l), columns: map[string][]int{}, children: map[string]bool{}}
	for _, i := range t.Positions(Column.Direct) {
		path := t.Columns[i].From.Path.String()
		s.columns[path] = append(s.columns[path], i)
	}
	for _, child := range t.Children {
		s.children[child.From.String()] = true
	}
	return s
}

func (s *survey) visit(path document.Path, seen *shape.Shape) {
	root, text := s.table == s.layout.Root, path.String()
	if root && len(path) == 1 && slices.Contains(s.layout.KeyFields(), path[0]) {
		return
	}
	for _, i := range s.columns[text] {
		c := &s.table.Columns[i]
		if c.Whole() {
			return
		}
		s.changed = c.Inferred && !c.Adopted && widen(c, seen) || s.changed
	}
	top := root && len(path) == 0
	keyed := seen.Documents() > 0 && keyedByData(seen, top)
	untouched := !s.mapped[text]
	if len(path) == 0 {
		untouched = !root && len(s.mapped) == 0 && len(s.children) == 0 && s.columns[text] == nil
	}
	tooDeep := seen.Items != nil && !s.canNest(path) || keyed && !s.canNest(path.Child(document.Any))
	t := scalarType(seen)
	switch {
	case untouched && (t == mapping.JSON || tooDeep || isGeoJSON(seen) || isVector(seen)):
		s.proposeColumn(path, mapping.JSON, seen)
		return
	case t != "" && t != mapping.JSON && s.columns[text] == nil:
		s.proposeColumn(path, t, seen)
	}
	if seen.Items != nil {
		s.proposeTable(path)
	}
	s.visitFields(path, seen, keyed, top)
}

func (s *survey) visitFields(path document.Path, seen *shape.Shape, keyed, top bool) {
	members := path.Child(document.Any)
	// Once a key/value table exists, it keeps the names that it has been taking.
	settled := s.children[members.String()]
	// A table that would get no rows is not made, so a part of the documents never contradicts the whole.
	unmapped := func(name string) bool { return !s.mapped[path.Child(name).String()] }
	if keyed && (seen.Members != nil || slices.ContainsFunc(seen.Names(), unmapped)) {
		s.proposeTable(members)
	}
	for _, name := range seen.Names() {
		field := seen.Field(name)
		regular := !shape.LooksLikeData(name) && (top || field.Present()*2 > seen.Documents())
		if !settled && (!keyed || regular) || !unmapped(name) {
			s.visit(path.Child(name), field)
		}
	}
}

func (s *survey) canNest(from document.Path) bool {
	return s.indexable(s.table.childLocator(s.layout, from))
}

func (s *survey) proposeColumn(path document.Path, t mapping.Type, seen *shape.Shape) {
	c := Column{Inferred: true, Wide: t == mapping.Bigint && seen.Counts[shape.WideInt] > 0}
	c.Name, c.From.Path, c.Type = columnName(path), path, t
	s.newColumns = append(s.newColumns, candidate{c, seen.Present()})
}

func (s *survey) proposeTable(from document.Path) {
	if !s.children[from.String()] && s.canNest(from) {
		s.newTables = append(s.newTables, from)
	}
}

// addColumns adds the commonest of the proposed columns that there is room for, in the order of their paths.
func (s *survey) addColumns() bool {
	t := s.table
	slices.SortStableFunc(s.newColumns, func(a, b candidate) int { return cmp.Compare(b.count, a.count) })
	var added []Column
	room := s.room(t)
	for _, c := range s.newColumns {
		if cost := s.Limits.Cost(c.Column); cost <= room && len(t.Columns)+len(added) < s.Limits.Columns {
			added, room = append(added, c.Column), room-cost
		}
	}
	wishOf := func(c Column) wish { return wish{c.Name, c.From.Path.String()} }
	slices.SortFunc(added, func(a, b Column) int { return wishOf(a).compare(wishOf(b)) })
	taken := t.columnNames()
	for i, c := range added {
		added[i].Name = freeName(c.Name, wishOf(c).identity, func(name string) bool { return taken[name] || s.Names.columnBlocked(t.Name, name) })
		taken[added[i].Name] = true
	}
	slices.SortFunc(added, func(a, b Column) int { return slices.Compare(a.From.Path, b.From.Path) })
	t.insert(added...)
	return len(added) > 0
}

func (s *survey) addTables() bool {
	wishOf := func(from document.Path) wish {
		child, unnamed := Table{From: from}, "value"
		if child.Members() {
			unnamed = "entries"
		}
		prefix := s.table.Name + "__"
		return wish{prefix + pathName(child.Container(), unnamed), prefix + from.String()}
	}
	slices.SortFunc(s.newTables, func(a, b document.Path) int { return wishOf(a).compare(wishOf(b)) })
	for _, from := range s.newTables {
		s.table.addChild(s.layout, s.Names.child(s.layout, wishOf(from)), from)
	}
	return len(s.newTables) > 0
}

func (t *Table) addChild(l *Layout, name string, from document.Path) *Table {
	child := &Table{Name: name, From: from, NewFields: mapping.AddFields, Inferred: true}
	child.Columns = append(t.childLocator(l, from), ownColumn(ExtraColumn, mapping.JSON, Extra))
	t.Children = append(t.Children, child)
	return child
}

// insert adds columns after the other data columns.
func (t *Table) insert(columns ...Column) {
	at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Role == DeletedAt || c.Role == Extra })
	t.Columns = slices.Insert(t.Columns, at, columns...)
}
