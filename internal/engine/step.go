package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// A step of a backlog aims for usualStepBatches batches' worth of documents. A transaction larger than stepBatches
// is committed in pieces.
const usualStepBatches, stepBatches = 3, 8

var errTooLarge = errors.New("the changed documents do not fit in one commit")

// step is one commit of the follower: the documents that a run of changes touched, as they were at its end.
type step struct {
	sorted
	writes []unitWrite
	bytes  int
	// when is the moment at which the documents were read.
	when moment
	// inPieces says that they are yet to be read, since they do not fit in memory.
	inPieces bool
}

type unitWrite struct {
	unit *unit
	target.Write
}

// fetch reads a step's documents at its end. If rows are newer than that, or the source no longer has it, it reads
// at a later snapshot, and in the last resort from the present. It calls overflow whenever it holds too much.
func (f *follower) fetch(ctx context.Context, st *step, overflow func() error) error {
	st.when = moment{at: max(st.next, source.Position(f.floor.Load()))}
	err := f.fetchAt(ctx, st, overflow)
	if !errors.Is(err, source.ErrHistoryLost) {
		return err
	}
	now, err := f.now(ctx)
	if err != nil {
		return err
	}
	st.when.at = max(st.when.at, now)
	if err = f.fetchAt(ctx, st, overflow); errors.Is(err, source.ErrHistoryLost) {
		st.when = moment{after: st.when.at}
		err = f.fetchAt(ctx, st, overflow)
	}
	f.raiseFloor(max(st.when.at, st.when.after))
	return err
}

func (f *follower) raiseFloor(to source.Position) {
	old := f.floor.Load()
	for old < uint64(to) && !f.floor.CompareAndSwap(old, uint64(to)) {
		old = f.floor.Load()
	}
}

func (f *follower) fetchAt(ctx context.Context, st *step, overflow func() error) error {
	st.writes, st.bytes = nil, 0
	var mutex sync.Mutex
	return each(ctx, f.Readers, slices.Collect(maps.Keys(st.keys)), func(ctx context.Context, u *unit) error {
		return f.reread(ctx, u, st.keys[u], st.when, func(w target.Write) error {
			if st.when.at != st.next {
				if err := f.checkDeletes(ctx, u, w); err != nil {
					return err
				}
			}
			mutex.Lock()
			defer mutex.Unlock()
			st.writes = append(st.writes, unitWrite{u, w})
			if st.bytes += sizeOf(w.Documents); st.bytes > stepBatches*max(f.BatchBytes, minBatchBytes) {
				return overflow()
			}
			return nil
		})
	})
}

// apply commits a step, unless it is empty and the position can wait.
func (f *follower) apply(ctx context.Context, st *step, goal source.Position, inStep bool) error {
	was := f.stream.value
	passes := func(p source.Position) bool { return was.Position < p && st.next >= p }
	if len(st.keys) == 0 && !st.relist && !passes(goal) && !passes(was.Ahead) && time.Since(f.lastCommit) < idleCommit {
		return nil
	}
	err := f.guardStream(ctx, func(ctx context.Context) error {
		// What was read before another run stored newer rows must not replace those.
		if ahead := f.stream.value.Ahead; st.inPieces || len(st.keys) > 0 && max(st.when.at, st.when.after) < ahead {
			f.raiseFloor(ahead)
			st.inPieces = true
			if err := f.fetch(ctx, st, func() error { return f.commitStep(ctx, st, sorted{}) }); err != nil {
				return err
			}
		}
		return f.commitStep(ctx, st, st.sorted)
	})
	if err != nil {
		return err
	}
	if f.moved(inStep); st.relist {
		return errRelist
	}
	return nil
}

// commitStep stores the documents that a step holds, and moves the stream past done.
func (f *follower) commitStep(ctx context.Context, st *step, done sorted) (err error) {
	ahead := st.when.at
	if ahead == 0 {
		if ahead, err = f.now(ctx); err != nil {
			return err
		}
	}
	batch := target.Batch{State: done.marks()}
	for _, w := range st.writes {
		if err := w.unit.extend(ctx, &w.unit.admitted, w.Documents); err != nil {
			return err
		}
		batch.Writes = append(batch.Writes, w.Write)
	}
	next := f.stream
	f.advance(&next.value, done, ahead)
	result, err := f.commit(ctx, batch, &next)
	if err != nil {
		return err
	}
	if f.stream = next; result.Conflicts > 0 { // documents may have swapped keys of the user's choosing
		if _, err := f.commit(ctx, target.Batch{Writes: batch.Writes}); err != nil {
			return err
		}
	}
	f.countStep(st.writes, result)
	st.writes, st.bytes = nil, 0
	return nil
}

// countStep announces the writes of one commit. The first event carries the result of all.
func (f *follower) countStep(writes []unitWrite, result target.Result) {
	f.mutex.Lock()
	f.streamed.Add(result)
	f.mutex.Unlock()
	for _, w := range writes {
		event := report.Event{Phase: report.Follow, Read: int64(weight(w.Write)), Documents: w.Documents, Deletes: w.Deletes}
		event.Result, result = result, target.Result{}
		f.announceBatch(w.unit, int64(len(w.Removals)), event)
	}
}
