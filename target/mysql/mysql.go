// Package mysql is the target for MySQL 8 and later, and MariaDB 10.6 and later.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/target"
)

// New returns the target at a URL such as mysql://user:password@host/database. Its query may hold the options of
// github.com/go-sql-driver/mysql, such as tls=true. A schema replaces the URL's database, and is created if it is missing.
func New(url, schema string) target.Target { return address{url, schema} }

type address struct{ url, schema string }

// String keeps the password out of anything that prints the target.
func (address) String() string { return "MySQL" }

func (a address) Open(ctx context.Context, options target.Options) (target.Store, error) {
	config, err := configure(a.url)
	if err != nil {
		return nil, err
	}
	db := &database{dialect: dialect{schema: cmp.Or(a.schema, config.DBName)}}
	if db.schema == "" {
		return nil, fault.Usage("the MySQL address names no database; write it as mysql://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	// A writer that stalls must not keep the others waiting for ever.
	if db.writers, err = pool(config, 45); err == nil {
		db.others, err = pool(config, 86400*24)
	}
	if err != nil {
		return nil, errAddress
	}
	if err := db.probe(ctx); err != nil {
		return nil, errors.Join(cmp.Or(ctx.Err(), err), db.Close())
	}
	return sqlstore.Open(ctx, db, options)
}

// errAddress leaves out the parser's message, which may quote the password.
var errAddress = fault.Usage("the MySQL address is not valid; write it as mysql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode special characters")

func configure(address string) (*driver.Config, error) {
	u, err := url.Parse(address)
	if err != nil || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, errAddress
	}
	config, err := driver.ParseDSN("/?" + u.Query().Encode())
	if err != nil {
		return nil, errAddress
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Net, config.Addr, config.TLS, config.TLSConfig = "tcp", u.Host, nil, cmp.Or(config.TLSConfig, "preferred")
	config.Timeout, config.Logger = cmp.Or(config.Timeout, 15*time.Second), &driver.NopLogger{}
	config.ClientFoundRows, config.InterpolateParams, config.MaxAllowedPacket = true, true, 0
	config.ParseTime, config.AllowAllFiles, config.MultiStatements = false, false, false
	// Escaping relies on this character set.
	return config, config.Apply(driver.Charset("utf8mb4", ""))
}

// pool returns connections that the server closes after some idle seconds.
func pool(config *driver.Config, idleSeconds int) (*sql.DB, error) {
	config = config.Clone()
	session := map[string]string{
		"sql_mode": "'ANSI_QUOTES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO'", "time_zone": "'+00:00'",
		"autocommit": "0", "net_write_timeout": "3600", "wait_timeout": fmt.Sprint(idleSeconds),
	}
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	maps.Copy(config.Params, session)
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(30 * time.Second)
	return db, nil
}

type database struct {
	dialect
	writers, others *sql.DB
	// packet is the size of the largest statement or value that the server takes.
	packet int
	// loadData says that the server allows LOAD DATA LOCAL.
	loadData bool
}

func (db *database) probe(ctx context.Context) error {
	tx, err := db.Begin(ctx, sqlstore.Snapshot)
	if err != nil {
		return fault.Unavailable("cannot open MySQL: %w; check the address, and that the server is running", err)
	}
	defer tx.Rollback()
	rows, err := sqlstore.Texts(ctx, tx, 4, "SELECT VERSION(), @@max_allowed_packet, @@local_infile, count(*) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", db.schema)
	if err != nil {
		return fault.Unavailable("cannot open MySQL: %w", err)
	}
	found := rows[0]
	db.mariaDB, db.packet, db.loadData, db.schemaExists = strings.Contains(found[0], "MariaDB"), number(found[1]), found[2] == "1", found[3] != "0"
	return nil
}

func (db *database) Close() error { return errors.Join(db.writers.Close(), db.others.Close()) }

// The server's errors that decant tells apart.
const (
	errNull          = 1048
	errDuplicate     = 1062
	errRowSize       = 1118
	errNoDefault     = 1364
	errParentRow     = 1451
	errChildRow      = 1452
	errCheck         = 3819
	errCheckMariaDB  = 4025
	errTruncated     = 1265
	errInvalidString = 1366
)

// transient lists: too many connections, shutdown, network errors, lock wait, deadlock, read-only, interrupted,
// table changed, and connection killed or timed out.
var transient = map[uint16]bool{
	1040: true, 1053: true, 1158: true, 1159: true, 1160: true, 1161: true, 1205: true, 1213: true,
	1290: true, 1317: true, 1412: true, 1836: true, 1927: true, 3058: true, 4031: true,
}

// classify marks an error, and drops the messages that may quote a row.
func classify(err error) error {
	var server *driver.MySQLError
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case !errors.As(err, &server) || transient[server.Number]:
		return fault.Mark(err, fault.ErrTransient)
	}
	switch server.Number {
	case errDuplicate:
		return sqlstore.Duplicate("a unique index of the table")
	case errNull, errRowSize, errNoDefault, errParentRow, errChildRow, errCheck, errCheckMariaDB, errTruncated:
		return sqlstore.Refusal("MySQL refused a row: %s", server.Message)
	}
	if class := string(server.SQLState[:2]); class == "22" || class == "23" || server.Number == errInvalidString {
		return invalidValue(server.Number)
	}
	return err
}

func invalidValue(code uint16) error {
	return sqlstore.Refusal("MySQL refused a value as too large or not valid for its column (error %d)", code)
}
