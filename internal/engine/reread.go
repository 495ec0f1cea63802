package engine

import (
	"context"
	"fmt"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// moment is when documents are read: just before at or, if that is zero, in a present that includes after.
type moment struct{ at, after source.Position }

// reread reads documents by key, and emits the writes that make the target agree. A key occurs in one of them at most.
func (r *run) reread(ctx context.Context, u *unit, keys []document.Key, when moment, emit func(target.Write) error) error {
	asked := document.NewKeySet(keys)
	found := make([]int, len(asked.Keys))
	f, w, size := refiner{unit: u}, target.Write{Collection: u.stored}, 0
	find := source.Find{Selection: u.selection(), Keys: asked.Keys, At: when.at, After: when.after}
	err := r.find(ctx, u, find, func(raw document.Document) error {
		out, err := f.refine(raw)
		if err != nil {
			return err
		}
		key := f.keyOf(out.document)
		at, known := asked.Index(key)
		if !known {
			return fmt.Errorf("the source gave the document %s, which was not asked for", key)
		}
		if found[at]++; found[at] > 1 {
			u.hasRejects.Store(true)
			w.Rejects = append(w.Rejects, rejectRepeat(key, found[at]))
			return nil
		}
		f.addTo(&w, out)
		if size += len(raw); size < r.BatchBytes {
			return nil
		}
		full := w
		f.masked, w, size = nil, target.Write{Collection: u.stored}, 0
		return emit(full)
	})
	if err != nil {
		return err
	}
	var gone []document.Key
	for at, key := range asked.Keys {
		if !u.collection.Unique && u.hasRejects.Load() { // a repeat that has gone is a reject no longer
			w.Removals = append(w.Removals, rejectRepeat(key, max(found[at], 1)+1).Key)
		}
		if found[at] == 0 {
			gone = append(gone, key)
		}
	}
	if err := r.sortGone(ctx, u, gone, when, &w); err != nil {
		return err
	}
	return emit(w)
}

// sortGone adds to w the keys that were not found: as deletes, or as removals if they have only left the query.
func (r *run) sortGone(ctx context.Context, u *unit, gone []document.Key, when moment, w *target.Write) error {
	exists := map[string]bool{}
	if len(gone) > 0 && u.mapping.Query != nil && u.keepsDeleted() {
		unfiltered := source.Find{Selection: source.Selection{Collection: u.collection}, Keys: gone, At: when.at, After: when.after}
		err := r.find(ctx, u, unfiltered, func(raw document.Document) error {
			key, _ := document.AppendKey(nil, raw, u.key)
			exists[string(key)] = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	narrowed, _ := r.source.(source.Narrowed)
	for _, key := range gone {
		switch {
		case exists[string(key)]:
			w.Removals = append(w.Removals, key)
		case narrowed == nil || narrowed.Covers(u.collection.Name, key):
			w.Deletes = append(w.Deletes, key)
		}
	}
	return nil
}

// findsByKey reports whether the source can read a unit's documents by key. A key made from content finds nothing.
func (r *run) findsByKey(u *unit) bool {
	_, finds := r.source.(source.Finder)
	return finds && (u.collection.Unique || u.collection.Live)
}

// find reads documents by key. A source that cannot is scanned for them.
func (r *run) find(ctx context.Context, u *unit, find source.Find, visit func(document.Document) error) (err error) {
	if r.findsByKey(u) {
		err = r.source.(source.Finder).Find(ctx, find, visit)
	} else {
		err = r.findByScan(ctx, u, find, visit)
	}
	if err != nil {
		return fmt.Errorf("read documents of %s: %w", u.name, err)
	}
	return nil
}

func (r *run) findByScan(ctx context.Context, u *unit, find source.Find, visit func(document.Document) error) error {
	wanted := document.NewKeySet(find.Keys)
	f := refiner{unit: u}
	return r.source.Scan(ctx, source.Scan{Selection: find.Selection, After: find.After, BatchBytes: r.BatchBytes}, func(batch source.Batch) error {
		for _, raw := range batch.Documents {
			if !f.hasKey(raw) {
				return fault.Usage("it has documents without a key, which only a whole sync can match; leave out --id")
			}
			if _, known := wanted.Index(f.keyOf(raw)); !known {
				continue
			}
			if err := visit(raw); err != nil {
				return err
			}
		}
		return nil
	})
}
