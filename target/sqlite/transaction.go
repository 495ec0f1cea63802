package sqlite

import (
	"context"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/sqlstore"
)

// transaction is interrupted by the context that began it.
type transaction struct {
	dialect
	*connection
	release func()
	scratch []byte
}

func (tx *transaction) Commit(context.Context) error { return classify(tx.Conn.Exec("COMMIT")) }

func (tx *transaction) Rollback() {
	if tx.SetInterrupt(context.Background()); !tx.GetAutocommit() {
		_ = tx.Conn.Exec("ROLLBACK") // if this fails, so does the next BEGIN
	}
	tx.release()
}

func (tx *transaction) Exec(ctx context.Context, statement string, arguments ...any) (int64, error) {
	err := tx.Query(ctx, statement, nil, func(row.Row) error { return nil }, arguments...)
	return tx.Changes(), err
}

func (tx *transaction) Query(_ context.Context, query string, columns []sqlstore.Column, visit func(row.Row) error, arguments ...any) error {
	stmt, err := tx.statement(query)
	for i := 0; i < len(arguments) && err == nil; i++ {
		switch v := arguments[i].(type) {
		case string:
			err = stmt.BindText(i+1, v)
		case int64:
			err = stmt.BindInt64(i+1, v)
		case []byte:
			err = stmt.BindBlob(i+1, v)
		}
	}
	if err != nil {
		return classify(err)
	}
	return tx.results(stmt, columns, visit)
}

func (tx *transaction) results(stmt *sqlite3.Stmt, columns []sqlstore.Column, visit func(row.Row) error) error {
	var failure error
	for failure == nil && stmt.Step() {
		tx.scratch = tx.scratch[:0]
		for i := range columns {
			tx.scratch = appendColumn(tx.scratch, stmt, i, columns[i].Kind)
		}
		failure = visit(tx.scratch)
	}
	err := stmt.Err()
	if resetErr := stmt.Reset(); err == nil {
		err = resetErr
	}
	if failure != nil {
		return failure
	}
	return classify(err)
}

// appendColumn appends a result as a cell. SQLite lets any column hold any type.
func appendColumn(dst []byte, stmt *sqlite3.Stmt, i int, kind row.Kind) []byte {
	stored := stmt.ColumnType(i)
	if stored == sqlite3.NULL {
		return row.AppendNull(dst)
	}
	dst, start := row.Begin(dst)
	switch {
	case kind == row.Int && stored == sqlite3.INTEGER:
		dst = row.AppendInt(dst, stmt.ColumnInt64(i))
	case kind == row.Float && (stored == sqlite3.FLOAT || stored == sqlite3.INTEGER):
		dst = row.AppendFloat(dst, stmt.ColumnFloat(i))
	case kind == row.Bool && stored == sqlite3.INTEGER && stmt.ColumnInt64(i)&^1 == 0:
		dst = row.AppendBool(dst, stmt.ColumnBool(i))
	case kind == row.Bytes:
		dst = append(dst, stmt.ColumnRawBlob(i)...)
	case kind == row.Int || kind == row.Float || kind == row.Bool || stored == sqlite3.BLOB:
		dst = row.AppendAlien(dst, stmt.ColumnRawText(i))
	default:
		dst = row.ParseText(dst, kind, stmt.ColumnRawText(i))
	}
	return row.End(dst, start)
}

func (tx *transaction) bind(stmt *sqlite3.Stmt, parameter int, kind row.Kind, cell []byte) error {
	if cell == nil {
		return stmt.BindNull(parameter)
	}
	if text, alien := row.Alien(cell); alien && kind != row.Bytes {
		return stmt.BindRawText(parameter, text)
	}
	switch kind {
	case row.Int:
		return stmt.BindInt64(parameter, row.IntOf(cell))
	case row.Float:
		return stmt.BindFloat(parameter, row.FloatOf(cell))
	case row.Bool:
		return stmt.BindBool(parameter, cell[0] != 0)
	case row.Bytes:
		return stmt.BindBlob(parameter, cell)
	case row.Time, row.Date, row.UUID:
		tx.scratch = row.AppendText(tx.scratch[:0], kind, cell)
		return stmt.BindRawText(parameter, tx.scratch)
	}
	return stmt.BindRawText(parameter, cell)
}

// each runs a statement once for each group of rows, with their cells as parameters. The rows fill the groups exactly.
func (tx *transaction) each(text string, parameters []sqlstore.Column, rows row.Row, columns []sqlstore.Column, visit func(row.Row) error) error {
	stmt, err := tx.statement(text)
	if err != nil {
		return classify(err)
	}
	for count := stmt.BindCount(); len(rows) > 0; {
		for i := 0; i < count; i += len(parameters) {
			for j := range parameters {
				var cell []byte
				cell, rows = rows.Next()
				if err := tx.bind(stmt, i+j+1, parameters[j].Kind, cell); err != nil {
					return classify(err)
				}
			}
		}
		if err := tx.results(stmt, columns, visit); err != nil {
			return err
		}
	}
	return nil
}

// insert overrides a table's own ON CONFLICT REPLACE or IGNORE, which would lose rows silently. Unlike ABORT, FAIL
// needs no journal for the statement: it leaves the undoing to the transaction.
func insert(t *sqlstore.Table, rows int) string {
	values := strings.Repeat(", ("+sqlstore.Marks(len(t.Columns))+")", rows)[2:]
	return "INSERT OR FAIL INTO " + sqlstore.Quote(t.Name) + " (" + sqlstore.Names(t.Columns) + ") VALUES " + values
}

func matching(by []sqlstore.Column) string {
	return " WHERE (" + sqlstore.Names(by) + ") = (" + sqlstore.Marks(len(by)) + ")"
}

// Insert gives a statement several rows, since starting one costs about as much as storing a row.
func (tx *transaction) Insert(_ context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	const cellsAtOnce = 400
	group := max(cellsAtOnce/len(t.Columns), 1)
	grouped, rest := rows.Cut(rows.Len() / group * group)
	if len(grouped) > 0 {
		if err := tx.each(insert(t, group), t.Columns, grouped, nil, nil); err != nil {
			return err
		}
	}
	return tx.each(insert(t, 1), t.Columns, rest, nil, nil)
}

func (tx *transaction) Upsert(_ context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	return tx.each(insert(t, 1)+t.OnConflict(), t.Columns, rows.Data, nil, nil)
}

func (tx *transaction) Select(_ context.Context, t *sqlstore.Table, by []int, keys *row.Buffer, visit func(row.Row) error) error {
	return tx.each(sqlstore.SelectFrom(tx, t.Name, t.Columns)+matching(t.At(by)), t.At(by), keys.Data, t.Columns, visit)
}

func (tx *transaction) Delete(_ context.Context, t *sqlstore.Table, by []int, keys *row.Buffer) error {
	return tx.each("DELETE FROM "+sqlstore.Quote(t.Name)+matching(t.At(by)), t.At(by), keys.Data, nil, nil)
}
