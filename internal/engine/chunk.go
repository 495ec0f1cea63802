package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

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

	// free holds the parcels that are not in use. Their number bounds the batches under way.
	free chan *parcel

	// The rest is the reader's.
	seen    *shape.Shape
	inBatch hashSet
}

// run reads and prepares batches in one goroutine and stores them in others.
func (a *attempt) run(ctx context.Context, progressed func()) error {
	from := a.checkpoint.value
	switch {
	case from.Done:
		return nil
	case from.lost():
		return source.ErrCursorLost
	}
	a.seen, a.free = new(shape.Shape), make(chan *parcel, a.scan.parcels())
	for range cap(a.free) {
		a.free <- new(parcel)
	}
	from.mergeInto(a.seen, a.scan.unit.key)
	readCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	deliveries := make(chan *parcel)
	var readErr error
	go func() {
		defer close(deliveries)
		readErr = a.read(readCtx, from, deliveries)
	}()
	var writers errgroup.Group
	writers.SetLimit(a.scan.writers())
	last := new(turn)
	for p := range deliveries {
		before, own := last, &turn{done: make(chan struct{})}
		last = own
		writers.Go(func() error {
			defer func() { a.free <- p }()
			err := a.store(ctx, p, before)
			if err == nil {
				progressed()
			}
			if own.end(before, err) != nil {
				cancel()
			}
			return nil
		})
	}
	return cmp.Or(writers.Wait(), last.err, readErr)
}

// turn is the storing of one batch. The zero value has succeeded.
type turn struct {
	done chan struct{}
	// err is the first failure of this batch or of one before it.
	err error
}

func (t *turn) await(ctx context.Context) error {
	if t.done == nil {
		return nil
	}
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) end(before *turn, err error) error {
	t.err = cmp.Or(before.await(context.Background()), err)
	close(t.done)
	return t.err
}

// read delivers the chunk's batches. The last one shares its commit with the end of the chunk, if that is known in time.
func (a *attempt) read(ctx context.Context, from checkpoint, deliveries chan<- *parcel) error {
	sc := a.scan
	var latest *parcel
	deliver := func(batch source.Batch, end parcelEnd) (err error) {
		if latest, err = a.pack(ctx, <-a.free, batch); err != nil {
			return err
		}
		latest.end.Store(end)
		deliveries <- latest
		return nil
	}
	err := sc.source.Scan(ctx, source.Scan{
		Selection: sc.unit.selection(), Chunk: from.Chunk, Cursor: from.Cursor, After: sc.listedAt, BatchBytes: sc.BatchBytes,
	}, func(batch source.Batch) error { return cmp.Or(deliver(batch, undecided), ctx.Err()) })
	// A worker's checkpoint carries the result of the commit before it, so its end needs one more.
	if err != nil || latest != nil && !sc.remote && latest.end.CompareAndSwap(undecided, endsChunk) {
		return err
	}
	return deliver(source.Batch{}, endsChunk)
}

// store commits or compares one batch, and moves the checkpoint past it.
func (a *attempt) store(ctx context.Context, p *parcel, before *turn) error {
	sc, c := a.scan, a.checkpoint
	batch, suspects, err := a.apply(ctx, p.write)
	if err != nil {
		return err
	}
	findings := map[string][]byte{seenInfix: p.hashes, suspectInfix: suspects}
	var next cell[checkpoint]
	var entries []target.Entry
	batch.Turn = func(ctx context.Context) (_ []target.Entry, err error) {
		if err = before.await(ctx); err == nil {
			next = p.advance(*c)
			entries, err = sc.entries(&next, findings)
		}
		return entries, err
	}
	event := report.Event{Phase: sc.Phase, Read: p.read, Progress: p.progress}
	if event.Result, err = a.commit(ctx, batch, findings); err != nil {
		return err
	}
	if sc.durable {
		next.saved(entries[0])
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

// entries returns what is stored with a batch, its checkpoint first. A scan that is not durable stores none.
func (sc *scan) entries(next *cell[checkpoint], findings map[string][]byte) ([]target.Entry, error) {
	if !sc.durable {
		return nil, nil
	}
	entry, err := next.entry()
	entries := []target.Entry{entry}
	for infix, block := range findings {
		if len(block) > 0 {
			entries = append(entries, put(fmt.Sprintf("%s/%d/%d", sc.keyPrefix(infix), next.value.Index, next.version), block))
		}
	}
	if sc.Phase != report.Compare && !sc.remote {
		entries = append(entries, sc.sourceNote(false)...)
	}
	return entries, err
}

// commit stores a batch. A scan that is not durable keeps the findings in this process.
func (a *attempt) commit(ctx context.Context, batch target.Batch, findings map[string][]byte) (result target.Result, err error) {
	sc := a.scan
	if sc.durable {
		return sc.commit(ctx, batch)
	}
	if batch, err = batch.AwaitTurn(ctx); err == nil && len(batch.Writes) > 0 {
		batch.Provisional = true // the unit's record says that it is done, later
		result, err = sc.commit(ctx, batch)
	}
	for infix, block := range findings {
		if err == nil {
			err = sc.absorb(infix, block)
		}
	}
	return result, err
}
