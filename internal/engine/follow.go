package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

var errArrived = errors.New("the follower has reached its goal")

// catchUp applies everything that was written before the scans ended.
func (f *follower) catchUp(ctx context.Context) error {
	if err := f.applyPending(ctx); err != nil {
		return err
	}
	goal, err := f.now(ctx)
	if err == nil && f.stream.value.Ahead == unbounded {
		err = f.moveStream(ctx, target.Batch{}, func(st *stream) (err error) {
			goal, err = f.now(ctx)
			st.Ahead = goal
			return err
		})
	}
	if err != nil || len(f.live) == 0 {
		return err
	}
	if err := f.reach(ctx, goal); err != nil {
		return err
	}
	return f.reach(ctx, f.stream.value.Ahead) // it has moved if the backlog was older than the source's snapshots
}

// applyPending drains the pending keys, and those that the tail stores meanwhile.
func (f *follower) applyPending(ctx context.Context) error {
	for !f.relist {
		units, err := f.withPending(ctx)
		if err != nil || len(units) == 0 {
			return err
		}
		if err := f.moveStream(ctx, target.Batch{}, func(st *stream) error { st.Ahead = unbounded; return nil }); err != nil {
			return err
		}
		if err := f.deferring(ctx, func(ctx context.Context) error { return f.drain(ctx, units) }); err != nil {
			return err
		}
	}
	return errRelist
}

func (f *follower) reach(ctx context.Context, goal source.Position) error {
	if f.stream.value.Position >= goal {
		return nil
	}
	return f.pump(ctx, goal, func() bool { return f.stream.value.Position >= goal })
}

// follow applies changes until the context ends or, with Options.Every, the next sync is due.
func (f *follower) follow(ctx context.Context) error {
	f.observe(report.Event{Kind: report.Begun, Phase: report.Follow})
	defer f.observe(report.Event{Kind: report.Ended, Phase: report.Follow})
	due := time.Now().Add(f.Every)
	return f.pump(ctx, 0, func() bool { return f.Every > 0 && time.Now().After(due) })
}

// pump runs three stages at once: watching, reading the changed documents, and committing them.
// Steps are small when changes are few, and large in a backlog.
func (f *follower) pump(ctx context.Context, goal source.Position, arrived func() bool) error {
	f.floor.Store(uint64(f.stream.value.Ahead))
	f.lastCommit = time.Time{}
	from, inStep := f.stream.value.Position, f.inStep()
	runs, steps := make(chan source.Changes, watchAhead), make(chan *step)
	group, working := errgroup.WithContext(ctx)
	group.Go(func() error {
		return f.watch(working, from, func(changes source.Changes) error { return send(working, runs, changes) })
	})
	group.Go(func() error { return f.cut(working, &backlog{runs: runs, limit: firstStepChanges}, steps) })
	group.Go(func() error {
		for !arrived() {
			select {
			case <-working.Done():
				return working.Err()
			case st := <-steps:
				if err := f.apply(ctx, st, goal, inStep); err != nil {
					return err
				}
			}
		}
		return errArrived
	})
	switch err := group.Wait(); {
	case errors.Is(err, errArrived):
		return nil
	case errors.Is(err, source.ErrHistoryLost):
		if err := f.loseHistory(ctx, err); err != nil {
			return err
		}
		return errRelist
	default:
		return err
	}
}

func send[T any](ctx context.Context, to chan<- T, item T) error {
	select {
	case to <- item:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// cut turns the backlog into steps, and reads their documents.
func (f *follower) cut(ctx context.Context, b *backlog, steps chan<- *step) error {
	for {
		if err := b.fill(ctx); err != nil {
			return err
		}
		changes, next := b.front()
		st := &step{sorted: f.sort(changes, next)}
		err := f.fetch(ctx, st, func() error { return errTooLarge })
		switch {
		case errors.Is(err, errTooLarge) && changes[0].Position != changes[len(changes)-1].Position:
			b.limit = max(min(len(changes), b.limit)/8, 1)
			continue
		case errors.Is(err, errTooLarge):
			st.writes, st.bytes, st.inPieces = nil, 0, true
		case err != nil:
			return err
		}
		b.pass(len(changes), st.bytes, usualStepBatches*f.BatchBytes)
		if err := send(ctx, steps, st); err != nil || st.relist {
			return err
		}
	}
}
