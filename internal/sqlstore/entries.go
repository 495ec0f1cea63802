package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/target"
)

// entries is a table of versioned values.
type entries struct {
	dialect Dialect
	traits  Traits
	table   *Table
}

func newEntries(d Dialect, name string) entries {
	return entries{d, d.Traits(), &Table{Name: layout.OwnPrefix + name, Key: []int{0}, Columns: []Column{
		{Name: "name", Kind: row.Text, KeyBytes: 200, NotNull: true},
		{Name: "version", Kind: row.Int, NotNull: true},
		{Name: "value", Kind: row.Bytes, NotNull: true},
	}}}
}

func (e entries) name() string { return e.traits.Table(e.table.Name) }

// withPrefix takes a prefix, and the prefix followed by pastASCII.
const (
	withPrefix = ` WHERE "name" >= ? AND "name" < ?`
	pastASCII  = "\u0080"
)

const withName = ` WHERE "name" = ?`

func (e entries) visit(ctx context.Context, tx Tx, prefix string, visit func(target.Entry) error) error {
	query := SelectFrom(e.dialect, e.table.Name, e.table.Columns) + e.traits.Bind(withPrefix)
	return tx.Query(ctx, query, e.table.Columns, func(r row.Row) error {
		return visit(target.Entry{Key: string(r.Cell(0)), Version: row.IntOf(r.Cell(1)), Value: bytes.Clone(r.Cell(2))})
	}, prefix, prefix+pastASCII)
}

// versions returns the versions of those of the keys that exist.
func (e entries) versions(ctx context.Context, tx Tx, keys ...string) (map[string]int64, error) {
	versions, columns := map[string]int64{}, e.table.Columns[:2]
	note := func(r row.Row) error {
		versions[string(r.Cell(0))] = row.IntOf(r.Cell(1))
		return nil
	}
	if len(keys) == 1 { // a plain query may save a round trip
		return versions, tx.Query(ctx, SelectFrom(e.dialect, e.table.Name, columns)+e.traits.Bind(withName), columns, note, keys[0])
	}
	var wanted row.Buffer
	for _, key := range keys {
		wanted.Add(row.Of([]byte(key)))
	}
	return versions, tx.Select(ctx, &Table{Name: e.table.Name, Columns: columns}, e.table.Key, &wanted, note)
}

func entryRow(key string, version int64, value []byte) row.Row {
	return row.Of([]byte(key), row.AppendInt(nil, version), value)
}

// put stores entries as they are, versions included.
func (e entries) put(ctx context.Context, tx Tx, all ...target.Entry) error {
	var rows row.Buffer
	for _, entry := range all {
		rows.Add(entryRow(entry.Key, entry.Version, entry.Value))
	}
	return tx.Upsert(ctx, e.table, &rows)
}

func (e entries) forget(ctx context.Context, tx Tx, prefix string) error {
	_, err := tx.Exec(ctx, "DELETE FROM "+e.name()+e.traits.Bind(withPrefix), prefix, prefix+pastASCII)
	return err
}

// apply writes the state of a batch.
func (e entries) apply(ctx context.Context, tx Tx, batch target.Batch) error {
	for _, prefix := range batch.Forget {
		if err := e.forget(ctx, tx, prefix); err != nil {
			return err
		}
	}
	var fresh row.Buffer
	for _, entry := range batch.State {
		if entry.Version == 0 && entry.Value != nil {
			fresh.Add(entryRow(entry.Key, 1, entry.Value))
		} else if err := e.swap(ctx, tx, entry); err != nil {
			return err
		}
	}
	if fresh.Len() == 0 {
		return nil
	}
	if err := tx.Insert(ctx, e.table, &fresh); !errors.Is(err, ErrDuplicate) {
		return err
	}
	return target.ErrConflict
}

// swap changes or deletes an entry if it has the expected version.
func (e entries) swap(ctx context.Context, tx Tx, entry target.Entry) error {
	switch changed, err := e.change(ctx, tx, entry); {
	case err != nil:
		return err
	case entry.Version > 0 && !changed, entry.Version == 0 && changed:
		return target.ErrConflict
	case changed || entry.Value == nil:
		return nil
	}
	entry.Version = 1 // any was expected, and there is none
	return e.put(ctx, tx, entry)
}

// change updates or deletes an entry, and reports whether it found it.
func (e entries) change(ctx context.Context, tx Tx, entry target.Entry) (bool, error) {
	head, tail, arguments := "DELETE FROM ", withName, []any{entry.Key}
	if entry.Value != nil {
		head, tail, arguments = "UPDATE ", ` SET "value" = ?, "version" = "version" + 1`+tail, []any{entry.Value, entry.Key}
	}
	if entry.Version > 0 {
		tail, arguments = tail+` AND "version" = ?`, append(arguments, entry.Version)
	}
	n, err := tx.Exec(ctx, head+e.name()+e.traits.Bind(tail), arguments...)
	return n > 0, err
}

// rehearsal keeps in memory what a dry run would have written to the state.
type rehearsal struct {
	mu        sync.Mutex
	written   map[string]target.Entry
	forgotten []string
}

type entryVisitor = func(target.Entry) error

func (r *rehearsal) visit(prefix string, stored func(entryVisitor) error, visit entryVisitor) error {
	r.mu.Lock()
	written, forgotten := maps.Clone(r.written), r.forgotten
	r.mu.Unlock()
	for key, e := range written {
		if e.Value != nil && strings.HasPrefix(key, prefix) {
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return stored(func(e target.Entry) error {
		if _, replaced := written[e.Key]; replaced || slices.ContainsFunc(forgotten, func(p string) bool { return strings.HasPrefix(e.Key, p) }) {
			return nil
		}
		return visit(e)
	})
}

func (r *rehearsal) apply(batch target.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.written == nil {
		r.written = map[string]target.Entry{}
	}
	for _, prefix := range batch.Forget {
		r.forgotten = append(r.forgotten, prefix)
		maps.DeleteFunc(r.written, func(key string, _ target.Entry) bool { return strings.HasPrefix(key, prefix) })
	}
	for _, e := range batch.State {
		r.written[e.Key] = target.Entry{Key: e.Key, Value: bytes.Clone(e.Value), Version: max(e.Version, r.written[e.Key].Version) + 1}
	}
}
