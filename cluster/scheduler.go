package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/decant/decant"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

// pollerLife is a little longer than one of a worker's long polls.
const pollerLife = 90 * time.Second

// Options shape a Scheduler.
type Options struct {
	// Queue is that of the workers. The default is DefaultQueue.
	Queue string
	// Timeout is the silence after which a worker's chunk is offered to another. The default is DefaultTimeout.
	Timeout time.Duration
}

// Scheduler has the chunks of one run done by workers.
type Scheduler struct {
	client  client.Client
	options Options
	desk    *desk
	// host runs the workflows, on ownQueue.
	host     worker.Worker
	ownQueue string
}

// NewScheduler prepares to schedule the chunks of a source, which job describes. Close it when the run has ended.
func NewScheduler(c client.Client, from source.Source, job Job, options Options) (*Scheduler, error) {
	options.Queue, options.Timeout = cmp.Or(options.Queue, DefaultQueue), cmp.Or(options.Timeout, DefaultTimeout)
	s := &Scheduler{client: c, options: options, desk: newDesk(from, job), ownQueue: "decant-run-" + rand.Text()}
	s.host = worker.New(c, s.ownQueue, worker.Options{LocalActivityWorkerOnly: true, DeadlockDetectionTimeout: time.Minute})
	s.host.RegisterWorkflowWithOptions(func(ctx workflow.Context, plan scanPlan) error {
		if err := s.desk.answer(ctx, plan.Job); err != nil {
			return err
		}
		return runScan(ctx, plan)
	}, workflow.RegisterOptions{Name: scanWorkflow})
	s.host.RegisterWorkflowWithOptions(runPage, workflow.RegisterOptions{Name: pageWorkflow})
	if err := s.host.Start(); err != nil {
		return nil, errNamespace(err)
	}
	return s, nil
}

func errNamespace(err error) error {
	return fault.Unavailable("cannot use Temporal: %w; check TEMPORAL_NAMESPACE and the credentials", err)
}

// Close stops answering workers.
func (s *Scheduler) Close() { s.host.Stop() }

// Readers returns a value for decant.Options.Readers that suits the workers that are there now, or zero if none is.
func (s *Scheduler) Readers(ctx context.Context) (total int, err error) {
	// A busy worker stops polling for activities, but never for workflows.
	queue, err := s.client.DescribeTaskQueue(ctx, s.options.Queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return 0, errNamespace(err)
	}
	workers := 0
	for _, poller := range queue.GetPollers() {
		var readers int
		var name string
		_, err := fmt.Sscanf(poller.GetIdentity(), identityFormat, &readers, &name)
		if err == nil && time.Since(poller.GetLastAccessTime().AsTime()) < pollerLife {
			total, workers = total+readers, workers+1
		}
	}
	if workers > 1 { // machines differ more than threads do, and smaller chunks let them end together
		total *= 2
	}
	return total, nil
}

// Schedule is for decant.Options.Schedule. When the context ends, it waits a little for the workers to stop.
func (s *Scheduler) Schedule(ctx context.Context, tasks []decant.Task) error {
	if len(tasks) == 0 {
		return nil
	}
	chunks := make([]int, len(tasks))
	for i, task := range tasks {
		chunks[i] = task.Chunk
	}
	plan := scanPlan{Job: tasks[0].Job, Collection: tasks[0].Collection, Queue: s.options.Queue, Timeout: s.options.Timeout}.with(chunks)
	defer s.desk.writeOff(plan.Job)
	run, err := s.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: "decant-" + plan.Job, TaskQueue: s.ownQueue, StaticSummary: plan.Collection,
		// One that is still open was left by a run that was killed.
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}, scanWorkflow, plan)
	if err != nil {
		return cmp.Or(ctx.Err(), fromFailure(err))
	}
	if err = run.Get(ctx, nil); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		s.cancel(context.WithoutCancel(ctx), run)
		return ctx.Err()
	}
	return fromFailure(err)
}

// cancel may fail without harm: the workers end a scan whose calling process is gone.
func (s *Scheduler) cancel(ctx context.Context, run client.WorkflowRun) {
	patient, stop := context.WithTimeout(ctx, s.options.Timeout/2)
	defer stop()
	if s.client.CancelWorkflow(patient, run.GetID(), run.GetRunID()) != nil {
		return
	}
	if _ = run.Get(patient, nil); patient.Err() != nil {
		last, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		_ = s.client.TerminateWorkflow(last, run.GetID(), run.GetRunID(), "the run was interrupted")
	}
}
