package purrito

import (
	"cmp"
	"context"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
)

const (
	// keptRows bounds purr_oplog and purr_error, and maxLogged the bytes of a document in purr_oplog.
	keptRows  = 10_000
	maxLogged = 4 << 10
	// maxInserted bounds the memory of inserts that the engine has yet to store.
	maxInserted = 200_000
)

// ledger turns the engine's events into rows of Purrito's tables. It gathers them, so that the engine never waits for it.
type ledger struct {
	schema schema
	// action is what purr_transfer_stats calls a copy, and clean takes the passwords out of a message.
	action string
	clean  func(string) string

	mutex    sync.Mutex
	tables   map[string]mapping.Table
	copies   map[string]*copying
	inserted map[insertion]bool
	pending  entries

	// lastID is that of the newest row of purr_oplog. Only flush uses it.
	lastID int
}

type copying struct {
	started time.Time
	rows    int64
}

type insertion struct {
	collection string
	key        uint64
}

// entries are rows that wait to be written, without their ids.
type entries struct {
	oplog, errors, stats [][]any
	reached              time.Time
}

func newest(rows [][]any) [][]any { return rows[max(len(rows)-keptRows, 0):] }

func (l *ledger) use(m *mapping.Mapping) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.tables, l.copies = map[string]mapping.Table{}, map[string]*copying{}
	for _, c := range m.Collections {
		l.tables[c.Name] = c.Table
	}
}

func (l *ledger) fail(message string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.pending.errors = newest(append(l.pending.errors, []any{"PG", l.clean(message), time.Now().Unix()}))
}

// noteInserts remembers which changes are inserts, which the engine has no need to know.
func (l *ledger) noteInserts(changes []source.Change) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.inserted == nil || len(l.inserted) > maxInserted {
		l.inserted = map[insertion]bool{}
	}
	for _, change := range changes {
		if change.Inserted {
			l.inserted[insertion{change.Collection, change.Key.Hash()}] = true
		}
	}
}

func (l *ledger) observe(e report.Event) {
	if e.Kind == report.Retrying {
		l.fail(e.Err.Error())
	}
	if e.Kind == report.Synced {
		l.listRejects(e.Sync)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch c := l.copies[e.Collection]; {
	case e.Kind == report.Moved:
		l.pending.reached = e.Stream.Time
	case e.Kind == report.Synced && e.Sync.Stream != nil:
		l.pending.reached = e.Sync.Stream.Time
	case e.Kind == report.Synced:
		l.pending.reached = e.Sync.Started
	case e.Phase == report.Follow:
		l.log(e)
	case e.Kind == report.Begun:
		l.copies[e.Collection] = &copying{started: time.Now()}
	case e.Kind == report.Progressed && c != nil:
		c.rows += e.Read
	case e.Kind == report.Ended && c != nil:
		l.pending.stats = append(l.pending.stats, []any{l.action, l.tables[e.Collection].Name, min(c.rows, math.MaxInt32), c.started.Unix(), time.Now().Unix()})
		delete(l.copies, e.Collection)
	}
}

func (l *ledger) listRejects(r *report.Sync) {
	for _, c := range r.Collections {
		for _, reject := range c.FirstRejects {
			l.fail("the document " + reject.Key + " of " + c.Name + " is not stored: " + reject.Cause)
		}
	}
}

func (l *ledger) log(e report.Event) {
	table, now := l.tables[e.Collection], time.Now().Unix()
	for _, key := range e.Deletes {
		delete(l.inserted, insertion{e.Collection, key.Hash()})
	}
	for _, d := range e.Documents {
		id, operation := d.Field(document.IDField), "update"
		if at := (insertion{e.Collection, document.NewKey(id).Hash()}); l.inserted[at] {
			operation = "insert"
			delete(l.inserted, at)
		}
		l.pending.oplog = append(l.pending.oplog, []any{operation, table.Name, idText(id), now, false, logged(table, d)})
	}
	l.pending.oplog = newest(l.pending.oplog)
}

func idText(id document.Value) string {
	switch {
	case id.Type == document.ObjectID:
		return hex.EncodeToString(id.Data)
	case id.Type == document.String && document.PlainText(id.Text()):
		return string(id.Text())
	}
	return document.NewKey(id).String()
}

// logged returns the JSON of the fields that a table takes from d, or nil if that is too long.
func logged(table mapping.Table, d document.Document) any {
	if !slices.ContainsFunc(table.Columns, func(c mapping.Column) bool { return c.From.Rest }) {
		mapped, start := document.Begin(nil)
		for _, c := range table.Columns {
			if v := d.Value().Lookup(c.From.Path); c.Expr == "" && v.Type != document.Absent {
				mapped = document.AppendField(mapped, c.From.String(), v)
			}
		}
		d = document.End(mapped, start)
	}
	if len(d) > maxLogged {
		return nil
	}
	return string(document.AppendJSON(nil, d.Value(), document.Relaxed))
}

// flush writes what has gathered, or keeps it for the next call.
func (l *ledger) flush(ctx context.Context) error {
	l.mutex.Lock()
	e := l.pending
	l.pending = entries{}
	l.mutex.Unlock()
	if len(e.oplog)+len(e.errors)+len(e.stats) == 0 && e.reached.IsZero() {
		return nil
	}
	err := l.schema.transact(ctx, func(tx pgx.Tx) error { return l.write(ctx, tx, e) })
	if err != nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		p := &l.pending
		p.oplog, p.errors, p.stats = newest(append(e.oplog, p.oplog...)), newest(append(e.errors, p.errors...)), append(e.stats, p.stats...)
		p.reached = cmp.Or(p.reached, e.reached)
	}
	return err
}

func (l *ledger) write(ctx context.Context, tx pgx.Tx, e entries) error {
	var batch pgx.Batch
	for _, row := range e.stats {
		batch.Queue("INSERT INTO "+l.schema.table(statsTable)+" (action, relation, number_of_rows, ts_start, ts_end) VALUES ($1, $2, $3, $4, $5)", row...)
	}
	errorLog := l.schema.table(errorTable)
	for _, row := range e.errors {
		batch.Queue("INSERT INTO "+errorLog+" (location, message, ts) VALUES ($1, $2, $3)", row...)
	}
	if e.errors != nil {
		batch.Queue("DELETE FROM "+errorLog+" WHERE id <= (SELECT max(id) - $1 FROM "+errorLog+")", keptRows)
	}
	if !e.reached.IsZero() {
		batch.Queue("UPDATE "+l.schema.table(infoTable)+" SET latest_successful_ts = $1", strconv.FormatInt(e.reached.Unix(), 10))
	}
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || len(e.oplog) == 0 {
		return err
	}
	return l.writeOplog(ctx, tx, e.oplog)
}

// writeOplog numbers the rows itself, since a long run would exhaust a SERIAL.
func (l *ledger) writeOplog(ctx context.Context, tx pgx.Tx, rows [][]any) error {
	if l.lastID > math.MaxInt32-len(rows) {
		l.lastID = 0
	}
	first := l.lastID + 1
	l.lastID += len(rows)
	if _, err := tx.Exec(ctx, "DELETE FROM "+l.schema.table(oplogTable)+" WHERE id <= $1 OR id >= $2", l.lastID-keptRows, first); err != nil {
		return err
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{l.schema.name, oplogTable}, []string{"id", "operation", "relation", "obj_id", "ts", "merged", "document"},
		pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return append([]any{first + i}, rows[i]...), nil }))
	return err
}
