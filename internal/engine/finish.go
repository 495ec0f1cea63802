package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

// finish does what follows the last chunk, and marks the unit clean.
func (s *syncer) finish(ctx context.Context, sc *scan) error {
	u, rec := sc.unit, &sc.unit.record.value
	contested, err := sc.arbitrate(ctx)
	if err != nil {
		return err
	}
	step := target.Step{Kind: target.Settle, Whole: sc.whole()}
	if sc.Phase == report.Reconcile {
		step = target.Step{Kind: target.EndReconcile}
		if err := sc.sweep(ctx); errors.Is(err, errReplaced) {
			return cmp.Or(s.dropPlan(ctx, u), err)
		} else if err != nil {
			return err
		}
	}
	if err := u.stored.Advance(ctx, step); err != nil {
		return fmt.Errorf("finish the tables of %s: %w", u.name, err)
	}
	again, err := s.mustScanAgain(ctx, sc)
	if err != nil {
		return err
	}
	rec.Filled, rec.Dirty, rec.Plan, rec.LastRead = true, again, nil, time.Now().UTC()
	if err := s.saveEnd(ctx, sc, contested); err != nil {
		return err
	}
	if sc.Phase == report.Copy { // what arbitrate took back was never part of the copy
		for _, counts := range s.tally(u).result.Tables {
			counts.Written, counts.Deleted = counts.Written-counts.Deleted, 0
		}
	}
	s.observe(report.Event{Kind: report.Ended, Phase: sc.Phase, Collection: u.name})
	return nil
}

// saveEnd stores the record of a unit whose scan has ended. Those of small copies share a commit: it costs little to
// make them again after a kill.
func (s *syncer) saveEnd(ctx context.Context, sc *scan, contested []uint64) error {
	const recordsPerCommit = 100
	u := sc.unit
	if sc.durable || sc.takesCensus() || u.record.value.Dirty {
		batch := target.Batch{Forget: []string{sc.prefix(), contestedPrefix + u.id}, State: contestedEntries(u, contested)}
		_, err := s.commit(ctx, batch, u.record)
		return err
	}
	s.mutex.Lock()
	s.unsaved = append(s.unsaved, u.record)
	s.mutex.Unlock()
	return s.saveRecords(ctx, recordsPerCommit)
}

// saveRecords commits the unsaved records, if there are at least so many.
func (s *syncer) saveRecords(ctx context.Context, least int) (err error) {
	var records []saver
	s.mutex.Lock()
	if len(s.unsaved) >= least {
		records, s.unsaved = s.unsaved, nil
	}
	s.mutex.Unlock()
	if len(records) > 0 {
		_, err = s.commit(ctx, target.Batch{}, records...)
	}
	return err
}

// mustScanAgain reports whether a scan that reached its end may still have left rows wrong.
func (s *syncer) mustScanAgain(ctx context.Context, sc *scan) (bool, error) {
	t := s.tally(sc.unit)
	switch {
	case s.DryRun:
		return false, nil
	case sc.Phase == report.Copy && !sc.unit.outdated:
		return false, nil
	case sc.Phase == report.Copy: // it may have lost a table between two runs, or kept rows in an adopted one
		description, err := sc.unit.describe(ctx, target.Outline)
		return description.Stale, err
	case t.result.Conflicts > 0 && !t.repeated && !s.metered():
		t.repeated = true // the rows that held those documents' keys may have changed or gone since
		return true, nil
	}
	return false, nil
}
