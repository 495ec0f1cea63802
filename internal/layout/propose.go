package layout

import (
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// proposalLimits are those of PostgreSQL.
var proposalLimits = Limits{Columns: 1000, KeyColumns: 32, Arrays: true}

// Propose returns, for a spec with a sample, a mapping that declares all that a sync would infer, and its tables.
func Propose(spec target.Spec) (mapping.Collection, []target.Table, error) {
	p := Planner{proposalLimits, NewNamespace()}
	p.Names.Reserve(spec.Siblings)
	l, err := p.Plan(spec, nil)
	if err != nil {
		return mapping.Collection{}, nil, err
	}
	m := l.Mapping
	m.Table = l.Root.declaration(mapping.IgnoreFields)
	return m, l.Describe(), nil
}

func (t *Table) declaration(inherited mapping.NewFields) mapping.Table {
	m := mapping.Table{Name: t.Name, From: t.From, Where: t.Where}
	for _, c := range t.Columns {
		if c.Role == Data || !c.Inferred {
			m.Columns = append(m.Columns, c.Column)
		}
	}
	if t.NewFields != inherited || len(m.Columns) == 0 && t.NewFields != mapping.AddFields {
		m.NewFields = t.NewFields
	}
	for _, child := range t.Children {
		m.Children = append(m.Children, child.declaration(t.NewFields))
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
