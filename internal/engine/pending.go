package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// tailDelay spares short work the cost of a stream.
const tailDelay = time.Second

// deferring does work that may outlast the stream's history. Meanwhile a tail stores the changed keys as pending.
func (f *follower) deferring(ctx context.Context, work func(context.Context) error) error {
	if len(f.live) == 0 {
		return work(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	group.Go(func() error {
		defer stop()
		return work(ctx)
	})
	group.Go(func() error {
		err := clock.Sleep(watching, tailDelay)
		if err == nil {
			err = f.retry(watching, func(progressed func()) error { return f.tail(ctx, watching, progressed) })
		}
		if watching.Err() != nil {
			return nil //nolint:nilerr // the follower reads again what the tail did not store
		}
		return err
	})
	return group.Wait()
}

// tail stores the changed keys until watching ends. Its commits do not end with that, so their outcome is known.
func (f *follower) tail(ctx, watching context.Context, progressed func()) error {
	if err := f.reloadStream(ctx); err != nil {
		return err
	}
	var held []source.Change
	err := f.watch(watching, f.stream.value.Position, func(changes source.Changes) error {
		if held = append(held, changes.Changes...); len(held) < keysPerGroup && time.Since(f.lastCommit) < tailDelay/2 {
			return nil
		}
		s := f.sort(held, changes.Next)
		batch := target.Batch{State: s.marks()}
		ahead := source.Position(0)
		for u, keys := range s.keys {
			batch.State, ahead = append(batch.State, pendingEntry(u, keys)), unbounded
		}
		held, f.relist = nil, f.relist || s.relist
		err := f.moveStream(ctx, batch, func(st *stream) error { f.advance(st, s, ahead); return nil })
		if err == nil {
			f.moved(false)
			progressed()
		}
		return err
	})
	if errors.Is(err, source.ErrHistoryLost) {
		f.relist, err = true, f.loseHistory(ctx, err)
	}
	return lostRace(err)
}

func (r *run) reloadStream(ctx context.Context) error { return r.stream.load(ctx, r.store) }

func pendingEntry(u *unit, keys []document.Key) target.Entry {
	var block []byte
	for _, key := range keys {
		block = appendRecord(block, key)
	}
	return put(pendingPrefix+u.id+"/"+rand.Text(), block)
}

// withPending lists the selected units that have pending keys.
func (s *syncer) withPending(ctx context.Context) ([]*unit, error) {
	ids := map[string]bool{}
	err := s.store.State(ctx, pendingPrefix, func(e target.Entry) error {
		id, _, _ := strings.Cut(strings.TrimPrefix(e.Key, pendingPrefix), "/")
		ids[id] = true
		return nil
	})
	return filter(s.selection, func(u *unit) bool { return ids[u.id] && !u.absent && u.record.value.Filled }), err
}

// drain reads the pending keys of units from the present, and then forgets them.
func (s *syncer) drain(ctx context.Context, units []*unit) error {
	return each(ctx, s.Readers, units, func(ctx context.Context, u *unit) error {
		var keys spool
		defer keys.close()
		var done target.Batch
		err := s.store.State(ctx, pendingPrefix+u.id, func(e target.Entry) error {
			done.State = append(done.State, put(e.Key, nil))
			// Partitions bring the repeats of a key into one group.
			return eachRecord(e.Value, func(key []byte) error { return keys.add(partitionOf(u.hash(key)), key) })
		})
		if err != nil {
			return err
		}
		now, err := s.now(ctx)
		if err != nil {
			return err
		}
		err = inGroups(&keys, func(group []document.Key) error {
			return s.reread(ctx, u, group, moment{after: now}, func(w target.Write) error {
				if err := s.checkDeletes(ctx, u, w); err != nil {
					return err
				}
				return s.write(ctx, u, report.Follow, w)
			})
		})
		if err == nil {
			_, err = s.commit(ctx, done)
		}
		return err
	})
}

// checkDeletes keeps a collection that was dropped after its changes were made from losing those documents' rows.
func (r *run) checkDeletes(ctx context.Context, u *unit, w target.Write) error {
	if len(w.Deletes) == 0 {
		return nil
	}
	err := r.checkUnreplaced(ctx, u)
	if errors.Is(err, errReplaced) {
		return errRelist
	}
	return err
}
