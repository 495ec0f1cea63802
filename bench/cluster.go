package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/decant/decant/internal/testserver"
)

func init() {
	register("cluster/one-worker/mongodb-postgres", oneWorker)
	register("cluster/capped-links/mongodb-postgres", cappedLinks)
}

// linkRate, in bytes a second, is slow enough that four workers leave two cores partly idle.
const linkRate = 4 * megabyte

func oneWorker(b *bench) {
	large := flat
	large.count = 3_000_000
	from := fromMongo(b, large)
	s := b.measure(b.onWorkers(from, 1, func() string { return from.address }), b.firstCopy(from, toPostgres))
	b.report(within(s[0], "a local run", s[1], 1.25))
	reportRates(b, large, s[0], s[1])
}

func cappedLinks(b *bench) {
	from := fromMongo(b, flat)
	link := func() string {
		return testserver.Via(b, from.address, testserver.StartLink(b, mongoServer(b).Nodes[0].Addr, linkRate))
	}
	s := b.measure(b.onWorkers(from, 4, link), b.onWorkers(from, 1, link))
	b.report(faster(s[0], "one worker, at "+megabytes(linkRate)+"/s each", s[1], 3.2))
}

// onWorkers is a first copy by workers that are already running, each with the source's address that link gives.
// It reports the wall time alone, since the cost is spread over processes.
func (b *bench) onWorkers(from origin, workers int, link func() string) contender {
	server := testserver.SharedTemporal(b)
	return func() sample {
		db := toPostgres.fresh(b)
		flags := []string{"--temporal", server.Addr, "--task-queue", rand.Text()}
		for _, setting := range append([]string{"BENCH_FROM=" + from.address, "BENCH_TO=" + db.Address}, testserver.TemporalEnv...) {
			name, value, _ := strings.Cut(setting, "=")
			b.must(os.Setenv(name, value))
		}
		for range workers {
			testserver.StartWorker(b, []string{"BENCH_FROM=" + link()}, flags...)
		}
		usage := b.sync(from.documents, append([]string{"env:BENCH_FROM", "env:BENCH_TO"}, flags...)...)
		b.wantRows(db, flat.name, from.documents)
		return sample{Wall: usage.Wall}
	}
}

// reportRates gives what the sizing estimate in docs/cluster.md starts from.
func reportRates(b *bench, w workload, onWorker, local sample) {
	db, _ := w.database(b)
	var stats struct {
		DataSize float64 `bson:"dataSize"`
	}
	b.must(db.RunCommand(b.ctx, map[string]int{"dbStats": 1}).Decode(&stats))
	rate := func(over time.Duration) string {
		return fmt.Sprintf("%.0f MB/s", stats.DataSize/megabyte/over.Seconds())
	}
	b.report(result{part: "rate", got: rate(onWorker.Wall), against: megabytes(int64(stats.DataSize)) + " of BSON, by wall time"})
	b.report(result{part: "core", got: rate(local.CPU), against: "the same, by a local run's CPU time"})
}
