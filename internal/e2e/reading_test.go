package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/source/mongodb"
	"github.com/decant/decant/target"
)

func openMongo(t tb, address string) *mongodb.Source {
	t.Helper()
	from, err := mongodb.Open(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = from.Close() })
	return from
}

func openFile(t tb, path string) *dump.Source {
	t.Helper()
	from, err := dump.Open(path)
	must(t, err)
	t.Cleanup(func() { _ = from.Close() })
	return from
}

var errCrash = errors.New("crash")

// crashAfter lets so many commits through and fails all others, which leaves what a kill would.
func crashAfter(commits int64) func(int64) error {
	return func(commit int64) error {
		if commit > commits {
			return errCrash
		}
		return nil
	}
}

// paused is a target that calls a function before each commit of documents, with its number from 1.
type paused struct {
	target.Target
	target.Store
	before func(commit int64) error
	// always includes the commits that hold no documents.
	always  bool
	commits atomic.Int64
}

func (p *paused) Open(ctx context.Context, o target.Options) (_ target.Store, err error) {
	p.Store, err = p.Target.Open(ctx, o)
	return p, err
}

func (p *paused) Commit(ctx context.Context, batch target.Batch) (target.Result, error) {
	batch, err := batch.AwaitTurn(ctx) // commits are counted in their order
	if err != nil {
		return target.Result{}, err
	}
	if p.always || slices.ContainsFunc(batch.Writes, func(w target.Write) bool { return len(w.Documents) > 0 }) {
		if err := p.before(p.commits.Add(1)); err != nil {
			return target.Result{}, err
		}
	}
	return p.Store.Commit(ctx, batch)
}

// syncPaused copies with one reader, and calls before ahead of each commit of documents.
func (m mirror) syncPaused(address string, batchBytes int, before func(commit int64) error) (report.Sync, error) {
	to := &paused{Target: m.target(), before: before}
	return decant.Sync(m.t.Context(), openMongo(m.t, address), to, decant.Options{Readers: 1, BatchBytes: batchBytes})
}

// disturbed copies while disturb is called ahead of the third commit, and checks that each document was stored once.
func (m mirror) disturbed(address string, documents []bson.Raw, disturb func() error) {
	m.t.Helper()
	var called atomic.Bool
	result, err := m.syncPaused(address, 32<<10, func(commit int64) error {
		if commit != 3 {
			return nil
		}
		called.Store(true)
		return disturb()
	})
	must(m.t, err)
	equal(m.t, "disturbed", called.Load(), true)
	equal(m.t, "documents read", result.Collections[0].Documents, int64(len(documents)))
	m.holds("c", documents)
}

func withIDs(t tb, ids ...string) []bson.Raw {
	return generate(t, len(ids), func(i int) string { return fmt.Sprintf(`{"_id": %s, "n": %d}`, ids[i], i) })
}

func TestResumeFromTypedID(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ids    []string
		stored int64
	}{
		"second type": {[]string{`"a"`, `"b"`, `{"$oid": "65a000000000000000000001"}`}, 1},
		"above 2^53":  {[]string{`9007199254740992`, `9007199254740993`, `9007199254740994`, `9007199254740995`}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			documents := withIDs(t, c.ids...)
			_, address := seed(t, "c", documents)
			eachTarget(t, func(t *testing.T, m mirror) {
				_, err := m.syncPaused(address, 1, crashAfter(c.stored))
				equal(t, "crashed", errors.Is(err, errCrash), true)
				equal(t, "rows before resuming", m.count("c"), int(c.stored))
				equal(t, "complete", decode[report.Status](t, m.status()).Complete, false)

				equal(t, "documents read", m.sync(address).Collections[0].Documents, int64(len(documents))-c.stored)
				m.holds("c", documents)
			})
		})
	}
}

func (m mirror) status() string { return command(m.t, complete, "status", m.Address, "--json").stdout }

func TestPagesOfOneAcrossIDTypes(t *testing.T) {
	t.Parallel()
	documents := withIDs(t, `7`, `"7"`, `{"k": 7}`, `true`)
	_, address := seed(t, "c", documents)
	eachTarget(t, func(_ *testing.T, m mirror) {
		m.sync(address, "--batch-bytes", "1")
		m.holds("c", documents)
	})
}

// TestStrayIDAmongReaders has a collection that is read whole, and one that is large enough to be split.
func TestStrayIDAmongReaders(t *testing.T) {
	t.Parallel()
	objectIDs := func(n int) []bson.Raw {
		return append(generate(t, n, func(i int) string { return fmt.Sprintf(`{"_id": {"$oid": "%024x"}}`, i) }), withIDs(t, `"lock"`)...)
	}
	db, address := seed(t, "c", objectIDs(1000))
	insert(t, db, "large", objectIDs(40_000))
	eachTarget(t, func(_ *testing.T, m mirror) {
		m.sync(address, "--readers", "8")
		m.holds("c", objectIDs(1000))
		m.want(`SELECT count(*), count(DISTINCT _id), count(n) FROM large`, "40001|40001|1")
	})
}

func TestNaturalKeysAreShared(t *testing.T) {
	t.Parallel()
	const total, readers = 100_000, 4
	server := testserver.StartMongo(t, testserver.MongoOptions{})
	db, address := server.Database(t)
	insert(t, db, "c", generate(t, total, func(i int) string { return fmt.Sprintf(`{"_id": "tenant/europe-west/customers/active/%d"}`, i) }))
	// The server samples unevenly among documents that it has not yet laid out in pages.
	server.Nodes[0].Restart(t)
	from, selection := openMongo(t, address), source.Selection{Collection: source.Collection{Name: "c"}}
	chunks, err := from.Split(t.Context(), selection, readers)
	must(t, err)
	for _, chunk := range chunks {
		share := 0
		must(t, from.Scan(t.Context(), source.Scan{Selection: selection, Chunk: chunk, BatchBytes: 1 << 20}, func(b source.Batch) error {
			share += len(b.Documents)
			return nil
		}))
		if share > total/readers {
			t.Errorf("one of %d chunks has %d documents, more than a reader's share", len(chunks), share)
		}
	}
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(address, "--readers", fmt.Sprint(readers))
		equal(t, "rows", m.count("c"), total)
	})
}

// notes are enough for a reader to be far from the end when the third batch is committed.
func notes(t tb) []bson.Raw {
	return generate(t, 2000, func(i int) string { return fmt.Sprintf(`{"_id": %d, "text": "%s"}`, i, strings.Repeat("x", 500)) })
}

func TestKilledCursor(t *testing.T) {
	t.Parallel()
	documents := notes(t)
	db, address := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.disturbed(address, documents, func() error {
			for {
				if killed, err := killCursor(t.Context(), db); killed || err != nil {
					return err
				}
			}
		})
	})
}

// killCursor kills an idle cursor on the collection c, if there is one.
func killCursor(ctx context.Context, db *mongo.Database) (bool, error) {
	found, err := db.Client().Database("admin").Aggregate(ctx, []bson.M{
		{"$currentOp": bson.M{"idleCursors": true, "allUsers": true}},
		{"$match": bson.M{"type": "idleCursor", "ns": db.Name() + ".c"}},
	})
	if err != nil || !found.Next(ctx) {
		return false, err
	}
	kill := bson.D{{Key: "killCursors", Value: "c"}, {Key: "cursors", Value: bson.A{found.Current.Lookup("cursor", "cursorId")}}}
	var reply struct {
		Killed []int64 `bson:"cursorsKilled"`
	}
	err = db.RunCommand(ctx, kill).Decode(&reply)
	return len(reply.Killed) > 0, err
}

func TestCursorTimesOutBehindLockedTable(t *testing.T) {
	t.Parallel()
	server := testserver.StartMongo(t, testserver.MongoOptions{Parameters: map[string]string{
		"cursorTimeoutMillis": "500", "clientCursorMonitorFrequencySecs": "1", "enableTimeoutOfInactiveSessionCursors": "true",
	}})
	timedOut := func() int64 {
		return server.Admin(t, bson.D{{Key: "serverStatus", Value: 1}}).Lookup("metrics", "cursor", "timedOut").AsInt64()
	}
	db, address := server.Database(t)
	documents := notes(t)
	insert(t, db, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		conn, err := m.DB.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		var holder sync.WaitGroup
		defer holder.Wait()
		before := timedOut()
		m.disturbed(address, documents, func() error {
			_, err := conn.ExecContext(t.Context(), fmt.Sprintf(m.dialect().lock, "c"))
			holder.Go(func() {
				defer func() { _, _ = conn.ExecContext(t.Context(), m.dialect().unlock) }()
				testserver.Await(t, "a cursor to time out", func(context.Context) error {
					if timedOut() == before {
						return errors.New("none has")
					}
					return nil
				})
			})
			return err
		})
	})
}

func TestCutConnections(t *testing.T) {
	t.Parallel()
	documents := notes(t)
	_, address := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		proxies := []*testserver.Proxy{testserver.StartProxy(t, host(t, address))}
		if m.Dialect != testserver.SQLite {
			proxies = append(proxies, testserver.StartProxy(t, host(t, m.Address)))
			m.Address = testserver.Via(t, m.Address, proxies[1].Addr)
		}
		m.disturbed(testserver.Via(t, address, proxies[0].Addr), documents, func() error {
			for _, proxy := range proxies {
				proxy.Cut(t)
			}
			return nil
		})
	})
}

func TestViewsAndTimeSeries(t *testing.T) {
	t.Parallel()
	db, address := seed(t, "c", parse(t, `{"_id": 1, "city": "Lima"}`, `{"_id": 2, "city": "Lima"}`, `{"_id": 3, "city": "Oslo"}`))
	must(t, db.CreateView(t.Context(), "cities", "c", []bson.M{{"$project": bson.M{"_id": 0}}}))
	must(t, db.CreateCollection(t.Context(), "readings", options.CreateCollection().SetTimeSeriesOptions(options.TimeSeries().SetTimeField("at"))))
	insert(t, db, "readings", generate(t, 2, func(i int) string { return fmt.Sprintf(`{"at": {"$date": "2024-01-01T00:00:00Z"}, "level": %d}`, i) }))
	eachTarget(t, func(t *testing.T, m mirror) {
		live := map[string]bool{}
		for _, c := range m.sync(address).Collections {
			live[c.Name] = c.Live
		}
		equal(t, "live", live, map[string]bool{"c": true, "cities": false, "readings": false})
		m.want(`SELECT city FROM cities`, "Lima", "Lima", "Oslo")
		m.want(`SELECT level FROM readings`, "0", "1")
		equal(t, "rows touched by a second sync", touched(m.sync(address)), 0)
	})
}

func TestMistypedCollection(t *testing.T) {
	t.Parallel()
	db, address := seed(t, "users", withIDs(t, "1"))
	insert(t, db, "teams", withIDs(t, "1"))
	eachTarget(t, func(t *testing.T, m mirror) {
		m.run(wrongUsage, address, "--only", "userz").says(t, "userz", "users", "teams")
		m.want(m.dialect().tables)

		m.sync(address, "--only", "users")
		equal(t, "tables", m.tables(), []string{"users"})
		before := m.snapshot()
		m.run(wrongUsage, address, "--only", "userz")
		equal(t, "tables", m.snapshot(), before)
	})
}
