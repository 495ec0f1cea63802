package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

var errReplaced = fault.Mark(errors.New("the collection was replaced or dropped while it was read"), source.ErrCursorLost)

// sweep removes the stored documents that a reconciling scan did not see.
func (sc *scan) sweep(ctx context.Context) error {
	u, t := sc.unit, sc.tally(sc.unit)
	stale, err := sc.stale(ctx)
	if err != nil {
		return fmt.Errorf("reconcile %s: %w", u.name, err)
	}
	defer stale.keys.close()
	if stale.count == 0 {
		return nil
	}
	if err := sc.checkUnreplaced(ctx, u); err != nil {
		return fmt.Errorf("reconcile %s: %w", u.name, err)
	}
	// The scan has since added and rejected documents, so the keys stored now say little of what was there.
	if stale.stored = stale.count + sc.total().Documents; sc.Stored > 0 {
		stale.stored = max(min(stale.stored, sc.Stored), stale.count)
	}
	prune, err := sc.mayPrune(u, stale)
	if err != nil {
		return err
	}
	t.Stale, t.Pruned, t.StaleKeys = stale.count, prune, nil
	defer func() { slices.Sort(t.StaleKeys) }()
	return inGroups(&stale.keys, func(keys []document.Key) error {
		for _, key := range keys {
			if sc.KeepStale || len(t.StaleKeys) < report.MaxListed {
				t.StaleKeys = append(t.StaleKeys, key.String())
			}
		}
		if !prune {
			return nil
		}
		write := func(w target.Write) error { return sc.write(ctx, u, report.Reconcile, w) }
		if sc.confirms(u) { // a key may have been stored since the scan passed it, or only have left the query
			return sc.reread(ctx, u, keys, moment{after: sc.listedAt}, write)
		}
		return write(target.Write{Collection: u.stored, Deletes: keys})
	})
}

// confirms reports whether it pays to read a unit's documents again by key.
func (r *run) confirms(u *unit) bool { return r.findsByKey(u) && !r.metered() }

// mayPrune says whether stale documents are to be removed, or fails if that needs consent.
func (r *run) mayPrune(u *unit, stale *staleKeys) (bool, error) {
	if r.Prune || r.KeepStale || !u.collection.File || stale.count*2 <= stale.stored {
		return r.Prune || !r.KeepStale, nil
	}
	err := fault.Usage("%d of the %d stored documents of %s are not in this file, which may have been cut short; "+
		"none was removed. If the file is whole, confirm with --prune", stale.count, stale.stored, u.name)
	if r.DryRun {
		r.note("%v", err)
		return false, nil
	}
	return false, err
}

// checkUnreplaced makes sure that documents are missing from the very collection that the round listed.
func (r *run) checkUnreplaced(ctx context.Context, u *unit) error {
	if r.metered() {
		return nil
	}
	catalog, err := r.source.Catalog(ctx)
	if err != nil {
		return err
	}
	if now, found := lookUp(catalog, u.collection.Name); !found || now.Version != u.collection.Version {
		return errReplaced
	}
	return nil
}
