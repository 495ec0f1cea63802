package targettest

import (
	"cmp"
	"errors"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func extend(s suite) {
	documents := s.documents(
		`{"_id": 1, "price": 10, "unset": null}`,
		`{"_id": 2, "price": 10.5, "unset": "set", "late": {"deep": true}, "items": [{"options": [{"name": "x"}]}]}`)
	st := s.open(target.Sync)
	c := st.fill("things", documents[0])
	c.extend(documents[1])
	c.replace(documents[1])
	c.holds(documents...)
	for _, table := range c.describe().Tables {
		same(s.T, "misfits in "+table.Name, len(table.Misfits), 0)
	}
	st.close()
	s.open(target.Read).stored("things").holds(documents...)
}

func empty(s suite) {
	st := s.open(target.Sync)
	documents := s.numbered(0, 4, 0)
	other := st.fill("others", documents...)
	spec := newSpec(mapping.Collection{Name: "things"}, documents...)
	c := st.prepare(spec)
	c.write(target.Write{Method: target.Append, Documents: documents, Rejects: []target.Reject{{Key: s.key("9"), Cause: "too large"}}})
	c.advance(target.Step{Kind: target.Empty})
	c.advance(target.Step{Kind: target.Empty})
	sameList(s.T, "keys", c.keys(true))
	same(s.T, "rejects", c.describe().Rejects, 0)

	c.write(target.Write{Method: target.Append, Documents: documents})
	c.advance(target.Step{Kind: target.Settle, Whole: spec.Sample})
	c.advance(target.Step{Kind: target.Settle, Whole: spec.Sample})
	c.holds(documents...)
	other.holds(documents...)
}

// settle begins with each document as the sample, and wants the same names and types in the end.
func settle(s suite) {
	documents := s.documents(
		`{"_id": "odd", "zip": 501, "SKU": 1, "t": "lone"}`,
		`{"_id": 2, "zip": "00501", "sku": "x", "t": ["a"], "price": 1}`,
		`{"_id": 3, "zip": "n/a", "sku": "y", "t": ["b"], "price": 0.5, "a": {"b": 1}}`,
		`{"_id": 4, "a_b": true}`)
	want := outline(s.open(target.Sync).fill("things", documents...))
	for _, sample := range documents {
		c := s.another().open(target.Sync).prepare(newSpec(mapping.Collection{Name: "things"}, sample))
		if err := copyInTurn(c, documents); errors.Is(err, target.ErrRefill) {
			sameList(s.T, "keys before a refill", c.keys(true))
			must(s.T, copyInTurn(c, documents))
		} else {
			must(s.T, err)
		}
		c.holds(documents...)
		same(s.T, "tables", outline(c), want)
	}
}

func copyInTurn(c collection, documents []document.Document) error {
	for i, d := range documents {
		c.extend(d)
		c.write(target.Write{Method: target.Append, Documents: documents[i : i+1]})
	}
	return c.Advance(c.store.t.Context(), target.Step{Kind: target.Settle, Whole: shapeOf(idKey, documents...)})
}

// outline returns a collection's tables and their columns, in the order of their names.
func outline(c collection) []target.Table {
	tables := c.describe().Tables
	slices.SortFunc(tables, func(a, b target.Table) int { return cmp.Compare(a.Name, b.Name) })
	for _, table := range tables {
		slices.SortFunc(table.Columns, func(a, b target.Column) int { return cmp.Compare(a.Name, b.Name) })
	}
	return tables
}
