package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// admit lists the source, makes the checks that precede any write, and returns the selected units.
func (r *run) admit(ctx context.Context) ([]*unit, error) {
	if err := r.list(ctx); err != nil {
		return nil, err
	}
	if r.listedAt == 0 && (r.Follow || !r.From.IsZero()) {
		return nil, fault.Usage("this source has no stream of changes to follow (MongoDB has one as a replica set or " +
			"through mongos, but not standalone); use --every, as in --every 5m")
	}
	if err := r.checkSource(); err != nil {
		return nil, err
	}
	units, err := r.units()
	if err != nil {
		return nil, err
	}
	return units, r.checkSecrets(units)
}

// prepare has the target make or change the tables of units, by their mappings.
func (r *run) prepare(ctx context.Context, units []*unit) error {
	err := each(ctx, r.Readers, units, func(ctx context.Context, u *unit) error {
		if u.absent || r.metered() && r.DryRun {
			return nil
		}
		if err := r.checkMasks(ctx, u); err != nil || r.metered() || u.record.value.Filled && !u.remapped() {
			return err
		}
		_, err := r.takeSample(ctx, u, syncSample)
		return err
	})
	if err != nil {
		return err
	}
	specs, siblings := make([]target.Spec, len(units)), r.sourceNames()
	for i, u := range units {
		specs[i] = target.Spec{Name: u.name, Key: u.key, Mapping: u.mapping, Sample: u.sample, Siblings: siblings}
		if specs[i].Remask, err = r.remask(u); err != nil {
			return err
		}
	}
	return r.attach(ctx, units, specs)
}

// remask returns the function that applies the masks which the stored documents lack, or nil.
func (r *run) remask(u *unit) (func(document.Document) (document.Document, error), error) {
	added := uncovered(u.mapping.Masks, u.record.value.Mapping.Masks)
	if u.blank || len(added) == 0 {
		return nil, nil
	}
	masker, err := mask.New(added, r.MaskKey)
	return func(d document.Document) (document.Document, error) { return masker.Append(nil, d), nil }, err
}

// reopen joins units to what the target holds for them, changing nothing.
func (r *run) reopen(ctx context.Context, units []*unit) error {
	specs := make([]target.Spec, len(units))
	for i, u := range units {
		specs[i] = target.Spec{Name: u.name}
	}
	return r.attach(ctx, units, specs)
}

func (r *run) attach(ctx context.Context, units []*unit, specs []target.Spec) error {
	if len(units) == 0 {
		return nil
	}
	collections, err := r.store.Prepare(ctx, specs)
	if err != nil {
		return err
	}
	for i, u := range units {
		u.stored = collections[i]
	}
	return nil
}

func (u *unit) describe(ctx context.Context, detail target.Detail) (target.Description, error) {
	description, err := u.stored.Describe(ctx, detail)
	if err != nil {
		return description, fmt.Errorf("describe %s: %w", u.name, err)
	}
	return description, nil
}

// open begins a round of a sync. One commit records the mapping, the scans that are owed and where the stream starts.
func (s *syncer) open(ctx context.Context) error {
	if err := s.loadState(ctx); err != nil {
		return err
	}
	units, err := s.admit(ctx)
	if err != nil {
		return err
	}
	present := filter(units, isPresent)
	// A new mask must also reach the rows of a collection that has gone.
	if err := s.prepare(ctx, filter(units, func(u *unit) bool { return !u.absent || !u.blank && u.remapped() })); err != nil {
		return err
	}
	s.selection, s.relist = units, false
	err = each(ctx, s.Readers, present, func(ctx context.Context, u *unit) error {
		description, err := u.describe(ctx, target.Outline)
		u.outdated = description.Stale
		u.hasRejects.Store(description.Rejects > 0)
		return err
	})
	if err != nil {
		return err
	}
	var batch target.Batch
	s.disown()
	for _, u := range units {
		s.assess(u, &batch)
	}
	s.placeStream()
	s.noteRetired()
	s.rememberMirror()
	s.history.value.begin(s.started)
	cells := []saver{&s.mirror, &s.stream, &s.history}
	for _, c := range s.records {
		if c.changed() {
			cells = append(cells, c)
		}
	}
	if _, err := s.commit(ctx, batch, cells...); err != nil {
		return fmt.Errorf("record the start of the run: %w", err)
	}
	s.opened, s.Restart, s.Rescan, s.NewSource, s.From = true, false, false, false, time.Time{}
	return nil
}

// noteRetired tells of the units that a new mapping leaves out.
func (r *run) noteRetired() {
	for _, records := range r.retired() {
		for _, c := range records {
			if was := r.mirror.value.Mapping; was == nil || hasEntry(was, c.value.Mapping.Name) {
				r.note("%s is no longer in the mapping; its tables stay, but are not kept current", c.value.Mapping.Name)
			}
		}
	}
}

func (r *run) rememberMirror() {
	m := &r.mirror.value
	m.Format, m.Source, m.Mapping = stateFormat, r.catalog.Identity, r.inForce()
}

// disown voids every position if it belongs to another source, or to a future that a restored backup never had.
func (s *syncer) disown() {
	restored := s.listedAt != 0 && s.stream.value.Position.Time().After(s.listedAt.Time().Add(time.Minute))
	if !s.otherSource() && !restored {
		return
	}
	s.stream.value = stream{}
	for _, c := range s.records {
		c.value.Live, c.value.Dirty, c.value.Plan, c.value.From, c.value.Behind = false, true, nil, 0, 0
	}
}

// assess decides what this round owes a unit, and brings its record up to date.
func (s *syncer) assess(u *unit, batch *target.Batch) {
	rec, t := &u.record.value, s.tally(u)
	if u.absent {
		s.assessAbsent(u)
		return
	}
	if u.blank {
		u.found(u.outdated)
	}
	live, remapped := u.collection.Live && s.listedAt != 0, !u.blank && u.remapped()
	replaced := rec.Version != u.collection.Version || rec.Live != live || rec.Absent
	newlyOutdated := u.outdated && rec.Filled && (rec.Plan == nil || !rec.Plan.Outdated)
	void := remapped || replaced || newlyOutdated || s.Restart && rec.Plan != nil
	switch marked := s.replaced[replacedPrefix+u.id]; {
	case marked && !void && rec.copying() && rec.Plan != nil: // the copy goes on, and the next round reconciles it
		rec.Behind, s.relist = s.listedAt, true
	case marked:
		void, batch.Forget = true, append(batch.Forget, replacedPrefix+u.id)
	}
	if void {
		rec.Dirty, rec.Plan, t.excused = true, nil, false
	}
	rec.Dirty = rec.Dirty || !rec.Filled || s.Rescan || !live && !t.scanned || s.DryRun
	rec.Live, rec.Absent, s.records[u.record.key] = live, false, u.record
	u.remember()

	switch {
	case !s.From.IsZero() && live && !remapped && !u.outdated:
		from := source.Position(s.From.Unix()) << 32
		rec.Dirty = rec.Dirty || from > rec.position(s.stream.value)
		rec.Plan, rec.Behind, t.excused = nil, min(from, s.listedAt), true
	case rec.Dirty && rec.Plan == nil && !t.excused:
		if rec.Behind = s.listedAt; !u.blank {
			batch.Forget = append(batch.Forget, pendingPrefix+u.id)
		}
	}
}

func (s *syncer) assessAbsent(u *unit) {
	if rec := &u.record.value; !u.blank {
		u.remember()
		rec.Absent, rec.Dirty, rec.Live, rec.Plan = true, true, false, nil
		s.note("the source has no collection %s now; its rows stay as they are", u.collection.Name)
	}
}

// placeStream moves the stream back to the earliest position that a selected unit needs. The others stay where they are.
func (s *syncer) placeStream() {
	if s.listedAt == 0 {
		return
	}
	was, start := s.stream.value, unbounded
	selected := map[*cell[record]]bool{}
	for _, u := range filter(s.selection, isLive) {
		selected[u.record], start = true, min(start, u.record.value.position(was))
		if s.owesScan(u) || u.record.value.Behind != 0 {
			s.stream.value.Ahead = unbounded
		}
	}
	if start == unbounded {
		start = s.listedAt
	}
	for _, c := range s.records {
		rec := &c.value
		switch at := rec.position(was); {
		case !rec.Live:
			rec.From, rec.Behind = 0, 0
		case !selected[c]:
			rec.Behind = at
		case at > start:
			rec.From, rec.Behind = at, 0
		default:
			rec.From, rec.Behind = 0, 0
		}
	}
	s.stream.value.Position = start
}

func (s *syncer) owesScan(u *unit) bool {
	return !u.absent && u.record.value.Dirty && !s.tally(u).excused
}

// found starts the record of a unit. If the target holds rows for it already, there is no first copy to make.
func (u *unit) found(hasRows bool) {
	u.record.value.Seed = rand.Uint64()
	u.record.value.Filled, u.record.value.Dirty = hasRows, hasRows
}

// remember notes in the record how the unit's rows are written from now on.
func (u *unit) remember() {
	rec := &u.record.value
	rec.Mapping, rec.Transformed, rec.Key, rec.Version = u.mapping, u.transform != nil, u.key, u.collection.Version
}
