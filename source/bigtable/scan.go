package bigtable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

const (
	// findBytes keeps the keys of one request well under the server's limit of 512 KB.
	findBytes = 256 << 10
	// blockBytes is how much memory is taken at a time for documents.
	blockBytes = 128 << 10
	// rowDone is the time in a cursor whose row has no event left.
	rowDone = math.MaxInt64

	tooLargeCause = "its cells add up to more than the 64 MB that a document may have; spread them over several times or rows"
)

// Scan implements source.Source. A cursor is the time and row key of the last event.
func (s *Source) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	if err := refuseQuery(scan.Selection); err != nil {
		return err
	}
	b := &batcher{limit: scan.Limit, deliver: func(batch source.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(batch)
	}}
	b.reader = reader{s, scan.Collection.Name, b.add}
	err := b.reader.resume(ctx, scan.Chunk, scan.Cursor)
	if err == nil || errors.Is(err, fault.ErrTransient) { // a stream that keeps breaking must still move on
		if err := b.flush(); err != nil {
			return err
		}
	}
	return err
}

func (r reader) resume(ctx context.Context, chunk source.Chunk, cursor []byte) error {
	rows, ok := parseChunk(chunk)
	if !ok {
		return source.ErrCursorLost
	}
	if rows = rows.intersect(r.rows); cursor == nil {
		return r.read(ctx, rows.rowSet(), r.times)
	}
	micros, rowKey, ok := unpack(cursor)
	if !ok || !rows.contains(rowKey) {
		return source.ErrCursorLost
	}
	if micros != rowDone {
		if err := r.read(ctx, oneRow(rowKey), window{max(micros+1, r.times.first), r.times.last}); err != nil {
			return err
		}
	}
	rows.start = successor(rowKey)
	return r.read(ctx, rows.rowSet(), r.times)
}

// batcher gathers events into batches.
type batcher struct {
	reader  reader
	limit   func(batch int) int
	deliver func(source.Batch) error

	batch            source.Batch
	bytes, delivered int
	// free is the rest of the block that documents are written into.
	free []byte
	// rowKey and micros make the cursor.
	rowKey []byte
	micros int64
}

func (b *batcher) add(e event) error {
	if cap(b.free) < blockBytes/64 {
		b.free = make([]byte, 0, blockBytes)
	}
	if d, fits := b.reader.appendEvent(b.free, e); fits {
		b.batch.Documents, b.bytes, b.free = append(b.batch.Documents, slices.Clip(d)), b.bytes+len(d), d[len(d):]
		b.batch.Progress++
	} else {
		b.batch.Rejects = append(b.batch.Rejects, source.Reject{Key: b.reader.key(e), Cause: tooLargeCause})
	}
	if b.rowKey, b.micros = e.row.key, e.micros; e.last {
		b.micros = rowDone
	}
	if b.bytes < b.limit(b.delivered) {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	batch := b.batch
	if len(batch.Documents)+len(batch.Rejects) == 0 {
		return nil
	}
	batch.Cursor = pack(b.micros, b.rowKey)
	b.batch, b.bytes = source.Batch{Documents: make([]document.Document, 0, len(batch.Documents)*9/8)}, 0
	b.delivered++
	return b.deliver(batch)
}

// Find implements source.Finder.
func (s *Source) Find(ctx context.Context, find source.Find, visit func(document.Document) error) error {
	if err := refuseQuery(find.Selection); err != nil {
		return err
	}
	wanted := make(map[string]bool, len(find.Keys))
	for _, key := range find.Keys {
		wanted[string(key)] = true
	}
	r := reader{Source: s, family: find.Collection.Name}
	r.visit = func(e event) error {
		if !wanted[string(r.key(e))] {
			return nil
		}
		d, fits := r.appendEvent(nil, e)
		if !fits {
			return fmt.Errorf("%s %s: %s", r.family, r.key(e), tooLargeCause)
		}
		return visit(d)
	}
	for _, rows := range s.rowSets(find.Keys) {
		if err := r.read(ctx, rows, s.times); err != nil {
			return err
		}
	}
	return nil
}

// rowSets divides among requests those rows of the keys that the source covers.
func (s *Source) rowSets(keys []document.Key) (sets []*bigtablepb.RowSet) {
	rowKeys := map[string]bool{}
	for _, key := range keys {
		if rowKey := rowKeyOf(key); len(rowKey) > 0 && s.rows.contains(rowKey) {
			rowKeys[string(rowKey)] = true
		}
	}
	const framing = 3
	size := findBytes
	for _, rowKey := range slices.Sorted(maps.Keys(rowKeys)) {
		if size >= findBytes {
			sets, size = append(sets, new(bigtablepb.RowSet)), 0
		}
		set := sets[len(sets)-1]
		set.RowKeys, size = append(set.RowKeys, []byte(rowKey)), size+len(rowKey)+framing
	}
	return sets
}
