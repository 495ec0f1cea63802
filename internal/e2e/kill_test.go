package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

func TestKillAtRandomMoments(t *testing.T) {
	t.Parallel()
	documents := append(orders(t, 1200), parse(t, `{"_id": {"$oid": "ffffffffffffffffffffffff"}, "late": [1]}`)...)
	_, live := seed(t, "c", documents)
	for name, source := range map[string]string{"mongodb": live, "file": dumpFile(t, "c", documents)} {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, unbroken mirror) {
				start := time.Now()
				unbroken.sync(source, smallBatches...)
				span, want := time.Since(start)/2, unbroken.snapshot()
				for kills, resumed := 0, false; kills < 20 || !resumed; {
					m := unbroken.another(t)
					n, midway := m.syncKilled(source, span, len(documents))
					kills, resumed = kills+n, resumed || midway
					equal(t, "tables", m.snapshot(), want)
				}
			})
		})
	}
}

var smallBatches = []string{"--batch-bytes", "16384"}

// syncKilled kills and reruns a copy of orders until it ends. After each kill, no row may be gone and
// no document may be there in part; the last run may read only what was left.
func (m mirror) syncKilled(source string, span time.Duration, total int) (kills int, midway bool) {
	stored := 0
	printed := testserver.RunKilled(m.t, span, func() {
		if kills++; !slices.Contains(m.tables(), "c__tags") {
			return
		}
		m.want(`SELECT (SELECT count(*) FROM c__tags) - 2 * (SELECT count(placed_at) FROM c)`, "0")
		now := m.count("c")
		if now < stored {
			m.t.Fatalf("a rerun went back from %d rows to %d", stored, now)
		}
		stored, midway = now, midway || now > 0 && now < total
	}, append([]string{"sync", source, m.Address, "--json"}, smallBatches...)...)

	if last := decode[report.Sync](m.t, string(printed)).Collections[0]; last.Action == report.Copied && last.Documents > int64(total-stored) {
		m.t.Fatalf("with %d of %d documents stored, the last run read %d", stored, total, last.Documents)
	}
	return kills, midway
}

func TestKillWhileReconciling(t *testing.T) {
	t.Parallel()
	version := func(n int) []bson.Raw {
		return generate(t, 1000, func(i int) string { return fmt.Sprintf(`{"_id": %d, "n": %d, "lines": [%[2]d, %[2]d]}`, i+100*n, n) })
	}
	eachTarget(t, func(t *testing.T, m mirror) {
		start := time.Now()
		m.sync(dumpFile(t, "c", version(0)), "--batch-bytes", "4096")
		span := time.Since(start)
		for n, kills := 1, 0; kills < 20; n++ {
			documents := version(n)
			testserver.RunKilled(t, span, func() {
				kills++
				m.want(`SELECT count(*) FROM c JOIN c__lines ON _doc_id = _id WHERE n <> value`, "0")
			}, "sync", dumpFile(t, "c", documents), m.Address, "--batch-bytes", "4096")
			m.holds("c", documents)
		}
	})
}

func TestInterruptStopsCleanly(t *testing.T) {
	t.Parallel()
	documents := notes(t)
	_, address := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		proxy := testserver.StartProxy(t, host(t, address))
		proxy.Latency(t, 20*time.Millisecond)
		cmd := exec.CommandContext(t.Context(), testserver.Binary(t), "sync", testserver.Via(t, address, proxy.Addr), m.Address, "--batch-bytes", "1")
		must(t, cmd.Start())
		m.awaitRows("c")
		must(t, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); err == nil || !cmd.ProcessState.Exited() {
			t.Fatalf("an interrupted copy ended with %v", cmd.ProcessState)
		}
		equal(t, "outcome", decode[report.Status](t, m.status()).Runs[0].Outcome, report.Interrupted)
		equal(t, "resumed", m.sync(address).Collections[0].Resumed, true)
		m.holds("c", documents)
	})
}
