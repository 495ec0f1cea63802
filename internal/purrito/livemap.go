package purrito

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/decant/decant/mapping"
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// mapRow is a row of purr_collection_map, with its types as one JSON array.
type mapRow struct {
	ID                       int
	Collection, Table, Types string
}

func (s schema) readMap(ctx context.Context, db querier) ([]mapRow, error) {
	rows, _ := db.Query(ctx, "SELECT id, coalesce(collection_name, ''), coalesce(relation_name, ''), coalesce(to_json(types)::text, '[]') FROM "+
		s.table(mapTable)+" ORDER BY id") // rows carries the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[mapRow])
}

// lockMap reads the map, and keeps others from changing it until the transaction ends.
func (s schema) lockMap(ctx context.Context, tx pgx.Tx) ([]mapRow, error) {
	if _, err := tx.Exec(ctx, "LOCK TABLE "+s.table(mapTable)+" IN EXCLUSIVE MODE"); err != nil {
		return nil, err
	}
	return s.readMap(ctx, tx)
}

func parseRows(rows []mapRow) ([]collection, error) {
	collections := make([]collection, len(rows))
	for i, row := range rows {
		r := reader{file: fmt.Sprintf("%s (id %d)", mapTable, row.ID)}
		list, err := mapping.ParseYAML(r.file, []byte(row.Types))
		if err != nil {
			return nil, err
		}
		collections[i] = collection{Name: row.Collection, Table: row.Table, id: row.ID, place: r.at(list)}
		if collections[i].Columns, err = r.columns(list); err != nil {
			return nil, err
		}
	}
	return collections, nil
}

// writeMap stores collections, touching only the rows that change, and returns the rows as they then read.
func (s schema) writeMap(ctx context.Context, tx pgx.Tx, collections []collection) ([]mapRow, error) {
	var batch pgx.Batch
	var ids []int
	for _, c := range collections {
		types := make([]string, len(c.Columns))
		for i, column := range c.Columns {
			entry, _ := json.Marshal(column.entry()) // it holds only text
			types[i] = string(entry)
		}
		ids = append(ids, c.id)
		batch.Queue("INSERT INTO "+s.table(mapTable)+` AS m VALUES ($1, $2, $3, $4::text[]::jsonb[], now() AT TIME ZONE 'UTC', $5)
			ON CONFLICT (id) DO UPDATE SET (collection_name, relation_name, types, updated_at, query_update) =
				($2, $3, excluded.types, excluded.updated_at, $5)
			WHERE (m.collection_name, m.relation_name, m.types, m.query_update) IS DISTINCT FROM ($2, $3, excluded.types, $5)`,
			c.id, c.Name, c.Table, types, s.updateQuery(c.Name, types))
	}
	batch.Queue("DELETE FROM "+s.table(mapTable)+" WHERE id <> ALL ($1::int[])", ids)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, err
	}
	return s.readMap(ctx, tx)
}

// updateQuery returns the statement that users edit and run to change a collection's columns.
func (s schema) updateQuery(collection string, types []string) string {
	literal := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	items := make([]string, len(types))
	for i, entry := range types {
		items[i] = literal(entry)
	}
	return fmt.Sprintf("UPDATE %s SET types = ARRAY[%s]::JSONB[] WHERE collection_name = %s;", s.table(mapTable), strings.Join(items, ", "), literal(collection))
}

// swapFile stores the file's map, and returns the one of the last start.
func (s schema) swapFile(ctx context.Context, tx pgx.Tx, file []collection) (last []collection, err error) {
	var text []byte
	if err = tx.QueryRow(ctx, "DELETE FROM "+s.table(fileTable)+" RETURNING collections").Scan(&text); err == nil {
		err = json.Unmarshal(text, &last)
	}
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return nil, err
	}
	text, _ = json.Marshal(file) // it holds only text
	_, err = tx.Exec(ctx, "INSERT INTO "+s.table(fileTable)+" VALUES (0, $1)", string(text))
	return last, err
}

// named is a collection or a column.
type named interface{ name() string }

func (c collection) name() string { return c.Name }
func (c column) name() string     { return c.Name }

func byName[T named](items []T) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[item.name()] = item
	}
	return index
}

func (c column) same(other column) bool {
	return c.Name == other.Name && c.Source == other.Source && c.Type == other.Type
}

func (c collection) same(other collection) bool {
	return c.Name == other.Name && c.Table == other.Table && slices.EqualFunc(c.Columns, other.Columns, column.same)
}

// merge joins the edits that the file and the table have had since both were base. Where they disagree, the file wins.
func merge[T named](base, file, live []T, same func(T, T) bool, join func(base, file, live T) T) (merged []T) {
	bases, files, lives := byName(base), byName(file), byName(live)
	for _, f := range file {
		b, old := bases[f.name()]
		if l, kept := lives[f.name()]; kept {
			merged = append(merged, join(b, f, l))
		} else if !old || !same(b, f) {
			merged = append(merged, f)
		}
	}
	for _, l := range live {
		_, old := bases[l.name()]
		if _, inFile := files[l.name()]; !old && !inFile {
			merged = append(merged, l)
		}
	}
	return merged
}

func mergeMaps(base, file, live []collection) []collection {
	merged := merge(base, file, live, collection.same, func(b, f, l collection) collection {
		if b.Table == f.Table {
			f.Table = l.Table
		}
		f.Columns = merge(b.Columns, f.Columns, l.Columns, column.same, func(b, f, l column) column {
			if b.same(f) && !l.same(f) {
				return l
			}
			return f
		})
		return f
	})
	for i := range merged {
		merged[i].id = i
	}
	return merged
}
