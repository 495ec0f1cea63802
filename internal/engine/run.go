package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// run is what all phases share: the two ends, the options, and the findings so far.
type run struct {
	Options
	source  source.Source
	store   target.Store
	started time.Time
	// readsBefore is the source's meter at the start.
	readsBefore int64

	// These are read anew in each round.
	*state
	catalog source.Catalog
	// listedAt lies before the catalog was read. It is zero if the source has no stream.
	listedAt source.Position
	// distant says that one of the two ends is slow to answer.
	distant bool
	// askedBatchBytes is Options.BatchBytes as the caller gave it.
	askedBatchBytes int
	// scanning is the number of units that the round scans.
	scanning int
	// readers holds a token for each chunk that is being read.
	readers chan struct{}

	mutex   sync.Mutex
	tallies map[string]*tally
	// streamed counts the rows of the follower's commits, which span units.
	streamed target.Result
	notes    []string
	stopped  error
}

func newRun(from source.Source, store target.Store, options Options) *run {
	r := &run{Options: options, source: from, store: store, started: time.Now(), tallies: map[string]*tally{}}
	r.readsBefore, r.askedBatchBytes = r.reads(), options.BatchBytes
	return r
}

// withStore opens a target for the time of do.
func withStore(ctx context.Context, to target.Target, mode target.Mode, o Options, do func(target.Store) error) error {
	store, err := to.Open(ctx, target.Options{
		Mode: mode, Adopt: o.Adopt, Own: o.Own, AllowDrop: o.AllowDrop, Functions: o.Functions,
	})
	if err != nil {
		return err
	}
	err = do(store)
	return cmp.Or(err, store.Close())
}

// endless reports whether the run goes on until it is stopped.
func (r *run) endless() bool { return r.Follow || r.Every > 0 }

func (r *run) metered() bool {
	_, metered := r.source.(source.Metered)
	return metered
}

// reads returns the billed reads of this run.
func (r *run) reads() int64 {
	if meter, ok := r.source.(source.Metered); ok {
		return meter.Reads() - r.readsBefore
	}
	return 0
}

// now returns the source's present position, or zero if it has no stream.
func (r *run) now(ctx context.Context) (source.Position, error) {
	streamer, ok := r.source.(source.Streamer)
	if !ok {
		return 0, nil
	}
	now, err := streamer.Now(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the source's position: %w", err)
	}
	return now, nil
}

// loadState reads the target's state. It comes before list.
func (r *run) loadState(ctx context.Context) error {
	start := time.Now()
	loaded, err := loadState(ctx, r.store)
	if err != nil {
		return err
	}
	r.state = loaded
	r.gauge(start, func() error { return r.store.State(ctx, noteKey, func(target.Entry) error { return nil }) })
	if r.NewSource {
		r.recalled = nil
	}
	if noted, ok := r.source.(source.Noted); ok {
		noted.Recall(r.recalled)
	}
	return nil
}

// sourceNote returns the entry that keeps the source's note, if it has one.
func (r *run) sourceNote(finished bool) []target.Entry {
	if noted, ok := r.source.(source.Noted); ok {
		return []target.Entry{put(noteKey, noted.Note(finished))}
	}
	return nil
}

// list reads the catalog. The position comes first, so that the stream has every change that the catalog lacks.
func (r *run) list(ctx context.Context) (err error) {
	if r.listedAt, err = r.now(ctx); err != nil {
		return err
	}
	start := time.Now()
	if r.catalog, err = r.source.Catalog(ctx); err != nil {
		return fmt.Errorf("list the source's collections: %w", err)
	}
	if r.listedAt != 0 {
		r.gauge(start, func() error { _, err := r.now(ctx); return err })
	} else if !slices.ContainsFunc(r.catalog.Collections, func(c source.Collection) bool { return c.File }) {
		r.gauge(start, nil)
	}
	r.pace()
	return nil
}

// commit stores a batch together with cells.
func (r *run) commit(ctx context.Context, batch target.Batch, cells ...saver) (target.Result, error) {
	if r.DryRun {
		if len(batch.Writes) == 0 {
			return target.Result{}, nil
		}
		return r.store.Commit(ctx, target.Batch{Writes: batch.Writes})
	}
	first := len(batch.State)
	batch.State = slices.Clip(batch.State)
	for _, c := range cells {
		entry, err := c.entry()
		if err != nil {
			return target.Result{}, err
		}
		batch.State = append(batch.State, entry)
	}
	result, err := r.store.Commit(ctx, batch)
	if err != nil {
		return result, err
	}
	for i, c := range cells {
		c.saved(batch.State[first+i])
	}
	return result, nil
}

// stop absorbs an error that only says that a limit was reached, and returns any other.
func (r *run) stop(err error) error {
	if !errors.Is(err, fault.ErrIncomplete) {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.stopped = cmp.Or(r.stopped, err)
	return nil
}

// stopError is nil unless a limit was reached.
func (r *run) stopError() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.stopped
}

func (r *run) stopReason() string {
	if err := r.stopError(); err != nil {
		return err.Error()
	}
	return ""
}

func (r *run) observe(event report.Event) {
	if r.Observe != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.Observe(event)
	}
}

// maxNotes keeps the report of an endless run small.
const maxNotes = 100

// note tells the user something, once.
func (r *run) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.mutex.Lock()
	known := slices.Contains(r.notes, text)
	if !known && len(r.notes) < maxNotes {
		r.notes = append(r.notes, text)
	}
	r.mutex.Unlock()
	if !known {
		r.observe(report.Event{Kind: report.Noted, Note: text})
	}
}

// each calls do for every item, limit at a time, and stops at the first error.
func each[T any](ctx context.Context, limit int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// filter returns the items that pass.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
