package cluster

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decant/decant"
)

// The names of the workflows and of the activity.
const (
	scanWorkflow  = "decant.Scan"
	pageWorkflow  = "decant.Page"
	chunkActivity = "decant.Chunk"
)

const (
	// A scan hands its chunks to child workflows in pages, so that no one history grows with the collection.
	pageChunks, openPages = 250, 8
	// longestChunk stands for no limit: heartbeats tell whether a chunk is alive.
	longestChunk = 365 * 24 * time.Hour
	// maxAttempts lets a chunk that kills every worker end the run.
	maxAttempts  = 15
	longestPause = 5 * time.Second
)

// scanPlan is the input of both workflows.
type scanPlan struct {
	Job, Collection string
	// Queue is that of the workers.
	Queue   string
	Timeout time.Duration
	// Chunks has a bit set for each chunk to do, counting from First.
	First  int
	Chunks []byte
}

// with returns the plan for other chunks, of which there is at least one.
func (p scanPlan) with(chunks []int) scanPlan {
	var bits big.Int
	p.First = slices.Min(chunks)
	for _, chunk := range chunks {
		bits.SetBit(&bits, chunk-p.First, 1)
	}
	p.Chunks = bits.Bytes()
	return p
}

func (p scanPlan) chunks() (chunks []int) {
	bits := new(big.Int).SetBytes(p.Chunks)
	for i := range bits.BitLen() {
		if bits.Bit(i) == 1 {
			chunks = append(chunks, p.First+i)
		}
	}
	return chunks
}

// assignment is the input of the activity.
type assignment struct {
	Task decant.Task
	// Scan is the workflow that answers the worker's queries.
	Scan workflow.Execution
}

func runScan(ctx workflow.Context, plan scanPlan) error {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{WaitForCancellation: true, StaticSummary: plan.Collection})
	pages := slices.Collect(slices.Chunk(plan.chunks(), pageChunks))
	return runAll(ctx, pages, openPages, func(ctx workflow.Context, page []int) workflow.Future {
		return workflow.ExecuteChildWorkflow(ctx, pageWorkflow, plan.with(page))
	})
}

func runPage(ctx workflow.Context, plan scanPlan) error {
	return runAll(ctx, plan.chunks(), pageChunks, func(ctx workflow.Context, chunk int) workflow.Future {
		future, result := workflow.NewFuture(ctx)
		workflow.Go(ctx, func(ctx workflow.Context) { result.SetError(runChunk(ctx, plan, chunk)) })
		return future
	})
}

// runChunk asks for the retries apart from the first attempt, so that they go ahead of the chunks that wait.
func runChunk(ctx workflow.Context, plan scanPlan, chunk int) error {
	a := assignment{decant.Task{Job: plan.Job, Collection: plan.Collection, Chunk: chunk}, *workflow.GetInfo(ctx).ParentWorkflowExecution}
	try := func(attempts int32, priority temporal.Priority) error {
		return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			TaskQueue: plan.Queue, HeartbeatTimeout: plan.Timeout, StartToCloseTimeout: longestChunk, WaitForCancellation: true,
			RetryPolicy: &temporal.RetryPolicy{MaximumInterval: longestPause, MaximumAttempts: attempts}, Priority: priority,
		}), chunkActivity, a).Get(ctx, nil)
	}
	if err := try(1, temporal.Priority{}); ctx.Err() != nil || !retryable(err) {
		return err
	}
	return try(maxAttempts-1, temporal.Priority{PriorityKey: 1})
}

// runAll starts the items, limit at a time, until one fails, and waits for all that it started. A failure cancels
// them, unless it is a limit that was reached: what they have paid for is then still committed.
func runAll[T any](ctx workflow.Context, items []T, limit int, start func(workflow.Context, T) workflow.Future) error {
	cancellable, cancel := workflow.WithCancel(ctx)
	defer cancel()
	selector := workflow.NewSelector(ctx)
	var failed, stopped error
	ended := func(f workflow.Future) {
		if err := f.Get(ctx, nil); classOf(err) == classIncomplete {
			stopped = cmp.Or(stopped, err)
		} else if err != nil && failed == nil {
			failed = err
			cancel()
		}
	}
	for running := 0; ; running-- {
		for ; running < limit && len(items) > 0 && cmp.Or(ctx.Err(), failed, stopped) == nil; running++ {
			selector.AddFuture(start(cancellable, items[0]), ended)
			items = items[1:]
		}
		if running == 0 {
			return cmp.Or(ctx.Err(), failed, stopped)
		}
		selector.Select(ctx)
	}
}
