package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target"
)

// guardedMongo is a replica set that asks for a login.
var guardedMongo = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{Members: 1, Auth: true})
})

func parseURL(t tb, address string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	return parsed
}

func host(t tb, address string) string { return parseURL(t, address).Host }

func withLogin(t tb, address, user, password string) string {
	parsed := parseURL(t, address)
	parsed.User = url.UserPassword(user, password)
	return parsed.String()
}

func TestReadOnlyCredentialsAreEnough(t *testing.T) {
	t.Parallel()
	server := guardedMongo(t)
	db, address := server.Database(t)
	documents := orders(t, 50)
	insert(t, db, "c", documents)
	server.Admin(t, bson.D{
		{Key: "createUser", Value: db.Name()}, {Key: "pwd", Value: testserver.Password},
		{Key: "roles", Value: []bson.M{{"role": "read", "db": db.Name()}}},
	})
	reader := withLogin(t, address, db.Name(), testserver.Password)
	eachTarget(t, func(t *testing.T, m mirror) {
		equal(t, "live", m.sync(reader).Collections[0].Live, true)
		m.holds("c", documents)
		command(t, complete, "verify", reader, m.Address)
		equal(t, "rows touched under another login", touched(m.sync(address)), 0)
		equal(t, "a password is stored", strings.Contains(fmt.Sprint(m.everything()), testserver.Password), false)
	})
}

func TestWhatAMappingLeavesOutIsCounted(t *testing.T) {
	t.Parallel()
	source := dumpFile(t, "c", parse(t, `{"_id": 1, "n": 1, "other": "private"}`, `{"_id": 2, "n": 1.5, "other": "private"}`))
	mapping := save(t, "decant.yaml", "format: decant/v1\ncollections: {c: {columns: {n: bigint}}}")
	eachTarget(t, func(t *testing.T, m mirror) {
		table := m.sync(source, "--map", mapping).Collections[0].Tables[0]
		equal(t, "misfits", table.Misfits, map[string]int64{"n": 1})
		equal(t, "ignored", table.Ignored, map[string]int64{"other": 2})
		m.wantExtra(2, `{"n": {"$numberDouble": "1.5"}}`)
		equal(t, "an unnamed field is stored", strings.Contains(fmt.Sprint(m.everything()), "private"), false)
	})
}

func TestSecondSyncIsRefused(t *testing.T) {
	t.Parallel()
	source := dumpFile(t, "c", orders(t, 5))
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(source)
		running, err := m.target().Open(t.Context(), target.Options{Mode: target.Sync})
		must(t, err)
		m.run(failed, source).says(t, "another sync")
		m.status()
		command(t, complete, "verify", source, m.Address)
		must(t, running.Close())
		m.sync(source)
	})
}

func TestForeignTableNeedsConsent(t *testing.T) {
	t.Parallel()
	source := dumpFile(t, "c", parse(t, `{"_id": 1, "n": 5}`))
	eachTarget(t, func(t *testing.T, m mirror) {
		m.Exec(t, `CREATE TABLE c (_id bigint PRIMARY KEY, n bigint, mine text)`, `INSERT INTO c VALUES (99, 0, 'by hand')`)
		before := m.snapshot()
		m.run(wrongUsage, source).says(t, "--adopt")
		equal(t, "tables", m.snapshot(), before)

		m.sync(source, "--adopt")
		m.sync(source)
		m.want(`SELECT _id, n, mine FROM c`, "1|5|NULL", "99|0|by hand")
	})
}

func TestAnotherSourceNeedsConsent(t *testing.T) {
	t.Parallel()
	_, first := seed(t, "c", withIDs(t, "1", "2"))
	_, second := seed(t, "c", withIDs(t, "2", "3"))
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(first)
		m.sync(strings.Replace(first, "127.0.0.1", "localhost", 1))
		m.run(wrongUsage, second).says(t, "--new-source")
		m.want(`SELECT _id FROM c`, "1", "2")
		m.sync(second, "--new-source")
		m.holds("c", withIDs(t, "2", "3"))
	})
}

func TestMissingCollectionKeepsItsRows(t *testing.T) {
	t.Parallel()
	eachTarget(t, func(t *testing.T, m mirror) {
		db, address := seed(t, "c", orders(t, 3))
		insert(t, db, "other", orders(t, 1))
		m.sync(address)
		must(t, db.Collection("c").Drop(t.Context()))
		m.sync(address)
		m.holds("c", orders(t, 3))
	})
}

func TestDroppingAColumnNeedsConsent(t *testing.T) {
	t.Parallel()
	source := dumpFile(t, "c", parse(t, `{"_id": 1, "a": 1, "b": 2}`))
	narrower := save(t, "decant.yaml", "format: decant/v1\ncollections: {c: {columns: {a: bigint}}}")
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(source)
		m.run(wrongUsage, source, "--map", narrower).says(t, "--allow-drop")
		m.want(`SELECT a, b FROM c`, "1|2")
		m.sync(source, "--map", narrower, "--allow-drop")
		m.sync(source)
		equal(t, "columns", m.columnNames("c"), []string{"_extra", "_id", "a"})
	})
}

// peak returns the memory that a run of decant needs, in megabytes.
func peak(t tb, args ...string) int64 {
	t.Helper()
	var printed strings.Builder
	cmd := exec.Command(testserver.Binary(t), args...)
	cmd.Stderr = &printed
	usage, err := testserver.Measure(t, cmd)
	if err != nil {
		t.Fatalf("%v\n%s", err, &printed)
	}
	return usage.Peak / 1e6
}

func wantBelow(t *testing.T, what string, megabytes, limit int64) {
	t.Helper()
	if t.Logf("%s took %d MB", what, megabytes); megabytes >= limit {
		t.Errorf("that is not under %d MB", limit)
	}
}

func TestMemoryIsBoundedForALargeFile(t *testing.T) {
	t.Parallel()
	const count = 200_000
	path := filepath.Join(testserver.Dir(t), "c.bson")
	file, err := os.Create(path)
	must(t, err)
	out, text := bufio.NewWriter(file), strings.Repeat("x", 900)
	for i := range count {
		_, _ = out.Write(marshal(t, bson.D{{Key: "_id", Value: i}, {Key: "text", Value: text}})) // Flush reports it
	}
	must(t, errors.Join(out.Flush(), file.Close()))
	eachTarget(t, func(t *testing.T, m mirror) {
		wantBelow(t, "a copy of 185 MB", peak(t, "sync", path, m.Address), 150)
		wantBelow(t, "a second sync", peak(t, "sync", path, m.Address), 150)
		equal(t, "rows", m.count("c"), count)
	})
}

func TestMemoryIsBoundedForLargeDocuments(t *testing.T) {
	t.Parallel()
	db, address := testserver.StartMongo(t, testserver.MongoOptions{CacheGB: 1}).Database(t)
	body := strings.Repeat("01234567", 1<<20)
	for i := range 40 {
		insert(t, db, "c", []bson.Raw{marshal(t, bson.D{{Key: "_id", Value: i}, {Key: "body", Value: body}})})
	}
	wantBelow(t, "inference on 335 MB", peak(t, "infer", address), 250)
	eachTarget(t, func(t *testing.T, m mirror) {
		wantBelow(t, "a copy of 335 MB", peak(t, "sync", address, m.Address), 250)
		m.want(`SELECT count(*), min(length(body)) FROM c`, fmt.Sprint("40|", len(body)))
	})
}
