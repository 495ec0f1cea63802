package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/decant/decant/internal/testserver"
)

func TestDefaultTarget(t *testing.T) {
	t.Parallel()
	m := newSQLite(t)
	cmd := exec.Command(testserver.Binary(t), "sync", dumpFile(t, "c", orders(t, 3)))
	cmd.Dir = t.TempDir()
	finish(t, complete, cmd).says(t, "c__items")
	must(t, os.Rename(filepath.Join(cmd.Dir, "decant.db"), m.Address))
	m.holds("c", orders(t, 3))
}

func TestDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	documents := append(orders(t, 20), parse(t, `{"_id": {"$oid": "ffffffffffffffffffffffff"}, "late": [1]}`)...)
	eachTarget(t, func(t *testing.T, m mirror) {
		first, second := dumpFile(t, "c", documents[:20]), dumpFile(t, "c", documents[1:])
		m.run(complete, first, "--dry-run").says(t, "CREATE TABLE", "c__items__options", "20")
		if m.Dialect == testserver.SQLite {
			left, err := os.ReadDir(filepath.Dir(m.Address))
			must(t, err)
			equal(t, "files", len(left), 0)
		}
		m.want(m.dialect().tables)
		equal(t, "rows counted", touched(m.sync(first, "--dry-run")), touched(m.sync(first)))

		before := m.everything()
		m.run(complete, second, "--dry-run").says(t, "c__late")
		equal(t, "tables", m.everything(), before)
	})
}

func TestSchemasAreSeparateTargets(t *testing.T) {
	t.Parallel()
	m := mirror{testserver.SharedPostgres(t).Database(t), t}
	for i, schema := range []string{"shop", `Odd "Name"`} {
		_, address := seed(t, "c", orders(t, i+1))
		m.sync(address, "--schema", schema)
		m.want("SELECT count(*) FROM "+quote(schema)+".c", fmt.Sprint(i+1))
	}
	m.want(m.dialect().tables)
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	source, dir := dumpFile(t, "c", orders(t, 3)), t.TempDir()
	db, closed := filepath.Join(dir, "new.db"), fmt.Sprint("127.0.0.1:", testserver.Port(t))
	for name, c := range map[string]struct {
		code int
		says string
		args []string
	}{
		"no source":      {wrongUsage, "SOURCE", []string{"sync"}},
		"unknown flag":   {wrongUsage, "--dry-rnu", []string{"sync", source, db, "--dry-rnu"}},
		"unknown scheme": {wrongUsage, "postgres://", []string{"sync", source, "oracle://" + closed + "/x"}},
		"unset variable": {wrongUsage, "DECANT_UNSET", []string{"sync", "env:DECANT_UNSET", db}},
		"wrong mapping":  {wrongUsage, "decant.yaml:2", []string{"sync", source, db, "--map", save(t, "decant.yaml", "format: decant/v1\ncolections: {}")}},
		"no such file":   {unavailable, "absent.json", []string{"sync", filepath.Join(dir, "absent.json"), db}},
		"no MongoDB":     {unavailable, closed, []string{"sync", "mongodb://" + closed + "/x?serverSelectionTimeoutMS=200", db}},
		"no PostgreSQL":  {unavailable, closed, []string{"sync", source, "postgres://" + closed + "/x"}},
		"not a database": {unavailable, "notes.db", []string{"sync", source, save(t, "notes.db", strings.Repeat("plain text\n", 100))}},
	} {
		t.Run(name, func(t *testing.T) {
			printed := command(t, c.code, c.args...)
			printed.says(t, c.says)
			equal(t, "standard output", printed.stdout, "")
			left, err := os.ReadDir(dir)
			must(t, err)
			equal(t, "files", len(left), 0)
		})
	}
}

// TestNoPasswordInErrors tries the ways in which an address goes wrong. No part of the password may show.
func TestNoPasswordInErrors(t *testing.T) {
	t.Parallel()
	file, db := dumpFile(t, "c", orders(t, 1)), filepath.Join(t.TempDir(), "new.db")
	mongo, postgres := guardedMongo(t).Nodes[0].Addr, testserver.SharedPostgres(t).Addr
	for _, password := range []string{"hunter2", "hun%ter2", "hun%40ter2", "hun ter2", "hun\x7fter2"} {
		for _, args := range [][]string{
			{"sync", "mongodb://root:" + password + "@" + mongo + "/x", db},
			{"sync", "mongodb://root:" + password + "@" + mongo + "/x?w=-5&maxPoolSize=many", db},
			{"sync", "mongo://root:" + password + "@" + mongo + "/x", db},
			{"sync", "mongodb:/root:" + password + "@" + mongo + "/x", db},
			{"sync", file, "postgres://postgres:" + password + "@" + postgres + "/postgres"},
			{"sync", file, "postgres://postgres:" + password + "@" + postgres + "/postgres?sslmode=odd"},
			{"sync", file, "postgres://postgres@" + postgres + "/postgres?connect_timeout=soon&password=" + password},
			{"sync", "postgres://postgres:" + password + "@" + postgres + "/postgres", file},
			{"sync", file, db, "postgres://postgres:" + password + "@" + postgres + "/postgres"},
			{"postgres://postgres:" + password + "@" + postgres + "/postgres"},
		} {
			printed, err := exec.Command(testserver.Binary(t), args...).CombinedOutput()
			if err == nil || strings.Contains(string(printed), "ter2") {
				t.Errorf("%q ended with %v and printed:\n%s", args, err, printed)
			}
		}
	}
}
