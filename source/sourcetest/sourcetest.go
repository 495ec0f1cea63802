// Package sourcetest is the conformance suite for sources.
//
// A store's test seeds the store in its own way, describes the result in a Fixture and calls Run. The suite
// finds the optional interfaces by itself and checks each one that the source has.
package sourcetest

import (
	"maps"
	"slices"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// Fixture is a seeded store and what reading it must give. Some tens of documents a collection are enough.
type Fixture struct {
	// Open returns a new source on the store, and closes it through t.Cleanup. It is called several times,
	// since chunks and cursors must outlive the process that made them.
	Open func(t *testing.T) source.Source
	// Want holds every collection of the catalog with its documents, in any order.
	Want map[string][]document.Document
	// Normalize, if set, is applied to wanted and found documents before they are compared. It removes what the
	// fixture cannot foresee, such as a server's timestamps.
	Normalize func(document.Document) document.Document
	// Missing holds, for any of the collections, a key that no document has.
	Missing map[string]document.Key
	// Unresumable names the collections whose batches need not have a cursor.
	Unresumable []string
	// Put and Delete write to the store. They are needed only if a collection is Live.
	Put    func(t *testing.T, collection string, d document.Document)
	Delete func(t *testing.T, collection string, key document.Key)
}

// Run checks the source against the contracts of package source.
func Run(t *testing.T, f Fixture) {
	t.Helper()
	first, second := f.Open(t), f.Open(t)
	catalog := checkCatalog(t, f, first, second)
	for _, collection := range catalog.Collections {
		s := suite{f, first, second, source.Selection{Collection: collection}}
		t.Run(collection.Name, s.run)
	}
}

func checkCatalog(t *testing.T, f Fixture, first, second source.Source) source.Catalog {
	t.Helper()
	catalog, err := first.Catalog(t.Context())
	must(t, "catalog", err)
	again, err := second.Catalog(t.Context())
	must(t, "second catalog", err)

	var names []string
	for _, c := range catalog.Collections {
		names = append(names, c.Name)
	}
	if want := slices.Sorted(maps.Keys(f.Want)); !slices.Equal(names, want) {
		t.Fatalf("the catalog lists %q, want %q", names, want)
	}
	if catalog.Identity.Kind == "" || !catalog.Identity.Same(again.Identity) {
		t.Errorf("one store has the identities %+v and %+v", catalog.Identity, again.Identity)
	}
	sameVersion := func(a, b source.Collection) bool { return a.Name == b.Name && a.Version == b.Version }
	if !slices.EqualFunc(catalog.Collections, again.Collections, sameVersion) {
		t.Errorf("an unchanged store lists %+v, then %+v", catalog.Collections, again.Collections)
	}
	return catalog
}

// suite checks one collection. What the first source hands out, the second must be able to go on from.
type suite struct {
	Fixture
	first, second source.Source
	selection     source.Selection
}

func (s suite) run(t *testing.T) {
	t.Run("scan", s.scanGivesEveryDocument)
	t.Run("split", s.chunksHoldEachDocumentOnce)
	t.Run("resume", s.scanResumesFromEveryCursor)
	t.Run("ownership", s.batchesBelongToTheReceiver)
	t.Run("cancel", s.scanStopsWhenCancelled)
	t.Run("visit error", s.scanReturnsTheVisitError)
	t.Run("query", s.queryIsAppliedOrRefused)
	if sampler, ok := s.first.(source.Sampler); ok {
		t.Run("sample", func(t *testing.T) { s.sampleComesFromTheCollection(t, sampler) })
	}
	if finder, ok := s.first.(source.Finder); ok && len(s.keyed()) > 0 {
		t.Run("find", func(t *testing.T) { s.findGivesWhatIsAsked(t, finder) })
	}
	if metered, ok := s.first.(source.Metered); ok {
		t.Run("count", func(t *testing.T) { s.readsAreCounted(t, metered) })
	}
	if narrowed, ok := s.first.(source.Narrowed); ok {
		t.Run("covers", func(t *testing.T) { s.scannedKeysAreCovered(t, narrowed) })
	}
	if s.selection.Collection.Live && len(s.keyed()) > 0 {
		t.Run("stream", s.streamCarriesChanges)
	}
}

func (s suite) want() []document.Document { return s.Want[s.selection.Collection.Name] }

func (s suite) key(d document.Document) (document.Key, bool) {
	return document.AppendKey(nil, d, s.selection.Collection.KeyFields())
}

// keyed returns the wanted documents that have a key.
func (s suite) keyed() []document.Document {
	return slices.DeleteFunc(slices.Clone(s.want()), func(d document.Document) bool {
		_, ok := s.key(d)
		return !ok
	})
}

func (s suite) text(d document.Document) string {
	if s.Normalize != nil {
		d = s.Normalize(d)
	}
	return string(document.AppendJSON(nil, d.Value(), document.Exact))
}

// expect compares two sets of documents, in which repeats count and order does not.
func (s suite) expect(t *testing.T, what string, got, want []document.Document) {
	t.Helper()
	surplus := map[string]int{}
	for _, d := range got {
		surplus[s.text(d)]++
	}
	for _, d := range want {
		surplus[s.text(d)]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	for _, text := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 6)] {
		t.Errorf("%s: %+d of %.400s", what, surplus[text], text)
	}
	if len(surplus) > 0 {
		t.Fatalf("%s: got %d documents, want %d; %d differ", what, len(got), len(want), len(surplus))
	}
}

func must(t *testing.T, action string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", action, err)
	}
}
