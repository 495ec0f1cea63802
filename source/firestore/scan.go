package firestore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
	"github.com/decant/decant/source"
)

const (
	firstPage, largestPage = 300, 10_000
	// quickPage keeps a page, even once it has grown, well short of the minute after which streams are often cut.
	quickPage       = 4 * time.Second
	maxOtherParents = 100
)

// chunk holds the paths after one and through another. An absent bound is open.
type chunk struct {
	After   firedoc.Path `json:"after,omitempty"`
	Through firedoc.Path `json:"through,omitempty"`
}

// Scan implements source.Source. Every page ends a batch, and so does a failure: what was paid for is handed over.
func (s *Source) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	scope, err := s.selected(scan.Selection)
	if err != nil {
		return err
	}
	var bounds chunk
	if scan.Chunk != nil && json.Unmarshal(scan.Chunk, &bounds) != nil {
		return source.ErrCursorLost
	}
	if scan.Cursor != nil {
		bounds.After = firedoc.Split(string(scan.Cursor))
	}
	r := reader{source: s, scope: scope, encoder: s.newEncoder(scope.collection), batchBytes: scan.BatchBytes, visit: visit}
	for _, q := range scope.queries() {
		if q, left := q.between(bounds.After, bounds.Through); left {
			if err := r.read(ctx, q); err != nil {
				return err
			}
		}
	}
	if r.unlisted != "" {
		return fault.Mark(fmt.Errorf("the collection %q came to light while %q was read; run again to include it", r.unlisted, scope.collection), fault.ErrIncomplete)
	}
	return nil
}

// reader gathers the documents of one scan into batches.
type reader struct {
	source     *Source
	scope      scope
	encoder    encoder
	batchBytes int
	visit      func(source.Batch) error

	batch source.Batch
	bytes int
	// last is the latest path read, which may be that of a document out of scope. Moved says that no batch has it yet.
	last     firedoc.Path
	moved    bool
	unlisted string
}

func (r *reader) read(ctx context.Context, q query) error {
	size, grows := int64(r.source.options.PageSize), r.source.options.PageSize == 0
	single := !q.deep && q.area.IsDocument()
	switch {
	case single:
		size = 1
	case grows && r.source.unpaged.Load():
		size, grows = wholePage, false
	case grows:
		size = firstPage
	}
	for {
		if err := r.source.takeSnapshot(ctx); err != nil {
			return err
		}
		q.at = r.source.readTime()
		began := time.Now()
		last, err := r.source.page(ctx, q, size, func(d stored) error { return r.add(ctx, d) })
		if flushErr := r.flush(ctx); flushErr != nil {
			return flushErr
		}
		if err != nil || last || single || slices.Equal(r.last, q.through) {
			return err
		}
		if q.after = r.last; grows && time.Since(began) < quickPage {
			size = min(4*size, largestPage)
		}
	}
}

func (r *reader) add(ctx context.Context, d stored) error {
	path := d.path
	if !r.scope.has(path) {
		err := r.passOver(path)
		if err == nil {
			r.last, r.moved = path, true
		}
		return err
	}
	r.last, r.moved = path, true
	r.batch.Progress++
	encoded, err := r.encoder.encode(d)
	if err != nil {
		r.batch.Rejects = append(r.batch.Rejects, source.Reject{Key: firedoc.Key(path.String()), Cause: err.Error()})
		return nil
	}
	r.batch.Documents = append(r.batch.Documents, encoded)
	if r.bytes += len(encoded); r.bytes >= r.batchBytes {
		return r.flush(ctx)
	}
	return nil
}

// passOver accounts for a document that the query gave and the scope leaves out.
func (r *reader) passOver(path firedoc.Path) error {
	s, collection := r.source, path.Collection()
	var unlisted bool
	s.locked(func() {
		job := s.note.Job
		if collection == r.scope.collection {
			counts, outline := job.OtherParents[collection], r.scope.outline(path)
			if counts[outline] == 0 && len(counts) >= maxOtherParents {
				outline = firedoc.Everywhere(collection).String()
			}
			put(&counts, outline, counts[outline]+1)
			put(&job.OtherParents, collection, counts)
			return
		}
		put(&job.Outside, collection, job.Outside[collection]+1)
		unlisted = s.declared() == nil && s.round.listed != nil && !s.round.listed[collection] &&
			!s.note.Known[collection] && firedoc.Selects(s.options.Only, collection)
		s.round.grew = s.round.grew || unlisted
	})
	if !unlisted {
		return nil
	}
	r.unlisted = collection
	return s.learn(collection)
}

func (r *reader) flush(ctx context.Context) error {
	if !r.moved {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	batch := r.batch
	batch.Cursor = []byte(r.last.String())
	r.batch, r.bytes, r.moved = source.Batch{}, 0, false
	r.source.locked(func() { r.source.note.Job.Delivered = true })
	return r.visit(batch)
}

// Split implements source.Splitter. A server without PartitionQuery, such as the emulator, gives one chunk.
func (s *Source) Split(ctx context.Context, selection source.Selection, readers int) ([]source.Chunk, error) {
	scope, err := s.selected(selection)
	if err != nil {
		return nil, err
	}
	var points []firedoc.Path
	if queries := scope.queries(); len(queries) == 1 && readers > 1 && (queries[0].deep || !queries[0].area.IsDocument()) {
		if points, err = s.splitPoints(ctx, queries[0], int64(readers)); err != nil && !unsupported(err) {
			return nil, err
		}
	}
	chunks := make([]source.Chunk, 0, len(points)+1)
	var after firedoc.Path
	for _, through := range append(points, nil) {
		data, _ := json.Marshal(chunk{after, through}) // holds nothing that can fail
		chunks, after = append(chunks, data), through
	}
	return chunks, nil
}

// splitPoints divides a query into parts of at least two first pages, and no more parts than there are readers.
func (s *Source) splitPoints(ctx context.Context, q query, readers int64) ([]firedoc.Path, error) {
	const least = 2 * firstPage
	if s.isGooglesEmulator(ctx, q.id) {
		return nil, nil
	}
	var size tally
	var known bool
	var err error
	if s.locked(func() { size.n, known = s.note.Job.Sizes[q.String()] }); !known {
		q.at = s.readTime()
		size, err = s.count(ctx, q, readers*least/countedPerRead+1)
	}
	parts := min(size.n/least, readers)
	if err != nil || parts < 2 {
		return nil, err
	}
	points, err := s.partition(ctx, q.id, parts-1)
	points = slices.DeleteFunc(points, func(point firedoc.Path) bool {
		return !point.HasPrefix(q.area) || !q.deep && len(point) != len(q.area)+1
	})
	slices.SortFunc(points, firedoc.Compare)
	return slices.CompactFunc(points, slices.Equal), err
}

// Count implements source.Metered. Firestore counts a sub-collection together with those of the same id below the
// same root, and with what declared paths leave out, so the answer may be too high.
func (s *Source) Count(ctx context.Context, selection source.Selection) (int64, error) {
	scope, err := s.selected(selection)
	if err != nil {
		return 0, err
	}
	var total Count
	for _, q := range scope.queries() {
		q.at = s.readTime()
		var counted tally
		counted, err = s.count(ctx, q, everything)
		if total.Documents += counted.n; counted.cut {
			err = fmt.Errorf("%w: %q has at least %d documents; count them all with --max-reads 0", ErrBudget, scope.collection, total.Documents)
		}
		if total.AtLeast = err != nil; total.AtLeast {
			break
		}
	}
	s.locked(func() {
		s.round.counts[scope.collection], s.round.spent = total, s.round.spent || errors.Is(err, ErrBudget)
	})
	return total.Documents, err
}

// Find implements source.Finder. It knows only the present, or the snapshot's time.
func (s *Source) Find(ctx context.Context, find source.Find, visit func(document.Document) error) error {
	scope, err := s.selected(find.Selection)
	if err != nil {
		return err
	}
	var names []string
	for _, key := range find.Keys {
		if path, err := firedoc.ParsePath(firedoc.PathOf(key)); err == nil && scope.has(path) {
			names = append(names, s.name(path))
		}
	}
	encoder := s.newEncoder(scope.collection)
	found := func(d stored) error {
		encoded, err := encoder.encode(d)
		if err != nil {
			return fmt.Errorf("read %q: %w", d.path, err)
		}
		return visit(encoded)
	}
	for len(names) > 0 {
		n, err := s.get(ctx, names[:min(len(names), firstPage)], func(reply *googlerpc.Message) error { return s.visitStored(*reply, found) })
		if err != nil {
			return err
		}
		names = names[n:]
	}
	return nil
}
