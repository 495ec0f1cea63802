package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/decant/decant"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

const (
	// beat is the longest time between heartbeats, whose answers bring word of a cancellation.
	beat = 3 * time.Second
	// stopPatience lets a worker that is stopped hand its chunks back.
	stopPatience = 15 * time.Second
)

// Worker does the chunks of any run that uses its queue.
type Worker struct {
	Client client.Client
	// Queue is DefaultQueue if it is empty.
	Queue string
	// Version must be that of the jobs.
	Version string
	// Options must have the MaskKey, Functions and Transform of the runs.
	// Readers is how many chunks this worker reads at a time; zero is one for each core, and at least two.
	Options decant.Options
	// Open opens the two ends of a job, for one chunk. A source that is an io.Closer is closed afterwards.
	Open func(ctx context.Context, job Job, budget Budget) (source.Source, target.Target, error)
	// Clean, if set, takes the secrets out of an error's text before Temporal stores it.
	Clean func(message string) string
	// Logf, if set, is told when a chunk begins and ends.
	Logf func(format string, args ...any)
}

// Run works until the context ends, and then hands its chunks back.
func (w Worker) Run(ctx context.Context) error {
	w.Queue, w.Options.Readers = cmp.Or(w.Queue, DefaultQueue), cmp.Or(w.Options.Readers, max(runtime.GOMAXPROCS(0), 2))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	host := worker.New(w.Client, w.Queue, worker.Options{
		Identity:                           fmt.Sprintf(identityFormat, w.Options.Readers, processName()),
		MaxConcurrentActivityExecutionSize: w.Options.Readers, MaxHeartbeatThrottleInterval: beat,
		WorkerStopTimeout: stopPatience, OnFatalError: stop,
	})
	host.RegisterActivityWithOptions(func(attempt context.Context, a assignment) error {
		return w.attempt(attempt, ctx, a)
	}, activity.RegisterOptions{Name: chunkActivity})
	if err := host.Start(); err != nil {
		return errNamespace(err)
	}
	w.logf("Taking chunks from the task queue %s, %d at a time", w.Queue, w.Options.Readers)
	<-ctx.Done()
	host.Stop()
	if err := context.Cause(ctx); !errors.Is(err, ctx.Err()) {
		return errNamespace(err)
	}
	return nil
}

func (w Worker) logf(format string, args ...any) {
	if w.Logf != nil {
		w.Logf(format, args...)
	}
}

// attempt is the activity. It ends early with the worker's life, or with that of the calling process.
func (w Worker) attempt(activityCtx, life context.Context, a assignment) error {
	info := activity.GetInfo(activityCtx)
	ctx, stop := context.WithCancelCause(activityCtx)
	defer stop(nil)
	defer context.AfterFunc(life, func() { stop(fault.Mark(errors.New("the worker was stopped"), fault.ErrTransient)) })()
	line := &caller{client: w.Client, scan: a.Scan, patience: max(info.HeartbeatTimeout, DefaultTimeout/2)}
	go func() { stop(line.watch(ctx)) }()
	go func() {
		for clock.Sleep(ctx, min(beat, info.HeartbeatTimeout/5)) == nil {
			activity.RecordHeartbeat(activityCtx)
		}
	}()

	name := fmt.Sprintf("%s: chunk %d of %s", a.Task.Collection, a.Task.Chunk, a.Task.Job)
	w.logf("%s: began", name)
	err := w.runTask(ctx, a.Task, line)
	if err == nil {
		w.logf("%s: done", name)
		return nil
	}
	err = cmp.Or(context.Cause(ctx), err)
	w.logf("%s: ended early: %v", name, err)
	if temporal.IsCanceledError(err) {
		return temporal.NewCanceledError()
	}
	return toFailure(err, w.describe(err))
}

// describe names this worker, unless the run has only reached a limit.
func (w Worker) describe(err error) string {
	message := err.Error()
	if w.Clean != nil {
		message = w.Clean(message)
	}
	if errors.Is(err, fault.ErrIncomplete) {
		return message
	}
	return "on the worker " + processName() + ": " + message
}

func (w Worker) runTask(ctx context.Context, task decant.Task, line *caller) error {
	job, err := ask[Job](ctx, line, jobQuery)
	if err != nil {
		return err
	}
	if job.Version != w.Version {
		return fault.Usage("it runs decant %s, and the run was begun by %s; use one version for both", w.Version, job.Version)
	}
	from, to, err := w.Open(ctx, job, line)
	if err != nil {
		return err
	}
	if closer, ok := from.(io.Closer); ok {
		defer closer.Close()
	}
	options := w.Options
	options.BatchBytes = cmp.Or(job.BatchBytes, options.BatchBytes)
	err = decant.RunTask(ctx, from, to, task, options)
	return cmp.Or(debrief(ctx, from, line), err)
}

func debrief(ctx context.Context, from source.Source, line *caller) error {
	delegate, ok := from.(Delegate)
	if !ok {
		return nil
	}
	learned, err := delegate.Debrief()
	if err == nil {
		_, err = ask[bool](ctx, line, debriefQuery, learned)
	}
	return err
}
