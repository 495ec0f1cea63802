package purrito

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/decant/decant"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/mongodb"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/postgres"
)

// transfer checks the map and the source before it touches PostgreSQL, and then runs a sync.
func transfer(ctx context.Context, app *cli.App, o *settings) error {
	s := &session{settings: o, job: app.NewJob(cli.Sync), note: noter(app), target: postgres.New(o.Postgres.Connection, o.Postgres.Schema)}
	if err := s.readFile(); err != nil {
		return err
	}
	from, err := o.openSource(ctx)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := s.checkSource(ctx, from); err != nil {
		return err
	}
	// The lock keeps a second start from emptying the tables, or replacing the map, of one that runs.
	lock, err := s.target.Open(ctx, target.Options{Mode: target.Sync})
	if err != nil {
		return err
	}
	if s.schema, err = connect(ctx, o.Postgres.Connection, o.Postgres.Schema); err == nil {
		defer s.schema.pool.Close()
		s.ledger = &ledger{schema: s.schema, action: o.action(), clean: app.Clean}
		err = s.schema.transact(ctx, func(tx pgx.Tx) error { return s.prepare(ctx, tx) })
	}
	if err = errors.Join(err, lock.Close()); err != nil {
		return fmt.Errorf("prepare the schema %s: %w", o.Postgres.Schema, err)
	}
	s.job.Source, s.job.Target, s.job.Listen = watched{from, s.ledger}, s, o.listen
	s.job.Options = decant.Options{AllowAbsent: true, NewSource: o.newSource, Rescan: !o.skipsCopy(), Follow: o.Tail, From: o.from}
	return s.job.Run(ctx)
}

func (s *settings) action() string {
	if s.empties() {
		return "INSERT"
	}
	return "UPSERT"
}

func (s *session) readFile() error {
	root, err := mapping.LoadYAML(s.mapFile)
	if err != nil {
		return err
	}
	if !isCollectionMap(root, 2) {
		return fault.Usage("%s is not a collection map: it has no %s below a database and a collection; -m writes one", s.mapFile, columnsKey)
	}
	r, t := reader{file: s.mapFile}, s.translator()
	if s.file, err = r.read(root, s.Mongo.Database, true); err == nil {
		_, err = t.translate(s.file)
	}
	for _, note := range slices.Concat(r.notes, t.notes) {
		s.note("%s", note)
	}
	return err
}

// checkSource refuses what would otherwise fail, or copy nothing, only after the tables were emptied.
func (s *session) checkSource(ctx context.Context, from *mongodb.Source) error {
	catalog, err := from.Catalog(ctx)
	if err != nil {
		return err
	}
	s.present = map[string]bool{}
	for _, c := range catalog.Collections {
		s.present[c.Name] = true
	}
	if !slices.ContainsFunc(s.file, func(c collection) bool { return s.present[c.Name] }) {
		return fault.Usage("the database %s has none of the map's collections, such as %s; check -mdb and -n", s.Mongo.Database, s.file[0].Name)
	}
	position, err := from.Now(ctx)
	if err == nil && s.Tail && position == 0 {
		return fault.Usage("this MongoDB has no stream of changes to follow, which needs a replica set or mongos; start without tailing")
	}
	return err
}

// prepare makes Purrito's tables, settles the map, and does what the destructive flags ask.
func (s *session) prepare(ctx context.Context, tx pgx.Tx) error {
	existing, err := s.schema.relations(ctx, tx)
	if err == nil && slices.Contains(existing, stateTables[0]) && !slices.Contains(existing, fileTable) {
		err = s.checkMirror(ctx)
	}
	if err == nil && s.Postgres.Reset {
		err = s.schema.clear(ctx, tx, "TRUNCATE", ledgerTables, existing)
	}
	if err == nil {
		err = s.schema.createLedger(ctx, tx, existing)
	}
	if err != nil {
		return err
	}
	merged, live, err := s.mergeEdits(ctx, tx)
	if err == nil && s.empties() {
		err = s.empty(ctx, tx, merged, existing)
	}
	if err == nil {
		s.current, err = s.settle(ctx, tx, merged, live)
	}
	return err
}

// checkMirror refuses to take over a schema in which decant sync keeps other tables.
func (s *session) checkMirror(ctx context.Context) error {
	status, err := decant.Status(ctx, s.target, decant.Options{})
	if errors.Is(err, fault.ErrUsage) { // no sync got as far as a table
		return nil
	}
	for _, c := range status.Collections {
		mapped := byName(s.file)[c.Name]
		for _, table := range c.Tables {
			if !strings.EqualFold(table.Name, mapped.Table) {
				return fault.Usage("decant sync keeps table %s here, which the map does not give %s; choose another schema with -sn", table.Name, c.Name)
			}
		}
	}
	return err
}

// mergeEdits returns the file's map with the edits of purr_collection_map, and that table's own.
func (s *session) mergeEdits(ctx context.Context, tx pgx.Tx) (merged, live []collection, err error) {
	base, err := s.schema.swapFile(ctx, tx, s.file)
	if err != nil {
		return nil, nil, err
	}
	rows, err := s.schema.lockMap(ctx, tx)
	if err != nil {
		return nil, nil, err
	}
	if len(rows) == 0 {
		base = nil
	}
	if live, err = parseRows(rows); err != nil {
		return nil, nil, err
	}
	if merged = mergeMaps(base, s.file, live); !slices.EqualFunc(merged, s.file, collection.same) {
		s.note("%s has edits that %s lacks, and they stay; delete its rows while stopped to go by the file alone", mapTable, s.mapFile)
	}
	return merged, live, nil
}

// empty drops or truncates the mapped tables, but for those that could not be filled again.
func (s *session) empty(ctx context.Context, tx pgx.Tx, collections []collection, existing []string) error {
	m, err := s.translator().translate(collections)
	if err != nil {
		return err
	}
	var tables []string
	for _, c := range m.Collections {
		if s.present[c.Name] {
			tables = append(tables, c.Table.Name)
		} else if slices.Contains(existing, c.Table.Name) {
			s.note("table %s is not emptied, since MongoDB has no collection %s", c.Table.Name, c.Name)
		}
	}
	if err := s.schema.empty(ctx, tx, s.Postgres.Reset || s.Postgres.Drop, tables, existing); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(existing), func(name string) bool {
		return slices.Contains(tables, name) || slices.Contains(ledgerTables, name) || strings.HasPrefix(name, layout.OwnPrefix)
	})
	if s.Postgres.Reset && len(others) > 0 {
		s.note("the reset leaves the rest of schema %s as it is: %s", s.schema.name, strings.Join(others, ", "))
	}
	return nil
}

// watched is a source that tells a ledger which changes are inserts.
type watched struct {
	*mongodb.Source
	ledger *ledger
}

func (w watched) Watch(ctx context.Context, from source.Position, collections []string, visit func(source.Changes) error) error {
	return w.Source.Watch(ctx, from, collections, func(changes source.Changes) error {
		w.ledger.noteInserts(changes.Changes)
		return visit(changes)
	})
}
