package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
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

// TestCrashAtEveryCommit has documents that overturn what the first ones suggest, so that the crashes also fall
// around the changes of schema and into the second filling.
func TestCrashAtEveryCommit(t *testing.T) {
	t.Parallel()
	documents := append(filler(t), generate(t, 900, func(i int) string {
		return fmt.Sprintf([]string{
			`{"_id": %d, "zip": 501, "SKU": 1, "price": 1, "o": {"17": 1, "18": 1}, "g": {"type": "Point", "coordinates": [1, 2]}}`,
			`{"_id": %d, "zip": "00501", "sku": 2, "price": 0.5, "o": {"a": 1, "b": 1, "c": 1}, "g": {"name": "x"}}`,
		}[min(i/300, 1)], i)
	})...)
	path, options := dumpFile(t, "c", documents), decant.Options{BatchBytes: 60_000}
	eachTarget(t, func(t *testing.T, unbroken mirror) {
		must(t, syncFile(t, path, unbroken.target(), options))
		unbroken.holds("c", documents)
		unbroken.want(`SELECT DISTINCT zip, sku, o_a, g_name FROM c WHERE sku = 2`, "00501|2|1|x")
		want := unbroken.snapshot()
		for n := int64(1); ; n++ {
			m := unbroken.another(t)
			to := &paused{Target: m.target(), always: true, before: crashAfter(n - 1)}
			if err := syncFile(t, path, to, options); !errors.Is(err, errCrash) {
				must(t, err)
				return
			}
			must(t, syncFile(t, path, m.target(), options))
			equal(t, fmt.Sprint("tables after a crash at commit ", n), m.snapshot(), want)
		}
	})
}

func syncFile(t tb, path string, to target.Target, options decant.Options) error {
	_, err := decant.Sync(t.Context(), openFile(t, path), to, options)
	return err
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
