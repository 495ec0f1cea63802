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
		if failed && !sc.durable && sc.Phase == report.Copy { // no fence keeps a batch from being appended twice
			return source.ErrCursorLost
		}
		if failed && sc.durable { // the last commit may have happened after all
			if err := c.load(ctx, sc.store); err != nil {
				return err
			}
			if !c.exists() {
				return target.ErrConflict
			}
		}
		failed = true
		err := (&attempt{scan: sc, checkpoint: c}).run(ctx, progressed)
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

// attempt is one try at a chunk.
type attempt struct {
	scan       *scan
	checkpoint *cell[checkpoint]

	// The rest is the reader's. It fills one parcel while the writer has the other.
	seen    *shape.Shape
	parcels [2]parcel
	filled  int
	inBatch map[uint64]bool
}

// parcel is a batch that is ready to be stored. Its buffers serve batch after batch.
type parcel struct {
	refiner  refiner
	write    target.Write
	hashes   hashes
	filtered int64
	// seen describes a first copy up to and including this batch.
	seen           *shape.Shape
	cursor         []byte
	read, progress int64
	last           bool
}

// run reads and prepares batches in one goroutine and stores them in another.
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
	deliveries := make(chan *parcel)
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
func (a *attempt) read(ctx context.Context, from checkpoint, deliveries chan<- *parcel) error {
	sc := a.scan
	var held *parcel
	first := !sc.remote
	err := sc.source.Scan(ctx, source.Scan{
		Selection: sc.unit.selection(), Chunk: from.Chunk, Cursor: from.Cursor, After: sc.listedAt, BatchBytes: sc.BatchBytes,
	}, func(batch source.Batch) error {
		if held != nil {
			deliveries <- held
		}
		p, err := a.pack(ctx, batch)
		if held = nil; err != nil {
			return err
		}
		if first && sizeOf(batch.Documents) < sc.BatchBytes/2 {
			held = p
		} else {
			deliveries <- p
		}
		first = false
		return ctx.Err()
	})
	if held == nil && err == nil {
		held, err = a.pack(ctx, source.Batch{})
	}
	if held != nil {
		held.last = err == nil
		deliveries <- held
	}
	return err
}

// pack prepares a batch, and has the target make room for it.
func (a *attempt) pack(ctx context.Context, batch source.Batch) (*parcel, error) {
	sc, p := a.scan, &a.parcels[a.filled%len(a.parcels)]
	a.filled++
	p.cursor, p.read, p.progress = batch.Cursor, int64(len(batch.Documents)+len(batch.Rejects)), batch.Progress
	err := a.sift(p, batch)
	if err == nil && sc.Phase != report.Compare {
		err = sc.unit.extend(ctx, a.seen, p.write.Documents)
	}
	if err != nil {
		return nil, err
	}
	if sc.Phase == report.Copy {
		p.seen = new(shape.Shape)
		p.seen.Merge(a.seen, sc.unit.key)
	}
	return p, nil
}

func sizeOf(documents []document.Document) (size int) {
	for _, d := range documents {
		size += len(d)
	}
	return size
}

// store commits or compares one batch, and moves the checkpoint past it.
func (a *attempt) store(ctx context.Context, p *parcel) error {
	sc, c := a.scan, a.checkpoint
	batch, suspects, err := a.apply(ctx, p.write)
	if err != nil {
		return err
	}
	event := report.Event{Phase: sc.Phase, Read: p.read, Progress: p.progress}
	next := *c
	next.value.Cursor, next.value.Done, next.value.Shape = p.cursor, p.last, p.seen
	next.value.Documents += p.read
	next.value.Filtered += p.filtered
	next.value.Progress += p.progress
	if event.Result, err = a.commit(ctx, batch, &next, map[string][]byte{seenInfix: p.hashes, suspectInfix: suspects}); err != nil {
		return err
	}
	if *c = next; sc.remote {
		if c.value.Result == nil {
			c.value.Result = new(target.Result)
		}
		c.value.Result.Add(event.Result)
	}
	if sc.Phase != report.Compare {
		event.Documents = p.write.Documents
	}
	sc.progressed(sc.unit, p.filtered, event)
	clear(p.write.Documents) // lets the batch go while the next is awaited
	return nil
}

// apply returns a batch with the write, or compares the write and returns the differences.
func (a *attempt) apply(ctx context.Context, write target.Write) (batch target.Batch, suspects []byte, err error) {
	switch {
	case weight(write) == 0:
		return batch, nil, nil
	case a.scan.Phase == report.Compare:
		differences, err := a.scan.unit.compare(ctx, write)
		return batch, encodeDifferences(differences), err
	}
	return target.Batch{Writes: []target.Write{write}}, nil, nil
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
func (a *attempt) sift(p *parcel, batch source.Batch) error {
	p.write = target.Write{Collection: a.scan.unit.stored, Method: a.scan.method(), Documents: p.write.Documents[:0]}
	p.hashes, p.filtered = p.hashes[:0], 0
	p.refiner.unit = a.scan.unit
	p.refiner.reset()
	clear(a.inBatch)
	counted := a.scan.takesCensus()
	for _, raw := range batch.Documents {
		out, err := p.refiner.refine(raw)
		if err != nil {
			return err
		}
		if out.filtered {
			p.filtered++
		}
		if !counted || a.count(p, p.refiner.keyOf(out.document)) {
			p.refiner.addTo(&p.write, out)
		}
	}
	for _, reject := range batch.Rejects {
		if !counted || a.count(p, reject.Key) {
			p.write.Rejects = append(p.write.Rejects, target.Reject(reject))
		}
	}
	return nil
}

// count notes a key for the census, and reports whether its document may be written now.
func (a *attempt) count(p *parcel, key document.Key) bool {
	u := a.scan.unit
	hash := u.hash(key)
	p.hashes = p.hashes.with(hash)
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
