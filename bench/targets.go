package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/decant/decant/internal/testserver"
)

// destination is a kind of target. A folder has only an address.
type destination struct {
	name string
	// fresh returns an empty database.
	fresh func(*bench) testserver.SQL
	// export saves the tables that decant made in filled. The function that it returns loads them into an empty
	// database by the target's own fastest means, primary keys included.
	export func(b *bench, filled testserver.SQL) func(empty testserver.SQL) sample
}

var (
	toPostgres = destination{"postgres", func(b *bench) testserver.SQL { return postgresServer(b).Database(b) }, exportPostgres}
	toSQLite   = destination{"sqlite", func(b *bench) testserver.SQL { return testserver.NewSQLite(b) }, exportSQLite}
)

var postgresServer = testserver.Shared(func(t testserver.TB) *testserver.Postgres {
	return testserver.StartPostgres(t, testserver.PostgresOptions{
		Durable: true, Settings: map[string]string{"shared_buffers": "1GB", "max_wal_size": "8GB"},
	})
})

// firstCopy is decant's copy into an empty database.
func (b *bench) firstCopy(from origin, to destination) contender {
	return func() sample { return b.copyInto(from, to.fresh(b)) }
}

func (b *bench) copyInto(from origin, db testserver.SQL) sample {
	args := append([]string{from.address, db.Address}, from.flags...)
	if strings.HasPrefix(db.Address, folderScheme) {
		args = append(args, "--allow-git") // the temporary folder may be inside a checkout
	}
	return b.sync(from.documents, args...)
}

// bulkLoad is the target's own load of the rows that decant makes of a source.
func (b *bench) bulkLoad(from origin, to destination) contender {
	filled := to.fresh(b)
	b.copyInto(from, filled)
	load := to.export(b, filled)
	return func() sample { return load(to.fresh(b)) }
}

// againstFloor holds a first copy to the slower of reading the source and loading ready rows.
func (b *bench) againstFloor(from origin, to destination) result {
	s := b.measure(b.firstCopy(from, to), from.discard, b.bulkLoad(from, to))
	got, read, load := s[0], s[1], s[2]
	if read.Wall > load.Wall {
		return within(got, fmt.Sprintf("bare read (load %s)", seconds(load.Wall)), read, floorGoal)
	}
	return within(got, fmt.Sprintf("bulk load (read %s)", seconds(read.Wall)), load, floorGoal)
}

// savedTable is a table's definition and a file of its rows.
type savedTable struct{ name, create, key, path string }

// saveTables runs a query for the quoted name, the definition and the key of each table, and gives each a file.
func saveTables(b *bench, db testserver.SQL, query string) (tables []savedTable) {
	dir := testserver.Dir(b)
	found, err := db.DB.QueryContext(b.ctx, query)
	b.must(err)
	defer found.Close()
	for found.Next() {
		table := savedTable{path: filepath.Join(dir, fmt.Sprint(len(tables)))}
		b.must(found.Scan(&table.name, &table.create, &table.key))
		tables = append(tables, table)
	}
	b.must(found.Err())
	return tables
}

const postgresTables = `
SELECT c.oid::regclass::text,
	format('CREATE TABLE %s (%s)', c.oid::regclass, (
		SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod))
			|| CASE attcollation WHEN 0 THEN '' ELSE ' COLLATE ' || attcollation::regcollation END, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)),
	format('ALTER TABLE %s ADD %s', c.oid::regclass, pg_get_constraintdef(k.oid))
FROM pg_class c JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
WHERE c.relnamespace = 'public'::regnamespace AND c.relname NOT LIKE '\_decant%'`

// exportPostgres loads by binary COPY, and adds the key afterwards.
func exportPostgres(b *bench, filled testserver.SQL) func(testserver.SQL) sample {
	tables, conn := saveTables(b, filled, postgresTables), b.connectPostgres(filled)
	for _, table := range tables {
		file, err := os.Create(table.path)
		b.must(err)
		_, err = conn.PgConn().CopyTo(b.ctx, file, "COPY "+table.name+" TO STDOUT (FORMAT binary)")
		b.must(err)
		b.must(file.Sync())
		b.must(file.Close())
	}
	return func(empty testserver.SQL) sample {
		return timed(func() {
			conn := b.connectPostgres(empty)
			for _, table := range tables {
				loadPostgres(b, conn, table)
			}
		})
	}
}

func loadPostgres(b *bench, conn *pgx.Conn, table savedTable) {
	file, err := os.Open(table.path)
	b.must(err)
	defer file.Close()
	_, err = conn.Exec(b.ctx, "BEGIN; "+table.create)
	b.must(err)
	_, err = conn.PgConn().CopyFrom(b.ctx, file, "COPY "+table.name+" FROM STDIN (FORMAT binary)")
	b.must(err)
	_, err = conn.Exec(b.ctx, table.key+"; COMMIT")
	b.must(err)
}

func (b *bench) connectPostgres(db testserver.SQL) *pgx.Conn {
	conn, err := pgx.Connect(b.ctx, db.Address)
	b.must(err)
	b.Cleanup(func() { _ = conn.Close(b.ctx) })
	return conn
}

const sqliteTables = `SELECT '"' || name || '"', sql, '' FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '_decant*' AND name NOT GLOB 'sqlite_*'`

// exportSQLite loads with the .import of SQLite's own shell, in one transaction.
func exportSQLite(b *bench, filled testserver.SQL) func(testserver.SQL) sample {
	shell, dir := testserver.Program(b, "sqlite3"), testserver.Dir(b)
	var save, load strings.Builder
	for _, table := range saveTables(b, filled, sqliteTables) {
		fmt.Fprintf(&save, ".once %q\nSELECT * FROM %s;\n", table.path, table.name)
		fmt.Fprintf(&load, "%s;\n.import %q %s\n", table.create, table.path, table.name)
	}
	run := func(db testserver.SQL, script string) sample {
		path := filepath.Join(dir, "script")
		b.must(os.WriteFile(path, []byte(script), 0o600))
		usage, _ := b.command(shell, "-bail", "-csv", db.Address, fmt.Sprintf(".read %q", path))
		return usage
	}
	run(filled, save.String())
	return func(empty testserver.SQL) sample { return run(empty, "BEGIN;\n"+load.String()+"COMMIT;\n") }
}
