package testserver

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
)

// MySQLOptions describe a MySQL or MariaDB server.
type MySQLOptions struct {
	MariaDB bool
	// Durable flushes each commit, as benchmarks must.
	Durable bool
	// Args are further arguments of the server.
	Args []string
}

// MySQLServer is a running MySQL or MariaDB server. The user decant, with Password, has every right.
type MySQLServer struct {
	*Process
	dialect Dialect
	admin   *sql.DB
}

var (
	// SharedMySQL returns the test binary's MySQL server.
	SharedMySQL = Shared(func(t TB) *MySQLServer { return StartMySQL(t, MySQLOptions{}) })
	// SharedMariaDB returns the test binary's MariaDB server.
	SharedMariaDB = Shared(func(t TB) *MySQLServer { return StartMySQL(t, MySQLOptions{MariaDB: true}) })
)

const mysqlAccount = `CREATE USER IF NOT EXISTS 'decant'@'127.0.0.1' IDENTIFIED BY '` + Password + `';
GRANT ALL ON *.* TO 'decant'@'127.0.0.1' WITH GRANT OPTION;
`

// StartMySQL starts a server.
func StartMySQL(t TB, o MySQLOptions) *MySQLServer {
	t.Helper()
	dir, port := Dir(t), Port(t)
	args := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if !o.Durable {
		args = append(args, "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0", "--innodb-flush-method=nosync",
			"--innodb-buffer-pool-size=64M", "--performance-schema=0", "--skip-log-bin")
	}
	server := &MySQLServer{dialect: MySQL, admin: openSQL(t, "mysql", mysqlDSN(loopback(port), ""))}
	initialize := initMySQL
	if o.MariaDB {
		server.dialect, initialize = MariaDB, initMariaDB
	}
	path := initialize(t, args)
	args = append(args, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket="+filepath.Join(dir, "socket"),
		"--skip-name-resolve", "--loose-mysqlx=0", "--init-file="+writeFile(t, dir, "init.sql", mysqlAccount, 0o600))
	server.Process = Start(t, Command{Path: path, Args: append(args, o.Args...), Port: port, Ready: server.admin.PingContext})
	return server
}

// Database returns an empty database.
func (m *MySQLServer) Database(t TB) SQL {
	t.Helper()
	name := createDatabase(t, m.admin, "")
	return SQL{m.dialect, fmt.Sprintf("mysql://decant:%s@%s/%s", Password, m.Addr, name), openSQL(t, "mysql", mysqlDSN(m.Addr, name))}
}

func initMySQL(t TB, args []string) string {
	t.Helper()
	path := findMySQL(t)
	run(t, exec.Command(path, append(args, "--initialize-insecure")...))
	return path
}

func initMariaDB(t TB, args []string) string {
	t.Helper()
	path := Program(t, "mariadbd")
	run(t, exec.Command(Program(t, "mariadb-install-db"), append(args, "--skip-test-db", "--skip-name-resolve")...))
	return path
}

// findMySQL passes over the mysqld that MariaDB installs.
func findMySQL(t TB) string {
	t.Helper()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, "mysqld")
		if version, err := exec.Command(path, "--version").Output(); err == nil && !strings.Contains(string(version), "MariaDB") {
			return path
		}
	}
	Missing(t, "MySQL's mysqld is not on PATH")
	return ""
}

func mysqlDSN(addr, database string) string {
	return fmt.Sprintf("decant:%s@tcp(%s)/%s?parseTime=true&time_zone=%%27%%2B00:00%%27&sql_mode=%%27ANSI_QUOTES,STRICT_ALL_TABLES%%27", Password, addr, database)
}
