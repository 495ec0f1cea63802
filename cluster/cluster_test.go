package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.temporal.io/api/enums/v1"
	"google.golang.org/protobuf/proto"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

// smallBatches makes a worker on a slow link commit often, and plans a chunk for every 10,000 documents.
var smallBatches = []string{"--batch-bytes", "20000", "--readers", "3"}

func TestOneWorkerKilledAndOnePaused(t *testing.T) {
	t.Parallel()
	const documents = 40_000
	_, source := orders(t, documents)
	f := newFixture(t, source, postgres(t))
	slow, link := f.slowLink()
	killed, paused := f.worker(slow), f.worker(slow)
	sync := f.onWorkers("sync", append(smallBatches, "--worker-timeout", "4s")...)
	chunkOf := func(w testserver.Worker) string {
		w.AwaitLog(t, "began")
		return regexp.MustCompile(`chunk \d+ of \S+`).FindString(w.Log())
	}
	killedChunk, pausedChunk := chunkOf(killed), chunkOf(paused)
	f.await("both to commit", func() bool {
		return f.count("SELECT count(*) FROM _decant_state WHERE version > 1 AND name LIKE 'scan/%/chunk/%'") >= 2
	})

	killed.Kill(t)
	f.pauseBetweenCommits(paused)
	f.await("both chunks to be offered again", func() bool { return countEvents(f.events(), enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED) >= 4+2 })
	survivor := f.worker()
	survivor.AwaitLog(t, killedChunk+" done")
	survivor.AwaitLog(t, pausedChunk+" done")
	link.Heal()
	paused.Signal(t, syscall.SIGCONT)
	paused.AwaitLog(t, pausedChunk+" ended early")

	result := reportOf[report.Sync](sync, 0)
	require.EqualValues(t, documents, result.Collections[0].Documents)
	f.requireMirror(documents)
	require.True(t, reportOf[report.Verify](f.onWorkers("verify"), 0).Equal)
}

// With so long a timeout, nothing but the checkpoint tells the worker that its chunk was done without it.
func TestAWorkerThatWakesCannotCommit(t *testing.T) {
	t.Parallel()
	const documents = 20_000
	_, source := orders(t, documents)
	f := newFixture(t, source, postgres(t))
	slow, _ := f.slowLink()
	worker := f.worker(slow)
	sync := f.onWorkers("sync", append(smallBatches, "--worker-timeout", "1h")...)
	f.awaitMoreOrders()
	f.pauseBetweenCommits(worker)
	require.NoError(t, sync.Process.Kill())
	f.locally("sync").exits(0)

	worker.Signal(t, syscall.SIGCONT)
	worker.AwaitLog(t, target.ErrConflict.Error())
	f.requireMirror(documents)
}

// pauseBetweenCommits spares the test the 45 seconds after which the target ends a stalled transaction.
func (f *fixture) pauseBetweenCommits(w testserver.Worker) {
	f.await("a pause outside a transaction", func() bool {
		w.Signal(f, syscall.SIGCONT)
		w.Signal(f, syscall.SIGSTOP)
		return f.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL`) == 0
	})
}

func TestHistoryHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const maskKey, wrongPassword = "planted-mask-key-0123456789abcdef", "planted-wrong-password"
	_, source := orders(t, 100)
	f := newFixture(t, source, postgres(t), "DECANT_MASK_KEY="+maskKey)
	require.Contains(t, f.db.Address, testserver.Password)
	masks := filepath.Join(t.TempDir(), "decant.yaml")
	require.NoError(t, os.WriteFile(masks, []byte("format: decant/v1\ncollections: {orders: {mask: {email: hash}}}\n"), 0o600))

	// The first worker's failure is stored too.
	broken := f.worker("TO=postgres://postgres:" + wrongPassword + "@127.0.0.1:port/db")
	require.Contains(t, f.onWorkers("sync", "--map", masks).exits(2), "on the worker")
	broken.Stop(t)
	worker := f.worker()
	f.onWorkers("sync", "--map", masks).exits(0)
	f.onWorkers("verify").exits(0)
	require.Equal(t, 100, f.count("SELECT count(*) FROM orders WHERE email <> '"+plantedValue+"'"))

	f.await("a scan and a page of each run", func() bool { return len(f.executions()) == 6 })
	var stored bytes.Buffer
	for _, event := range f.events() {
		data, err := proto.Marshal(event)
		require.NoError(t, err)
		stored.Write(data)
	}
	for _, expected := range []string{`"collection":"orders"`, "address is not valid"} {
		require.Contains(t, stored.String(), expected, "the search must see payloads and failures")
	}
	for _, secret := range []string{testserver.Password, wrongPassword, maskKey, plantedValue} {
		require.NotContains(t, stored.String()+broken.Log()+worker.Log(), secret)
	}
}

func TestARunMovesBetweenOneProcessAndWorkers(t *testing.T) {
	t.Parallel()
	const documents = 30_000
	_, source := orders(t, documents)
	f := newFixture(t, source, postgres(t))
	slow, link := f.slowLink()
	f.env = append(f.env, slow)
	interrupt := func(r *run) report.Collection {
		f.awaitMoreOrders()
		require.NoError(t, r.Process.Signal(os.Interrupt))
		return reportOf[report.Sync](r, 1).Collections[0]
	}
	interrupt(f.locally("sync", smallBatches...))
	worker := f.worker()
	require.True(t, interrupt(f.onWorkers("sync", smallBatches...)).Resumed)
	worker.AwaitLog(t, "ended early")
	f.awaitNoOpenWorkflow()

	link.Heal()
	before := f.count("SELECT count(*) FROM orders")
	last := reportOf[report.Sync](f.locally("sync"), 0).Collections[0]
	require.EqualValues(t, documents-before, last.Documents)
	f.requireMirror(documents)
}

func TestWorkersStopWhenTheCallerIsKilled(t *testing.T) {
	t.Parallel()
	const documents = 20_000
	_, source := orders(t, documents)
	f := newFixture(t, source, postgres(t))
	slow, _ := f.slowLink()
	worker := f.worker(slow)
	sync := f.onWorkers("sync", append(smallBatches, "--worker-timeout", "5s")...)
	f.awaitMoreOrders()
	require.NoError(t, sync.Process.Kill())

	// The worker has yet to notice, and must not add to the tables that this empties.
	f.locally("sync", "--restart").exits(0)
	f.awaitNoOpenWorkflow()
	f.requireMirror(documents)
	require.NotContains(t, worker.Log(), "done")
}

func TestAStoppedWorkerHandsItsChunkBack(t *testing.T) {
	t.Parallel()
	const documents = 20_000
	_, source := orders(t, documents)
	f := newFixture(t, source, postgres(t))
	slow, _ := f.slowLink()
	stopped := f.worker(slow)
	sync := f.onWorkers("sync", append(smallBatches, "--worker-timeout", "1h")...)
	f.awaitMoreOrders()
	stopped.Stop(t)
	f.worker()
	sync.exits(0)
	f.requireMirror(documents)
}

func TestTheReportIsThatOfALocalRun(t *testing.T) {
	t.Parallel()
	const documents = 20_000
	collection, source := orders(t, documents)
	_, err := collection.UpdateByID(t.Context(), documents-1, bson.M{"$set": bson.M{"late": 1.5}})
	require.NoError(t, err)
	mysql := testserver.SharedMySQL(t)
	local := reportOf[report.Sync](newFixture(t, source, mysql.Database(t)).locally("sync"), 0)
	f := newFixture(t, source, mysql.Database(t))
	f.worker()
	f.worker()
	require.Equal(t, local.Collections, reportOf[report.Sync](f.onWorkers("sync", "--readers", "3"), 0).Collections)

	f.db.Exec(t, "DELETE FROM orders WHERE _id = 5", "UPDATE orders SET note = 'x' WHERE _id = 15000")
	differences := reportOf[report.Verify](f.onWorkers("verify", "--readers", "3"), 3).Collections
	require.Len(t, differences[0].Differences, 2)
	require.Equal(t, reportOf[report.Verify](f.locally("verify"), 3).Collections, differences)
	f.onWorkers("verify", "--repair").exits(0)
	f.requireMirror(documents)
}

func TestFollowGoesOnWithoutWorkers(t *testing.T) {
	t.Parallel()
	collection, source := orders(t, 10)
	f := newFixture(t, source, postgres(t))
	follow := f.onWorkers("sync", "--follow")
	f.await("a scan that waits for a worker", func() bool { return len(f.executions()) > 0 })
	worker := f.worker()
	worker.AwaitLog(t, "done")
	worker.Stop(t)

	_, err := collection.DeleteOne(t.Context(), bson.M{"_id": 3})
	require.NoError(t, err)
	f.await("the delete", func() bool { return f.count("SELECT count(*) FROM orders") == 9 })
	require.NoError(t, follow.Process.Signal(os.Interrupt))
	_ = follow.Wait()
	require.Contains(t, follow.stderr.String(), "No worker is on the task queue")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	_, source := orders(t, 1)
	f := newFixture(t, source, postgres(t))
	file := filepath.Join(t.TempDir(), "orders.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"_id": 1}`), 0o600))
	for _, c := range []struct{ args, want string }{
		{file + " env:TO", "the source is a local file"},
		{"rtdb+file:" + file + " env:TO", "the source is a local file"},
		{"env:FROM", "cannot write to a local file"},
		{"env:FROM " + file + ".db", "cannot write to a local file"},
		{"env:FROM ingitdb://" + file + ".d", "cannot write to a local file"},
		{"env:FROM " + f.db.Address, "write env:NAME"},
		{"env:FROM postgres://127.0.0.1/db?password=abc", "write env:NAME"},
		{"mongodb://me:x@127.0.0.1/db env:TO", "write env:NAME"},
		{"env:FROM env:TO --dry-run", "leave out --temporal"},
		{"env:FROM env:TO --worker-timeout 0", "at least 1s"},
	} {
		output := f.start(append(strings.Fields("sync "+c.args), f.flags...)...).exits(2)
		require.Contains(t, output, c.want, c.args)
		require.NotContains(t, output, testserver.Password)
	}
	require.Contains(t, f.locally("sync", "--task-queue", "q").exits(2), "needs a run with --temporal")

	f.worker("TO=")
	require.Contains(t, f.onWorkers("sync").exits(2), "TO is empty or not set")
	f.env = append(f.env, "TEMPORAL_NAMESPACE=missing")
	require.Contains(t, f.onWorkers("sync").exits(4), "TEMPORAL_NAMESPACE")
}
