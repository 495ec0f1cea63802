package targettest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func replace(s suite) {
	before := s.documents(`{"_id": 1, "a": "x", "b": {"c": 2}, "list": [1, 2, 3]}`, `{"_id": 2, "a": "y"}`)
	c := s.open(target.Sync).fill("things", before...)
	after := s.documents(`{"_id": 1.0, "list": [4]}`, `{"_id": 3, "a": "z"}`)
	root := c.describe().Tables[0].Name
	same(s.T, "root rows written", c.replace(after...).Tables[root].Written, 2)
	c.holds(after[0], before[1], after[1])
	sameList(s.T, "the old version", c.differences(before), "changed 1")
	same(s.T, "root rows", c.describe().Tables[0].Rows, 3)
}

func reconcile(s suite) {
	documents := append(s.numbered(0, 5, 0), s.documents(
		`{"_id": 5, "n": "misfit", "text": "a\u0000b", "nan": {"$numberDouble": "NaN"}, "zero": -0.0, "price": {"$numberDecimal": "1.10"}}`,
		`{"_id": 6, "at": {"$date": "2024-02-29T23:59:59.999Z"}, "place": {"type": "Point", "coordinates": [1e-7, 2.0]}}`)...)
	c := s.open(target.Sync).fill("things", documents...)
	written, deleted := total(c.write(target.Write{Method: target.Reconcile, Documents: documents}))
	same(s.T, "rows touched with nothing changed", written+deleted, 0)

	documents[2] = s.numbered(2, 3, 1)[0]
	documents = append(documents, s.numbered(7, 8, 0)...)
	result := c.write(target.Write{Method: target.Reconcile, Documents: documents})
	same(s.T, "root rows written", result.Tables[c.describe().Tables[0].Name].Written, 2)
	c.holds(documents...)
}

func appendTwice(s suite) {
	documents := s.numbered(0, 3, 0)
	spec := newSpec(mapping.Collection{Name: "things"}, documents...)
	c := s.open(target.Sync).prepare(spec)
	c.write(target.Write{Method: target.Append, Documents: append(s.numbered(1, 2, 1), documents...)})
	c.write(target.Write{Method: target.Append, Documents: s.numbered(2, 3, 1)})
	c.write(target.Write{Removals: []document.Key{s.key("1"), s.key("2")}})
	c.write(target.Write{Method: target.Append, Documents: documents[1:2]})
	c.advance(target.Step{Kind: target.Settle, Whole: spec.Sample})
	c.holds(documents[:2]...)
	same(s.T, "rejects", c.describe().Rejects, 0)
}

func deletes(s suite) {
	st := s.open(target.Sync)
	documents := s.numbered(0, 3, 0)
	for setting, rows := range map[mapping.Deletes]int64{mapping.RemoveDeleted: 1, mapping.MarkDeleted: 2, mapping.IgnoreDeleted: 2} {
		c := st.fillSpec(newSpec(mapping.Collection{Name: string(setting), Deletes: setting}, documents...), documents...)
		for range 2 {
			c.write(target.Write{Deletes: []document.Key{s.key("1"), s.key("404"), s.key(`"odd"`)}, Removals: []document.Key{s.key("2"), s.key("405")}})
			same(s.T, "root rows with deletes: "+string(setting), c.describe().Tables[0].Rows, rows)
		}
		if setting != mapping.IgnoreDeleted {
			c.holds(documents[0])
		}
		sameList(s.T, "a removed key", c.differences(nil, s.key("2")))

		c.write(target.Write{Method: target.Reconcile, Documents: documents[1:2]})
		c.holds(documents[:2]...)

		c.write(target.Write{Deletes: []document.Key{s.key("1")}})
		c.write(target.Write{Removals: []document.Key{s.key("0"), s.key("1")}})
		for _, table := range c.describe().Tables {
			same(s.T, "rows left in "+table.Name, table.Rows, 0)
		}
	}
}

func rejects(s suite) {
	st := s.open(target.Sync)
	c, other := st.fill("things", s.numbered(0, 1, 0)...), st.fill("others", s.numbered(0, 1, 0)...)
	var list []target.Reject
	for id := 1; id <= 25; id++ {
		list = append(list, target.Reject{Key: s.key(fmt.Sprint(id)), Cause: "too large"})
	}
	other.write(target.Write{Rejects: list[:1]})
	c.write(target.Write{Rejects: list})
	c.write(target.Write{Rejects: list[:5]})
	same(s.T, "rejects", c.describe().Rejects, 25)
	same(s.T, "rejects listed", len(c.describe().FirstRejects), 20)

	c.write(target.Write{Documents: s.numbered(1, 2, 0), Deletes: []document.Key{s.key("2")}, Removals: []document.Key{s.key("3")}})
	same(s.T, "rejects after three were settled", c.describe().Rejects, 22)

	c.advance(target.Step{Kind: target.BeginReconcile})
	same(s.T, "rejects once a scan begins", c.describe().Rejects, 0)
	c.advance(target.Step{Kind: target.EndReconcile})
	c.holds(s.numbered(0, 2, 0)...)
	sameList(s.T, "another collection's rejects", listed(other), "1: too large")
}

func listed(c collection) (list []string) {
	for _, reject := range c.describe().FirstRejects {
		list = append(list, reject.Key+": "+reject.Cause)
	}
	return list
}

func compare(s suite) {
	const stored = `{"_id": 1, "s": "a", "n": 1, "f": 0.1, "o": {"b": true}, "list": [1, 2], "at": {"$date": "2024-01-01T00:00:00.001Z"}}`
	c := s.open(target.Sync).fill("things", s.documents(stored, `{"_id": 2}`)...)
	sameList(s.T, "differences", c.differences(s.documents(stored, `{"_id": 3}`), s.key("2"), s.key("4")), "extra 2", "missing 3")

	for _, edit := range [][2]string{
		{`"a"`, `"A"`}, {`"a"`, `"a "`}, {`"a"`, `"á"`}, {`"a"`, `null`}, {`"n": 1`, `"n": "1"`}, {`0.1`, `0.10000000000000002`},
		{`true`, `false`}, {`[1, 2]`, `[2, 1]`}, {`[1, 2]`, `[1]`}, {`[1, 2]`, `[1, 2, null]`}, {`.001Z`, `.002Z`}, {`"s"`, `"unseen": 1, "s"`},
	} {
		edited := s.documents(strings.Replace(stored, edit[0], edit[1], 1))
		sameList(s.T, edit[0]+" turned to "+edit[1], c.differences(edited), "changed 1")
	}
}

func keysOfEveryKind(s suite) {
	c := s.open(target.Sync).fill("things", s.documents(`{"_id": 1}`)...)
	documents := s.documents(`{"_id": 1}`)
	for _, id := range []string{
		`"plain"`, `"it's \"50%\" a/b\\c"`, `"../up"`, `"東京"`, `"nul\u0000"`, `9007199254740993`, `0.5`, `true`, `null`, `{"k": 7}`,
		`{"$oid": "65a000000000000000000001"}`, `{"$uuid": "00112233-4455-4677-8899-aabbccddeeff"}`, `{"$date": "2024-01-01T00:00:00Z"}`,
	} {
		documents = append(documents, s.documents(`{"_id": `+id+`, "n": 1}`)...)
	}
	c.replace(documents...)
	c.holds(documents...)

	stop := errors.New("stop")
	fails(s.T, "a visit that fails", c.Keys(s.Context(), false, func(document.Key) error { return stop }), stop)
	c.removeAll()
}

// removeAll checks that the keys which a collection gives back find its documents.
func (c collection) removeAll() {
	t := c.store.t
	t.Helper()
	var keys []document.Key
	must(t, c.Keys(t.Context(), true, func(key document.Key) error {
		keys = append(keys, key.Clone())
		return nil
	}))
	c.write(target.Write{Removals: keys})
	sameList(t, "keys after removing all", c.keys(true))
}

func similarKeys(s suite) {
	var documents []document.Document
	long := strings.Repeat("長いkey", 700)
	for i, id := range []string{
		`"a"`, `"A"`, `"a "`, `"á"`, `"a\u0301"`, `""`, `7`, `"7"`, `"\"7\""`, `"{\"$numberLong\":\"7\"}"`,
		`"65a000000000000000000001"`, `{"$oid": "65a000000000000000000001"}`, `"` + long + `1"`, `"` + long + `2"`,
	} {
		documents = append(documents, s.documents(fmt.Sprintf(`{"_id": %s, "n": %d, "list": [%[2]d]}`, id, i))...)
	}
	c := s.open(target.Sync).fill("things", documents[0])
	conflicts := c.replace(documents...).Conflicts
	if s.fixture.FileKeys {
		same(s.T, "documents stored or rejected", int64(len(c.keys(false)))+conflicts, int64(len(documents)))
		same(s.T, "documents that differ", int64(len(c.differences(documents))), conflicts)
		same(s.T, "rejects", c.describe().Rejects, conflicts)
	} else {
		c.holds(documents...)
	}
	c.removeAll()
}

func compoundKeys(s suite) {
	key := []string{"_id", "zone"}
	documents := s.documents(`{"_id": 1, "zone": "e", "list": [1]}`, `{"zone": "w", "_id": 1, "list": [2, 3]}`, `{"_id": 2, "zone": "e"}`)
	spec := newSpec(mapping.Collection{Name: "things"})
	spec.Key, spec.Sample = key, shapeOf(key, documents...)
	c := s.open(target.Sync).fillSpec(spec, documents...)
	c.holds(documents...)

	first, _ := document.AppendKey(nil, documents[0], key)
	c.write(target.Write{Deletes: []document.Key{first}})
	c.holds(documents[1:]...)
	c.removeAll()
}
