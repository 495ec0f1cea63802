package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/target"
)

// filed is a mirror of the file c.json.
type filed struct {
	*mirror
	path string
}

func newFiled(t *testing.T, db testserver.SQL) *filed {
	return &filed{&mirror{T: t, sql: db, to: targetAt(db.Dialect, db.Address)}, filepath.Join(t.TempDir(), "c.json")}
}

func eachFile(t *testing.T, test func(f *filed)) {
	t.Helper()
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) { test(newFiled(t, db)) })
}

func (f *filed) write(lines ...string) {
	f.Helper()
	require.NoError(f, os.WriteFile(f.path, []byte(strings.Join(lines, "\n")), 0o600))
	from, err := dump.Open(f.path)
	require.NoError(f, err)
	f.from = from
}

func TestResyncWritesOnlyDifferences(t *testing.T) {
	eachFile(t, func(f *filed) {
		f.write(numbered(10)...)
		require.Equal(f, []string{"c copied"}, actions(f.sync(options{})))
		same := f.sync(options{})
		require.Equal(f, []string{"c reconciled"}, actions(same))
		require.Zero(f, rowsTouched(same))

		f.write(append(numbered(8), `{"_id": 8, "v": 1}`, `{"_id": 20, "v": 2}`)...)
		changed := f.sync(options{})
		require.True(f, changed.Complete)
		require.Equal(f, []string{"9"}, changed.Collections[0].StaleKeys)
		require.EqualValues(f, 2, changed.Collections[0].Tables[0].Rows)
		f.expect(`SELECT _id, v FROM c WHERE _id > 6`, "7|0", "8|1", "20|2")
	})
}

func TestDryRunCountsAndWritesNothing(t *testing.T) {
	eachFile(t, func(f *filed) {
		f.write(numbered(4)...)
		first := f.sync(options{DryRun: true})
		require.EqualValues(f, 4, rowsTouched(first))
		require.NotEmpty(f, first.Collections[0].Statements)
		require.Empty(f, f.everything())

		f.sync(options{})
		before := f.everything()
		f.write(numbered(3)...)
		require.EqualValues(f, 1, f.sync(options{DryRun: true}).Collections[0].Stale)
		require.Equal(f, before, f.everything())
	})
}

func TestRemovingNeedsConsent(t *testing.T) {
	eachFile(t, func(f *filed) {
		f.write(numbered(10)...)
		f.sync(options{})
		f.write(numbered(4)...)
		_, err := f.trySync(options{})
		require.ErrorIs(f, err, fault.ErrUsage)
		require.ErrorContains(f, err, "--prune")
		_, err = decant.Verify(f.Context(), f.from, f.to, options{Repair: true})
		require.ErrorContains(f, err, "--prune")

		listed := f.sync(options{KeepStale: true}).Collections[0]
		require.Equal(f, []string{"4", "5", "6", "7", "8", "9"}, listed.StaleKeys)
		require.False(f, listed.Pruned)
		f.expect(`SELECT count(*) FROM c`, "10")

		require.True(f, f.sync(options{KeepStale: true, Prune: true}).Collections[0].Pruned)
		f.expect(`SELECT count(*) FROM c`, "4")

		f.write(numbered(30)[10:]...) // more documents, but none of the stored ones
		for range 2 {
			_, err = f.trySync(options{})
			require.ErrorContains(f, err, "4 of the 4")
		}
	})
}

func TestIgnoredDeletesAreNeitherStaleNorExtra(t *testing.T) {
	f := newFiled(t, testserver.NewSQLite(t))
	f.write(numbered(5)...)
	f.sync(options{Mapping: f.mapping(`{c: {deletes: ignore}}`)})
	f.write(numbered(1)...)
	require.Zero(t, f.sync(options{}).Collections[0].Stale)
	f.expect(`SELECT count(*) FROM c`, "5")
	f.expectEqual(options{})
}

func TestTheFirstOfARepeatedKeyWins(t *testing.T) {
	for _, batchBytes := range []int{1, 0} {
		eachFile(t, func(f *filed) {
			o := options{BatchBytes: batchBytes}
			f.write(`{"_id": 1, "v": 1, "t": [1]}`, `{"_id": 2, "v": 2}`, `{"_id": 1.0, "v": 3, "t": [8, 9]}`, `{"_id": 1, "v": 4}`)
			first := f.sync(o)
			require.False(f, first.Complete)
			require.EqualValues(f, 2, first.Collections[0].Rejects)
			require.EqualValues(f, 3, rowsTouched(first))
			f.expect(`SELECT _id, v FROM c`, "1|1", "2|2")
			f.expect(`SELECT value FROM c__t`, "1")

			again := f.sync(o)
			require.Zero(f, rowsTouched(again))
			require.EqualValues(f, 2, again.Collections[0].Rejects)
			require.EqualValues(f, 0, f.verify(o).Collections[0].Changed)

			f.write(`{"_id": 2, "v": 2}`, `{"_id": 1, "v": 4}`, `{"_id": 2, "v": 5}`)
			require.EqualValues(f, 1, f.sync(o).Collections[0].Rejects)
			f.expect(`SELECT _id, v FROM c`, "1|4", "2|2")

			f.write(`{"_id": 1, "v": 4}`, `{"_id": 2, "v": 5}`)
			require.True(f, f.sync(o).Complete)
			f.expectEqual(o)
		})
	}
}

func TestDocumentsWithoutKeysAreAllKept(t *testing.T) {
	eachFile(t, func(f *filed) {
		o := options{BatchBytes: 30}
		f.write(`{"v": 1}`, `{"v": 2}`, `{"v": 1}`, `{"v": 3}`, `{"v": 1}`)
		require.True(f, f.sync(o).Complete)
		f.expect(`SELECT v FROM c`, "1", "1", "1", "2", "3")
		require.Zero(f, rowsTouched(f.sync(o)))
		f.expectEqual(o)

		f.write(`{"v": 2}`, `{"v": 1}`, `{"v": 3}`, `{"v": 1}`, `{"v": 2}`)
		require.EqualValues(f, 2, rowsTouched(f.sync(o)))
		f.expect(`SELECT v FROM c`, "1", "1", "2", "2", "3")

		f.sql.Exec(f, `DELETE FROM c WHERE _id LIKE '%-2'`)
		repair := f.verify(options{Repair: true})
		require.True(f, repair.Equal)
		require.EqualValues(f, 2, repair.Collections[0].Repaired)
		f.expect(`SELECT v FROM c`, "1", "1", "2", "2", "3")
	})
}

// Every commit of a first copy and of a reconciling scan is a crash point, once before it and once with its answer lost.
func TestEveryCommitMayFail(t *testing.T) {
	before := append(numbered(6), `{"_id": 2, "v": 9}`, `{"_id": 6, "v": 0.5, "late": [1]}`)
	after := append(numbered(5), `{"_id": 6, "v": 1, "late": [2, 3]}`, `{"_id": 7, "v": 7}`)
	o := options{BatchBytes: 40}
	for n, crashed := 0, true; crashed; n++ {
		crashed = false
		for _, hook := range []func() commitHook{func() commitHook { return crashAfter(n, anyBatch) }, func() commitHook { return loseAnswer(n) }} {
			f := newFiled(t, testserver.NewSQLite(t))
			sync := func(lines []string) {
				f.write(lines...)
				if _, err := f.through(hook()).trySync(o); err != nil {
					require.ErrorIs(t, err, errCrash)
					crashed = true
					f.sync(o)
				}
			}
			sync(before)
			f.expect(`SELECT _id, CAST(v * 2 AS integer) FROM c`, "0|0", "1|0", "2|0", "3|0", "4|0", "5|0", "6|1")
			require.EqualValues(t, 1, f.status().Collections[0].Rejects)
			sync(after)
			f.expect(`SELECT _id FROM c`, "0", "1", "2", "3", "4", "6", "7")
			f.expect(`SELECT value FROM c__late`, "2", "3")
			f.expectEqual(o)
			require.True(t, f.status().Complete)
		}
	}
}

func TestSmallCopiesSurviveEveryFailedCommit(t *testing.T) {
	p := newPair(t, testserver.SharedMongo(t), testserver.NewSQLite(t))
	p.insert("a", numbered(3)...)
	p.insert("b", numbered(2)...)
	for n := range 6 {
		for _, hook := range []commitHook{crashAfter(n, anyBatch), loseAnswer(n)} {
			p.sql = testserver.NewSQLite(t)
			p.to = targetAt(p.sql.Dialect, p.sql.Address)
			if _, err := p.through(hook).trySync(options{}); err != nil {
				require.ErrorIs(t, err, errCrash)
				p.sync(options{})
			}
			p.expectMirrored("a")
			p.expectMirrored("b")
			require.Zero(t, p.status().Collections[0].Rejects)
			require.True(t, p.status().Complete)
		}
	}
}

// loseAnswer makes the nth commit happen, and reports that it failed.
func loseAnswer(n int) commitHook {
	var count atomic.Int64
	return func(_ target.Batch, commit func() error) error {
		if err := commit(); err != nil || count.Add(1) != int64(n)+1 {
			return err
		}
		return fault.Mark(fmt.Errorf("answer %d was lost", n), fault.ErrTransient)
	}
}

func TestAResumedScanReadsOnlyTheRest(t *testing.T) {
	eachFile(t, func(f *filed) {
		o := options{BatchBytes: 1}
		for _, n := range []int{10, 9} {
			f.write(numbered(n)...)
			_, err := f.through(crashAfter(4, hasWrites)).trySync(o)
			require.ErrorIs(f, err, errCrash)
			require.False(f, f.status().Complete)

			c := f.sync(o).Collections[0]
			require.Equal(f, []int64{4, int64(n) - 4}, []int64{c.Earlier, c.Documents})
			f.expect(`SELECT count(*) FROM c`, fmt.Sprint(n))
		}
		var outcomes []report.Outcome
		for _, run := range f.status().Runs {
			outcomes = append(outcomes, run.Outcome)
		}
		require.Equal(f, []report.Outcome{report.Succeeded, report.Interrupted, report.Succeeded, report.Interrupted}, outcomes)

		_, err := f.through(crashAfter(4, hasWrites)).trySync(o)
		require.ErrorIs(f, err, errCrash)
		require.EqualValues(f, 9, f.sync(options{Restart: true}).Collections[0].Documents)
	})
}

func TestAChangedFileBeginsAnUnfinishedCopyAgain(t *testing.T) {
	eachFile(t, func(f *filed) {
		f.write(numbered(10)...)
		_, err := f.through(crashAfter(4, hasWrites)).trySync(options{BatchBytes: 1})
		require.ErrorIs(f, err, errCrash)
		f.write(`{"_id": 3, "v": 1}`)
		f.sync(options{})
		f.expect(`SELECT _id, v FROM c`, "3|1")
	})
}

// rationed is a metered source with a budget of documents.
type rationed struct {
	source.Source
	budget int64
	reads  atomic.Int64
}

func (r *rationed) Reads() int64 { return r.reads.Load() }

func (r *rationed) Count(context.Context, source.Selection) (int64, error) { return 7, nil }

func (r *rationed) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	return r.Source.Scan(ctx, scan, func(batch source.Batch) error {
		if r.reads.Load() >= r.budget {
			return fault.Mark(fmt.Errorf("the budget of %d is spent", r.budget), fault.ErrIncomplete)
		}
		r.reads.Add(int64(len(batch.Documents)))
		return visit(batch)
	})
}

func TestABudgetStopsAndResumes(t *testing.T) {
	f := newFiled(t, testserver.NewSQLite(t))
	for _, n := range []int{10, 9} {
		f.write(numbered(n)...)
		file, runs, result := f.from, 0, report.Sync{}
		for ; !result.Complete; runs++ {
			f.from = &rationed{Source: file, budget: 4}
			result = f.sync(options{BatchBytes: 1})
			require.Equal(t, result.Complete, result.Stopped == "")
		}
		require.Equal(t, 3, runs)
		require.EqualValues(t, n, result.ReadsTotal)
		f.expect(`SELECT count(*) FROM c`, fmt.Sprint(n))
	}
	counted := f.sync(options{DryRun: true})
	require.Equal(t, []string{"c counted"}, actions(counted))
	require.Zero(t, counted.Reads)
}

// lowKeys is a source opened on the keys below 5.
type lowKeys struct{ source.Source }

func (lowKeys) Covers(_ string, key document.Key) bool {
	return document.Document(key).Field("_id").Int() < 5
}

func TestANarrowedSourceRemovesNothingOutside(t *testing.T) {
	f := newFiled(t, testserver.NewSQLite(t))
	f.write(numbered(8)...)
	f.sync(options{})
	f.write(numbered(4)...)
	f.from = lowKeys{f.from}
	f.sync(options{})
	f.expect(`SELECT _id FROM c`, "0", "1", "2", "3", "5", "6", "7")
	f.expectEqual(options{})
}

var standalone = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{})
})

func TestAStandaloneServerIsSyncedOnATimer(t *testing.T) {
	p := postgresPair(t, standalone(t))
	p.insert("c", numbered(3)...)
	_, err := p.trySync(options{Follow: true})
	require.ErrorIs(t, err, fault.ErrUsage)
	require.ErrorContains(t, err, "--every")
	require.Empty(t, p.everything())

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rounds := 0
	last, err := decant.Sync(ctx, p.from, p.to, options{Every: time.Millisecond, Observe: func(e report.Event) {
		if e.Kind != report.Synced {
			return
		}
		p.expectMirrored("c")
		if rounds++; rounds == 3 {
			cancel()
		} else {
			p.remove("c", fmt.Sprint(rounds))
		}
	}})
	require.NoError(t, err)
	require.True(t, last.Complete)
	p.expect(`SELECT _id FROM c`, "0")
	require.Nil(t, p.status().Stream)
}

func TestASweepSparesWhatWasStoredDuringTheScan(t *testing.T) {
	p := postgresPair(t, standalone(t))
	p.insert("c", numbered(3)...)
	p.sync(options{})
	p.through(beforeWrite(1, func() {
		p.insert("c", `{"_id": -1, "v": 1}`)
		p.sync(options{IDs: decant.ParseID("-1")})
	})).sync(options{})
	p.expectMirrored("c")
}

func TestViewsGrantsAndIndexesSurvive(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(2)...)
	p.sync(options{})
	p.sql.Exec(t, `CREATE VIEW mine AS SELECT _id, v FROM c`, `CREATE INDEX by_v ON c (v)`, `GRANT SELECT ON c TO PUBLIC`)
	p.run(`{"drop": "c"}`)
	p.insert("c", `{"_id": 5, "v": 5, "w": "new"}`)
	require.Equal(t, []string{"c reconciled"}, actions(p.sync(options{})))
	p.expect(`SELECT * FROM mine`, "5|5")
	p.expect(`SELECT indexname FROM pg_indexes WHERE indexname = 'by_v'`, "by_v")
	p.expect(`SELECT has_table_privilege('public', 'c', 'SELECT')`, "true")
}

func TestALostTableIsFilledAgain(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", `{"_id": 1, "v": 1, "t": [1, 2]}`)
		p.sync(options{})
		p.sql.Exec(p, `DROP TABLE c__t`)
		require.Equal(p, []string{"c reconciled"}, actions(p.sync(options{})))
		p.expect(`SELECT value FROM c__t`, "1", "2")
	})
}
