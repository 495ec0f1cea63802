package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// Verify is decant.Verify.
func Verify(ctx context.Context, from source.Source, to target.Target, o Options) (result report.Verify, err error) {
	o.Mapping, o.Follow, o.Every, o.From, o.AllowAbsent = nil, false, 0, time.Time{}, true
	o.Repair, o.DryRun, o.AllowDrop, o.NewSource = o.Repair && !o.DryRun, false, false, false
	mode := target.Read
	if o.Repair || o.Schedule != nil {
		mode = target.Mend
	}
	err = withStore(ctx, to, mode, o, func(store target.Store) (err error) {
		result, err = (&verifier{run: newRun(from, store, o)}).verify(ctx)
		return err
	})
	return result, err
}

// verifier is one verification.
type verifier struct {
	*run
	// waited is how long rechecks have waited for a follower. The run's mutex guards it.
	waited time.Duration
}

func (v *verifier) verify(ctx context.Context) (report.Verify, error) {
	var units []*unit
	err := v.stop(v.persist(ctx, func() (err error) { units, err = v.open(ctx); return err }))
	comparisons := map[*unit]*report.Comparison{}
	result := report.Verify{Collections: make([]report.Comparison, len(units))}
	for i, u := range units {
		result.Collections[i] = report.Comparison{Name: u.name, Skipped: "the run ended first"}
		comparisons[u] = &result.Collections[i]
	}
	if err == nil {
		err = v.eachUnit(ctx, units, func(ctx context.Context, u *unit) error {
			return v.persist(ctx, func() error {
				err := v.verifyUnit(ctx, u, comparisons[u])
				if errors.Is(err, source.ErrCursorLost) {
					return cmp.Or(v.lookAgain(ctx, u), rescannable(err))
				}
				return lostRace(err)
			})
		})
	}
	result.Stopped, result.Reads, result.Notes = v.stopReason(), v.reads(), v.notes
	result.Equal = err == nil && result.Stopped == "" && !slices.ContainsFunc(result.Collections, func(c report.Comparison) bool {
		return c.Skipped != "" || differences(c) > c.Repaired
	})
	result.Seconds = time.Since(v.started).Seconds()
	return result, err
}

func differences(c report.Comparison) int64 { return c.Missing + c.Extra + c.Changed }

func (v *verifier) open(ctx context.Context) ([]*unit, error) {
	if err := v.loadState(ctx); err != nil {
		return nil, err
	}
	if !v.mirror.exists() {
		return nil, errNoMirror
	}
	units, err := v.admit(ctx)
	if err != nil {
		return nil, err
	}
	units = filter(units, func(u *unit) bool { return !u.blank || !u.absent })
	return units, v.reopen(ctx, filter(units, func(u *unit) bool { return !u.blank }))
}

// lookAgain finds what now has the name of a unit's collection.
func (v *verifier) lookAgain(ctx context.Context, u *unit) error {
	catalog, err := v.source.Catalog(ctx)
	if err == nil {
		collection, found := lookUp(catalog, u.collection.Name)
		u.collection, u.absent = collection, !found
	}
	return err
}

// obstacle says why a unit cannot be compared, if so.
func (u *unit) obstacle() string {
	switch {
	case u.blank:
		return "it has not been copied yet; run sync"
	case u.record.value.copying():
		return "its first copy is unfinished; run sync"
	case u.remapped():
		return "its mapping has changed; run sync"
	}
	return ""
}

func (v *verifier) verifyUnit(ctx context.Context, u *unit, c *report.Comparison) error {
	if u.absent {
		return v.verifyAbsent(ctx, u, c)
	}
	if c.Skipped = u.obstacle(); c.Skipped != "" {
		return nil
	}
	c.Skipped = "the run ended first"
	found := report.Comparison{Name: u.name}
	sc, stale, err := v.compareAll(ctx, u)
	defer sc.close()
	if err != nil {
		return err
	}
	found.Documents = sc.total().Documents
	mends := v.Repair
	if mends {
		if mends, err = v.mayMend(ctx, u, stale); err != nil {
			return err
		}
	}
	if v.confirms(u) || mends && v.findsByKey(u) {
		err = v.recheck(ctx, sc, mends, &found)
	} else if err = sc.eachSuspect(func(d target.Difference) error { list(&found, d); return nil }); err == nil && mends {
		err = v.mendByScan(ctx, u, &found)
	}
	if err != nil {
		return fmt.Errorf("verify %s: %w", u.name, err)
	}
	slices.SortFunc(found.Differences, func(a, b report.Difference) int { return strings.Compare(a.Key, b.Key) })
	*c = found
	v.observe(report.Event{Kind: report.Ended, Phase: report.Compare, Collection: u.name})
	return nil
}

// verifyAbsent accepts a collection that the source no longer has only once its rows are gone too.
func (v *verifier) verifyAbsent(ctx context.Context, u *unit, c *report.Comparison) error {
	description, err := u.describe(ctx, target.Rows)
	if c.Skipped = ""; slices.ContainsFunc(description.Tables, func(t target.Table) bool { return t.Rows > 0 }) {
		c.Skipped = "the source no longer has it, and decant never empties a table for that; delete its rows yourself"
	}
	return err
}

// compareAll scans a unit, and leaves every difference among the scan's suspects. The stale keys' spool is closed.
func (v *verifier) compareAll(ctx context.Context, u *unit) (sc *scan, stale *staleKeys, err error) {
	if sc, err = v.plan(ctx, u, report.Compare, v.Schedule != nil); err != nil {
		return nil, nil, err
	}
	if sc.durable {
		if err := sc.save(ctx); err != nil {
			return sc, nil, err
		}
		defer func() {
			ctx, cancel := lastWords(ctx)
			defer cancel()
			_, _ = v.commit(ctx, target.Batch{Forget: []string{sc.prefix()}}) // else the next such run forgets it
		}()
	}
	if err := sc.read(ctx); err != nil {
		return sc, nil, err
	}
	if err := sc.gather(ctx, suspectInfix); err != nil {
		return sc, nil, err
	}
	if _, err := sc.arbitrate(ctx); err != nil {
		return sc, nil, err
	}
	if stale, err = sc.stale(ctx); err != nil {
		return sc, nil, err
	}
	defer stale.keys.close()
	return sc, stale, stale.keys.readAll(func(key []byte) error {
		return sc.absorb(suspectInfix, encodeDifferences([]target.Difference{{Key: key, Kind: target.Extra}}))
	})
}

// compare returns the documents that a write would change, and those that it rejects.
func (u *unit) compare(ctx context.Context, w target.Write) ([]target.Difference, error) {
	found, err := u.stored.Compare(ctx, w.Documents, slices.Concat(w.Deletes, w.Removals))
	for _, reject := range w.Rejects {
		found = append(found, target.Difference{Key: reject.Key, Kind: target.Missing})
	}
	return found, err
}

func encodeDifferences(differences []target.Difference) (block []byte) {
	for _, d := range differences {
		record, _ := json.Marshal(d) // it holds only bytes and strings
		block = appendRecord(block, record)
	}
	return block
}

func (sc *scan) eachSuspect(visit func(target.Difference) error) error {
	return sc.suspects.readAll(func(record []byte) error {
		var d target.Difference
		if err := json.Unmarshal(record, &d); err != nil {
			return err
		}
		return visit(d)
	})
}

// list adds a difference to a comparison.
func list(c *report.Comparison, d target.Difference) {
	switch d.Kind {
	case target.Missing:
		c.Missing++
	case target.Extra:
		c.Extra++
	case target.Changed:
		c.Changed++
	}
	if len(c.Differences) < report.MaxListed {
		c.Differences = append(c.Differences, report.Difference{Key: d.Key.String(), Kind: d.Kind, Columns: d.Columns})
	}
}
