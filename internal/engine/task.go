package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// schedule has chunks done elsewhere, and follows their progress in their checkpoints.
func (sc *scan) schedule(ctx context.Context, left []*cell[checkpoint]) error {
	tasks := make([]Task, len(left))
	var begun []saver
	for i, c := range left {
		tasks[i] = Task{Job: sc.Job, Collection: sc.unit.name, Chunk: c.value.Index}
		if c.value.Result != nil { // it belongs in an earlier run's report
			c.value.Result, begun = nil, append(begun, c)
		}
	}
	if _, err := sc.commit(ctx, target.Batch{}, begun...); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- sc.Schedule(ctx, tasks) }()
	for pause := time.Second; ; {
		select {
		case err := <-done:
			return sc.collect(ctx, tasks, err)
		case <-time.After(pause):
			start := time.Now()
			_ = sc.poll(ctx) // it only moves the progress bar
			pause = max(time.Second, 10*time.Since(start))
		}
	}
}

// poll reads the checkpoints again, and announces what has been done since the last time.
func (sc *scan) poll(ctx context.Context) error {
	before := sc.total()
	if err := sc.load(ctx); err != nil {
		return err
	}
	after := sc.total()
	sc.progressed(sc.unit, after.Filtered-before.Filtered, report.Event{
		Phase: sc.Phase, Read: after.Documents - before.Documents, Progress: after.Progress - before.Progress,
	})
	if note := sc.sourceNote(false); note != nil && sc.Phase != report.Compare && after.Documents > before.Documents {
		_, err := sc.commit(ctx, target.Batch{State: note})
		return err
	}
	return nil
}

// collect takes the results of the tasks from the target, whose checkpoints alone say what is done.
func (sc *scan) collect(ctx context.Context, tasks []Task, scheduleErr error) error {
	ctx, cancel := lastWords(ctx)
	defer cancel()
	if err := sc.persist(ctx, func() error { return sc.poll(ctx) }); err != nil {
		return err
	}
	if len(sc.chunks) != sc.Chunks {
		return target.ErrConflict
	}
	var sum target.Result
	for _, task := range tasks {
		c := sc.chunks[task.Chunk].value
		if c.lost() {
			return source.ErrCursorLost
		}
		if c.Result != nil {
			sum.Add(*c.Result)
		}
	}
	sc.progressed(sc.unit, 0, report.Event{Phase: sc.Phase, Result: sum})
	if left := len(sc.unfinished()); scheduleErr == nil && left > 0 {
		return fmt.Errorf("the scheduler left %d chunks of %s unfinished; run again", left, sc.unit.name)
	}
	return scheduleErr
}

// RunTask is decant.RunTask.
func RunTask(ctx context.Context, from source.Source, to target.Target, task Task, o Options) error {
	o = Options{MaskKey: o.MaskKey, Functions: o.Functions, Transform: o.Transform, Readers: o.Readers, BatchBytes: o.BatchBytes, Observe: o.Observe}
	return withStore(ctx, to, target.Join, o, func(store target.Store) error {
		r := newRun(from, store, o)
		var sc *scan
		if err := r.persist(ctx, func() (err error) { sc, err = r.join(ctx, task); return err }); err != nil {
			return err
		}
		return sc.readChunk(ctx, sc.chunks[0])
	})
}

// join returns the scan of a task, with that one chunk.
func (r *run) join(ctx context.Context, task Task) (*scan, error) {
	if err := r.loadState(ctx); err != nil {
		return nil, err
	}
	if err := r.list(ctx); err != nil {
		return nil, err
	}
	rec := r.records[recordPrefix+unitID(task.Collection)]
	if rec == nil {
		return nil, errNoMirror
	}
	if err := r.checkSource(); err != nil {
		return nil, err
	}
	collection, found := r.listed(rec.value.Mapping.SourceName())
	phase, _, _ := strings.Cut(task.Job, "-")
	if !found || report.Phase(phase) != report.Compare && collection.Version != rec.value.Version {
		return nil, fmt.Errorf("%s: %w", task.Collection, errReplaced)
	}
	u, err := r.newUnit(rec.value.Mapping, collection)
	if err != nil {
		return nil, err
	}
	if err := r.checkSecrets([]*unit{u}); err != nil {
		return nil, err
	}
	if err := r.reopen(ctx, []*unit{u}); err != nil {
		return nil, err
	}
	sc := r.newScan(u, plan{Chunks: r.Readers, Job: task.Job, Phase: report.Phase(phase)}, true)
	c := &cell[checkpoint]{key: sc.chunkKey(task.Chunk)}
	if err := c.load(ctx, r.store); err != nil {
		return nil, err
	}
	if !c.exists() {
		return nil, fmt.Errorf("the scan %s of %s has ended: %w", task.Job, task.Collection, target.ErrConflict)
	}
	sc.remote, sc.chunks = true, []*cell[checkpoint]{c}
	return sc, sc.loadContested(ctx)
}
