package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/sqlstore"
)

type transaction struct {
	*database
	conn *sql.Conn
	// locks says that the session may hold named locks.
	locks     bool
	committed bool
	// savepoints holds the statements that made the open ones.
	savepoints []string
}

func (tx *transaction) script(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.conn.ExecContext(ctx, statement); err != nil {
			return classify(err)
		}
	}
	return nil
}

func (tx *transaction) Commit(ctx context.Context) error {
	err := tx.script(ctx, "COMMIT")
	tx.committed = err == nil
	return err
}

func (tx *transaction) Rollback() {
	var statements []string
	if !tx.committed {
		statements = append(statements, "ROLLBACK")
	}
	if tx.locks {
		statements = append(statements, "DO RELEASE_ALL_LOCKS()")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if tx.script(ctx, statements...) != nil {
		_ = tx.conn.Raw(func(any) error { return driver.ErrBadConn }) // which closes it
	}
	_ = tx.conn.Close()
}

func (tx *transaction) Exec(ctx context.Context, statement string, arguments ...any) (int64, error) {
	result, err := tx.conn.ExecContext(ctx, statement, arguments...)
	switch verb, _, _ := strings.Cut(statement, " "); {
	case verb == "CREATE" || verb == "ALTER" || verb == "DROP":
		// These commit, which forgets the savepoints. What follows can still be undone.
		return 0, errors.Join(classify(err), tx.script(ctx, tx.savepoints...))
	case err != nil:
		return 0, classify(err)
	case verb == "SAVEPOINT":
		tx.savepoints = append(tx.savepoints, statement)
	case verb == "RELEASE":
		tx.savepoints = tx.savepoints[:len(tx.savepoints)-1]
	}
	return result.RowsAffected()
}

func (tx *transaction) Query(ctx context.Context, query string, columns []sqlstore.Column, visit func(row.Row) error, arguments ...any) error {
	rows, err := tx.conn.QueryContext(ctx, query, arguments...)
	if err != nil {
		return classify(err)
	}
	defer func() { _ = rows.Close() }() // rows.Err has its error
	texts, targets := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
	for i := range texts {
		targets[i] = &texts[i]
	}
	var r []byte
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return classify(err)
		}
		r = r[:0]
		for i, text := range texts {
			r = appendResult(r, &columns[i], text)
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return classify(rows.Err())
}

// list is a statement that lists rows between a head and a tail.
type list struct {
	head, tail string
	columns    []sqlstore.Column
	// most bounds the rows in one statement.
	most int
	run  func(statement string, arguments ...any) error
}

// statementBytes is the size at which a list is sent, well below any server's packet.
const statementBytes = 1 << 20

// each runs a list as often as it takes to cover the rows.
func (tx *transaction) each(l list, rows *row.Buffer) error {
	var statement []byte
	for i, n := 0, 0; i < rows.Len(); i++ {
		if n == 0 {
			statement = append(statement[:0], l.head...)
		}
		if r := rows.Row(i); len(r) < statementBytes {
			statement, n = append(appendTuple(statement, l.columns, r), ','), n+1
		} else if err := tx.alone(l, r); err != nil {
			return err
		}
		if n > 0 && (n == l.most || len(statement) >= statementBytes || i == rows.Len()-1) {
			if err := l.run(string(append(statement[:len(statement)-1], l.tail...))); err != nil {
				return err
			}
			n = 0
		}
	}
	return nil
}

// alone runs a list for one large row. As parameters, each of its values may take a whole packet.
func (tx *transaction) alone(l list, r row.Row) error {
	arguments := make([]any, len(l.columns))
	for i, cell := range r.Split(nil) {
		if len(cell) > tx.packet {
			return sqlstore.Refusal("the value for column %s is larger than the server's max_allowed_packet; raise that", l.columns[i].Name)
		}
		arguments[i] = argument(l.columns[i].Kind, cell)
	}
	return l.run(l.head+"("+sqlstore.Marks(len(arguments))+")"+l.tail, arguments...)
}

func (tx *transaction) runner(ctx context.Context) func(string, ...any) error {
	return func(statement string, arguments ...any) error {
		_, err := tx.conn.ExecContext(ctx, statement, arguments...)
		return classify(err)
	}
}

func (tx *transaction) table(t *sqlstore.Table) string { return tx.Traits().Table(t.Name) }

func (tx *transaction) insert(ctx context.Context, t *sqlstore.Table, rows *row.Buffer, tail string) error {
	head := "INSERT INTO " + tx.table(t) + " (" + sqlstore.Names(t.Columns) + ") VALUES "
	return tx.each(list{head: head, tail: tail, columns: t.Columns, run: tx.runner(ctx)}, rows)
}

func (tx *transaction) Insert(ctx context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	// Few rows are not worth LOAD DATA's round trips, and its warnings say less than an error does.
	if tx.loadData && rows.Len() >= 100 && len(rows.Data) < 4*statementBytes {
		return tx.load(ctx, t, rows)
	}
	return tx.insert(ctx, t, rows, "")
}

// Upsert must not update a row that only shares a key of some other unique index, as MySQL would.
// Setting a key column to NULL makes that an error.
func (tx *transaction) Upsert(ctx context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	key := t.At(t.Key)
	incoming := func(c sqlstore.Column) string { return "VALUES(" + sqlstore.Quote(c.Name) + ")" }
	updates := []string{sqlstore.Quote(key[0].Name) + " = IF((" + sqlstore.Names(key) + ") = (" + sqlstore.List(key, incoming) + "), " + incoming(key[0]) + ", NULL)"}
	for i, c := range t.Columns {
		if !slices.Contains(t.Key, i) {
			updates = append(updates, sqlstore.Quote(c.Name)+" = "+incoming(c))
		}
	}
	return tx.insert(ctx, t, rows, " ON DUPLICATE KEY UPDATE "+strings.Join(updates, ", "))
}

// keyList keeps to as many keys as both servers look up by index without rewriting the query.
func keyList(head string, by []sqlstore.Column, run func(string, ...any) error) list {
	return list{head: head + " WHERE (" + sqlstore.Names(by) + ") IN (", tail: ")", columns: by, most: 900 / len(by), run: run}
}

func (tx *transaction) Select(ctx context.Context, t *sqlstore.Table, by []int, keys *row.Buffer, visit func(row.Row) error) error {
	return tx.each(keyList(sqlstore.SelectFrom(tx, t.Name, t.Columns), t.At(by), func(query string, arguments ...any) error {
		return tx.Query(ctx, query, t.Columns, visit, arguments...)
	}), keys)
}

func (tx *transaction) Delete(ctx context.Context, t *sqlstore.Table, by []int, keys *row.Buffer) error {
	return tx.each(keyList("DELETE FROM "+tx.table(t), t.At(by), tx.runner(ctx)), keys)
}
