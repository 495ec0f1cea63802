package purrito

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/decant/decant/mapping"
)

// typeChange compares the type that a map asks for with that of the column. Both are in PostgreSQL's own words.
type typeChange struct {
	// Wanted is empty if there is no such type, and Stored if there is no such column.
	Wanted, Stored string
}

func (s schema) typeChanges(ctx context.Context, tx pgx.Tx, c collection, table mapping.Table) ([]typeChange, error) {
	names, types := make([]string, len(c.Columns)), make([]string, len(c.Columns))
	for i := range c.Columns {
		names[i], types[i] = table.Columns[i].Name, c.Columns[i].Type
	}
	rows, _ := tx.Query(ctx, `SELECT coalesce(format_type(to_regtype(type), -1), ''), coalesce(format_type(atttypid, -1), '')
		FROM unnest($2::text[], $3::text[]) WITH ORDINALITY wanted (name, type, place)
		LEFT JOIN pg_attribute ON attrelid = to_regclass($1) AND attname = name AND NOT attisdropped
		ORDER BY place`, s.table(table.Name), names, types) // rows carries the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[typeChange])
}

// fallBack makes JSONB of each column whose stored values cannot be converted to its new type, as Purrito's manual
// says, and returns a message for each. Table is the translation of c, and before is c as it was when they were stored.
func (s schema) fallBack(ctx context.Context, tx pgx.Tx, c collection, table mapping.Table, before collection) (messages []string, err error) {
	changes, err := s.typeChanges(ctx, tx, c, table)
	if err != nil {
		return nil, err
	}
	earlier := byName(before.Columns)
	for i, change := range changes {
		from, to := &c.Columns[i], table.Columns[i]
		if change.Wanted == "" {
			return nil, from.place.Errorf("PostgreSQL has no type %s; Purrito's are TEXT, DOUBLE PRECISION, BOOLEAN, TIMESTAMP and JSONB", from.Type)
		}
		was, known := earlier[from.Name]
		if change.Stored == "" || change.Stored == change.Wanted || known && was.Source != from.Source || to.Loose || to.Key || to.Array != "" {
			continue
		}
		if ok, err := s.converts(ctx, tx, table.Name, to.Name, change.Wanted); err != nil {
			return nil, err
		} else if !ok {
			messages = append(messages, fmt.Sprintf("column %s.%s has values that cannot be converted to %s, so it becomes JSONB", table.Name, to.Name, from.Type))
			from.Type = "JSONB"
		}
	}
	return messages, nil
}

// converts reports whether PostgreSQL can read all the values of a column as another type.
func (s schema) converts(ctx context.Context, tx pgx.Tx, table, column, sqlType string) (bool, error) {
	err := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
		_, err := savepoint.Exec(ctx, fmt.Sprintf("SELECT count((to_jsonb(%s) #>> '{}')::%s) FROM %s", pgx.Identifier{column}.Sanitize(), sqlType, s.table(table)))
		return err
	})
	const dataException = "22"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, dataException) {
		return false, nil
	}
	return err == nil, err
}
