package sourcetest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

func (s suite) sampleComesFromTheCollection(t *testing.T, sampler source.Sampler) {
	known := map[string]bool{}
	for _, d := range s.want() {
		known[s.text(d)] = true
	}
	seen := 0
	sample, err := sampler.Sample(t.Context(), s.selection, 5, func(d document.Document) {
		if seen++; !known[s.text(d)] {
			t.Errorf("the sample holds a stranger: %.400s", s.text(d))
		}
	})
	must(t, "sample", err)
	if (seen == 0) != (len(known) == 0) || sample.Size < 0 {
		t.Errorf("sampled %d of %d documents, with a size of %d", seen, len(s.want()), sample.Size)
	}
}

// Find returns the documents that a finder gives.
func Find(ctx context.Context, finder source.Finder, find source.Find) ([]document.Document, error) {
	var found []document.Document
	err := finder.Find(ctx, find, func(d document.Document) error {
		found = append(found, d)
		return nil
	})
	return found, err
}

func (s suite) findGivesWhatIsAsked(t *testing.T, finder source.Finder) {
	find := source.Find{Selection: s.selection}
	found, err := Find(t.Context(), finder, find)
	must(t, "find no key", err)
	s.expect(t, "no key", found, nil)

	for half := range 2 {
		var want []document.Document
		find.Keys, want = s.everyOtherKey(half)
		if key, ok := s.Missing[s.selection.Collection.Name]; ok {
			find.Keys = append(find.Keys, key)
		}
		found, err = Find(t.Context(), finder, find)
		must(t, "find", err)
		s.expect(t, "every other key", found, want)
	}

	find.Keys, _ = s.everyOtherKey(0)
	visits := 0
	err = finder.Find(t.Context(), find, func(document.Document) error {
		visits++
		return errVisit
	})
	expectVisitError(t, err, visits)
}

// everyOtherKey returns the even or the odd of the distinct keys, and the documents that have them.
func (s suite) everyOtherKey(half int) (keys []document.Key, documents []document.Document) {
	order := map[string]int{}
	for _, d := range s.keyed() {
		key, _ := s.key(d)
		n, seen := order[string(key)]
		if !seen {
			n = len(order)
			order[string(key)] = n
		}
		if n%2 != half {
			continue
		}
		if documents = append(documents, d); !seen {
			keys = append(keys, key)
		}
	}
	return keys, documents
}

func (s suite) readsAreCounted(t *testing.T, metered source.Metered) {
	count, err := metered.Count(t.Context(), s.selection)
	must(t, "count", err)
	before := metered.Reads()
	_, err = Read(t.Context(), s.first, s.scan(largeBatch))
	must(t, "scan", err)
	if want, reads := int64(len(s.want())), metered.Reads()-before; count != want || want > 0 && reads <= 0 {
		t.Errorf("counted %d of %d documents, and scanning them took %d reads", count, want, reads)
	}
}

func (s suite) scannedKeysAreCovered(t *testing.T, narrowed source.Narrowed) {
	for _, d := range s.keyed() {
		if key, _ := s.key(d); !narrowed.Covers(s.selection.Collection.Name, key) {
			t.Errorf("%s is scanned but not covered", key)
		}
	}
}

// streamCarriesChanges deletes a document and puts it back.
func (s suite) streamCarriesChanges(t *testing.T) {
	streamer, ok := s.first.(source.Streamer)
	if !ok || s.Put == nil || s.Delete == nil {
		t.Fatal("a Live collection needs a Streamer, and a fixture with Put and Delete")
	}
	name, d := s.selection.Collection.Name, s.keyed()[0]
	key, _ := s.key(d)
	start, err := streamer.Now(t.Context())
	must(t, "read the position", err)
	s.Delete(t, name, key)
	s.Put(t, name, d)

	changes := ChangesSince(t, streamer, start, []string{name})
	other := func(c source.Change) bool { return c.Collection != name || !bytes.Equal(c.Key, key) }
	if len(changes) != 2 || slices.ContainsFunc(changes, other) {
		t.Fatalf("got the changes %v, want two of %s", changes, key)
	}
	if rest := ChangesSince(t, streamer, changes[1].Position, nil); len(rest) != 1 || other(rest[0]) {
		t.Errorf("from just before the last change, got %v", rest)
	}
	for i, want := range [][]document.Document{{d}, nil} {
		found, err := Find(t.Context(), streamer, source.Find{Selection: s.selection, Keys: []document.Key{key}, At: changes[i].Position})
		if !errors.Is(err, source.ErrHistoryLost) {
			must(t, "find in the past", err)
			s.expect(t, "the state before a change", found, want)
		}
	}
}

// ChangesSince returns the changes from a position up to the present, and checks that they come in order.
func ChangesSince(t *testing.T, streamer source.Streamer, from source.Position, collections []string) []source.Change {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	now, err := streamer.Now(ctx)
	must(t, "read the position", err)
	var all []source.Change
	visit := func(run source.Changes) error {
		for _, c := range run.Changes {
			if c.Position < from || c.Position >= run.Next {
				t.Errorf("a change at %d lies outside its run, from %d to %d", c.Position, from, run.Next)
			}
			from = c.Position
		}
		if run.Next < from {
			t.Errorf("the position went back from %d to %d", from, run.Next)
		}
		if all, from = append(all, run.Changes...), run.Next; from >= now {
			return errVisit
		}
		return nil
	}
	for err == nil {
		err = streamer.Watch(ctx, from, collections, visit)
	}
	if err != errVisit { //nolint:errorlint // it must come back unwrapped
		t.Fatalf("watch: %v", err)
	}
	return all
}
