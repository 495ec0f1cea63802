package purrito

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

const (
	// tick is how often the ledger is written and purr_collection_map is read. Unlike LISTEN, that works through a pooler.
	tick = time.Second
	// patience bounds each of those, so that a lock on one of the tables delays nothing else for long.
	patience = 10 * time.Second
)

// session is one run of the command. It is the target of its own job.
type session struct {
	*settings
	job    *cli.Job
	note   func(string, ...any)
	target target.Target
	schema schema
	ledger *ledger

	file []collection
	// present has the names of the source's collections at the start.
	present map[string]bool
	current edition
}

// edition is a map that is ready to run.
type edition struct {
	collections []collection
	mapping     *mapping.Mapping
	// rows is how purr_collection_map reads while nobody has edited it.
	rows []mapRow
}

// Open gives the consents that naming a table in Purrito's map implies. The engine itself gets none, so it lifts no mask.
func (s *session) Open(ctx context.Context, options target.Options) (target.Store, error) {
	options.Adopt, options.Own, options.AllowDrop = true, true, true
	return s.target.Open(ctx, options)
}

func (s *session) translator() *translator { return &translator{purrito: true, withExtras: s.Extras} }

// settle checks a map against the tables, which were last written by the map before, and stores it in purr_collection_map.
func (s *session) settle(ctx context.Context, tx pgx.Tx, collections, before []collection) (e edition, err error) {
	if len(collections) == 0 {
		return e, fault.Usage("%s has no collection left", mapTable)
	}
	file, earlier := byName(s.file), byName(before)
	for i, c := range collections {
		collections[i].meta, collections[i].Columns = file[c.Name].meta, slices.Clone(c.Columns)
	}
	if e.mapping, err = s.translator().translate(collections); err != nil {
		return e, err
	}
	for i, c := range collections {
		messages, err := s.schema.fallBack(ctx, tx, c, e.mapping.Collections[i].Table, earlier[c.Name])
		if err != nil {
			return e, err
		}
		for _, message := range messages {
			s.complain(message)
		}
	}
	if e.mapping, err = s.translator().translate(collections); err == nil {
		e.rows, err = s.schema.writeMap(ctx, tx, collections)
	}
	e.collections = collections
	return e, err
}

func (s *session) complain(message string) {
	s.note("%s", message)
	s.ledger.fail(message)
}

// run calls sync once for each edition of the map.
func (s *session) run(ctx context.Context, syncOnce func(context.Context) error) (err error) {
	defer func() { s.finish(ctx, err) }()
	var lastGood *edition
	for {
		following, edited, err := s.round(ctx, syncOnce)
		switch {
		case ctx.Err() != nil:
			return err
		case err != nil && !following && lastGood != nil:
			s.current, err = s.undo(ctx, *lastGood, s.current.rows, err)
			lastGood = nil
		case err == nil && edited:
			lastGood = new(s.current)
			s.current, err = s.applyEdit(ctx)
		default:
			return err
		}
		if err != nil {
			return err
		}
		o := &s.job.Options
		o.Rescan, o.NewSource, o.From = false, false, time.Time{}
	}
}

// round syncs by the current map until that ends or, once it is following, the map is edited.
func (s *session) round(ctx context.Context, syncOnce func(context.Context) error) (following, edited bool, err error) {
	var synced atomic.Bool
	s.ledger.use(s.current.mapping)
	s.job.Options.Mapping = s.current.mapping
	s.job.Options.Observe = func(e report.Event) {
		if s.ledger.observe(e); e.Kind == report.Synced {
			synced.Store(s.Tail)
		}
	}
	syncing, stop := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		edited = s.keep(syncing, &synced)
		stop()
	})
	err = syncOnce(syncing)
	stop()
	keeper.Wait()
	return synced.Load(), edited, err
}

// keep writes the ledger until the context ends or it sees an edit. It outlasts outages, as the engine does.
func (s *session) keep(ctx context.Context, following *atomic.Bool) (edited bool) {
	for failing := false; !edited; {
		if clock.Sleep(ctx, tick) != nil {
			return false
		}
		// A write that the end of the round cut off at its commit might be made twice.
		step, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		err := s.ledger.flush(step)
		if following.Load() {
			rows, readErr := s.schema.readMap(step, s.schema.pool)
			edited, err = readErr == nil && !slices.Equal(rows, s.current.rows), errors.Join(err, readErr)
		}
		if cancel(); err != nil && !failing {
			s.note("Purrito's tables cannot be kept up for now: %v", err)
		}
		failing = err != nil
	}
	return true
}

// applyEdit returns the map that purr_collection_map now holds or, if that cannot run, the current one.
func (s *session) applyEdit(ctx context.Context) (e edition, err error) {
	var rows []mapRow
	err = s.schema.transact(ctx, func(tx pgx.Tx) (err error) {
		if rows, err = s.schema.lockMap(ctx, tx); err != nil {
			return err
		}
		collections, err := parseRows(rows)
		if err == nil {
			e, err = s.settle(ctx, tx, collections, s.current.collections)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		return s.undo(ctx, s.current, rows, err)
	}
	s.note("applying the edit of %s", mapTable)
	return e, err
}

// undo goes back to a map that ran. It also restores purr_collection_map, unless that has moved on from the failed rows.
func (s *session) undo(ctx context.Context, good edition, failed []mapRow, cause error) (edition, error) {
	s.complain(fmt.Sprintf("the edit of %s is undone: %v", mapTable, cause))
	err := s.schema.transact(ctx, func(tx pgx.Tx) error {
		rows, err := s.schema.lockMap(ctx, tx)
		if err == nil && slices.Equal(rows, failed) {
			_, err = s.schema.writeMap(ctx, tx, good.collections)
		}
		return err
	})
	return good, err
}

// finish writes the rest of the ledger, even after an interrupt.
func (s *session) finish(ctx context.Context, failure error) {
	if failure != nil && ctx.Err() == nil {
		s.ledger.fail(failure.Error())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := s.ledger.flush(ctx); err != nil {
		s.note("Purrito's tables lack their last rows: %v", err)
	}
}
