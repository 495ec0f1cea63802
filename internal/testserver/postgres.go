package testserver

import (
	"database/sql"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// PostgresOptions describe a PostgreSQL server.
type PostgresOptions struct {
	// Durable keeps fsync on, as benchmarks must.
	Durable bool
	// Settings are configuration parameters.
	Settings map[string]string
}

// Postgres is a running PostgreSQL server. Its superuser is postgres, with Password.
type Postgres struct {
	*Process
	admin *sql.DB
}

// SharedPostgres returns the test binary's PostgreSQL server.
var SharedPostgres = Shared(func(t TB) *Postgres { return StartPostgres(t, PostgresOptions{}) })

// StartPostgres starts a server.
func StartPostgres(t TB, o PostgresOptions) *Postgres {
	t.Helper()
	port := Port(t)
	settings := map[string]string{"listen_addresses": "127.0.0.1", "port": strconv.Itoa(port), "unix_socket_directories": ""}
	if !o.Durable {
		maps.Copy(settings, map[string]string{"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB", "max_connections": "200"})
	}
	maps.Copy(settings, o.Settings)
	args := []string{"-D", initPostgres(t)}
	for name, value := range settings {
		args = append(args, "-c", name+"="+value)
	}
	admin := openSQL(t, "pgx", postgresURL(loopback(port), "postgres"))
	return &Postgres{admin: admin, Process: Start(t, Command{
		Path: PostgresProgram(t, "postgres"), Args: args, Port: port, Ready: admin.PingContext,
		Unprivileged: true, StopSignal: syscall.SIGINT, KillSignal: syscall.SIGQUIT,
	})}
}

// Database returns an empty database.
func (p *Postgres) Database(t TB) SQL {
	t.Helper()
	address := postgresURL(p.Addr, createDatabase(t, p.admin, " WITH (FORCE)"))
	// A cached statement would fail once decant has added a column.
	return SQL{PostgreSQL, address, openSQL(t, "pgx", address+"&default_query_exec_mode=describe_exec")}
}

// StartPgBouncer starts a pooler for all the server's databases, in the mode "session" or "transaction".
// Via turns the address of a database into one that leads through it.
func (p *Postgres) StartPgBouncer(t TB, mode string) *Process {
	t.Helper()
	path, dir, port := Program(t, "pgbouncer"), unprivilegedDir(t), Port(t)
	users := writeFile(t, dir, "users", fmt.Sprintf("%q %q\n", "postgres", Password), 0o644)
	config := writeFile(t, dir, "pgbouncer.ini", fmt.Sprintf(pgBouncerConfig, p.command.Port, port, users, mode), 0o644)
	return Start(t, Command{Path: path, Args: []string{config}, Port: port, Unprivileged: true})
}

const pgBouncerConfig = `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = %s
`

// PostgresProgram returns the path of one of PostgreSQL's programs, which Debian keeps off PATH.
func PostgresProgram(t TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/" + name)
	if len(paths) == 0 {
		Missing(t, "PostgreSQL's "+name+" is not on PATH")
	}
	return paths[len(paths)-1]
}

func initPostgres(t TB) string {
	t.Helper()
	dir := unprivilegedDir(t)
	data := filepath.Join(dir, "data")
	cmd := exec.Command(PostgresProgram(t, "initdb"), "--pgdata", data, "--no-sync", "--no-locale", "--encoding=UTF8",
		"--username=postgres", "--auth=scram-sha-256", "--pwfile", writeFile(t, dir, "password", Password, 0o644))
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: nobody()}
	run(t, cmd)
	return data
}

func postgresURL(addr, database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", Password, addr, database)
}
