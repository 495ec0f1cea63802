package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/decant/decant/source"
)

// The queries by which a worker reaches the calling process.
const (
	jobQuery     = "job"
	aliveQuery   = "alive"
	reserveQuery = "reserve"
	settleQuery  = "settle"
	debriefQuery = "debrief"
)

const (
	// reservePatience is short, since a workflow answers one query at a time.
	reservePatience = 10 * time.Millisecond
	// loanLife is longer than any request. Reads that are out for longer went to a dead worker.
	loanLife = 90 * time.Second
)

// desk answers the workers. Its queries act on this process and never on a workflow's state, so replay is unaffected.
// A query may arrive twice.
type desk struct {
	source source.Source
	job    Job

	mutex sync.Mutex
	// loans are the reservations that workers hold, by the ids that they chose.
	loans map[string]loan
}

type loan struct {
	scan    string
	granted int64
	expiry  *time.Timer
}

// grant answers a reservation. With neither reads nor a refusal, others hold the last reads: ask again.
type grant struct {
	Reads   int64
	Refusal string
}

func newDesk(from source.Source, job Job) *desk {
	return &desk{source: from, job: job, loans: map[string]loan{}}
}

// answer makes a scan's workflow take the queries.
func (d *desk) answer(ctx workflow.Context, scan string) error {
	return errors.Join(
		workflow.SetQueryHandler(ctx, jobQuery, d.brief),
		workflow.SetQueryHandler(ctx, aliveQuery, func() (bool, error) { return true, nil }),
		workflow.SetQueryHandler(ctx, reserveQuery, func(id string, want int64) (grant, error) { return d.reserve(scan, id, want), nil }),
		workflow.SetQueryHandler(ctx, settleQuery, func(id string, used int64) (bool, error) { return true, d.settle(id, used) }),
		workflow.SetQueryHandler(ctx, debriefQuery, d.absorb),
	)
}

func (d *desk) brief() (job Job, err error) {
	job = d.job
	if briefer, ok := d.source.(Briefer); ok {
		job.Brief, err = briefer.Brief()
	}
	return job, err
}

func (d *desk) absorb(debrief []byte) (bool, error) {
	if absorber, ok := d.source.(Absorber); ok {
		return true, absorber.Absorb(debrief)
	}
	return false, nil
}

func (d *desk) reserve(scan, id string, want int64) grant {
	budget, limited := d.source.(Budget)
	if !limited {
		return grant{Reads: want}
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if held, again := d.loans[id]; again {
		return grant{Reads: held.granted}
	}
	ctx, cancel := context.WithTimeout(context.Background(), reservePatience)
	defer cancel()
	granted, err := budget.Reserve(ctx, want)
	if errors.Is(err, context.DeadlineExceeded) {
		return grant{}
	} else if err != nil {
		return grant{Refusal: err.Error()}
	}
	d.loans[id] = loan{scan, granted, time.AfterFunc(loanLife, func() { _ = d.settle(id, granted) })}
	return grant{Reads: granted}
}

func (d *desk) settle(id string, used int64) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.endLoan(id, used)
}

// writeOff counts as spent what the workers of a scan still hold.
func (d *desk) writeOff(scan string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for id, held := range d.loans {
		if held.scan == scan {
			_ = d.endLoan(id, held.granted) // nothing is taken back, so nothing is at stake
		}
	}
}

func (d *desk) endLoan(id string, used int64) error {
	held, open := d.loans[id]
	if !open {
		return nil
	}
	delete(d.loans, id)
	held.expiry.Stop()
	return d.source.(Budget).Settle(context.Background(), held.granted, used)
}
