package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// turnPatience is how long written rows wait for the batch before them.
const turnPatience = 2 * time.Second

// smallSlice is the most bytes of rows to write at a time where more is held beside them, such as the stored rows.
const smallSlice = 2 << 20

var errEarly = errors.New("the batch before this one is not yet stored")

func (s *store) Commit(ctx context.Context, batch target.Batch) (result target.Result, err error) {
	if batch.Turn != nil && s.traits.ManyWriters && !s.dry() {
		if result, err = s.commit(ctx, batch, false); !errors.Is(err, errEarly) && !errors.Is(err, ErrData) {
			return result, err
		}
	}
	if batch, err = batch.AwaitTurn(ctx); err != nil {
		return result, err
	}
	if result, err = s.commit(ctx, batch, false); errors.Is(err, ErrData) {
		result, err = s.commit(ctx, batch, true)
	}
	if err == nil && s.dry() {
		s.rehearsal.apply(batch)
	}
	return result, err
}

// commit stores a batch. When careful, it finds the documents that the database refuses and rejects them.
func (s *store) commit(ctx context.Context, batch target.Batch, careful bool) (result target.Result, err error) {
	access := Shared
	if s.dry() {
		access = Snapshot
	} else if batch.Provisional && s.traits.InProcess {
		access = Provisional
	}
	collections := make([]*collection, len(batch.Writes))
	for i, w := range batch.Writes {
		var ours bool
		if collections[i], ours = w.Collection.(*collection); !ours || collections[i].store != s {
			return result, errors.New("the collection belongs to another store")
		}
	}
	err = s.transact(ctx, access, func(tx Tx) error {
		views, err := s.views(ctx, tx, collections...)
		if err != nil {
			return err
		}
		for i, write := range batch.Writes {
			w := writer{collection: collections[i], view: views[i], tx: tx, careful: careful, result: &result}
			if err := w.write(ctx, write); err != nil {
				return fmt.Errorf("write %s: %w", w.Layout.Root.Name, err)
			}
		}
		if s.dry() {
			return nil
		}
		patient, cancel := context.WithTimeout(ctx, turnPatience)
		defer cancel()
		if batch, err = batch.AwaitTurn(patient); err != nil {
			return errEarly
		}
		// The state comes last, so that a writer that stalls holds no checkpoint.
		return s.state.apply(ctx, tx, batch)
	})
	if err != nil {
		return target.Result{}, err
	}
	return result, nil
}

// writer stores one write.
type writer struct {
	*collection
	*view
	tx       Tx
	careful  bool
	result   *target.Result
	rejected []target.Reject
}

func (w *writer) write(ctx context.Context, write target.Write) error {
	if !w.dry() && (write.Method != target.Append || len(write.Deletes)+len(write.Removals) > 0) {
		if err := w.rejects.clear(ctx, w.tx, w.Layout, write); err != nil {
			return err
		}
	}
	if err := w.delete(ctx, write.Deletes, write.Removals); errors.Is(err, ErrData) {
		return fmt.Errorf("%w; the rows of a deleted document must go, so give that foreign key an ON DELETE action, or set deletes: mark", err)
	} else if err != nil {
		return err
	}
	if err := w.documents(ctx, write.Method, write.Documents); err != nil {
		return err
	}
	w.rejected = append(w.rejected, write.Rejects...)
	// An older version of a document that can no longer be stored must not pass for the present one.
	if write.Method != target.Append {
		if err := w.removeRejected(ctx); err != nil {
			return err
		}
	}
	if w.dry() {
		w.rehearsedRejects.Add(int64(len(w.rejected)))
		return nil
	}
	return w.rejects.add(ctx, w.tx, w.name, w.rejected)
}

func (w *writer) delete(ctx context.Context, deletes, removals []document.Key) error {
	switch policy := w.Layout.Mapping.Deletes; {
	case len(deletes) == 0 || policy == mapping.IgnoreDeleted:
	case policy == mapping.MarkDeleted:
		marks, err := w.markEdits(ctx, w.tx, w.keyRows(deletes))
		if err == nil {
			err = w.apply(ctx, marks)
		}
		if err != nil {
			return err
		}
	default:
		removals = slices.Concat(deletes, removals)
	}
	return w.remove(ctx, removals)
}

func (w *writer) remove(ctx context.Context, keys []document.Key) error {
	// The rows to be removed are read first, so a few documents at a time keep memory low.
	for some := range slices.Chunk(keys, 2000) {
		if err := w.put(ctx, target.Reconcile, w.keyRows(some), make([]row.Buffer, len(w.tables))); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) removeRejected(ctx context.Context) error {
	keys := make([]document.Key, len(w.rejected))
	for i, reject := range w.rejected {
		keys[i] = reject.Key
	}
	return w.remove(ctx, keys)
}

func (w *writer) documents(ctx context.Context, method target.Method, documents []document.Document) error {
	size := w.traits.SliceBytes
	// A large slice only pays if it holds the whole batch, which even the NULLs of a wide table rule out.
	if method != target.Append || len(documents)*len(w.tables[0].Columns)*len(row.AppendNull(nil)) > size {
		size = min(size, smallSlice)
	}
	for s := range w.slices(documents, size) {
		var keys *row.Buffer
		if method != target.Append || w.adopts {
			keys = s.Rows[0].Project(w.tables[0].docKey)
		}
		put := func() error { return w.put(ctx, method, keys, s.Rows) }
		var err error
		if w.careful {
			err = attempt(ctx, w.tx, put)
		} else {
			err = put()
		}
		switch {
		case err == nil:
			s.Count(w.result)
			w.rejected = append(w.rejected, s.rejects...)
		case w.careful && errors.Is(err, ErrData):
			err = w.narrow(ctx, method, s.documents, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// narrow stores each half of some documents that the database refused, and rejects a single one.
func (w *writer) narrow(ctx context.Context, method target.Method, documents []document.Document, refusal error) error {
	if half := len(documents) / 2; half > 0 {
		if err := w.documents(ctx, method, documents[:half]); err != nil {
			return err
		}
		return w.documents(ctx, method, documents[half:])
	}
	if errors.Is(refusal, ErrDuplicate) {
		w.result.Conflicts++
	}
	w.rejected = append(w.rejected, w.reject(documents[0], refusal))
	return nil
}

func (v *view) reject(d document.Document, cause error) target.Reject {
	key, _ := document.AppendKey(nil, d, v.Layout.KeyFields())
	return target.Reject{Key: key, Cause: cause.Error()}
}

// put leaves just the wanted rows for the documents that have the keys.
func (w *writer) put(ctx context.Context, method target.Method, keys *row.Buffer, wanted []row.Buffer) error {
	all, err := w.editsFor(ctx, w.tx, method, keys, wanted)
	if err != nil {
		return err
	}
	return w.apply(ctx, all)
}

// apply makes the edits in an order that suits foreign keys, and counts them.
func (w *writer) apply(ctx context.Context, all []edits) error {
	if !w.dry() {
		for i, e := range slices.Backward(all) {
			if err := w.tables[i].remove(ctx, w.tx, e.removals); err != nil {
				return err
			}
		}
		for i, e := range all {
			if err := w.tables[i].write(ctx, w.tx, e.updates, true); err != nil {
				return err
			}
			if err := w.tables[i].write(ctx, w.tx, e.inserts, false); err != nil {
				return err
			}
		}
	}
	for i, e := range all {
		if written, deleted := e.inserts.Len()+e.updates.Len(), e.removals.Len()-e.replaced; written+deleted > 0 {
			counts := w.result.Table(w.tables[i].Name)
			counts.Written += int64(written)
			counts.Deleted += int64(deleted)
		}
	}
	return nil
}

// slice is the rows of some documents.
type slice struct {
	*shred.Shredder
	documents []document.Document
	rejects   []target.Reject
}

// cut shreds the first documents, until their rows reach a size.
func (v *view) cut(documents []document.Document, size int) slice {
	s, n := slice{Shredder: v.plan.Shredder()}, 0
	for ; n < len(documents) && s.Size() < size; n++ {
		if err := s.Add(documents[n]); err != nil {
			s.rejects = append(s.rejects, v.reject(documents[n], err))
		}
	}
	s.documents = documents[:n]
	return s
}

// slices yields the rows of the documents in slices of about a size, shredding each while the one before is in use.
// A slice is only valid until the next.
func (v *view) slices(documents []document.Document, size int) iter.Seq[slice] {
	return func(yield func(slice) bool) {
		if len(documents) == 0 {
			return
		}
		// Rows can be many times the size of their documents, and it is those that the caller has budgeted for.
		const leastSize = 256 << 10
		budget := leastSize
		for _, d := range documents {
			budget += 2 * len(d)
		}
		size, next := min(size, budget), make(chan slice, 1)
		for s := v.cut(documents, size); ; {
			if documents = documents[len(s.documents):]; len(documents) > 0 {
				go func() { next <- v.cut(documents, size) }()
			}
			more := yield(s)
			if s.Release(); len(documents) == 0 {
				return
			}
			if s = <-next; !more {
				s.Release()
				return
			}
		}
	}
}
