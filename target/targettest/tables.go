package targettest

import (
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func childRows(s suite) {
	versions := s.documents(
		`{"_id": 1, "items": [{"options": [1, 2]}, {"options": [3]}, null]}`,
		`{"_id": 1, "items": [{"options": [1]}]}`,
		`{"_id": 1, "items": []}`)
	c := s.open(target.Sync).fill("orders", versions[0])
	sameList(s.T, "rows", rowCounts(c), "orders 1", "orders__items 3", "orders__items__options 3")

	differences, err := c.Compare(s.Context(), versions[1:2], nil)
	must(s.T, err)
	if len(differences) != 1 || !slices.Contains(differences[0].Columns, "orders__items") {
		s.Fatalf("got %v, want one difference that names orders__items", differences)
	}

	c.write(target.Write{Method: target.Reconcile, Documents: versions[1:2]})
	sameList(s.T, "rows", rowCounts(c), "orders 1", "orders__items 1", "orders__items__options 1")
	c.replace(versions[2])
	sameList(s.T, "rows", rowCounts(c), "orders 1", "orders__items 0", "orders__items__options 0")
}

func rowCounts(c collection) (list []string) {
	for _, table := range c.describe().Tables {
		list = append(list, fmt.Sprint(table.Name, " ", table.Rows))
	}
	return list
}

func column(name string, t mapping.Type) mapping.Column {
	return mapping.Column{Name: name, From: mapping.Ref{Path: document.Path{name}}, Type: t}
}

func mapped(name string, columns ...mapping.Column) mapping.Collection {
	return mapping.Collection{Name: name, Table: mapping.Table{Columns: columns}}
}

func misfits(s suite) {
	documents := s.documents(`{"_id": 1, "n": 1}`, `{"_id": 2, "n": 0.5, "unnamed": 1}`, `{"_id": 3, "n": "three"}`)
	c := s.open(target.Sync).fillSpec(newSpec(mapped("things", column("n", mapping.Bigint)), documents...))
	counts := c.replace(documents...).Tables["things"]
	same(s.T, "misfits written", counts.Misfits, map[string]int64{"n": 2})
	same(s.T, "fields ignored", counts.Ignored, map[string]int64{"unnamed": 1})
	same(s.T, "misfits stored", c.describe().Tables[0].Misfits, map[string]int64{"n": 2})
	c.holds(documents...)

	differences, err := c.Compare(s.Context(), s.documents(`{"_id": 1, "n": 2}`), nil)
	must(s.T, err)
	same(s.T, "differences", differences, []target.Difference{{Key: s.key("1"), Kind: target.Changed, Columns: []string{"things.n"}}})
	sameList(s.T, "a changed misfit", c.differences(s.documents(`{"_id": 3, "n": "drei"}`)), "changed 3")
}

// keyConflicts has two documents claim one primary key, which is not their source key.
func keyConflicts(s suite) {
	code := column("code", mapping.Text)
	code.Key = true
	documents := s.documents(`{"_id": 1, "code": "a"}`, `{"_id": 2, "code": "b"}`, `{"_id": 3, "code": "a"}`)
	c := s.open(target.Sync).fillSpec(newSpec(mapped("things", code), documents...), documents[:2]...)
	same(s.T, "conflicts", c.replace(documents[2]).Conflicts, 1)
	same(s.T, "rejects", c.describe().Rejects, 1)
	c.holds(documents[:2]...)

	swapped := s.documents(`{"_id": 1, "code": "b"}`, `{"_id": 2, "code": "a"}`)
	same(s.T, "conflicts when two documents swap keys", c.replace(swapped...).Conflicts, 0)
	c.write(target.Write{Documents: documents[2:], Deletes: []document.Key{s.key("2")}})
	same(s.T, "rejects once the key is free", c.describe().Rejects, 0)
	c.holds(swapped[0], documents[2])
}

func changedMapping(s suite) {
	documents := s.documents(`{"_id": 1, "a": 1, "b": 2}`)
	a, b := column("a", mapping.Bigint), column("b", mapping.Bigint)
	st := s.open(target.Sync)
	same(s.T, "stale after a first copy", st.fillSpec(newSpec(mapped("things", a), documents...), documents...).describe().Stale, false)
	st.close()

	st = s.open(target.Sync)
	c := st.prepare(newSpec(mapped("things", a, b), documents...))
	c.advance(target.Step{Kind: target.BeginReconcile})
	same(s.T, "stale with a new column", c.describe().Stale, true)
	c.write(target.Write{Method: target.Reconcile, Documents: documents})
	c.advance(target.Step{Kind: target.EndReconcile})
	same(s.T, "stale after a scan", c.describe().Stale, false)
	c.holds(documents...)

	narrower := newSpec(mapped("things", b), documents...)
	_, err := st.Prepare(s.Context(), []target.Spec{narrower})
	fails(s.T, "dropping a column without consent", err, fault.ErrUsage)
	st.stored("things").holds(documents...)
	st.close()

	columns := s.openWith(target.Options{Mode: target.Sync, AllowDrop: true}).prepare(narrower).describe().Tables[0].Columns
	same(s.T, "the dropped column is there", slices.ContainsFunc(columns, func(c target.Column) bool { return c.Name == "a" }), false)
}

func prepareChecksFirst(s suite) {
	documents := s.documents(`{"_id": 1, "a": 1, "b": 2}`)
	a, b := column("a", mapping.Bigint), column("b", mapping.Bigint)
	st := s.open(target.Sync)
	before := st.fillSpec(newSpec(mapped("things", a), documents...), documents...).describe()

	broken := mapped("others", mapping.Column{Name: "sum", Expr: "1 +", Type: mapping.Bigint})
	_, err := st.Prepare(s.Context(), []target.Spec{newSpec(mapped("things", a, b), documents...), newSpec(broken, documents...)})
	fails(s.T, "a wrong mapping", err, fault.ErrUsage)
	same(s.T, "the other collection", s.open(target.Read).stored("things").describe(), before)
}
