package sqlstore

import (
	"context"
	"encoding/hex"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/target"
)

// rejects is the table of the documents that could not be stored.
type rejects struct {
	dialect Dialect
	traits  Traits
	table   *Table
}

func newRejects(d Dialect) rejects {
	return rejects{d, d.Traits(), &Table{Name: layout.OwnPrefix + "rejects", Key: []int{0}, Columns: []Column{
		{Name: "id", Kind: row.Text, KeyBytes: 32, NotNull: true},
		{Name: "collection", Kind: row.Text, NotNull: true},
		{Name: "doc_key", Kind: row.Text, NotNull: true},
		{Name: "cause", Kind: row.Text, NotNull: true},
	}}}
}

// digest returns 32 hex digits that stand for a collection, or for a key in it.
func digest(collection string, key document.Key) []byte {
	sum := xxh3.Hash128Seed(key, xxh3.HashString(collection)).Bytes()
	return hex.AppendEncode(nil, sum[:])
}

// listable returns text that every database takes, cut to a length that people can read.
func listable(text string) string {
	const limit = 2000
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}

func (r rejects) where() string { return r.traits.Bind(` WHERE "collection" = ?`) }

func (r rejects) add(ctx context.Context, tx Tx, collection string, list []target.Reject) error {
	var rows row.Buffer
	seen := map[string]bool{}
	for _, reject := range list {
		if !seen[string(reject.Key)] {
			rows.Add(row.Of(digest(collection, reject.Key), []byte(listable(collection)), []byte(listable(reject.Key.String())), []byte(listable(reject.Cause))))
		}
		seen[string(reject.Key)] = true
	}
	if rows.Len() == 0 {
		return nil
	}
	return tx.Upsert(ctx, r.table, &rows)
}

// first returns up to 20 of a collection's rejects.
func (r rejects) first(ctx context.Context, tx Tx, collection string) (list []target.ListedReject, err error) {
	columns := r.table.Columns[2:]
	err = tx.Query(ctx, SelectFrom(r.dialect, r.table.Name, columns)+r.where()+` ORDER BY "id" LIMIT 20`, columns, func(found row.Row) error {
		list = append(list, target.ListedReject{Key: string(found.Cell(0)), Cause: string(found.Cell(1))})
		return nil
	}, listable(collection))
	return list, err
}

func (r rejects) count(ctx context.Context, tx Tx, collection string) (int64, error) {
	return countRows(ctx, tx, r.traits.Table(r.table.Name)+r.where(), listable(collection))
}

func countRows(ctx context.Context, tx Tx, from string, arguments ...any) (n int64, err error) {
	err = tx.Query(ctx, "SELECT count(*) FROM "+from, []Column{{Kind: row.Int}}, func(r row.Row) error {
		n = row.IntOf(r.Cell(0))
		return nil
	}, arguments...)
	return n, err
}

func rejectIDs(collection string, keys []document.Key) *row.Buffer {
	var ids row.Buffer
	for _, key := range keys {
		ids.Add(row.Of(digest(collection, key)))
	}
	return &ids
}

// among returns the digests of those of the keys that are rejects.
func (r rejects) among(ctx context.Context, tx Tx, collection string, keys []document.Key) (map[string]bool, error) {
	found := map[string]bool{}
	if len(keys) == 0 {
		return found, nil
	}
	return found, tx.Select(ctx, r.table, r.table.Key, rejectIDs(collection, keys), func(reject row.Row) error {
		found[string(reject.Cell(0))] = true
		return nil
	})
}

// clear forgets the rejects among the keys of a write.
func (r rejects) clear(ctx context.Context, tx Tx, l *layout.Layout, w target.Write) error {
	if some, err := r.first(ctx, tx, l.Mapping.Name); some == nil {
		return err
	}
	keys, fields := append(append([]document.Key(nil), w.Deletes...), w.Removals...), l.KeyFields()
	for _, d := range w.Documents {
		key, _ := document.AppendKey(nil, d, fields)
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil
	}
	return tx.Delete(ctx, r.table, r.table.Key, rejectIDs(l.Mapping.Name, keys))
}

func (r rejects) clearAll(ctx context.Context, tx Tx, collection string) error {
	_, err := tx.Exec(ctx, "DELETE FROM "+r.traits.Table(r.table.Name)+r.where(), listable(collection))
	return err
}
