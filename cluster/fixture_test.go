package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

// plantedValue is in every document of orders.
const plantedValue = "planted-value"

// fixture is a task queue of its own, with a source and a target in the variables FROM and TO.
type fixture struct {
	*testing.T
	temporal client.Client
	queue    string
	flags    []string
	env      []string
	source   string
	db       testserver.SQL
}

func newFixture(t *testing.T, source string, db testserver.SQL, env ...string) *fixture {
	address := testserver.SharedTemporal(t).Addr
	c, err := client.Dial(client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	queue := rand.Text()
	return &fixture{
		T: t, temporal: c, queue: queue, flags: []string{"--temporal", address, "--task-queue", queue}, source: source, db: db,
		env: slices.Concat(testserver.TemporalEnv, []string{"FROM=" + source, "TO=" + db.Address}, env),
	}
}

func postgres(t *testing.T) testserver.SQL { return testserver.SharedPostgres(t).Database(t) }

// orders returns a collection whose documents have two items each. Every 10,000 make a chunk of about 2 MB.
func orders(t *testing.T, count int) (*mongo.Collection, string) {
	db, address := testserver.SharedMongo(t).Database(t)
	documents := make([]bson.D, count)
	for i := range documents {
		documents[i] = bson.D{
			{Key: "_id", Value: i}, {Key: "email", Value: plantedValue}, {Key: "note", Value: strings.Repeat("n", 100)},
			{Key: "items", Value: bson.A{i, -i}},
		}
	}
	_, err := db.Collection("orders").InsertMany(t.Context(), documents)
	require.NoError(t, err)
	return db.Collection("orders"), address
}

// worker starts one that reads a chunk at a time.
func (f *fixture) worker(env ...string) testserver.Worker {
	return testserver.StartWorker(f, slices.Concat(f.env, env), append([]string{"--readers", "1"}, f.flags...)...)
}

// slowLink returns a setting of FROM by which a chunk takes most of a minute, until the proxy is healed.
func (f *fixture) slowLink() (string, *testserver.Proxy) {
	proxy := testserver.StartProxy(f, testserver.SharedMongo(f).Nodes[0].Addr)
	proxy.Bandwidth(f, testserver.ToClient, 40)
	return "FROM=" + testserver.Via(f, f.source, proxy.Addr), proxy
}

// run is a process of decant.
type run struct {
	*testing.T
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func (f *fixture) start(args ...string) *run {
	r := &run{T: f.T, Cmd: exec.CommandContext(f.Context(), testserver.Binary(f), args...)}
	r.Env, r.Stdout, r.Stderr = append(os.Environ(), f.env...), &r.stdout, &r.stderr
	require.NoError(f, r.Start())
	return r
}

func (f *fixture) locally(command string, args ...string) *run {
	return f.start(append([]string{command, "env:FROM", "env:TO", "--json"}, args...)...)
}

func (f *fixture) onWorkers(command string, args ...string) *run {
	return f.locally(command, slices.Concat(f.flags, args)...)
}

// exits waits for an exit code, and returns all that was printed.
func (r *run) exits(code int) string {
	r.Helper()
	_ = r.Wait()
	output := r.stdout.String() + r.stderr.String()
	require.Equal(r, code, r.ProcessState.ExitCode(), output)
	return output
}

func reportOf[R report.Sync | report.Verify](r *run, code int) (result R) {
	r.Helper()
	r.exits(code)
	require.NoError(r, json.Unmarshal(r.stdout.Bytes(), &result))
	return result
}

// count gives zero for a table that is not there yet.
func (f *fixture) count(query string) (n int) {
	_ = f.db.DB.QueryRow(query).Scan(&n)
	return n
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	testserver.Await(f, what, func(context.Context) error {
		if !done() {
			return errors.New("not yet")
		}
		return nil
	})
}

func (f *fixture) awaitMoreOrders() {
	before := f.count("SELECT count(*) FROM orders")
	f.await("more rows", func() bool { return f.count("SELECT count(*) FROM orders") > before })
}

func (f *fixture) requireMirror(documents int) {
	f.Helper()
	require.Equal(f, documents, f.count("SELECT count(*) FROM orders"))
	require.Equal(f, documents, f.count("SELECT count(DISTINCT _id) FROM orders"))
	require.Equal(f, 2*documents, f.count("SELECT count(*) FROM orders__items"))
	require.True(f, reportOf[report.Verify](f.locally("verify"), 0).Equal)
}

// execution is a workflow of the fixture's runs.
type execution struct {
	open   bool
	events []*history.HistoryEvent
}

func (f *fixture) executions() (found []execution) {
	list, err := f.temporal.ListWorkflow(f.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "TaskQueue STARTS_WITH 'decant-run-'"})
	require.NoError(f, err)
	for _, info := range list.GetExecutions() {
		e := execution{open: info.GetCloseTime() == nil}
		e.events = f.history(info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
		if strings.Contains(fmt.Sprint(e.events[0]), f.queue) {
			found = append(found, e)
		}
	}
	return found
}

func (f *fixture) history(id, runID string) (events []*history.HistoryEvent) {
	for all := f.temporal.GetWorkflowHistory(f.Context(), id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		event, err := all.Next()
		require.NoError(f, err)
		events = append(events, event)
	}
	return events
}

// events returns those of all the fixture's runs.
func (f *fixture) events() (all []*history.HistoryEvent) {
	for _, e := range f.executions() {
		all = append(all, e.events...)
	}
	return all
}

func countEvents(events []*history.HistoryEvent, kind enums.EventType) (n int) {
	for _, event := range events {
		if event.GetEventType() == kind {
			n++
		}
	}
	return n
}

func (f *fixture) awaitNoOpenWorkflow() {
	f.await("the workflows to close", func() bool {
		all := f.executions()
		return len(all) > 0 && !slices.ContainsFunc(all, func(e execution) bool { return e.open })
	})
}
