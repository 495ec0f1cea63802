package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// checkpoint is how far a chunk has been stored. It is committed with each batch, and its version is the fence
// that keeps two attempts from storing the same batch.
type checkpoint struct {
	Index     int          `json:"index"`
	Chunk     source.Chunk `json:"chunk,omitzero"`
	Cursor    []byte       `json:"cursor,omitzero"`
	Done      bool         `json:"done,omitempty"`
	Documents int64        `json:"documents,omitempty"`
	Filtered  int64        `json:"filtered,omitempty"`
	Progress  int64        `json:"progress,omitempty"`
	// Shape describes the documents of a first copy so far.
	Shape *shape.Shape `json:"shape,omitempty"`
	// Result is what workers have written, for the report of the process that planned the scan.
	Result *target.Result `json:"result,omitempty"`
}

// lost reports whether the chunk can neither go on nor begin again.
func (c *checkpoint) lost() bool { return !c.Done && c.Documents > 0 && c.Cursor == nil }

func (c *checkpoint) mergeInto(whole *shape.Shape, key []string) {
	if c.Shape != nil {
		whole.Merge(c.Shape, key)
	}
}

// readChunk takes a chunk from its checkpoint to its end.
func (sc *scan) readChunk(ctx context.Context, c *cell[checkpoint]) error {
	failed := false
	err := sc.retry(ctx, func(progressed func()) error {
		if failed && sc.durable { // the last commit may have happened after all
			if err := c.load(ctx, sc.store); err != nil {
				return err
			}
			if !c.exists() {
				return target.ErrConflict
			}
		}
		failed = true
		err := (&attempt{scan: sc, checkpoint: c, refiner: refiner{unit: sc.unit}}).run(ctx, progressed)
		if sc.remote {
			return err
		}
		return lostRace(err)
	})
	if err != nil && !errors.Is(err, fault.ErrIncomplete) {
		return fmt.Errorf("%s %s: %w", sc.Phase, sc.unit.name, err)
	}
	return err
}

// attempt is one try at a chunk. Its buffers serve batch after batch.
type attempt struct {
	scan       *scan
	checkpoint *cell[checkpoint]
	refiner    refiner
	seen       *shape.Shape

	write    target.Write
	hashes   hashes
	inBatch  map[uint64]bool
	filtered int64
}

// delivery is a batch on its way from the reader to the writer.
type delivery struct {
	source.Batch
	last bool
}

// run reads in one goroutine and writes in another.
func (a *attempt) run(ctx context.Context, progressed func()) error {
	from := a.checkpoint.value
	switch {
	case from.Done:
		return nil
	case from.lost():
		return source.ErrCursorLost
	}
	a.seen = new(shape.Shape)
	from.mergeInto(a.seen, a.scan.unit.key)
	readCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	deliveries := make(chan delivery)
	var readErr, writeErr error
	go func() {
		defer close(deliveries)
		readErr = a.read(readCtx, from, deliveries)
	}()
	for d := range deliveries {
		if writeErr != nil {
			continue
		}
		if writeErr = a.store(ctx, d); writeErr != nil {
			cancel()
		} else {
			progressed()
		}
	}
	if writeErr != nil {
		return writeErr
	}
	return readErr
}

// read delivers the chunk's batches. A small first batch is held back, since it is likely the only one,
// and can then share its commit with the end of the chunk.
func (a *attempt) read(ctx context.Context, from checkpoint, deliveries chan<- delivery) error {
	sc := a.scan
	var held *source.Batch
	first := !sc.remote
	err := sc.source.Scan(ctx, source.Scan{
		Selection: sc.unit.selection(), Chunk: from.Chunk, Cursor: from.Cursor, After: sc.listedAt, BatchBytes: sc.BatchBytes,
	}, func(batch source.Batch) error {
		if held != nil {
			deliveries <- delivery{Batch: *held}
		}
		if held = nil; first && sizeOf(batch.Documents) < sc.BatchBytes/2 {
			held = &batch
		} else {
			deliveries <- delivery{Batch: batch}
		}
		first = false
		return ctx.Err()
	})
	switch {
	case held != nil:
		deliveries <- delivery{*held, err == nil}
	case err == nil:
		deliveries <- delivery{last: true}
	}
	return err
}

func sizeOf(documents []document.Document) (size int) {
	for _, d := range documents {
		size += len(d)
	}
	return size
}

// store commits or compares one batch, and moves the checkpoint past it.
func (a *attempt) store(ctx context.Context, d delivery) error {
	sc, c := a.scan, a.checkpoint
	if err := a.sift(d.Batch); err != nil {
		return err
	}
	var batch target.Batch
	suspects, err := a.apply(ctx, &batch)
	if err != nil {
		return err
	}
	event := report.Event{Phase: sc.Phase, Read: int64(len(d.Documents) + len(d.Rejects)), Progress: d.Progress}
	next := *c
	next.value.Cursor, next.value.Done = d.Cursor, d.last
	next.value.Documents += event.Read
	next.value.Filtered += a.filtered
	next.value.Progress += d.Progress
	if sc.Phase == report.Copy {
		next.value.Shape = a.seen
	}
	if event.Result, err = a.commit(ctx, batch, &next, map[string][]byte{seenInfix: a.hashes, suspectInfix: suspects}); err != nil {
		return err
	}
	if *c = next; sc.remote {
		if c.value.Result == nil {
			c.value.Result = new(target.Result)
		}
		c.value.Result.Add(event.Result)
	}
	if sc.Phase != report.Compare {
		event.Documents = a.write.Documents
	}
	sc.progressed(sc.unit, a.filtered, event)
	clear(a.write.Documents) // lets the batch go while the next is awaited
	return nil
}

// apply adds the write to a batch, or compares it and returns the differences.
func (a *attempt) apply(ctx context.Context, batch *target.Batch) (suspects []byte, err error) {
	u := a.scan.unit
	switch {
	case weight(a.write) == 0:
		return nil, nil
	case a.scan.Phase == report.Compare:
		differences, err := u.compare(ctx, a.write)
		return encodeDifferences(differences), err
	}
	batch.Writes = []target.Write{a.write}
	return nil, u.extend(ctx, a.seen, a.write.Documents)
}

// commit stores a batch with its checkpoint and findings. A scan that is not durable keeps those in this process.
func (a *attempt) commit(ctx context.Context, batch target.Batch, next *cell[checkpoint], findings map[string][]byte) (result target.Result, err error) {
	sc := a.scan
	if !sc.durable {
		if len(batch.Writes) > 0 {
			result, err = sc.commit(ctx, batch)
		}
		for infix, block := range findings {
			if err == nil {
				err = sc.absorb(infix, block)
			}
		}
		return result, err
	}
	for infix, block := range findings {
		if len(block) > 0 {
			batch.State = append(batch.State, put(fmt.Sprintf("%s/%d/%d", sc.keyPrefix(infix), next.value.Index, next.version), block))
		}
	}
	if sc.Phase != report.Compare && !sc.remote {
		batch.State = append(batch.State, sc.sourceNote(false)...)
	}
	return sc.commit(ctx, batch, next)
}

// sift turns a source's batch into a write, and the hashes of its keys.
func (a *attempt) sift(batch source.Batch) error {
	a.write = target.Write{Collection: a.scan.unit.stored, Method: a.scan.method(), Documents: a.write.Documents[:0]}
	a.hashes, a.filtered = a.hashes[:0], 0
	a.refiner.reset()
	clear(a.inBatch)
	counted := a.scan.takesCensus()
	for _, raw := range batch.Documents {
		out, err := a.refiner.refine(raw)
		if err != nil {
			return err
		}
		if out.filtered {
			a.filtered++
		}
		if !counted || a.count(a.refiner.keyOf(out.document)) {
			a.refiner.addTo(&a.write, out)
		}
	}
	for _, reject := range batch.Rejects {
		if !counted || a.count(reject.Key) {
			a.write.Rejects = append(a.write.Rejects, target.Reject(reject))
		}
	}
	return nil
}

// count notes a key for the census, and reports whether its document may be written now.
func (a *attempt) count(key document.Key) bool {
	u := a.scan.unit
	hash := u.hash(key)
	a.hashes = a.hashes.with(hash)
	if u.collection.Unique {
		return true
	}
	if _, contested := slices.BinarySearch(a.scan.contested, hash); contested || a.inBatch[hash] {
		return false
	}
	if a.inBatch == nil {
		a.inBatch = map[uint64]bool{}
	}
	a.inBatch[hash] = true
	return true
}

func (sc *scan) method() target.Method {
	if sc.Phase == report.Copy {
		return target.Append
	}
	return target.Reconcile
}

// takesCensus reports whether the scan must remember its keys, to find stale or repeated ones.
func (sc *scan) takesCensus() bool { return sc.Phase != report.Copy || !sc.unit.collection.Unique }
