package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"github.com/stretchr/testify/require"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/internal/testserver/emulator"
	"github.com/decant/decant/report"
)

func TestAFirestoreBudgetHoldsAcrossWorkers(t *testing.T) {
	t.Parallel()
	const each, budget = 100, 150
	documents := map[string]firetest.Fields{}
	for i := range each {
		for _, collection := range []string{"a", "b", "c"} {
			documents[fmt.Sprintf("%s/%03d", collection, i)] = firetest.Fields{"n": i}
		}
	}
	database := firetest.New(t, documents)
	f := newFixture(t, database.Address, postgres(t), "FIRESTORE_EMULATOR_HOST="+database.Host)
	for range 3 {
		f.worker()
	}
	const rows = "SELECT (SELECT count(*) FROM a) + (SELECT count(*) FROM b) + (SELECT count(*) FROM c)"
	args := []string{"--only", "a,b,c", "--page-size", "20", "--snapshot", "--max-reads"}

	first := reportOf[report.Sync](f.onWorkers("sync", append(args, fmt.Sprint(budget))...), 3)
	copied := f.count(rows)
	require.Contains(t, first.Stopped, "budget")
	require.EqualValues(t, budget, first.Reads)
	require.Greater(t, copied, each)
	require.LessOrEqual(t, copied, budget)

	second := reportOf[report.Sync](f.onWorkers("sync", append(args, "0")...), 0)
	require.Equal(t, 3*each, f.count(rows))
	require.InDelta(t, 3*each-copied, second.Reads, 20, "no document is paid for twice")
	f.onWorkers("verify").exits(0)
}

func TestAWorkerFindsAFirestoreCollection(t *testing.T) {
	t.Parallel()
	documents := map[string]firetest.Fields{"teams/z/projects/missing/events/1": {"n": 1}}
	for i := range 200 {
		documents[fmt.Sprintf("teams/a/events/%03d", i)] = firetest.Fields{"n": i}
	}
	database := firetest.New(t, documents)
	f := newFixture(t, database.Address, postgres(t), "FIRESTORE_EMULATOR_HOST="+database.Host)
	worker := f.worker()
	result := reportOf[report.Sync](f.onWorkers("sync"), 0)
	require.Contains(t, worker.Log(), "came to light")
	require.Equal(t, "teams/projects/events", result.Collections[len(result.Collections)-1].Name)
	f.locally("verify").exits(0)
}

func TestBigtableOptionsReachWorkers(t *testing.T) {
	t.Parallel()
	server := emulator.StartBigtable(t)
	server.Create(t, adminpb.Table_MILLIS, "events")
	cell := func(rowKey string, age time.Duration) bigtablemap.Cell {
		return bigtablemap.Cell{RowKey: rowKey, Family: "events", Qualifier: "u", Value: []byte("ada"), Time: time.Now().Add(-age).Truncate(time.Second)}
	}
	server.Put(t, cell("a1", time.Hour), cell("a2", 48*time.Hour), cell("b1", time.Hour))
	names := filepath.Join(t.TempDir(), "mapping.json")
	require.NoError(t, os.WriteFile(names, []byte(`{"raws": {"u": "visitor"}}`), 0o600))

	f := newFixture(t, emulator.Address, postgres(t), "BIGTABLE_EMULATOR_HOST="+server.Host)
	worker := f.worker()
	f.onWorkers("sync", "--bigtable-mapping", names, "--prefix", "a", "--since", "24h").exits(0)
	worker.AwaitLog(t, "done")
	require.Equal(t, 1, f.count("SELECT count(*) FROM events"))
	require.Equal(t, 1, f.count("SELECT count(*) FROM events WHERE row_key = 'a1' AND visitor = 'ada'"))
}

func TestRealtimeDatabaseIntoASchema(t *testing.T) {
	t.Parallel()
	server := testserver.StartRTDB(t, `{"rooms": {"lobby": {"title": "Lobby"}, "attic": {"title": "Attic"}}}`, testserver.RTDBOptions{})
	f := newFixture(t, "rtdb://"+testserver.RTDBName, postgres(t), server.Env())
	worker := f.worker()
	f.onWorkers("sync", "--schema", "chat").exits(0)
	worker.AwaitLog(t, "done")
	require.Equal(t, 2, f.count("SELECT count(title) FROM chat.rooms"))
	f.onWorkers("verify", "--schema", "chat").exits(0)
}
