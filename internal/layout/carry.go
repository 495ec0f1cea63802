package layout

import (
	"slices"
	"strconv"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/mapping"
)

// carrier brings what was inferred under one mapping into the layout of the next, since a sample
// would not find every field again.
type carrier struct {
	layout *Layout
	// masked are the paths whose masks changed, and with them perhaps the types of their values.
	masked []document.Path
}

func carry(l, previous *Layout, sample *shape.Shape) {
	carrier{l, ChangedMasks(previous.Mapping, l.Mapping)}.table(l.Root, previous.Root, nil, sample)
}

// ChangedMasks returns the paths of the masks that only one of two mappings has.
func ChangedMasks(a, b mapping.Collection) []document.Path {
	var paths []document.Path
	for _, pair := range [][2][]mapping.Mask{{a.Masks, b.Masks}, {b.Masks, a.Masks}} {
		for _, m := range pair[0] {
			if !slices.ContainsFunc(pair[1], func(o mapping.Mask) bool { return o.Method == m.Method && slices.Equal(o.Path, m.Path) }) {
				paths = append(paths, m.Path)
			}
		}
	}
	return paths
}

// Touches reports whether one of the masks may hide the value at path or a part of it. In both, document.Any
// matches every step; it may also match none, since a mask reaches through an array that it does not mention.
func Touches(masks []document.Path, path document.Path) bool {
	return slices.ContainsFunc(masks, func(mask document.Path) bool { return overlap(mask, path) })
}

func overlap(a, b document.Path) bool {
	switch {
	case len(a) == 0 || len(b) == 0:
		return true
	case a[0] == b[0]:
		return overlap(a[1:], b[1:])
	case a[0] == document.Any:
		return overlap(a[1:], b[1:]) || overlap(a[1:], b)
	case b[0] == document.Any:
		return overlap(a[1:], b[1:]) || overlap(a, b[1:])
	}
	return IsIndex(b[0]) && overlap(a, b[1:])
}

// IsIndex reports whether a step of a path may stand for an item of an array.
func IsIndex(step string) bool {
	_, err := strconv.ParseUint(step, 10, 31)
	return err == nil
}

// RowPath returns the path from a document to the rows of t, given that to the rows of its parent.
func (t *Table) RowPath(parent document.Path) document.Path {
	return slices.Concat(parent, t.Container(), document.Path{document.Any})
}

func (c carrier) table(t, old *Table, at document.Path, seen *shape.Shape) {
	if t.NewFields == mapping.AddFields {
		c.columns(t, old, at, seen)
		for _, child := range old.Children {
			if child.Inferred && t.counterpart(child) == nil && c.layout.Table(child.Name) == nil && !t.covers(child.Container()) {
				t.addChild(c.layout, child.Name, child.From)
			}
		}
	}
	for _, before := range old.Children {
		if child := t.counterpart(before); child != nil {
			c.table(child, before, child.RowPath(at), t.rowsOf(c.layout, child, seen))
		}
	}
}

func (c carrier) columns(t, old *Table, at document.Path, seen *shape.Shape) {
	taken, declared := t.columnNames(), map[string]bool{}
	for _, i := range t.Positions(Column.Direct) {
		declared[t.Columns[i].Origin()] = true
	}
	var kept []Column
	for _, column := range old.Columns {
		path := column.From.Path
		plain := column.Inferred || column.Name == columnName(path) && column.Array == "" && column.SQLType == "" && !column.Loose && !column.Key
		if !column.Direct() || !plain || taken[strings.ToLower(column.Name)] || declared[column.Origin()] || t.covers(path) {
			continue
		}
		if values := shapeAt(seen, path); values != nil && Touches(c.masked, slices.Concat(at, path)) {
			if now := scalarType(values); now != "" && column.Type != mapping.JSON {
				column.Type = now
			}
		}
		column.Wide = column.Wide || !column.Inferred && column.Type == mapping.Bigint
		column.Inferred, column.Key = true, false
		kept = append(kept, column)
	}
	t.insert(kept...)
}

// covers reports whether one column holds everything at path.
func (t *Table) covers(path document.Path) bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Direct() && c.Whole() && path.HasPrefix(c.From.Path) })
}

// columnNames returns the names of the columns in lower case.
func (t *Table) columnNames() map[string]bool {
	names := map[string]bool{DeletedAtColumn: true}
	for _, c := range t.Columns {
		names[strings.ToLower(c.Name)] = true
	}
	return names
}
