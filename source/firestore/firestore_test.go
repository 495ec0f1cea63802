package firestore

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

type fields = firetest.Fields

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func open(t *testing.T, db *firetest.Database, options Options) *Source {
	t.Helper()
	options.Emulator = db.Host
	s, err := Open(t.Context(), db.Address, options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func empty(paths ...string) map[string]fields {
	documents := map[string]fields{}
	for _, path := range paths {
		documents[path] = fields{}
	}
	return documents
}

func selection(name string) source.Selection {
	return source.Selection{Collection: source.Collection{Name: name}}
}

func scanOf(name string) source.Scan {
	return source.Scan{Selection: selection(name), BatchBytes: 1 << 20}
}

func pathsOf(batches []source.Batch) (paths []string) {
	for _, d := range sourcetest.Documents(batches) {
		paths = append(paths, firedoc.PathOf(d))
	}
	return paths
}

func scanPaths(t *testing.T, s *Source, name string) []string {
	t.Helper()
	batches, err := sourcetest.Read(t.Context(), s, scanOf(name))
	must(t, err)
	return pathsOf(batches)
}

func catalogNames(t *testing.T, s *Source) (names []string) {
	t.Helper()
	catalog, err := s.Catalog(t.Context())
	must(t, err)
	for _, c := range catalog.Collections {
		names = append(names, c.Name)
	}
	return names
}

func withoutTimes(d document.Document) document.Document {
	var kept []document.Field
	for name, v := range d.Fields() {
		if n := string(name); n != firedoc.CreatedField && n != firedoc.UpdatedField {
			kept = append(kept, document.Field{Name: n, Value: v})
		}
	}
	return document.New(kept...)
}

// conform runs the suite on documents of the form {n: i}.
func conform(t *testing.T, db *firetest.Database, documents map[string]fields, options Options) {
	want := map[string][]document.Document{}
	missing := map[string]document.Key{}
	for text, own := range documents {
		path := firedoc.Split(text)
		all := []document.Field{{Name: firedoc.PathField, Value: document.NewString(text)}}
		for i, name := range firedoc.NewEnvelope(path.Collection()).IDs {
			all = append(all, document.Field{Name: name, Value: document.NewString(path[2*i+1])})
		}
		all = append(all, document.Field{Name: "n", Value: document.NewInt(int64(own["n"].(int)))})
		want[path.Collection()] = append(want[path.Collection()], document.New(all...))
		missing[path.Collection()] = firedoc.Key(append(path[:len(path)-1], "nobody").String())
	}
	sourcetest.Run(t, sourcetest.Fixture{
		Open: func(t *testing.T) source.Source { return open(t, db, options) }, Want: want, Missing: missing, Normalize: withoutTimes,
	})
}

func TestConformance(t *testing.T) {
	documents := firetest.Numbered("teams/t%d", 12)
	maps.Copy(documents, firetest.Numbered("teams/t%d/events/e", 14))
	maps.Copy(documents, firetest.Numbered("ghosts/none/ext/gone/notes/n%d", 3))
	for i, id := range []string{"__id9__", "__id10__", "10", "9", "B", "b", "b-x", "é*", "a b"} {
		documents["odd/"+id] = fields{"n": i}
		documents["odd/"+id+"/sub/"+id] = fields{"n": i}
	}
	db := firetest.New(t, documents)
	conform(t, db, documents, Options{PageSize: 5, Declared: &Declared{
		Collections: []string{"teams", "teams/events", "ghosts/ext/notes", "odd", "odd/sub"},
	}})
}

func TestConformanceWithPartitions(t *testing.T) {
	documents := firetest.Numbered("a/%04d", 1300)
	maps.Copy(documents, firetest.Numbered("a/%04d/b/x", 1300))
	conform(t, firetest.NewFake(t, documents, firetest.Faults{}).Database, documents, Options{})
}

func TestEveryValueStaysExact(t *testing.T) {
	db := firetest.New(t, map[string]fields{"a/1/a/2/b/3": {
		"_id": "mine", "_id_": "also mine", "_a_id": 1, "big": int64(math.MaxInt64), "whole": 2.0, "nan": math.NaN(), "null": nil,
		"bytes": []byte{0, 255}, "nul": "x\x00y", "fine": time.UnixMicro(1_700_000_000_000_001), "first": time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC),
		"ref": firetest.Ref("flowers/42"), "geo": firetest.Geo{47.5, 8}, "vector": firetest.Vector{0.25, 1},
		"like": fields{"$ref": "text"}, "list": []any{true, fields{"z": 1, "a": fields{}}, nil},
	}})
	batches, err := sourcetest.Read(t.Context(), open(t, db, Options{}), scanOf("a/a/b"))
	must(t, err)
	got := document.AppendJSON(nil, withoutTimes(sourcetest.Documents(batches)[0]).Value(), document.Relaxed)
	equal(t, "the document", string(got), `{"_path":"a/1/a/2/b/3","_a_id":"1","_a_id_2":"2","_id":"3","_a_id_":1,"_id_":"mine","_id__":"also mine",`+
		`"big":9223372036854775807,"bytes":{"$binary":{"base64":"AP8=","subType":"00"}},"fine":{"$micros":"1700000000000001"},`+
		`"first":{"$date":{"$numberLong":"-62135596800000"}},"geo":{"$geo":{"latitude":47.5,"longitude":8.0}},"like":{"$map":{"$ref":"text"}},`+
		`"list":[true,{"a":{},"z":1},null],"nan":{"$numberDouble":"NaN"},"nul":{"$text":"eAB5"},"null":null,"ref":{"$ref":"flowers/42"},`+
		`"vector":{"$vector":[0.25,1.0]},"whole":2.0}`)
}

func TestBothServerTimesArePresent(t *testing.T) {
	db := firetest.New(t, map[string]fields{"a/1": {"v": 1}})
	db.Put(t, map[string]fields{"a/1": {"v": 2}})
	batches, err := sourcetest.Read(t.Context(), open(t, db, Options{}), scanOf("a"))
	must(t, err)
	d := sourcetest.Documents(batches)[0]
	created, _ := d.Field(firedoc.CreatedField).Micros()
	updated, _ := d.Field(firedoc.UpdatedField).Micros()
	if time.Since(time.UnixMicro(created)) > time.Hour || updated <= created {
		t.Errorf("created at %d and updated at %d", created, updated)
	}
}

func TestSearchFindsEveryDepthCheaply(t *testing.T) {
	documents := firetest.Numbered("flat/%d", 1000)
	maps.Copy(documents, firetest.Numbered("users/u%03d", 500))
	maps.Copy(documents, firetest.Numbered("users/u%03d/posts/p", 500))
	maps.Copy(documents, empty("org/b/users/1", "org/b/users/1/a/1/b/1/c/1", "users-x/1"))
	db := firetest.New(t, documents)
	s := open(t, db, Options{})
	want := []string{"flat", "org", "org/users", "org/users/a/b/c", "users", "users-x", "users/posts"}
	equal(t, "collections", catalogNames(t, s), want)
	if s.Reads() > 40 {
		t.Errorf("searching %d documents took %d reads", len(documents), s.Reads())
	}

	db.Put(t, empty("users/zz/rare/1"))
	equal(t, "with a rare one at the end", catalogNames(t, open(t, db, Options{})), append(want, "users/rare"))
	only := open(t, db, Options{Only: []string{"flat", "users/posts"}})
	equal(t, "only two", catalogNames(t, only), []string{"flat", "org", "users", "users-x", "users/posts"})
}

func TestSearchResumesWithinItsBudget(t *testing.T) {
	documents := firetest.Numbered("a/%03d", 300)
	documents["a/zz/late/1"] = fields{}
	db := firetest.New(t, documents)
	var note []byte
	for run := 1; ; run++ {
		s := open(t, db, Options{Budget: NewBudget(60)})
		s.Recall(note)
		catalog, err := s.Catalog(t.Context())
		if note = s.Note(false); s.Reads() > 60 || run > 8 {
			t.Fatalf("run %d took %d reads", run, s.Reads())
		}
		if !errors.Is(err, fault.ErrIncomplete) {
			must(t, err)
			equal(t, "collections", len(catalog.Collections), 2)
			return
		}
	}
}

func TestAKnownIDAtANewPathComesToLight(t *testing.T) {
	documents := firetest.Numbered("teams/t%03d/events/e", 100)
	documents["teams/zz/ext/x/events/e"] = fields{}
	s := open(t, firetest.New(t, documents), Options{})
	equal(t, "at first", catalogNames(t, s), []string{"teams", "teams/events"})
	batches, err := sourcetest.Read(t.Context(), s, scanOf("teams/events"))
	if !errors.Is(err, fault.ErrIncomplete) || len(pathsOf(batches)) != 100 || !s.Findings().Grew {
		t.Fatalf("got %d documents and %v", len(pathsOf(batches)), err)
	}
	s.Recall(s.Note(false))
	equal(t, "afterwards", catalogNames(t, s), []string{"teams", "teams/events", "teams/ext/events"})
	equal(t, "documents", len(scanPaths(t, s, "teams/events")), 100)
}

func TestAnEmptiedSubCollectionStaysListed(t *testing.T) {
	db := firetest.New(t, empty("a/1", "a/1/b/1"))
	s := open(t, db, Options{})
	catalogNames(t, s)
	db.Delete(t, "a/1/b/1")
	next := open(t, db, Options{})
	next.Recall(s.Note(true))
	equal(t, "collections", catalogNames(t, next), []string{"a", "a/b"})
}

func TestPathNarrows(t *testing.T) {
	db := firetest.New(t, empty("a/1", "a/1x", "a/1/b/1", "a/1/b/2", "a/1x/b/1", "a/1/b/1/c/1", "a/1/b-x/1/c/1", "z/1"))
	for path, want := range map[string][]string{
		"a/1":      {"a/1", "a/1/b/1", "a/1/b/2", "a/1/b-x/1/c/1", "a/1/b/1/c/1"},
		"/a/1/b/":  {"a/1/b/1", "a/1/b/2", "a/1/b/1/c/1"},
		"a/1/b/2":  {"a/1/b/2"},
		"a/absent": nil,
		"z":        {"z/1"},
	} {
		s := open(t, db, Options{Path: path, PageSize: 1})
		var got []string
		for _, name := range catalogNames(t, s) {
			got = append(got, scanPaths(t, s, name)...)
		}
		equal(t, path, got, want)
		if s.Covers("a/b", firedoc.Key("a/1x/b/1")) || len(s.Findings().OtherParents) > 0 {
			t.Errorf("%s reaches a sibling whose id starts alike", path)
		}
	}
	_, err := open(t, db, Options{Path: "typo/1"}).Catalog(t.Context())
	if !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), `["a" "z"]`) {
		t.Errorf("a mistyped root gave %v", err)
	}
}

func TestDeclaredPaths(t *testing.T) {
	db := firetest.New(t, empty("t/1/ext/cal/ev/1", "t/2/ext/cal/ev/1", "t/2/ext/chat/ev/1", "t/3/ext/chat/ev/1", "t/1/ev/1", "t/1", "t/2", "t/3"))
	s := open(t, db, Options{PageSize: 1, Declared: &Declared{
		Collections: []string{"t/ext/ev", "t", "none"},
		Paths:       map[string][]string{"t/ext/ev": {"t/*/ext/cal/ev", "t/2/ext/cal/ev/1"}, "t": {"t/3", "t/1"}},
	}})
	equal(t, "collections", catalogNames(t, s), []string{"none", "t", "t/ext/ev"})
	equal(t, "reads to list them", s.Reads(), 1)
	pinned := []string{"t/1/ext/cal/ev/1", "t/2/ext/cal/ev/1"}
	equal(t, "events", scanPaths(t, s, "t/ext/ev"), pinned)
	equal(t, "teams", scanPaths(t, s, "t"), []string{"t/1", "t/3"})
	equal(t, "plan", s.Plan("t")+", "+s.Plan("t/ext/ev"), "document t/1; document t/3, collection group ev under t")
	equal(t, "outside", s.Findings().Outside, map[string]int64{"t/ev": 1})
	equal(t, "other parents", len(s.Findings().OtherParents["t/ext/ev"]), 2)

	resumed := scanOf("t")
	resumed.Cursor = []byte("t/1")
	batches, err := sourcetest.Read(t.Context(), s, resumed)
	must(t, err)
	equal(t, "resumed", pathsOf(batches), []string{"t/3"})

	later := open(t, db, Options{})
	later.Recall(s.Note(true))
	equal(t, "a later run that declares nothing", scanPaths(t, later, "t/ext/ev"), pinned)
}

func TestSnapshotHoldsAcrossRuns(t *testing.T) {
	db := firetest.New(t, empty("a/1", "a/2"))
	first := open(t, db, Options{Snapshot: true})
	catalogNames(t, first)
	db.Put(t, empty("a/3", "b/1"))
	db.Delete(t, "a/1")
	before, after := []string{"a/1", "a/2"}, []string{"a/2", "a/3"}
	for _, c := range []struct {
		name    string
		options Options
		note    []byte
		want    []string
	}{
		{"resumed", Options{Snapshot: true}, first.Note(false), before},
		{"restarted", Options{Snapshot: true, Restart: true}, first.Note(false), after},
		{"after a finished run", Options{Snapshot: true}, first.Note(true), after},
		{"without a snapshot", Options{}, first.Note(false), after},
	} {
		s := open(t, db, c.options)
		s.Recall(c.note)
		equal(t, c.name+": collection b", slices.Contains(catalogNames(t, s), "b"), c.want[0] == "a/2")
		equal(t, c.name, scanPaths(t, s, "a"), c.want)
	}
}

func TestCountStopsAtTheBudget(t *testing.T) {
	db := firetest.New(t, firetest.Numbered("a/%d", 2100))
	s := open(t, db, Options{Budget: NewBudget(5)})
	n, err := s.Count(t.Context(), selection("a"))
	must(t, err)
	equal(t, "count and reads", []int64{n, s.Reads()}, []int64{2100, 3})
	if n, err = s.Count(t.Context(), selection("a")); n != 2000 || !errors.Is(err, fault.ErrIncomplete) || s.Reads() != 5 {
		t.Errorf("counted %d in %d reads: %v", n, s.Reads(), err)
	}
}

func TestNamedDatabaseIsAnotherSource(t *testing.T) {
	db := firetest.New(t, empty("a/1"))
	named := firetest.Connect(t, db.Host, db.Project, "second")
	named.Put(t, empty("b/1"))
	one, err := open(t, db, Options{}).Catalog(t.Context())
	must(t, err)
	other, err := open(t, named, Options{}).Catalog(t.Context())
	must(t, err)
	if one.Identity.Same(other.Identity) || other.Collections[0].Name != "b" {
		t.Errorf("got %+v and %+v", one, other)
	}
}

func TestBadOptions(t *testing.T) {
	for i, c := range []struct {
		address string
		options Options
	}{
		{"firestore://", Options{}},
		{"firestore://p/db/users", Options{}},
		{"firestore://user:secret@p", Options{}},
		{"firestore://p", Options{PageSize: -1}},
		{"firestore://p", Options{Path: "a//b"}},
		{"firestore://p", Options{Declared: &Declared{Paths: map[string][]string{"a/b": {"a/*/c"}}}}},
	} {
		c.options.Emulator = "127.0.0.1:1"
		_, err := Open(t.Context(), c.address, c.options)
		if !errors.Is(err, fault.ErrUsage) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

func TestReadingAheadServesOneScanOfOneRound(t *testing.T) {
	db := firetest.New(t, empty("a/1", "a/1/b/1", "c/1"))
	s := open(t, db, Options{ReadAhead: true})
	equal(t, "collections", catalogNames(t, s), []string{"a", "a/b", "c"})
	equal(t, "reads: the roots, and each name", s.Reads(), 4)
	equal(t, "requests sent ahead", len(s.round.early), 2)
	before := s.Reads()
	equal(t, "documents", scanPaths(t, s, "a"), []string{"a/1"})
	equal(t, "requests left, and reads", []int64{int64(len(s.round.early)), s.Reads() - before}, []int64{1, 1})

	db.Put(t, empty("a/2", "c/2"))
	equal(t, "a second scan", scanPaths(t, s, "a"), []string{"a/1", "a/2"})
	s.Recall(s.Note(true))
	equal(t, "the next round", scanPaths(t, s, "c"), []string{"c/1", "c/2"})

	fake := firetest.NewFake(t, empty("a/1"), firetest.Faults{})
	billed := open(t, fake.Database, Options{ReadAhead: true})
	catalogNames(t, billed)
	equal(t, "requests sent ahead to another server", len(billed.round.early), 0)
}
