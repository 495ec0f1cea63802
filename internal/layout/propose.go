package layout

import (
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// proposalLimits are those of PostgreSQL.
var proposalLimits = Limits{Columns: 1000, KeyColumns: 32, Arrays: true}

// Propose returns, for a spec with a sample, a mapping that declares all that a sync would infer, and its tables.
// It is an allow-list unless the spec's says otherwise, so a column that is deleted from it is not copied.
func Propose(spec target.Spec) (mapping.Collection, []target.Table, error) {
	p := Planner{proposalLimits, NewNamespace()}
	p.Names.Reserve(spec.Siblings)
	l, err := p.Plan(spec, nil)
	if err != nil {
		return mapping.Collection{}, nil, err
	}
	m := l.Mapping
	m.Table = l.Root.declaration(spec.Mapping.Table)
	return m, l.Describe(), nil
}

func (t *Table) declaration(given mapping.Table) mapping.Table {
	m := mapping.Table{Name: t.Name, From: t.From, Where: t.Where, NewFields: given.NewFields}
	for _, c := range t.Columns {
		if c.Role == Data || !c.Inferred {
			m.Columns = append(m.Columns, c.Column)
		}
	}
	for i, child := range t.Children {
		var declared mapping.Table
		if i < len(given.Children) { // the declared ones come first
			declared = given.Children[i]
		}
		m.Children = append(m.Children, child.declaration(declared))
	}
	return m
}

// Describe lists the tables and the columns that users see in them.
func (l *Layout) Describe() []target.Table {
	var tables []target.Table
	for _, t := range l.Tables() {
		table := target.Table{Name: t.Name}
		for _, c := range t.Columns {
			column := target.Column{Name: c.Name, Type: c.Type}
			if c.Role == Data && c.Expr == "" || c.Role == DocKey && t == l.Root {
				column.From = c.From.String()
			}
			if !c.Side {
				table.Columns = append(table.Columns, column)
			}
		}
		tables = append(tables, table)
	}
	return tables
}
