package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// arbitrate completes the census, and decides among documents that share a key: in the source's own order, the first
// is stored and the others are rejects. Those keyed by content are numbered instead. It returns the repeated hashes.
func (sc *scan) arbitrate(ctx context.Context) ([]uint64, error) {
	if !sc.takesCensus() {
		return nil, nil
	}
	if err := sc.gather(ctx, seenInfix); err != nil || sc.unit.collection.Unique {
		return nil, err
	}
	repeated, err := sc.census.repeated()
	if err != nil || len(repeated)+len(sc.contested) == 0 {
		return nil, err
	}
	sc.contested = append(sc.contested, repeated...)
	slices.Sort(sc.contested)
	sc.unit.hasRejects.Store(true)
	a := arbiter{scan: sc, refiner: refiner{unit: sc.unit}, occurrences: map[xxh3.Uint128]int{}}
	_, err = sc.browse(ctx, sc.unit, sc.BatchBytes, func(batch source.Batch) error { return a.judge(ctx, batch) })
	if err != nil {
		return nil, fmt.Errorf("sort out the repeated keys of %s: %w", sc.unit.name, err)
	}
	return repeated, nil
}

// arbiter is the pass over a collection in its own order. Its memory grows with the number of repeated keys.
type arbiter struct {
	scan    *scan
	refiner refiner
	// occurrences counts documents by a hash of their key that is wide enough to stand for it.
	occurrences map[xxh3.Uint128]int
}

// occurrence counts a key, and returns zero if it is not contested.
func (a *arbiter) occurrence(key document.Key) int {
	if _, contested := slices.BinarySearch(a.scan.contested, a.scan.unit.hash(key)); !contested {
		return 0
	}
	wide := xxh3.Hash128Seed(key, a.scan.unit.record.value.Seed)
	a.occurrences[wide]++
	return a.occurrences[wide]
}

func (a *arbiter) judge(ctx context.Context, batch source.Batch) error {
	u := a.scan.unit
	w := target.Write{Collection: u.stored, Method: target.Reconcile}
	var seen hashes
	a.refiner.reset()
	for _, raw := range batch.Documents {
		out, err := a.refiner.refine(raw)
		if err != nil {
			return err
		}
		key := a.refiner.keyOf(out.document)
		switch n := a.occurrence(key); {
		case n == 0, n > 1 && out.filtered:
			continue
		case n > 1 && out.byContent:
			out.document = renumber(out.document, n)
			seen = seen.with(u.hash(a.refiner.keyOf(out.document)))
		case n > 1:
			w.Rejects = append(w.Rejects, rejectRepeat(key, n))
			continue
		}
		a.refiner.addTo(&w, out)
	}
	for _, reject := range batch.Rejects {
		if n := a.occurrence(reject.Key); n == 1 {
			w.Rejects = append(w.Rejects, target.Reject(reject))
		} else if n > 1 {
			w.Rejects = append(w.Rejects, rejectRepeat(reject.Key, n))
		}
	}
	if err := a.scan.absorb(seenInfix, seen); err != nil || weight(w) == 0 {
		return err
	}
	return a.deliver(ctx, w)
}

func (a *arbiter) deliver(ctx context.Context, w target.Write) error {
	sc, u := a.scan, a.scan.unit
	switch sc.Phase {
	case report.Compare:
		differences, err := u.compare(ctx, w)
		if err != nil {
			return err
		}
		return sc.absorb(suspectInfix, encodeDifferences(differences))
	case report.Copy: // appending may have stored a key twice
		clearing := target.Write{Collection: u.stored}
		for _, d := range w.Documents {
			clearing.Removals = append(clearing.Removals, a.refiner.keyOf(d).Clone())
		}
		if err := sc.write(ctx, u, sc.Phase, clearing); err != nil {
			return err
		}
		w.Method = target.Replace
	}
	return sc.write(ctx, u, sc.Phase, w)
}

// renumber gives the nth copy of a document, whose first field is its content's hash, a key of its own.
func renumber(d document.Document, n int) document.Document {
	return withFirst(d, func(id document.Field) document.Value {
		return document.NewString(string(id.Value.Text()) + "-" + strconv.Itoa(n))
	})
}

// withFirst returns a copy of d with another value in its first field.
func withFirst(d document.Document, replace func(document.Field) document.Value) document.Document {
	var fields []document.Field
	for name, value := range d.Fields() {
		fields = append(fields, document.Field{Name: string(name), Value: value})
	}
	if len(fields) > 0 {
		fields[0].Value = replace(fields[0])
	}
	return document.New(fields...)
}

const occurrenceField = "_occurrence"

// rejectRepeat lists the nth document with a key. It wraps the first key field, which keeps it apart from the one stored.
func rejectRepeat(key document.Key, n int) target.Reject {
	numbered := withFirst(document.Document(key), func(first document.Field) document.Value {
		return document.New(first, document.Field{Name: occurrenceField, Value: document.NewInt(int64(n))}).Value()
	})
	return target.Reject{
		Key:   document.Key(numbered),
		Cause: "an earlier document has the same key, and is the one stored; give each document its own key",
	}
}

// repeatedKey undoes the wrapping of rejectRepeat, and leaves any other key as it is.
func repeatedKey(key document.Key) document.Key {
	return document.Key(withFirst(document.Document(key), func(first document.Field) document.Value {
		wrapper := first.Value.Document()
		if inner := wrapper.Field(first.Name); inner.Type != document.Absent && wrapper.Field(occurrenceField).Type == document.Int64 {
			return inner
		}
		return first.Value
	}))
}

// loadContested reads which keys were repeated last time, so that an unchanged source overwrites none of them.
func (sc *scan) loadContested(ctx context.Context) error {
	if sc.contested = nil; sc.unit.collection.Unique || sc.Phase == report.Copy {
		return nil
	}
	err := sc.store.State(ctx, contestedPrefix+sc.unit.id, func(e target.Entry) error {
		sc.contested = slices.AppendSeq(sc.contested, hashes(e.Value).all)
		return nil
	})
	slices.Sort(sc.contested)
	return err
}

func contestedEntries(u *unit, contested []uint64) (entries []target.Entry) {
	const perEntry = 1 << 16
	for part := range slices.Chunk(contested, perEntry) {
		var packed hashes
		for _, hash := range part {
			packed = packed.with(hash)
		}
		entries = append(entries, put(fmt.Sprintf("%s%s/%d", contestedPrefix, u.id, len(entries)), packed))
	}
	return entries
}
