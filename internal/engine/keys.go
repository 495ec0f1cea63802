package engine

import (
	"cmp"
	"context"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

// syncKeys syncs the documents of Options.IDs, beside any other sync.
func syncKeys(ctx context.Context, r *run) (report.Sync, error) {
	var units []*unit
	err := r.stop(r.persist(ctx, func() (err error) {
		if units, err = r.openForKeys(ctx); err != nil {
			return lostRace(err)
		}
		for _, u := range filter(units, isPresent) {
			if err := r.store.Isolate(ctx, func(ctx context.Context) error { return r.syncKeysOf(ctx, u) }); err != nil {
				return lostRace(err)
			}
		}
		return nil
	}))
	if err != nil {
		return report.Sync{}, err
	}
	return r.report(ctx, units)
}

// openForKeys opens the selected units as they are, and creates those that no sync has.
func (r *run) openForKeys(ctx context.Context) ([]*unit, error) {
	if err := r.loadState(ctx); err != nil {
		return nil, err
	}
	units, err := r.admit(ctx)
	if err != nil {
		return nil, err
	}
	var fresh, known []*unit
	for _, u := range filter(units, isPresent) {
		switch {
		case len(u.keysFor(r.IDs)) == 0:
			return nil, fault.Usage("%s is keyed by %s; give --id a JSON object with those fields", u.name, strings.Join(u.key, ", "))
		case u.blank:
			fresh = append(fresh, u)
		case u.remapped():
			return nil, fault.Usage("the mapping of %s has changed; apply it with a sync without --id first", u.name)
		default:
			known = append(known, u)
		}
	}
	if err := r.reopen(ctx, known); err != nil || len(fresh) == 0 {
		return units, err
	}
	if err := r.prepare(ctx, fresh); err != nil {
		return nil, err
	}
	if !r.mirror.exists() {
		r.rememberMirror()
	}
	cells := []saver{&r.mirror}
	for _, u := range fresh {
		description, err := u.describe(ctx, target.Outline)
		if err != nil {
			return nil, err
		}
		u.found(description.Stale)
		u.remember()
		cells = append(cells, u.record)
	}
	_, err = r.commit(ctx, target.Batch{}, cells...)
	return units, err
}

// keysFor fits keys to the unit's key fields. An _id stands for a key of one field, or holds an object of them all.
func (u *unit) keysFor(ids []document.Key) (keys []document.Key) {
	for _, id := range ids {
		key, ok := document.AppendKey(nil, document.Document(id), u.key)
		value := document.Document(id).Field(document.IDField)
		switch {
		case ok:
		case len(u.key) == 1 && value.Type != document.Absent:
			key, ok = document.Key(document.New(document.Field{Name: u.key[0], Value: value})), true
		default:
			key, ok = document.AppendKey(nil, value.Document(), u.key)
		}
		if ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// syncKeysOf reads and writes while other writers wait, so that what it stores is never older than what is there.
func (r *run) syncKeysOf(ctx context.Context, u *unit) error {
	if !r.DryRun {
		if err := u.record.load(ctx, r.store); err != nil {
			return err
		}
	}
	keys, t := u.keysFor(r.IDs), r.tally(u)
	if rec := u.record.value; rec.copying() || rec.Dirty && !rec.Live { // a scan under way may store older versions
		if _, err := r.commit(ctx, target.Batch{State: []target.Entry{pendingEntry(u, keys)}}); err != nil {
			return err
		}
	}
	if u.record.value.copying() {
		r.note("the first copy of %s is unfinished; the sync that ends it will store these documents", u.name)
		return nil
	}
	now, err := r.now(ctx)
	if err != nil {
		return err
	}
	var documents int64
	err = r.reread(ctx, u, keys, moment{after: now}, func(w target.Write) error {
		w.Method = target.Reconcile
		documents += int64(len(w.Documents))
		return r.writePresent(ctx, u, w)
	})
	t.Documents, t.Complete = documents, err == nil
	return err
}

// writePresent commits, inside Store.Isolate, documents that were just read from the present. It raises the stream's
// Ahead with them, which keeps a follower from replacing them with what it read earlier.
func (r *run) writePresent(ctx context.Context, u *unit, w target.Write) error {
	if !u.record.value.Live {
		return r.write(ctx, u, report.Reconcile, w)
	}
	st := &cell[stream]{key: streamKey}
	now, err := r.now(ctx)
	if err = cmp.Or(err, st.load(ctx, r.store)); err != nil {
		return err
	}
	st.value.Ahead = max(st.value.Ahead, now)
	return r.write(ctx, u, report.Reconcile, w, st)
}
