package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/sqlstore"
)

type transaction struct {
	dialect
	conn *pgxpool.Conn
	// byKey says that the settings of that name are in force.
	byKey bool
	// queued are the statements that will travel with the next one, such as BEGIN.
	queued []string
}

// binaryForm asks for every parameter, or every result, in binary form.
var binaryForm = []int16{1}

func (tx *transaction) pg() *pgconn.PgConn { return tx.conn.Conn().PgConn() }

func (tx *transaction) script(ctx context.Context, statements string) error {
	return classify(tx.pg().Exec(ctx, statements).Close())
}

// reader takes the whole result of a statement.
type reader func(*pgconn.ResultReader) error

// send runs the queued statements and one more, in one round trip.
func (tx *transaction) send(ctx context.Context, statement string, values [][]byte, types []uint32, read reader) error {
	if tx.queued == nil { // this spares large parameters a copy
		return read(tx.pg().ExecParams(ctx, statement, values, types, binaryForm, binaryForm))
	}
	var batch pgconn.Batch
	for _, queued := range tx.queued {
		batch.ExecParams(queued, nil, nil, nil, nil)
	}
	batch.ExecParams(statement, values, types, binaryForm, binaryForm)
	var failure error
	all, skip := tx.pg().ExecBatch(ctx, &batch), len(tx.queued)
	for tx.queued = nil; all.NextResult(); skip-- {
		if skip == 0 {
			failure = read(all.ResultReader())
		} else {
			_, _ = all.ResultReader().Close() // all repeats the error
		}
	}
	return cmp.Or(failure, classify(all.Close()))
}

// ExecAll implements sqlstore.Pipeline.
func (tx *transaction) ExecAll(ctx context.Context, statements []string) error {
	last := len(statements) - 1
	tx.queued = append(tx.queued, statements[:last]...)
	_, err := tx.Exec(ctx, statements[last])
	return err
}

func (tx *transaction) Commit(ctx context.Context) error {
	if tx.pg().TxStatus() == 'E' {
		return errors.New("the transaction has failed")
	}
	if tx.pg().TxStatus() == 'I' { // nothing has begun
		return nil
	}
	return tx.script(ctx, "COMMIT")
}

func (tx *transaction) Rollback() {
	if !tx.pg().IsClosed() && tx.pg().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = tx.script(ctx, "ROLLBACK") // the pool closes a connection that is still in a transaction
	}
	tx.conn.Release()
}

func parameters(arguments []any) (values [][]byte, types []uint32) {
	for _, argument := range arguments {
		switch v := argument.(type) {
		case string:
			values, types = append(values, []byte(v)), append(types, text.oid)
		case int64:
			values, types = append(values, row.AppendInt(nil, v)), append(types, wireTypes[row.Int].oid)
		case []byte:
			values, types = append(values, v), append(types, wireTypes[row.Bytes].oid)
		}
	}
	return values, types
}

func (tx *transaction) Exec(ctx context.Context, statement string, arguments ...any) (matched int64, err error) {
	values, types := parameters(arguments)
	err = tx.send(ctx, statement, values, types, func(result *pgconn.ResultReader) error {
		tag, err := result.Close()
		matched = tag.RowsAffected()
		return classify(err)
	})
	return matched, err
}

func (tx *transaction) Query(ctx context.Context, query string, columns []sqlstore.Column, visit func(row.Row) error, arguments ...any) error {
	values, types := parameters(arguments)
	return tx.send(ctx, query, values, types, visitRows(columns, visit))
}

// visitRows returns a reader of results of the given columns.
func visitRows(columns []sqlstore.Column, visit func(row.Row) error) reader {
	return func(result *pgconn.ResultReader) (failure error) {
		var r []byte
		for failure == nil && result.NextRow() {
			r = r[:0]
			for i, cell := range result.Values() {
				if cell != nil && columns[i].Array {
					cell = arrayItems(cell)
				}
				r = row.AppendCell(r, cell)
			}
			failure = visit(r)
		}
		_, err := result.Close()
		return cmp.Or(failure, classify(err))
	}
}

func (tx *transaction) table(t *sqlstore.Table) string { return tx.Traits().Table(t.Name) }

func (tx *transaction) Insert(ctx context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	// COPY cannot travel with other statements. Only decant's own few rows ever come first in a transaction.
	if tx.queued == nil && !slices.ContainsFunc(t.Columns, func(c sqlstore.Column) bool { return !copyable(c) }) {
		_, err := tx.pg().CopyFrom(ctx, newCopyStream(t.Columns, rows), "COPY "+tx.table(t)+" ("+sqlstore.Names(t.Columns)+") FROM STDIN (FORMAT binary)")
		return classify(err)
	}
	return tx.insertArrays(ctx, t, rows, "")
}

func (tx *transaction) Upsert(ctx context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	return tx.insertArrays(ctx, t, rows, t.OnConflict())
}

func (tx *transaction) insertArrays(ctx context.Context, t *sqlstore.Table, rows *row.Buffer, onConflict string) error {
	statement := "INSERT INTO " + tx.table(t) + " (" + sqlstore.Names(t.Columns) + ") " + unnest(t.Columns) + onConflict
	return tx.sendRows(ctx, statement, t.Columns, rows, visitRows(nil, nil))
}

// sendRows runs a statement whose parameters are an array for each column of some rows.
func (tx *transaction) sendRows(ctx context.Context, statement string, columns []sqlstore.Column, rows *row.Buffer, read reader) error {
	t := transpose(columns, rows)
	defer t.release()
	return tx.send(ctx, statement, t.arrays, nil, read)
}

// unnest returns a query for the rows that transpose has turned into parameters. The calls run in step.
func unnest(columns []sqlstore.Column) string {
	calls := make([]string, len(columns))
	for i, c := range columns {
		calls[i] = fmt.Sprintf("unnest($%d::%s[])::%s", i+1, parameterType(c).name, arrayOf(c, native(c)))
	}
	return "SELECT " + strings.Join(calls, ", ")
}

// keyed runs a statement on the rows that have one of the keys.
func (tx *transaction) keyed(ctx context.Context, head string, by []sqlstore.Column, keys *row.Buffer, columns []sqlstore.Column, visit func(row.Row) error) error {
	if !tx.byKey {
		tx.byKey, tx.queued = true, append(tx.queued, byKey)
	}
	condition := "(" + sqlstore.Names(by) + ") IN (" + unnest(by) + ")"
	if len(by) == 1 {
		condition = fmt.Sprintf("%s = ANY($1::%s[]::%s[])", sqlstore.Names(by), parameterType(by[0]).name, native(by[0]))
	}
	return tx.sendRows(ctx, head+" WHERE "+condition, by, keys, visitRows(columns, visit))
}

func (tx *transaction) Select(ctx context.Context, t *sqlstore.Table, by []int, keys *row.Buffer, visit func(row.Row) error) error {
	return tx.keyed(ctx, sqlstore.SelectFrom(tx, t.Name, t.Columns), t.At(by), keys, t.Columns, visit)
}

func (tx *transaction) Delete(ctx context.Context, t *sqlstore.Table, by []int, keys *row.Buffer) error {
	return tx.keyed(ctx, "DELETE FROM "+tx.table(t), t.At(by), keys, nil, nil)
}
