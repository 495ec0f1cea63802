package targettest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// suite is one check's view of its target.
type suite struct {
	*testing.T
	fixture Fixture
	subject Subject
}

// store is an open target whose methods fail the test on an error.
type store struct {
	target.Store
	t     *testing.T
	close func()
}

// collection is a prepared collection whose methods fail the test on an error.
type collection struct {
	target.Collection
	store store
	key   []string
}

func (s suite) open(mode target.Mode) store { return s.openWith(target.Options{Mode: mode}) }

func (s suite) openWith(options target.Options) store {
	s.Helper()
	opened, err := s.subject.Open(s.Context(), options)
	must(s.T, err)
	closeOnce := sync.OnceFunc(func() { must(s.T, opened.Close()) })
	s.Cleanup(closeOnce)
	return store{opened, s.T, closeOnce}
}

// another returns the suite with a new, empty target.
func (s suite) another() suite { return suite{s.T, s.fixture, s.fixture.New(s.T)} }

func (s store) commit(batch target.Batch) target.Result {
	s.t.Helper()
	result, err := s.Commit(s.t.Context(), batch)
	must(s.t, err)
	return result
}

func (s store) put(entries ...target.Entry) {
	s.t.Helper()
	s.commit(target.Batch{State: entries})
}

// state lists the entries under a prefix, each as key=value@version.
func (s store) state(prefix string) []string {
	s.t.Helper()
	return s.stateIn(s.t.Context(), prefix)
}

func (s store) stateIn(ctx context.Context, prefix string) (list []string) {
	s.t.Helper()
	must(s.t, s.State(ctx, prefix, func(e target.Entry) error {
		list = append(list, fmt.Sprintf("%s=%s@%d", e.Key, e.Value, e.Version))
		return nil
	}))
	slices.Sort(list)
	return list
}

func (s store) prepare(spec target.Spec) collection {
	s.t.Helper()
	collections, err := s.Prepare(s.t.Context(), []target.Spec{spec})
	must(s.t, err)
	if spec.Key == nil {
		spec.Key = idKey
	}
	return collection{collections[0], s, spec.Key}
}

// stored opens a collection as it is.
func (s store) stored(name string) collection {
	s.t.Helper()
	return s.prepare(target.Spec{Name: name})
}

// fill makes a whole first copy of an inferred collection.
func (s store) fill(name string, documents ...document.Document) collection {
	s.t.Helper()
	return s.fillSpec(newSpec(mapping.Collection{Name: name}, documents...), documents...)
}

func (s store) fillSpec(spec target.Spec, documents ...document.Document) collection {
	s.t.Helper()
	c := s.prepare(spec)
	c.write(target.Write{Method: target.Append, Documents: documents})
	c.advance(target.Step{Kind: target.Settle, Whole: spec.Sample})
	return c
}

// write commits copies of the documents, and then wipes them: a store may keep none of a batch's memory.
func (c collection) write(w target.Write) target.Result {
	c.store.t.Helper()
	w.Collection, w.Documents = c.Collection, slices.Clone(w.Documents)
	for i, d := range w.Documents {
		w.Documents[i] = slices.Clone(d)
		defer clear(w.Documents[i])
	}
	return c.store.commit(target.Batch{Writes: []target.Write{w}})
}

// replace makes room for documents and writes them.
func (c collection) replace(documents ...document.Document) target.Result {
	c.store.t.Helper()
	c.extend(documents...)
	return c.write(target.Write{Documents: documents})
}

func (c collection) extend(documents ...document.Document) {
	c.store.t.Helper()
	must(c.store.t, c.Extend(c.store.t.Context(), shapeOf(c.key, documents...)))
}

func (c collection) advance(step target.Step) {
	c.store.t.Helper()
	must(c.store.t, c.Advance(c.store.t.Context(), step))
}

func (c collection) describe() target.Description {
	c.store.t.Helper()
	description, err := c.Describe(c.store.t.Context(), target.Misfits)
	must(c.store.t, err)
	return description
}

func (c collection) keys(strays bool) (list []string) {
	c.store.t.Helper()
	must(c.store.t, c.Keys(c.store.t.Context(), strays, func(key document.Key) error {
		list = append(list, key.String())
		return nil
	}))
	slices.Sort(list)
	return list
}

// differences lists what Compare finds, each as "kind key".
func (c collection) differences(documents []document.Document, absent ...document.Key) (list []string) {
	c.store.t.Helper()
	found, err := c.Compare(c.store.t.Context(), documents, absent)
	must(c.store.t, err)
	for _, d := range found {
		list = append(list, fmt.Sprint(d.Kind, " ", d.Key))
	}
	slices.Sort(list)
	return list
}

// holds checks that the collection has these documents and no others.
func (c collection) holds(documents ...document.Document) {
	c.store.t.Helper()
	var want []string
	for _, d := range documents {
		key, _ := document.AppendKey(nil, d, c.key)
		want = append(want, key.String())
	}
	slices.Sort(want)
	sameList(c.store.t, "keys", c.keys(false), want...)
	sameList(c.store.t, "differences", c.differences(documents))
}

var idKey = []string{document.IDField}

func newSpec(m mapping.Collection, sample ...document.Document) target.Spec {
	return target.Spec{Name: m.Name, Key: idKey, Mapping: m, Sample: shapeOf(idKey, sample...), Siblings: []string{m.Name}}
}

func shapeOf(key []string, documents ...document.Document) *shape.Shape {
	seen := new(shape.Shape)
	for _, d := range documents {
		seen.Observe(d, key)
	}
	return seen
}

func (s suite) value(text string) document.Value {
	s.Helper()
	v, err := document.ParseJSON([]byte(text))
	must(s.T, err)
	return v
}

func (s suite) key(id string) document.Key { return document.NewKey(s.value(id)) }

// documents reads Extended JSON.
func (s suite) documents(texts ...string) (list []document.Document) {
	s.Helper()
	for _, text := range texts {
		list = append(list, s.value(text).Document())
	}
	return list
}

// numbered returns documents with the ids from..to-1, which all hold the number n.
func (s suite) numbered(from, to, n int) (list []document.Document) {
	for id := from; id < to; id++ {
		list = append(list, s.documents(fmt.Sprintf(`{"_id": %d, "n": %d, "tags": ["a", "t%[2]d"]}`, id, n))...)
	}
	return list
}

func entry(key, value string, version int64) target.Entry {
	return target.Entry{Key: key, Value: []byte(value), Version: version}
}

// total adds up the rows written and deleted in all tables.
func total(result target.Result) (written, deleted int64) {
	for _, counts := range result.Tables {
		written, deleted = written+counts.Written, deleted+counts.Deleted
	}
	return written, deleted
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got the error %v, want %v", what, err, want)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func sameList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %.300q\nwant %.300q", what, got, want)
	}
}
