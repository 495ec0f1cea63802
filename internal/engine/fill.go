package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

const (
	// maxRefills is only reached if the source's shape changes during every copy.
	maxRefills = 4
	// scheduledUnits is how many units at a time have their chunks on workers.
	scheduledUnits = 32
)

// fillAll makes the first copies and reconciling scans that the round owes.
func (s *syncer) fillAll(ctx context.Context) error {
	for _, u := range filter(s.selection, isPresent) {
		if s.tally(u).excused && !u.record.value.Filled {
			if err := s.closeCopy(ctx, u); err != nil {
				return err
			}
		}
	}
	owed := filter(s.selection, s.owesScan)
	if meter, ok := s.source.(source.Metered); ok && s.DryRun {
		return s.eachUnit(ctx, owed, func(ctx context.Context, u *unit) error { return s.count(ctx, meter, u) })
	}
	if s.metered() { // no scan is closed before all are read, so that a run which resumes pays for none again
		err := s.eachUnit(ctx, owed, func(ctx context.Context, u *unit) error {
			sc, err := s.read(ctx, u)
			sc.close()
			return err
		})
		if err != nil || s.stopReason() != "" {
			return err
		}
	}
	s.unsaved = nil
	small, large := filter(owed, func(u *unit) bool { return u.small }), filter(owed, func(u *unit) bool { return !u.small })
	for _, units := range [][]*unit{small, large} {
		if err := s.eachUnit(ctx, units, s.fill); err != nil {
			return err
		}
		if err := s.saveRecords(ctx, 1); err != nil {
			return err
		}
	}
	return nil
}

// eachUnit works on units in parallel. A limit that one reaches lets the others end by themselves.
func (r *run) eachUnit(ctx context.Context, units []*unit, do func(context.Context, *unit) error) error {
	limit := r.Readers
	r.scanning = len(units)
	if r.Schedule != nil {
		limit = scheduledUnits
	}
	return each(ctx, limit, units, func(ctx context.Context, u *unit) error {
		if r.stopReason() != "" {
			return nil
		}
		return r.stop(do(ctx, u))
	})
}

func (s *syncer) count(ctx context.Context, meter source.Metered, u *unit) (err error) {
	t := s.tally(u)
	t.Action = report.Counted
	t.Documents, err = meter.Count(ctx, u.selection())
	t.Complete = err == nil
	return err
}

// fill scans a unit until its record is clean.
func (s *syncer) fill(ctx context.Context, u *unit) error {
	for refills := 0; u.record.value.Dirty; refills++ {
		sc, err := s.read(ctx, u)
		if err == nil {
			err = s.finish(ctx, sc)
		}
		sc.close()
		if errors.Is(err, target.ErrRefill) && refills < maxRefills {
			u.record.value.Plan, u.blank, u.outdated = nil, true, true
			continue
		}
		if err != nil {
			return err
		}
	}
	s.tally(u).scanned = true
	s.milestone()
	return nil
}

// read begins or resumes the scan of a unit, and reads it to the end.
func (s *syncer) read(ctx context.Context, u *unit) (sc *scan, err error) {
	if u.record.value.Plan != nil && !s.DryRun {
		sc, err = s.resume(ctx, u)
	}
	if sc == nil && err == nil {
		sc, err = s.begin(ctx, u)
	}
	if err != nil {
		return nil, fmt.Errorf("plan the scan of %s: %w", u.name, err)
	}
	t := s.tally(u)
	if !t.met {
		t.met, t.Earlier = true, sc.total().Documents
		t.Resumed = t.Earlier > 0
	}
	if t.Action != report.Copied {
		t.Action = map[report.Phase]report.Action{report.Copy: report.Copied, report.Reconcile: report.Reconciled}[sc.Phase]
	}
	err = sc.read(ctx)
	if errors.Is(err, source.ErrCursorLost) {
		err = cmp.Or(s.dropPlan(ctx, u), err)
	}
	t.Complete = err == nil
	return sc, err
}

// dropPlan gives up a unit's scan. With its checkpoints gone, a worker left over from it can commit no more.
func (s *syncer) dropPlan(ctx context.Context, u *unit) error {
	u.record.value.Plan = nil
	_, err := s.commit(ctx, target.Batch{Forget: []string{scanPrefix + u.id}}, u.record)
	return err
}

// resume returns the scan that the unit's record describes, or nil if it cannot go on.
func (s *syncer) resume(ctx context.Context, u *unit) (*scan, error) {
	sc := s.newScan(u, *u.record.value.Plan, true)
	if err := sc.load(ctx); err != nil {
		return nil, err
	}
	if len(sc.chunks) != sc.Chunks || slices.ContainsFunc(sc.chunks, func(c *cell[checkpoint]) bool { return c.value.lost() }) {
		return nil, nil
	}
	if sc.Phase == report.Copy && len(sc.unfinished()) == 0 && sc.whole().Documents() > 0 {
		// A Settle that asked for a refill may have emptied the tables just before the run was killed.
		err := u.stored.Keys(ctx, false, func(document.Key) error { return errEnough })
		if !errors.Is(err, errEnough) {
			return nil, err
		}
	}
	return sc, nil
}

// begin clears the way for a new scan and stores its plan.
func (s *syncer) begin(ctx context.Context, u *unit) (*scan, error) {
	rec, t := &u.record.value, s.tally(u)
	if _, narrowed := s.source.(source.Narrowed); narrowed && !rec.Filled && !u.blank && u.collection.Unique {
		// The unfinished copy may have read another part of the source, whose rows must stay.
		if err := s.closeCopy(ctx, u); err != nil {
			return nil, err
		}
	}
	if !u.blank {
		if err := s.dropPlan(ctx, u); err != nil {
			return nil, err
		}
	}
	phase, step := report.Reconcile, target.BeginReconcile
	if !rec.Filled {
		phase, step = report.Copy, target.Empty
		*t = tally{Collection: report.Collection{Name: u.name}}
	}
	if rec.Filled || !u.blank {
		u.outdated = u.outdated || step == target.Empty
		if err := u.stored.Advance(ctx, target.Step{Kind: step}); err != nil {
			return nil, err
		}
	}
	sc, err := s.plan(ctx, u, phase, !s.DryRun)
	if err != nil {
		return nil, err
	}
	if phase == report.Reconcile && u.collection.File && !s.Prune && !s.KeepStale {
		description, err := u.describe(ctx, target.Rows)
		if err != nil {
			return nil, err
		}
		for _, root := range description.Tables[:min(len(description.Tables), 1)] {
			sc.Stored = root.Rows
		}
	}
	if u.blank = false; !sc.durable {
		return sc, nil
	}
	rec.Plan = &sc.plan
	return sc, sc.save(ctx, u.record)
}

// closeCopy ends a first copy where it stands, and leaves the unit owing a reconciling scan.
func (s *syncer) closeCopy(ctx context.Context, u *unit) error {
	checkpoints, err := loadCells[checkpoint](ctx, s.store, scanPrefix+u.id+chunkInfix)
	if err != nil {
		return err
	}
	if err := s.dropPlan(ctx, u); err != nil {
		return err
	}
	seen := new(shape.Shape)
	seen.Merge(u.sample, u.key)
	for _, c := range checkpoints {
		c.value.mergeInto(seen, u.key)
	}
	settle := target.Step{Kind: target.Settle, Whole: seen}
	if err = u.stored.Advance(ctx, settle); errors.Is(err, target.ErrRefill) {
		err = u.stored.Advance(ctx, settle)
	}
	if err != nil {
		return fmt.Errorf("finish the tables of %s: %w", u.name, err)
	}
	u.record.value.Filled = true
	_, err = s.commit(ctx, target.Batch{}, u.record)
	return err
}
