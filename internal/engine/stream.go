package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// idleCommit is how often the position is stored while nothing changes.
const idleCommit = 2 * time.Second

// follower applies the stream during one round.
type follower struct {
	*syncer
	streamer source.Streamer
	// all lists the live units, and live holds them by the collection that they read.
	all  []*unit
	live map[string][]*unit
	// floor is the earliest position at which anything may be read: stream.Ahead, or what it is about to become.
	floor      atomic.Uint64
	lastCommit time.Time
}

func (s *syncer) newFollower() *follower {
	f := &follower{syncer: s, streamer: s.source.(source.Streamer), all: filter(s.selection, isLive), live: map[string][]*unit{}}
	for _, u := range f.all {
		u.from = u.record.value.From
		f.live[u.collection.Name] = append(f.live[u.collection.Name], u)
	}
	return f
}

// watch visits the changes from the stored position on, until it fails.
func (f *follower) watch(ctx context.Context, from source.Position, visit func(source.Changes) error) error {
	var names []string
	if f.inForce() != nil || len(f.Only) > 0 {
		names = []string{}
		for _, u := range f.selection {
			names = append(names, u.collection.Name)
		}
	}
	for {
		err := f.streamer.Watch(ctx, from, names, func(changes source.Changes) error {
			from = max(from, changes.Next)
			changes.Next = from
			return visit(changes)
		})
		if err != nil {
			return err
		}
	}
}

// sorted is what a run of changes means for the units.
type sorted struct {
	keys map[*unit][]document.Key
	// replaced are the units that only a scan can bring up to date.
	replaced []*unit
	// relist says that the catalog changed.
	relist bool
	next   source.Position
}

func (f *follower) sort(changes []source.Change, next source.Position) sorted {
	s := sorted{keys: map[*unit][]document.Key{}, next: next}
	for _, change := range changes {
		units := f.live[change.Collection]
		if change.Collection == "" {
			units = f.all
		}
		if len(units) == 0 && change.Position >= f.listedAt {
			_, known := f.listed(change.Collection)
			s.relist = s.relist || !known || change.Key == nil
		}
		for _, u := range units {
			switch {
			case change.Position < u.from:
			case change.Key != nil:
				if len(f.live) == 1 && s.keys[u] == nil { // they are all likely to be its own
					s.keys[u] = make([]document.Key, 0, len(changes))
				}
				s.keys[u] = append(s.keys[u], change.Key)
			case !slices.Contains(s.replaced, u):
				s.replaced, s.relist = append(s.replaced, u), true
			}
		}
	}
	for _, u := range s.replaced {
		delete(s.keys, u)
	}
	return s
}

// marks returns the entries that make the next round scan the replaced units.
func (s sorted) marks() (entries []target.Entry) {
	for _, u := range s.replaced {
		entries = append(entries, put(replacedPrefix+u.id, []byte("true")))
	}
	return entries
}

// advance moves st past the changes, whose documents were read no later than ahead.
func (f *follower) advance(st *stream, s sorted, ahead source.Position) {
	st.Position, st.Ahead = max(st.Position, s.next), max(st.Ahead, ahead)
	if s.relist {
		st.Ahead = unbounded
	}
	if f.Follow {
		st.Beat = time.Now().UTC()
	}
}

// beat shows that a follower is at work.
func (f *follower) beat(ctx context.Context) error {
	return f.moveStream(ctx, target.Batch{}, func(st *stream) error { f.advance(st, sorted{}, 0); return nil })
}

// moved follows each commit of the position.
func (f *follower) moved(inStep bool) {
	f.lastCommit = time.Now()
	f.milestone()
	f.observe(report.Event{Kind: report.Moved, Phase: report.Follow, Stream: f.stream.value.report(inStep)})
}

// loseHistory has every live unit reconciled, because changes to it may have been missed.
func (f *follower) loseHistory(ctx context.Context, cause error) error {
	f.note("changes may have been missed, so the mirror is reconciled in place: %v", cause)
	all := sorted{replaced: f.all, relist: true}
	if err := f.reloadStream(ctx); err != nil {
		return err
	}
	return f.moveStream(ctx, target.Batch{State: all.marks()}, func(st *stream) error {
		f.advance(st, all, unbounded)
		return nil
	})
}

// moveStream commits a batch with a change to the stream's entry.
func (r *run) moveStream(ctx context.Context, batch target.Batch, change func(*stream) error) error {
	return r.guardStream(ctx, func(ctx context.Context) error {
		next := r.stream
		if err := change(&next.value); err != nil {
			return err
		}
		_, err := r.commit(ctx, batch, &next)
		if err == nil {
			r.stream = next
		}
		return err
	})
}

// guardStream runs a commit of the stream's entry. If a run beside this one has raised Ahead meanwhile,
// it runs the commit once more while that other has to wait, so that a busy one cannot starve the follower.
func (r *run) guardStream(ctx context.Context, commit func(context.Context) error) error {
	err := commit(ctx)
	if !errors.Is(err, target.ErrConflict) {
		return err
	}
	return r.store.Isolate(ctx, func(ctx context.Context) error {
		position := r.stream.value.Position
		if err := r.reloadStream(ctx); err != nil {
			return err
		}
		if r.stream.value.Position != position {
			return target.ErrConflict
		}
		return commit(ctx)
	})
}
