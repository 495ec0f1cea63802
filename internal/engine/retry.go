package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// patience is how long a run that is meant to end bears failures without making progress.
const patience = 2 * time.Minute

var errGaveUp = errors.New("still failing after " + patience.String())

// retry calls attempt until it succeeds or fails for good. An attempt calls progressed when it has got somewhere,
// from one goroutine at a time, which renews the run's patience.
func (r *run) retry(ctx context.Context, attempt func(progressed func()) error) error {
	pause := &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, MaxInterval: 5 * time.Second, Multiplier: 1.7, RandomizationFactor: 0.3,
	}
	var failingSince time.Time
	for {
		err := attempt(func() { failingSince = time.Time{} })
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		}
		if !errors.Is(err, fault.ErrTransient) || errors.Is(err, errGaveUp) {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
			pause.Reset()
		}
		if !r.endless() && time.Since(failingSince) > patience {
			return fmt.Errorf("%w: %w; run again to go on from here", errGaveUp, err)
		}
		r.observe(report.Event{Kind: report.Retrying, Err: err})
		if err := clock.Sleep(ctx, pause.NextBackOff()); err != nil {
			return err
		}
	}
}

// persist is retry for a step that either happens or does not.
func (r *run) persist(ctx context.Context, step func() error) error {
	return r.retry(ctx, func(func()) error { return step() })
}

// lostRace makes a conflict a reason to read the state again. Most often it is with our own commit, whose answer was lost.
func lostRace(err error) error {
	if errors.Is(err, target.ErrConflict) {
		return fault.Mark(err, fault.ErrTransient)
	}
	return err
}

// rescannable makes a scan that cannot go on a reason to begin another.
func rescannable(err error) error {
	if errors.Is(err, source.ErrCursorLost) {
		return fault.Mark(err, fault.ErrTransient)
	}
	return err
}
