package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

const (
	// followerWait is how long a verification waits, in all, for a follower to reach a consistent point.
	followerWait = time.Minute
	followerPoll = 100 * time.Millisecond
)

var errUnsettled = errors.New("the follower is not at a consistent point")

// mayMend holds a repair to the rules of a sync on removing documents.
func (v *verifier) mayMend(ctx context.Context, u *unit, stale *staleKeys) (bool, error) {
	if stale.count == 0 {
		return true, nil
	}
	if err := v.checkUnreplaced(ctx, u); err != nil {
		return false, err
	}
	_, err := v.mayPrune(u, stale)
	return err == nil, err
}

// recheck reads the suspects again, since the scan saw the two sides at different times. Only those that still differ count.
func (v *verifier) recheck(ctx context.Context, sc *scan, mend bool, c *report.Comparison) error {
	var keys spool
	defer keys.close()
	if err := sc.eachSuspect(func(d target.Difference) error { return keys.add(0, repeatedKey(d.Key)) }); err != nil {
		return err
	}
	return inGroups(&keys, func(group []document.Key) error {
		for patient := true; ; patient = v.waitForFollower(ctx) {
			var found []target.Difference
			var left int
			err := v.store.Isolate(ctx, func(ctx context.Context) (err error) {
				found, left, err = v.recheckGroup(ctx, sc.unit, group, mend, patient)
				return err
			})
			if errors.Is(err, errUnsettled) || errors.Is(err, source.ErrHistoryLost) {
				continue
			}
			for _, d := range found {
				list(c, d)
			}
			c.Repaired += int64(max(len(found)-left, 0))
			return err
		}
	})
}

// waitForFollower pauses, and reports whether there is any patience left.
func (v *verifier) waitForFollower(ctx context.Context) bool {
	v.mutex.Lock()
	v.waited += followerPoll
	patient := v.waited < followerWait
	v.mutex.Unlock()
	if !patient {
		v.note("the follower reached no consistent point, so documents that changed a moment ago may be listed")
	}
	return patient && clock.Sleep(ctx, followerPoll) == nil
}

// recheckGroup returns the documents that differ, and how many still do after any mending.
func (v *verifier) recheckGroup(ctx context.Context, u *unit, keys []document.Key, mend, patient bool) (found []target.Difference, left int, err error) {
	when, err := v.momentOf(ctx, u, patient)
	if err != nil {
		return nil, 0, err
	}
	err = v.reread(ctx, u, keys, when, func(w target.Write) error {
		differing, err := u.compare(ctx, w)
		found = append(found, differing...)
		if err == nil && mend && len(differing) > 0 {
			differing, err = v.mend(ctx, u, w, differing, when)
		}
		left += len(differing)
		return err
	})
	return found, left, err
}

// momentOf returns the state of the source that the mirror claims to be: a live follower's position, or else the present.
func (v *verifier) momentOf(ctx context.Context, u *unit, patient bool) (moment, error) {
	st, rec := cell[stream]{key: streamKey}, cell[record]{key: u.record.key}
	if err := cmp.Or(st.load(ctx, v.store), rec.load(ctx, v.store)); err != nil {
		return moment{}, err
	}
	switch {
	case !patient || !st.value.following() || !rec.value.Live || rec.value.Behind != 0 || v.listedAt == 0:
		now, err := v.now(ctx)
		return moment{after: now}, err
	case !st.value.exact():
		return moment{}, errUnsettled
	}
	return moment{at: st.value.Position}, nil
}

// mend commits the part of w that differs, and returns what differs after that.
func (v *verifier) mend(ctx context.Context, u *unit, w target.Write, differing []target.Difference, when moment) (_ []target.Difference, err error) {
	differs := map[string]bool{}
	for _, d := range differing {
		differs[string(d.Key)] = true
	}
	f := refiner{unit: u}
	byKey := func(key document.Key) bool { return differs[string(key)] }
	w.Documents = filter(w.Documents, func(d document.Document) bool { return byKey(f.keyOf(d)) })
	w.Deletes, w.Removals = filter(w.Deletes, byKey), filter(w.Removals, byKey)
	allowed := w
	if v.KeepStale && !v.Prune {
		allowed.Deletes = nil
	}
	if when.at == 0 {
		err = v.writePresent(ctx, u, allowed)
	} else {
		err = v.write(ctx, u, report.Reconcile, allowed)
	}
	if err != nil {
		return nil, err
	}
	return u.compare(ctx, w)
}

// mendByScan repairs a unit that cannot be read by key. It reconciles while other writers wait, and compares again.
func (v *verifier) mendByScan(ctx context.Context, u *unit, c *report.Comparison) error {
	if differences(*c) == 0 {
		return nil
	}
	if err := v.store.Isolate(ctx, func(ctx context.Context) error { return v.reconcileOnce(ctx, u) }); err != nil {
		return err
	}
	sc, _, err := v.compareAll(ctx, u)
	defer sc.close()
	if err != nil {
		return err
	}
	c.Repaired = differences(*c)
	return sc.eachSuspect(func(target.Difference) error { c.Repaired = max(c.Repaired-1, 0); return nil })
}

// reconcileOnce reconciles a unit in one goroutine, as Store.Isolate needs, and leaves nothing of it in the state.
func (r *run) reconcileOnce(ctx context.Context, u *unit) error {
	sc := r.newScan(u, plan{Phase: report.Reconcile, Chunks: 1}, false)
	defer sc.close()
	if err := sc.loadContested(ctx); err != nil {
		return err
	}
	sc.chunks = []*cell[checkpoint]{{}}
	a := attempt{scan: sc, checkpoint: sc.chunks[0], seen: new(shape.Shape)}
	_, err := r.browse(ctx, u, sc.BatchBytes, func(batch source.Batch) error {
		p, err := a.pack(ctx, new(parcel), batch)
		if err != nil {
			return err
		}
		return a.store(ctx, p, new(turn))
	})
	if err != nil {
		return err
	}
	if _, err := sc.arbitrate(ctx); err != nil {
		return err
	}
	return sc.sweep(ctx)
}
