package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/clock"
)

// reservePause is the wait for reads that other workers may give back.
const reservePause = 200 * time.Millisecond

var errCallerGone = fault.Mark(errors.New("the process that began this run does not answer"), fault.ErrTransient)

// caller is a worker's line to the desk of the calling process. It is the Budget of one chunk's source.
type caller struct {
	client client.Client
	scan   workflow.Execution
	// patience is the silence after which the calling process is taken for dead.
	patience time.Duration

	mutex sync.Mutex
	held  []reservation
}

type reservation struct {
	id      string
	granted int64
}

// ask puts a query until it is answered. If it never is, ask ends the scan: nobody holds the target's lock for it.
func ask[T any](ctx context.Context, c *caller, query string, args ...any) (answer T, err error) {
	patient, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	answer, err = backoff.Retry(patient, func() (answer T, err error) {
		value, err := c.client.QueryWorkflow(patient, c.scan.ID, c.scan.RunID, query, args...)
		if _, refused := errors.AsType[*serviceerror.QueryFailed](err); refused {
			return answer, backoff.Permanent(fmt.Errorf("ask the process that began this run: %w", err))
		} else if err != nil {
			return answer, err
		}
		return answer, value.Get(&answer)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)))
	if err == nil || patient.Err() == nil || ctx.Err() != nil {
		return answer, err
	}
	if !c.answers(ctx) {
		_ = c.client.TerminateWorkflow(ctx, c.scan.ID, c.scan.RunID, errCallerGone.Error()) // another worker may have done so
	}
	return answer, errCallerGone
}

// answers tries once more, since it may have been this process that stood still.
func (c *caller) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.patience/2)
	defer cancel()
	_, err := c.client.QueryWorkflow(ctx, c.scan.ID, c.scan.RunID, aliveQuery)
	return err == nil
}

// watch returns when the calling process is gone, or the context ends.
func (c *caller) watch(ctx context.Context) error {
	for {
		if err := clock.Sleep(ctx, c.patience/2); err != nil {
			return err
		}
		if _, err := ask[bool](ctx, c, aliveQuery); err != nil {
			return err
		}
	}
}

func (c *caller) Reserve(ctx context.Context, want int64) (int64, error) {
	for id := rand.Text(); ; {
		answer, err := ask[grant](ctx, c, reserveQuery, id, want)
		switch {
		case err != nil:
			return 0, err
		case answer.Refusal != "":
			return 0, fault.Mark(errors.New(answer.Refusal), fault.ErrIncomplete)
		case answer.Reads > 0:
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.held = append(c.held, reservation{id, answer.Reads})
			return answer.Reads, nil
		}
		if err := clock.Sleep(ctx, reservePause); err != nil {
			return 0, err
		}
	}
}

func (c *caller) Settle(ctx context.Context, granted, used int64) error {
	c.mutex.Lock()
	i := slices.IndexFunc(c.held, func(r reservation) bool { return r.granted == granted })
	if i < 0 {
		c.mutex.Unlock()
		return fmt.Errorf("settle %d reads that were not reserved", granted)
	}
	id := c.held[i].id
	c.held = slices.Delete(c.held, i, i+1)
	c.mutex.Unlock()
	_, err := ask[bool](ctx, c, settleQuery, id, used)
	return err
}
