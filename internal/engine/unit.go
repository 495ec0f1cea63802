package engine

import (
	"context"
	"encoding/hex"
	"fmt"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/expression"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// unit is one collection of the mapping, joined to what it reads and what it writes. It lasts one round.
type unit struct {
	name, id   string
	mapping    mapping.Collection
	collection source.Collection
	// absent says that the source has no such collection now.
	absent bool
	key    []string

	where     *expression.Program
	transform func(string, document.Document) (document.Document, error)
	masker    *mask.Masker

	record *cell[record]
	stored target.Collection
	// sample describes some of the documents, and size estimates them all.
	sample *shape.Shape
	size   int64
	// small says that a sample held all of it, within one batch. Its scan needs neither chunks nor checkpoints.
	small bool
	// blank says that the target has never held a row of it.
	blank bool
	// outdated says that the target's Description.Stale was set at the start of the round, or may have been since.
	outdated bool
	// hasRejects says that some of its documents may be listed as rejects.
	hasRejects atomic.Bool
	// from is the record's From, which the tail reads while scans change the record.
	from source.Position
	// admitted describes the documents written by key in this round.
	admitted shape.Shape
}

// newUnit compiles a mapping for a collection.
func (r *run) newUnit(m mapping.Collection, collection source.Collection) (u *unit, err error) {
	u = &unit{
		name: m.Name, id: unitID(m.Name), mapping: m, collection: collection, key: collection.KeyFields(),
		transform: r.Transform, sample: new(shape.Shape),
	}
	if u.record = r.records[recordPrefix+u.id]; u.record == nil {
		u.record, u.blank = &cell[record]{key: recordPrefix + u.id}, true
	}
	if err := checkExpressions(m.Table, r.Functions); err != nil {
		return nil, err
	}
	if m.Table.Where != "" {
		if u.where, err = expression.Compile(m.Table.Where, r.Functions); err != nil {
			return nil, err
		}
	}
	if len(m.Masks) == 0 {
		return u, nil
	}
	if u.masker, err = mask.New(m.Masks, r.MaskKey); err != nil {
		return nil, err
	}
	return u, u.masker.CheckKey(u.key)
}

func checkExpressions(table mapping.Table, functions mapping.Functions) error {
	check := func(text string, place mapping.Place) error {
		if text == "" {
			return nil
		}
		if _, err := expression.Compile(text, functions); err != nil {
			return fmt.Errorf("%s%w", place.Prefix(), err)
		}
		return nil
	}
	for _, column := range table.Columns {
		if err := check(column.Expr, column.Place); err != nil {
			return err
		}
	}
	for _, child := range table.Children {
		if err := checkExpressions(child, functions); err != nil {
			return err
		}
	}
	return check(table.Where, table.Place)
}

func (u *unit) selection() source.Selection {
	return source.Selection{Collection: u.collection, Query: u.mapping.Query}
}

func (u *unit) hash(key document.Key) uint64 { return xxh3.HashSeed(key, u.record.value.Seed) }

// keepsDeleted reports whether a deleted document is treated otherwise than one that a filter leaves out.
func (u *unit) keepsDeleted() bool {
	return u.mapping.Deletes == mapping.MarkDeleted || u.mapping.Deletes == mapping.IgnoreDeleted
}

// keyedByID reports whether a document without a key may be given one.
func (u *unit) keyedByID() bool { return len(u.key) == 1 && u.key[0] == document.IDField }

// extend counts documents in seen, and has the target make room for anything new in them.
func (u *unit) extend(ctx context.Context, seen *shape.Shape, documents []document.Document) error {
	grew := false
	for _, d := range documents {
		grew = seen.Observe(d, u.key) || grew
	}
	if !grew {
		return nil
	}
	if err := u.stored.Extend(ctx, seen); err != nil {
		return fmt.Errorf("add new fields of %s: %w", u.name, err)
	}
	return nil
}

// refined is a source's document after the filter, the transform and the masks.
type refined struct {
	// document has its key fields. It is masked only if it is kept.
	document document.Document
	filtered bool
	// cause, if set, rejects it.
	cause string
	// byContent says that it had no _id, and was given its content's hash.
	byContent bool
}

// refiner turns a source's documents into those that the target may see. It serves one goroutine.
type refiner struct {
	*unit
	scope [1]document.Value
	// masked holds the masked documents since the last reset.
	masked  []byte
	scratch []byte
}

// reset ends the life of the documents refined so far.
func (f *refiner) reset() { f.masked = f.masked[:0] }

func (f *refiner) refine(raw document.Document) (refined, error) {
	out, err := f.choose(raw)
	if err != nil {
		return out, err
	}
	keyed := f.hasKey(out.document)
	if f.masker != nil && (!keyed || !out.filtered && out.cause == "") {
		start := len(f.masked)
		f.masked = f.masker.Append(f.masked, out.document)
		out.document = f.masked[start:len(f.masked):len(f.masked)]
	}
	if !keyed {
		f.keyByContent(&out)
	}
	return out, nil
}

// choose applies the filter and the transform.
func (f *refiner) choose(raw document.Document) (refined, error) {
	if f.where != nil {
		f.scope[0] = raw.Value()
		if matches, err := f.where.Test(f.scope[:]); err != nil {
			return refined{document: raw, cause: "where: " + err.Error()}, nil //nolint:nilerr // it costs one document, not the run
		} else if !matches {
			return refined{document: raw, filtered: true}, nil
		}
	}
	if f.transform == nil {
		return refined{document: raw}, nil
	}
	before, _ := document.AppendKey(nil, raw, f.key)
	changed, err := f.transform(f.name, raw)
	if err != nil {
		return refined{}, transformError{f.unit, err}
	}
	if changed == nil {
		return refined{document: raw, filtered: true}, nil
	}
	if after, _ := document.AppendKey(nil, changed, f.key); string(after) != string(before) || changed.ValidateStructure() != nil {
		return refined{}, fault.Usage("the transform of %s must return well-formed BSON with the same key", f.name)
	}
	return refined{document: changed}, nil
}

// transformError keeps the transform's own message, which may quote a masked value, out of reports and the history.
type transformError struct {
	unit  *unit
	cause error
}

func (e transformError) Unwrap() error { return e.cause }

func (e transformError) Error() string {
	if e.unit.masker != nil {
		return "the transform failed on a document of " + e.unit.name
	}
	return "transform a document of " + e.unit.name + ": " + e.cause.Error()
}

func (f *refiner) hasKey(d document.Document) bool {
	for _, name := range f.key {
		if d.Field(name).Type == document.Absent {
			return false
		}
	}
	return true
}

// keyByContent names a document after its masked bytes, since a hash of the others would give them away.
func (f *refiner) keyByContent(out *refined) {
	sum := xxh3.Hash128(out.document).Bytes()
	id := document.NewString(hex.EncodeToString(sum[:]))
	if f.keyedByID() {
		out.document, out.byContent = out.document.Prepend(document.IDField, id), true
		return
	}
	for _, name := range f.key {
		if out.document.Field(name).Type == document.Absent {
			out.document, out.cause = out.document.Prepend(name, id), "it lacks the key field "+name
		}
	}
}

// keyOf returns the key of a refined document. It is valid until the next call.
func (f *refiner) keyOf(d document.Document) document.Key {
	f.scratch, _ = document.AppendKey(f.scratch[:0], d, f.key)
	return f.scratch
}

// addTo puts a refined document where it belongs in a write.
func (f *refiner) addTo(w *target.Write, out refined) {
	switch {
	case out.filtered:
		if w.Method != target.Append {
			w.Removals = append(w.Removals, f.keyOf(out.document).Clone())
		}
	case out.cause != "":
		w.Rejects = append(w.Rejects, target.Reject{Key: f.keyOf(out.document).Clone(), Cause: out.cause})
	default:
		w.Documents = append(w.Documents, out.document)
	}
}

// weight counts the documents and keys in a write.
func weight(w target.Write) int {
	return len(w.Documents) + len(w.Deletes) + len(w.Removals) + len(w.Rejects)
}
