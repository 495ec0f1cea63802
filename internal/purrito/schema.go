package purrito

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/layout"
)

// Purrito's tables, and the one in which decant keeps the file's map as it was at the last start.
const (
	infoTable  = "purr_info"
	oplogTable = "purr_oplog"
	errorTable = "purr_error"
	statsTable = "purr_transfer_stats"
	mapTable   = "purr_collection_map"
	fileTable  = layout.OwnPrefix + "purrito_file"
)

var (
	ledgerTables  = []string{infoTable, oplogTable, errorTable, statsTable, mapTable, fileTable}
	ledgerColumns = map[string]string{
		infoTable:  "id INTEGER PRIMARY KEY, relation TEXT, latest_successful_ts TEXT",
		oplogTable: "id SERIAL, operation TEXT, relation TEXT, obj_id TEXT, ts INTEGER, merged BOOLEAN, document TEXT, PRIMARY KEY (id, ts)",
		errorTable: "id SERIAL PRIMARY KEY, location TEXT, message TEXT, ts INTEGER",
		statsTable: "id SERIAL PRIMARY KEY, action TEXT, relation TEXT, number_of_rows INTEGER, ts_start INTEGER, ts_end INTEGER",
		mapTable:   "id INTEGER PRIMARY KEY, collection_name TEXT, relation_name TEXT, types JSONB[], updated_at TIMESTAMP, query_update TEXT",
		fileTable:  "id INTEGER PRIMARY KEY, collections TEXT NOT NULL",
	}
	// stateTables hold all that the engine knows of a schema. Without them, it adopts the mapped tables afresh.
	stateTables = []string{layout.OwnPrefix + "layouts", layout.OwnPrefix + "state", layout.OwnPrefix + "rejects"}
)

// schema is the PostgreSQL schema of a run, for the statements that are Purrito's and not the engine's.
type schema struct {
	pool *pgxpool.Pool
	name string
}

// connect keeps nothing in a session, so that it works through a pooler as the target does.
func connect(ctx context.Context, address, name string) (schema, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return schema{}, err
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return schema{pool, name}, err
}

// table returns the quoted name of a table.
func (s schema) table(name string) string { return pgx.Identifier{s.name, name}.Sanitize() }

func (s schema) transact(ctx context.Context, do func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, s.pool, do)
}

// relations lists the tables, views and free-standing sequences.
func (s schema) relations(ctx context.Context, tx pgx.Tx) ([]string, error) {
	rows, _ := tx.Query(ctx, `SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE nspname = $1 AND (relkind IN ('r', 'p', 'v', 'm', 'f') OR relkind = 'S' AND NOT EXISTS (
			SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i')))
		ORDER BY 1`, s.name) // rows carries the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// createLedger makes the tables that are missing, so that views and grants on the others last.
func (s schema) createLedger(ctx context.Context, tx pgx.Tx, existing []string) error {
	var statements []string
	var present bool
	if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", s.name).Scan(&present); err != nil {
		return err
	}
	if !present { // IF NOT EXISTS would need the right to create one all the same
		statements = append(statements, "CREATE SCHEMA "+pgx.Identifier{s.name}.Sanitize())
	}
	for _, name := range ledgerTables {
		if !slices.Contains(existing, name) {
			statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s)", s.table(name), ledgerColumns[name]))
		}
	}
	_, err := tx.Exec(ctx, strings.Join(append(statements, "DELETE FROM "+s.table(oplogTable),
		"INSERT INTO "+s.table(infoTable)+" VALUES (0, NULL, floor(extract(epoch FROM now()))::bigint::text) ON CONFLICT DO NOTHING"), ";"))
	return err
}

// clear runs DROP TABLE or TRUNCATE on those of the tables that exist, and never cascades.
func (s schema) clear(ctx context.Context, tx pgx.Tx, verb string, tables, existing []string) error {
	var quoted []string
	for _, name := range tables {
		if slices.Contains(existing, name) {
			quoted = append(quoted, s.table(name))
		}
	}
	if quoted == nil {
		return nil
	}
	_, err := tx.Exec(ctx, verb+" "+strings.Join(quoted, ", "))
	const dependents, referenced = "2BP01", "0A000"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && (refusal.Code == dependents || refusal.Code == referenced) {
		return fault.Usage("%s was refused, and nothing has changed: %s\nDrop that first, or start without -sr, -td and -tt, "+
			"which also brings the tables up to date", verb, refusal.Detail)
	}
	return err
}

// empty drops or truncates mapped tables, and has the engine forget the schema.
func (s schema) empty(ctx context.Context, tx pgx.Tx, drop bool, tables, existing []string) error {
	verb, own := "TRUNCATE", slices.Clone(stateTables)
	if drop {
		verb = "DROP TABLE"
	}
	for _, name := range tables {
		own = append(own, layout.Shorten(layout.OwnPrefix+"side_"+name))
	}
	if err := s.clear(ctx, tx, "DROP TABLE", own, existing); err != nil {
		return err
	}
	return s.clear(ctx, tx, verb, tables, existing)
}
