package firestore

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/decant/decant/fault"
)

// Budget hands out billed reads. Each request reserves the most that it can cost before it is sent, so that no number
// of readers can overspend. It must be safe for concurrent use.
type Budget interface {
	// Reserve sets aside at least one read and at most want. When all are spent, it returns an error that wraps
	// ErrBudget.
	Reserve(ctx context.Context, want int64) (granted int64, err error)
	// Settle ends a reservation, and takes back what it did not use.
	Settle(ctx context.Context, granted, used int64) error
}

// ErrBudget reports that the reads are spent. It is of the class fault.ErrIncomplete.
var ErrBudget = fault.Mark(errors.New("the budget of reads is spent"), fault.ErrIncomplete)

// NewBudget returns a budget for one process. Zero reads is no limit.
func NewBudget(reads int64) Budget {
	if reads == 0 {
		return unlimited{}
	}
	return &limited{limit: reads, left: reads, settled: make(chan struct{})}
}

type unlimited struct{}

func (unlimited) Reserve(_ context.Context, want int64) (int64, error) { return want, nil }
func (unlimited) Settle(context.Context, int64, int64) error           { return nil }

type limited struct {
	limit int64

	mu             sync.Mutex
	left, reserved int64
	// settled is closed and replaced whenever a reservation ends.
	settled chan struct{}
}

// Reserve waits while others hold the last reads, since they may not use them all.
func (b *limited) Reserve(ctx context.Context, want int64) (int64, error) {
	for {
		b.mu.Lock()
		granted := min(want, b.left)
		b.left, b.reserved = b.left-granted, b.reserved+granted
		reserved, settled := b.reserved, b.settled
		b.mu.Unlock()
		switch {
		case granted > 0:
			return granted, nil
		case reserved == 0:
			return 0, fmt.Errorf("%w (--max-reads %d); run the same command again to go on, or lift the limit with --max-reads 0", ErrBudget, b.limit)
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (b *limited) Settle(_ context.Context, granted, used int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left, b.reserved = b.left+granted-used, b.reserved-granted
	close(b.settled)
	b.settled = make(chan struct{})
	return nil
}

// spend makes one request that may cost up to want reads. The request is told how many it has, and says how many it used.
func (s *Source) spend(ctx context.Context, want int64, request func(ctx context.Context, granted int64) (used int64, err error)) error {
	granted, err := s.options.Budget.Reserve(ctx, want)
	if err != nil {
		s.locked(func() { s.round.spent = s.round.spent || errors.Is(err, ErrBudget) })
		return err
	}
	streamCtx, endStream := context.WithCancel(ctx)
	defer endStream()
	used, err := request(streamCtx, granted)
	if err == nil {
		used = max(used, 1)
		s.answered.Store(true)
	}
	s.reads.Add(used)
	if unsettled := s.options.Budget.Settle(context.WithoutCancel(ctx), granted, used); err == nil {
		return unsettled
	}
	return err
}
