package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/target"
)

// format is the version of decant's own tables and of the layouts in them.
const (
	format    = 1
	formatKey = "format"
)

// freshLook is how long a sync relies on having found the database empty, which saves a far server many round trips.
const freshLook = time.Second

type store struct {
	db      Database
	traits  Traits
	options target.Options
	planner layout.Planner
	// lease is nil but in a sync.
	lease *lease

	// state holds the engine's entries; layouts, the store's own.
	state, layouts entries
	rejects        rejects
	// created says that those three tables are known to exist.
	created atomic.Bool
	opened  time.Time
	// rehearsal holds the engine's entries in a dry run.
	rehearsal rehearsal
}

// Open returns a store in db, which it closes when it is closed or fails.
func Open(ctx context.Context, db Database, options target.Options) (target.Store, error) {
	traits := db.Traits()
	s := &store{
		db: db, traits: traits, options: options, planner: layout.Planner{Limits: traits.Limits, Names: layout.NewNamespace()},
		state: newEntries(db, "state"), layouts: newEntries(db, "layouts"), rejects: newRejects(db),
	}
	var err error
	if options.Mode == target.Sync {
		s.lease = &lease{db: db}
		err = s.lease.take(ctx)
	}
	if err == nil {
		err = s.read(ctx, func(tx Tx) error { return s.checkFormat(ctx, tx) })
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.opened = time.Now()
	return s, nil
}

func (s *store) checkFormat(ctx context.Context, tx Tx) error {
	return s.layouts.visit(ctx, tx, formatKey, func(e target.Entry) error {
		if string(e.Value) != strconv.Itoa(format) {
			return fault.Unavailable("the target is in format %q, and this decant knows only format %d; upgrade decant", e.Value, format)
		}
		return nil
	})
}

func (s *store) Close() error {
	s.lease.release()
	return s.db.Close()
}

func (s *store) dry() bool { return s.options.Mode == target.DryRun }

func (s *store) writable() bool { return s.options.Mode.Writes() }

// isolated is the key under which a context carries the transaction of Isolate.
type isolated struct{ *store }

func (s *store) Isolate(ctx context.Context, do func(context.Context) error) error {
	if ctx.Value(isolated{s}) != nil {
		return do(ctx)
	}
	access := Snapshot
	if s.writable() {
		access = Exclusive
	}
	// Each commit inside was whole, so it stands even if do goes on to fail.
	var failure error
	err := s.transact(ctx, access, func(tx Tx) error {
		failure = do(context.WithValue(ctx, isolated{s}, tx))
		return nil
	})
	if failure != nil {
		return failure
	}
	return err
}

// read runs a query, unless decant has never written to the database.
func (s *store) read(ctx context.Context, do func(Tx) error) error {
	if s.foundEmpty() {
		return ctx.Err()
	}
	return s.transact(ctx, Glance, func(tx Tx) error {
		if exists, err := s.exists(ctx, tx); !exists {
			return err
		}
		return do(tx)
	})
}

func (s *store) foundEmpty() bool {
	return s.lease != nil && !s.created.Load() && time.Since(s.opened) < freshLook
}

func (s *store) exists(ctx context.Context, tx Tx) (bool, error) {
	if s.created.Load() || s.foundEmpty() {
		return s.created.Load(), nil
	}
	catalog, err := tx.Inspect(ctx, []string{s.layouts.table.Name})
	if len(catalog) > 0 {
		s.created.Store(true)
	}
	return len(catalog) > 0, err
}

// transact runs do in a transaction that is kept only if do succeeds.
func (s *store) transact(ctx context.Context, access Access, do func(Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if access.Writes() && !s.writable() {
		return errors.New("the target was opened for reading")
	}
	if tx, ok := ctx.Value(isolated{s}).(Tx); ok {
		if !access.Writes() {
			return do(tx)
		}
		return attempt(ctx, tx, func() error { return do(tx) })
	}
	if access.Writes() {
		if err := s.lease.renew(ctx); err != nil {
			return err
		}
	}
	if access.Writes() && !s.created.Load() {
		if err := s.run(ctx, Exclusive, func(tx Tx) error { return s.create(ctx, tx) }); err != nil {
			return fmt.Errorf("create decant's own tables: %w", err)
		}
		s.created.Store(true)
	}
	return s.run(ctx, access, do)
}

func (s *store) run(ctx context.Context, access Access, do func(Tx) error) error {
	tx, err := s.db.Begin(ctx, access)
	if err == nil {
		defer tx.Rollback()
		if err = do(tx); err == nil {
			err = tx.Commit(ctx)
		}
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// savepoints numbers them, since MySQL forgets one when another takes its name.
var savepoints atomic.Int64

// attempt runs do, and undoes it without ending the transaction if it fails.
func attempt(ctx context.Context, tx Tx, do func() error) error {
	savepoint := "SAVEPOINT attempt_" + strconv.FormatInt(savepoints.Add(1), 10)
	if _, err := tx.Exec(ctx, savepoint); err != nil {
		return err
	}
	failure := do()
	if failure != nil {
		if _, err := tx.Exec(ctx, "ROLLBACK TO "+savepoint); err != nil {
			return fault.Mark(fmt.Errorf("%s; undo that: %w", failure.Error(), err), fault.ErrTransient)
		}
	}
	if _, err := tx.Exec(ctx, "RELEASE "+savepoint); err != nil {
		return err
	}
	return failure
}

// create makes decant's own tables. The one whose presence stands for all comes last.
func (s *store) create(ctx context.Context, tx Tx) error {
	tables := []*Table{s.state.table, s.rejects.table, s.layouts.table}
	catalog, err := tx.Inspect(ctx, tableNames(tables))
	if err != nil {
		return err
	}
	statements := append([]string(nil), s.traits.Setup...)
	for _, t := range tables {
		if catalog[t.Name] == nil {
			statements = append(statements, createTable(s.db, t, true))
		}
	}
	if err := execAll(ctx, tx, statements); err != nil {
		return err
	}
	return s.layouts.put(ctx, tx, target.Entry{Key: formatKey, Value: []byte(strconv.Itoa(format))})
}

func execAll(ctx context.Context, tx Tx, statements []string) error {
	if pipeline, ok := tx.(Pipeline); ok && len(statements) > 0 {
		return pipeline.ExecAll(ctx, statements)
	}
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func tableNames(tables []*Table) []string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	return names
}

func (s *store) State(ctx context.Context, prefix string, visit func(target.Entry) error) error {
	stored := func(visit func(target.Entry) error) error {
		return s.read(ctx, func(tx Tx) error { return s.state.visit(ctx, tx, prefix, visit) })
	}
	if s.dry() {
		return s.rehearsal.visit(prefix, stored, visit)
	}
	return stored(visit)
}
