package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/firestore"
)

// scan starts a scan whose pages and chunks are done by the given functions, so many chunks at a time.
func (f *fixture) scan(chunks int, page func(workflow.Context, scanPlan) error, readers int, chunk func(context.Context, assignment) error) client.WorkflowRun {
	host := worker.New(f.temporal, f.queue, worker.Options{DeadlockDetectionTimeout: DefaultTimeout, MaxConcurrentActivityExecutionSize: readers})
	host.RegisterWorkflowWithOptions(runScan, workflow.RegisterOptions{Name: scanWorkflow})
	host.RegisterWorkflowWithOptions(page, workflow.RegisterOptions{Name: pageWorkflow})
	host.RegisterActivityWithOptions(chunk, activity.RegisterOptions{Name: chunkActivity})
	require.NoError(f, host.Start())
	f.Cleanup(host.Stop)

	all := make([]int, chunks)
	for i := range all {
		all[i] = i
	}
	plan := scanPlan{Job: "copy-ABCDEFGHIJKL", Collection: "orders", Queue: f.queue, Timeout: time.Hour}.with(all)
	scan, err := f.temporal.ExecuteWorkflow(f.Context(), client.StartWorkflowOptions{TaskQueue: f.queue}, scanWorkflow, plan)
	require.NoError(f, err)
	return scan
}

func TestARetryGoesAheadOfTheChunksThatWait(t *testing.T) {
	t.Parallel()
	const chunks = pageChunks
	f := newFixture(t, "", testserver.SQL{})
	begun, results := make(chan assignment, chunks+1), make(chan error)
	defer close(results)
	scan := f.scan(chunks, runPage, 1, func(_ context.Context, a assignment) error {
		begun <- a
		return <-results
	})
	failed := <-begun
	results <- toFailure(fault.ErrTransient, "cut")
	page := "" // the scan's only child
	for _, event := range f.history(scan.GetID(), "") {
		page = cmp.Or(page, event.GetStartChildWorkflowExecutionInitiatedEventAttributes().GetWorkflowId())
	}
	f.await("the retry", func() bool {
		return countEvents(f.history(page, ""), enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED) > chunks
	})
	before := 0
	for ; <-begun != failed; before++ {
		results <- nil
	}
	require.Less(t, before, chunks/2)
}

// Only the first page has its activities run: the others would take minutes, for histories just like its own.
func TestHistoryStaysSmallAt100000Chunks(t *testing.T) {
	t.Parallel()
	const chunks = 100_000
	f := newFixture(t, "", testserver.SQL{})
	var paged, done atomic.Int64
	var firstPage atomic.Value
	scan := f.scan(chunks, func(ctx workflow.Context, plan scanPlan) error {
		if !workflow.IsReplaying(ctx) {
			paged.Add(int64(len(plan.chunks())))
		}
		if plan.First > 0 {
			return nil
		}
		firstPage.Store(workflow.GetInfo(ctx).WorkflowExecution.ID)
		return runPage(ctx, plan)
	}, 0, func(context.Context, assignment) error { done.Add(1); return nil })
	require.NoError(t, scan.Get(t.Context(), nil))
	require.GreaterOrEqual(t, paged.Load(), int64(chunks))
	require.GreaterOrEqual(t, done.Load(), int64(pageChunks))

	// Temporal warns at 10,240 events or 10 MB.
	for _, id := range []string{scan.GetID(), firstPage.Load().(string)} {
		events, size := f.history(id, ""), 0
		for _, event := range events {
			size += proto.Size(event)
		}
		t.Logf("%d events, %d bytes", len(events), size)
		require.Less(t, len(events), 4000)
		require.Less(t, size, 1<<20)
	}
}

func TestAPlanKeepsItsChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOfNDistinct(rapid.IntRange(0, 3000), 1, -1, rapid.ID).Draw(t, "chunks")
		require.Equal(t, slices.Sorted(slices.Values(chunks)), scanPlan{}.with(chunks).chunks())
	})
}

func TestErrorsKeepTheirClass(t *testing.T) {
	for _, class := range []error{fault.ErrIncomplete, fault.ErrUsage, fault.ErrUnavailable, source.ErrCursorLost} {
		err := fromFailure(toFailure(fault.Mark(errors.New("secret"), class), "clean"))
		require.ErrorIs(t, err, class)
		require.EqualError(t, err, "clean")
	}
	require.NotErrorIs(t, fromFailure(toFailure(fault.ErrTransient, "")), fault.ErrTransient, "its attempts are used up")
}

func TestTheDeskNeverOverspends(t *testing.T) {
	d := newDesk(struct {
		source.Source
		Budget
	}{Budget: firestore.NewBudget(100)}, Job{})
	require.Equal(t, grant{Reads: 60}, d.reserve("scan", "a", 60))
	require.Equal(t, grant{Reads: 60}, d.reserve("scan", "a", 60), "a query may arrive twice")
	require.Equal(t, grant{Reads: 40}, d.reserve("other", "b", 60))
	require.Equal(t, grant{}, d.reserve("scan", "c", 60), "the others may give some back")
	for range 2 {
		require.NoError(t, d.settle("a", 50))
	}
	require.Equal(t, grant{Reads: 10}, d.reserve("scan", "c", 60))

	d.writeOff("scan")
	require.Equal(t, []string{"b"}, slices.Collect(maps.Keys(d.loans)))
	require.NoError(t, d.settle("c", 0), "too late")
	require.NoError(t, d.settle("b", 40))
	require.Contains(t, d.reserve("scan", "d", 1).Refusal, "spent")
}
