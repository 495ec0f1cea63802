// Package postgres is the PostgreSQL target.
//
// It keeps nothing in a session, so it works through a pooler in transaction mode.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/zeebo/xxh3"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/target"
)

// New returns the target in one schema of the database at a URL. With no schema, it is the first in the search path.
// A missing schema is created.
func New(url, schema string) target.Target { return address{url, schema} }

type address struct{ url, schema string }

// String keeps the password out of anything that prints the target.
func (address) String() string { return "PostgreSQL" }

func (a address) Open(ctx context.Context, options target.Options) (target.Store, error) {
	config, err := configure(a.url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, unavailable(err)
	}
	db := &database{pool: pool}
	if err := db.probe(ctx, a.schema, options.Mode.Writes()); err != nil {
		pool.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return sqlstore.Open(ctx, db, options)
}

func configure(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The parser's message may quote a password that it did not recognise as one.
		return nil, fault.Usage("the PostgreSQL address is not valid; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode special characters")
	}
	config.MaxConns = 32
	c := config.ConnConfig
	c.DefaultQueryExecMode, c.ConnectTimeout = pgx.QueryExecModeExec, cmp.Or(c.ConnectTimeout, 15*time.Second)
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "decant")
	// Telling the server makes it give up the statement, and its locks, at once.
	c.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return config, nil
}

func unavailable(err error) error {
	return fault.Unavailable("cannot open PostgreSQL: %w; check the address, and that the server is running", classify(err))
}

type database struct {
	dialect
	pool *pgxpool.Pool
}

func (db *database) probe(ctx context.Context, schema string, writing bool) error {
	if len(schema) > 63 || strings.ContainsRune(schema, 0) {
		return fault.Usage("the schema's name is longer than 63 bytes or holds NUL; choose another")
	}
	var encoding string
	var readOnly bool
	err := db.pool.QueryRow(ctx, `SELECT name, EXISTS (SELECT FROM pg_namespace WHERE nspname = name), current_setting('server_encoding'), current_setting('transaction_read_only')::boolean
		FROM (SELECT coalesce(nullif($1::text, ''), current_schema(), 'public') AS name) chosen`, schema).Scan(&db.schema, &db.schemaExists, &encoding, &readOnly)
	if err != nil {
		return unavailable(err)
	}
	if readOnly && writing {
		return fault.Unavailable("this PostgreSQL server or user is read-only; connect to the primary as a user who may write")
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fault.Unavailable("the PostgreSQL database is encoded in %s, which cannot hold all text; create one with ENCODING 'UTF8'", encoding)
	}
	return nil
}

// lockID returns the number of one of the schema's advisory locks.
func (db *database) lockID(purpose string) int64 {
	return int64(xxh3.HashString("decant "+purpose+" "+db.schema) >> 1)
}

// TryLock takes the lock in a transaction that stays open. It has no snapshot, so it does not hold back VACUUM.
// The keepalives free the lock when this machine vanishes.
func (db *database) TryLock(ctx context.Context) (sqlstore.Lock, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return nil, classify(err)
	}
	results, err := conn.Conn().PgConn().Exec(ctx, fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED;
		SELECT set_config(name, CASE WHEN name LIKE 'tcp%%' THEN '5' ELSE '0' END, true) FROM pg_settings
		WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout', 'tcp_keepalives_idle', 'tcp_keepalives_interval', 'tcp_keepalives_count');
		SELECT pg_try_advisory_xact_lock(%d)`, db.lockID("sync"))).ReadAll()
	if err != nil || string(results[2].Rows[0][0]) != "t" {
		(&transaction{conn: conn}).Rollback()
		return nil, classify(err)
	}
	return lock{&transaction{conn: conn}}, nil
}

type lock struct{ *transaction }

func (l lock) Held(ctx context.Context) bool { return l.conn.Ping(ctx) == nil }
func (l lock) Release()                      { l.Rollback() }

func (db *database) Close() error {
	db.pool.Close()
	return nil
}

// byKey keeps the planner, which has no statistics after a first copy, to the indexes.
const byKey = "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"

func (db *database) Begin(ctx context.Context, access sqlstore.Access) (sqlstore.Tx, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return nil, classify(err)
	}
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
	tx := &transaction{dialect: db.dialect, conn: conn}
	switch access {
	case sqlstore.Glance:
	case sqlstore.Snapshot:
		tx.queued = []string{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}
	case sqlstore.Shared, sqlstore.Provisional:
		// A writer that stalls must not keep the others waiting for ever.
		tx.byKey, tx.queued = true, []string{begin, fmt.Sprintf(
			"%s, set_config('idle_in_transaction_session_timeout', '45s', true), pg_advisory_xact_lock_shared(%d)", byKey, db.lockID("gate"))}
	case sqlstore.Exclusive:
		if err := tx.ExecAll(ctx, []string{begin, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", db.lockID("gate"))}); err != nil {
			tx.Rollback()
			return nil, err
		}
	}
	return tx, nil
}

// classify marks an error, and drops from it whatever may quote a row.
func classify(err error) error {
	var server *pgconn.PgError
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case !errors.As(err, &server):
		return fault.Mark(err, fault.ErrTransient)
	}
	switch code := server.Code; {
	case code == "23505":
		return sqlstore.Duplicate(server.ConstraintName)
	case code == "21000":
		return sqlstore.Duplicate("in one batch")
	case code[:2] == "23": // these messages name the constraint, and leave the values to the detail
		return sqlstore.Refusal("PostgreSQL refused a row: %s", server.Message)
	case code[:2] == "22", code == "54000", code == "54001":
		return sqlstore.Refusal("PostgreSQL refused a value as too large or not valid for its column (SQLSTATE %s)", code)
	case code == "08P01" && server.Routine != "": // the server could not read a message; PgBouncer gives this code to every failure
	case code[:2] == "08", code[:2] == "40", code[:3] == "57P" && code != "57P04", code == "53300", code == "55P03", code == "25006", code == "25P03":
		return fault.Mark(errors.New(server.Error()), fault.ErrTransient)
	case code == "42501":
		return fmt.Errorf("%s; grant the user that right", server.Error())
	}
	return errors.New(server.Error())
}
