package purrito

import (
	"fmt"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/mapping"
)

const extraPropsColumn = "_extra_props"

// translator turns collection maps into mappings. The zero value reads them as MoSQL does.
type translator struct {
	// purrito folds table names to lower case, makes the column called id the key, and leaves _extra_props to withExtras.
	purrito, withExtras bool

	notes []string
}

func (t *translator) translate(collections []collection) (*mapping.Mapping, error) {
	m := new(mapping.Mapping)
	for _, c := range collections {
		table, err := t.table(c)
		if err != nil {
			return nil, err
		}
		m.Collections = append(m.Collections, mapping.Collection{Name: c.Name, Query: c.filter, Bare: true, Table: table})
	}
	return m, m.Validate()
}

// dropSQLTypes leaves out PostgreSQL's type names, for another target.
func dropSQLTypes(m *mapping.Mapping) {
	for _, c := range m.Collections {
		for i := range c.Table.Columns {
			c.Table.Columns[i].SQLType = ""
		}
	}
}

// identifier cuts a name as PostgreSQL did when the other tools gave it one too long.
func identifier(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), layout.MaxName)], "")
}

func (t *translator) table(c collection) (table mapping.Table, err error) {
	table = mapping.Table{Name: identifier(c.Table), Place: c.place, Columns: make([]mapping.Column, len(c.Columns))}
	if t.purrito {
		table.Name = strings.ToLower(table.Name)
	}
	switch {
	case len(c.Columns) == 0:
		return table, c.place.Errorf("the collection %q needs a list of %s", c.Name, columnsKey)
	case c.Table == "":
		return table, c.place.Errorf("the collection %q needs a %s under its %s", c.Name, tableKey, metaKey)
	case t.purrito && slices.Contains(ledgerTables, table.Name):
		return table, c.place.Errorf("the table %s is Purrito's own; choose another name", table.Name)
	}
	for i, from := range c.Columns {
		if table.Columns[i], err = translateColumn(from); err != nil {
			return table, err
		}
	}
	if err := t.markKey(c, table.Columns); err != nil {
		return table, err
	}
	table.Columns = append(table.Columns, t.extraProps(c)...)
	return table, nil
}

func translateColumn(from column) (c mapping.Column, err error) {
	c = typed(from.Type)
	c.Name, c.Place = identifier(from.Name), from.place
	path, exists := strings.CutPrefix(from.Source, "$exists ")
	switch {
	case from.Source == "$timestamp":
		return c, c.Place.Errorf("$timestamp is not supported: a row must follow from its document alone, or it could not be compared with it. " +
			"Map a field that holds the time of the last change, or fill the column with a trigger")
	case !exists && strings.HasPrefix(path, "$"):
		return c, c.Place.Errorf(`the source %q is unknown; write "$exists FIELD", or \%s for a field of that name`, path, path)
	}
	ref := mapping.Ref{}
	if ref.Path, err = document.ParsePath(strings.TrimSpace(path)); err != nil {
		return c, c.Place.Errorf("the source of %s: %w", c.Name, err)
	}
	if exists {
		c.Expr = fmt.Sprintf("exists(field(%q))", ref)
	} else {
		c.From = ref
	}
	return c, nil
}

func (t *translator) markKey(c collection, columns []mapping.Column) error {
	for _, name := range c.compositeKey {
		at := slices.IndexFunc(columns, func(d mapping.Column) bool { return d.Name == identifier(name) })
		if at < 0 {
			return c.place.Errorf("the :composite_key of %q names %q, which is none of its columns", c.Name, name)
		}
		columns[at].Key = true
	}
	if len(c.compositeKey) > 0 {
		return nil
	}
	at := slices.IndexFunc(columns, func(d mapping.Column) bool { return t.purrito && d.Name == "id" })
	if at < 0 {
		at = slices.IndexFunc(columns, func(d mapping.Column) bool { return slices.Equal(d.From.Path, document.Path{document.IDField}) })
	}
	switch {
	case at >= 0 && columns[at].Type != mapping.JSON && columns[at].Array == "":
		columns[at].Key = true
	case at >= 0 && t.purrito && strings.EqualFold(c.Columns[at].Type, "JSONB"): // Purrito's -m gives this to 64-bit ids
		columns[at].Key, columns[at].SQLType = true, "JSONB"
	default:
		t.notes = append(t.notes, fmt.Sprintf("%s%s maps no _id that can be a key, so table %s also gets decant's own columns _id, as its key, and %s",
			c.place.Prefix(), c.Name, c.Table, layout.ExtraColumn))
	}
	return nil
}

// extraProps returns the column for the fields that the map does not name, if there is one.
func (t *translator) extraProps(c collection) []mapping.Column {
	if t.purrito && !t.withExtras || !t.purrito && c.extraProps == "" {
		return nil
	}
	extras := mapping.Column{Name: extraPropsColumn, From: mapping.Ref{Rest: true}, Type: mapping.JSON, Loose: true, Place: c.place}
	if c.extraProps != "JSONB" && !t.purrito {
		extras.SQLType = c.extraProps
	}
	return []mapping.Column{extras}
}
