package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// Sync is decant.Sync.
func Sync(ctx context.Context, from source.Source, to target.Target, options Options) (result report.Sync, err error) {
	if err := checkOptions(options); err != nil {
		return result, err
	}
	mode := target.Sync
	switch {
	case options.DryRun:
		mode = target.DryRun
	case len(options.IDs) > 0:
		mode = target.Mend
	}
	err = withStore(ctx, to, mode, options, func(store target.Store) (err error) {
		if len(options.IDs) > 0 {
			result, err = syncKeys(ctx, newRun(from, store, options))
		} else {
			result, err = repeat(ctx, from, store, options)
		}
		return err
	})
	return result, err
}

func checkOptions(o Options) error {
	endless := o.Follow || o.Every > 0
	switch {
	case o.Every < 0:
		return fault.Usage("--every needs a positive interval, such as 5m")
	case o.DryRun && (endless || !o.From.IsZero()):
		return fault.Usage("--dry-run runs once and reads everything; leave out --follow, --every and the start time")
	case len(o.IDs) > 0 && (endless || !o.From.IsZero() || o.NewSource):
		return fault.Usage("--id syncs a few documents once; leave out --follow, --every and --new-source")
	case !o.From.IsZero() && (o.From.Unix() <= 0 || o.From.Unix() > math.MaxUint32):
		return fault.Usage("the start time must lie between 1970 and 2106")
	}
	return nil
}

// repeat runs one sync, or one for each interval of Options.Every.
func repeat(ctx context.Context, from source.Source, store target.Store, options Options) (last report.Sync, err error) {
	for first := true; ; first = false {
		s := &syncer{run: newRun(from, store, options)}
		result, err := s.sync(ctx)
		if ctx.Err() != nil && s.endless() && (s.announced || !first) {
			if s.announced {
				last = result
			}
			return last, nil
		}
		if err != nil || options.Every == 0 {
			return result, err
		}
		last = result
		if clock.Sleep(ctx, time.Until(s.started.Add(options.Every))) != nil {
			return last, nil //nolint:nilerr // this is how an endless run ends
		}
		options.Restart, options.Rescan, options.NewSource, options.From = false, false, false, time.Time{}
	}
}

// syncer is one sync. It works in rounds, each of which starts from the stored state alone, so that
// going on after a failure, after a change of the catalog and after a kill are the same thing.
type syncer struct {
	*run
	// selection is the units of the latest round.
	selection []*unit
	// opened says that the history lists this run, and announced that its report has been observed.
	opened, announced bool
	// relist says that this round must be followed by another before the stream can be applied.
	relist bool
	// milestones counts finished scans and commits of the stream. The run's mutex guards it.
	milestones int
	// unsaved holds the records of finished small copies. The run's mutex guards it.
	unsaved []saver
}

// errRelist ends a round because the catalog changed, or a unit needs a scan.
var errRelist = errors.New("the source must be listed again")

// maxRelists lets a plain sync end although collections are replaced all the time.
const maxRelists = 8

func (s *syncer) sync(ctx context.Context) (report.Sync, error) {
	err := s.stop(s.retry(ctx, func(progressed func()) error {
		for relists, before := 0, s.milestones; ; relists++ {
			err := s.round(ctx)
			if s.milestones != before {
				progressed()
			}
			switch {
			case !errors.Is(err, errRelist):
				return rescannable(lostRace(err))
			case relists == maxRelists && !s.Follow:
				return fault.Mark(errors.New("collections keep being replaced; run again, or use --follow"), fault.ErrIncomplete)
			}
		}
	}))
	ctx, cancel := lastWords(ctx)
	defer cancel()
	result, reportErr := s.report(ctx, s.selection)
	err = cmp.Or(err, reportErr)
	result.Complete = result.Complete && (err == nil || s.announced && errors.Is(err, context.Canceled))
	if result.Stream != nil && err != nil { // its last beat is recent, but this follower has ended
		result.Stream.Following = false
	}
	err = cmp.Or(err, s.close(ctx, result, err))
	if err == nil && !s.announced {
		s.announce(result)
	}
	return result, err
}

// lastWords returns a context for the work that must follow even a cancelled run, but not for long.
func lastWords(ctx context.Context) (context.Context, context.CancelFunc) {
	const grace = 5 * time.Second
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return detached, func() { stop(); cancel() }
}

func (s *syncer) announce(result report.Sync) {
	s.announced = true
	s.observe(report.Event{Kind: report.Synced, Sync: &result})
}

func (s *syncer) round(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	if s.DryRun || s.listedAt == 0 {
		return s.fillOffline(ctx)
	}
	f := s.newFollower()
	if err := f.deferring(ctx, s.fillAll); err != nil || s.stopReason() != "" {
		return err
	}
	if err := f.catchUp(ctx); err != nil || !s.Follow {
		return err
	}
	if err := f.beat(ctx); err != nil {
		return err
	}
	if !s.announced {
		result, err := s.report(ctx, s.selection)
		if err != nil {
			return err
		}
		s.announce(result)
	}
	return f.follow(ctx)
}

// fillOffline is a round without a stream. Only runs by key can have left keys pending.
func (s *syncer) fillOffline(ctx context.Context) error {
	if err := s.fillAll(ctx); err != nil || s.DryRun || s.stopError() != nil {
		return err
	}
	units, err := s.withPending(ctx)
	if err != nil {
		return err
	}
	return s.drain(ctx, units)
}

func (s *syncer) milestone() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.milestones++
}
