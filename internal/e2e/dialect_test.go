package e2e

import (
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/mysql"
	"github.com/decant/decant/target/postgres"
	"github.com/decant/decant/target/sqlite"
)

// dialect is what the tests must do differently for each kind of target. In a query, %s is a table's name.
type dialect struct {
	open func(address string) target.Target
	// tables lists names; columns, names and types; primaryKey and indexes, names.
	tables, columns, primaryKey, indexes string
	// lock keeps writers out of a table until its connection runs unlock.
	lock, unlock string
}

var dialects = map[testserver.Dialect]dialect{
	testserver.SQLite: {
		open:       func(address string) target.Target { return sqlite.New(address) },
		tables:     `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`,
		columns:    `SELECT name, type FROM pragma_table_info('%s')`,
		primaryKey: `SELECT name FROM pragma_table_info('%s') WHERE pk > 0`,
		indexes:    `SELECT name FROM pragma_index_list('%s')`,
		lock:       `BEGIN IMMEDIATE /* %s */`,
		unlock:     `ROLLBACK`,
	},
	testserver.PostgreSQL: {
		open:    func(address string) target.Target { return postgres.New(address, "") },
		tables:  `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`,
		columns: `SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '"%s"'::regclass AND attnum > 0 AND NOT attisdropped`,
		primaryKey: `SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
			WHERE indrelid = '"%s"'::regclass AND indisprimary`,
		indexes: `SELECT indexname FROM pg_indexes WHERE tablename = '%s'`,
		lock:    `BEGIN; LOCK TABLE %s`,
		unlock:  `ROLLBACK`,
	},
	testserver.MySQL:   mysqlDialect,
	testserver.MariaDB: mysqlDialect,
}

var mysqlDialect = dialect{
	open:       func(address string) target.Target { return mysql.New(address, "") },
	tables:     `SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND table_type = 'BASE TABLE'`,
	columns:    `SELECT column_name, column_type FROM information_schema.columns WHERE table_schema = database() AND table_name = '%s'`,
	primaryKey: `SELECT column_name FROM information_schema.statistics WHERE table_schema = database() AND table_name = '%s' AND index_name = 'PRIMARY'`,
	indexes:    `SELECT index_name FROM information_schema.statistics WHERE table_schema = database() AND table_name = '%s'`,
	lock:       `LOCK TABLES %s WRITE`,
	unlock:     `UNLOCK TABLES`,
}

func (m mirror) dialect() dialect { return dialects[m.Dialect] }

func (m mirror) target() target.Target { return m.dialect().open(m.Address) }
