package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

func (m *mirror) awaitConsistent() {
	m.Helper()
	testserver.Await(m, "a consistent point", func(context.Context) error {
		if stream := m.status().Stream; !stream.Consistent {
			return fmt.Errorf("%+v", stream)
		}
		return nil
	})
}

func TestFollowAppliesEveryKindOfChange(t *testing.T) {
	eachDialect(t, func(p *pair) {
		p.insert("c", numbered(3)...)
		stop := p.follow(options{})
		require.True(p, p.status().Stream.Following)
		p.insert("c", `{"_id": 3, "v": 3, "fresh": "x", "list": [{"n": 1}]}`)
		p.set("c", "0", `{"v": 10}`)
		p.run(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"other": true}}]}`)
		p.remove("c", "2")
		p.await(`SELECT _id, v, fresh FROM c`, "0|10|", "1||", "3|3|x")
		p.expect(`SELECT _doc_id, n FROM c__list`, "3|1")
		p.insert("newcomer", `{"_id": "a", "v": 1}`)
		p.await(`SELECT _id, v FROM newcomer`, "a|1")
		p.awaitConsistent()

		ended := stop()
		require.True(p, ended.Complete)
		require.False(p, ended.Stream.Following)
		status := p.status()
		require.False(p, status.Stream.Following)
		require.Equal(p, report.Succeeded, status.Runs[0].Outcome)
		p.expectEqual(options{})
	})
}

func TestFollowStartsOnAnEmptyDatabase(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.follow(options{})
	p.run(`{"create": "c"}`)
	p.await(`SELECT count(*) FROM c`, "0")
	p.insert("c", numbered(2)...)
	p.await(`SELECT _id, v FROM c`, "0|0", "1|0")
}

func TestAPlainSyncCatchesUpAndReadsViewsAgain(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", numbered(100)...)
		p.run(`{"create": "big", "viewOn": "c", "pipeline": [{"$match": {"v": {"$gt": 0}}}]}`)
		p.sync(options{})
		p.set("c", "7", `{"v": 1}`)
		p.set("c", "1", `{"v": 2}`)
		p.remove("c", "1")

		result := p.sync(options{})
		require.Equal(p, []string{"big reconciled", "c updated"}, actions(result))
		require.EqualValues(p, 2, result.Collections[1].Documents)
		require.True(p, result.Stream.Consistent)
		p.expectMirrored("c")
		p.expectMirrored("big")
		view := p.status().Collections[0]
		require.False(p, view.Live)
		require.False(p, view.LastRead.Before(result.Started))
	})
}

func TestFollowReadsViewsOnATimer(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(1)...)
	p.run(`{"create": "copy", "viewOn": "c", "pipeline": []}`)
	p.follow(options{Every: 50 * time.Millisecond})
	p.set("c", "0", `{"v": 1}`)
	p.await(`SELECT v FROM copy`, "1")
}

func TestChildRowsFollowAShrinkingArray(t *testing.T) {
	eachDialect(t, func(p *pair) {
		p.insert("c", `{"_id": 1, "lines": [{"n": 1, "t": [1]}, {"n": 2}, {"n": 3, "t": [3]}]}`)
		p.follow(options{})
		p.set("c", "1", `{"lines": [{"n": 3, "t": [3]}]}`)
		p.await(`SELECT _index, n FROM c__lines`, "0|3")
		p.expect(`SELECT _index, value FROM c__lines__t`, "0|3")
		p.set("c", "1", `{"lines": []}`)
		p.await(`SELECT n FROM c__lines`)
		p.expect(`SELECT value FROM c__lines__t`)
	})
}

func TestADeletedDocumentLeavesNoTrace(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", `{"_id": "stays", "v": 1, "t": ["x"]}`, `{"_id": "gone1", "v": "gone", "t": ["gone"]}`, `{"_id": "gone2", "v": 1, "t": 1}`)
		m := p.mapping(`{c: {where: 'len(t) > 0', new_fields: add, columns: {v: bigint}}}`)
		require.EqualValues(p, 1, p.sync(options{Mapping: m}).Collections[0].Rejects)
		require.Contains(p, p.everything(), "gone2")
		p.remove("c", `{"$ne": "stays"}`)
		require.True(p, p.sync(options{}).Complete)
		require.NotContains(p, p.everything(), "gone")
	})
}

func TestEventsOver16MBPass(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.run(`{"create": "c", "changeStreamPreAndPostImages": {"enabled": true}}`)
	p.insert("c", fmt.Sprintf(`{"_id": 1, "s": %q}`, strings.Repeat("a", 9<<20)))
	p.follow(options{})
	for letter, size := range map[string]int{"b": 9 << 20, "c": 16<<20 - 200} {
		p.set("c", "1", fmt.Sprintf(`{"s": %q}`, strings.Repeat(letter, size)))
		p.await(`SELECT left(s, 1), length(s) FROM c`, fmt.Sprintf("%s|%d", letter, size))
	}
	p.insert("c", `{"_id": 2}`)
	p.await(`SELECT _id FROM c`, "1", "2")
}

func TestRowsStayWhileTheirCollectionIsMissing(t *testing.T) {
	for _, drop := range []string{`{"drop": "c"}`, `{"dropDatabase": 1}`} {
		p := postgresPair(t, testserver.SharedMongo(t))
		p.insert("c", numbered(3)...)
		noted := make(chan string, 10)
		stop := p.follow(options{Observe: func(e report.Event) {
			if e.Kind == report.Noted {
				noted <- e.Note
			}
		}})
		p.set("c", "1", `{"v": 1}`)
		p.run("%s", drop)
		require.Contains(t, <-noted, "its rows stay")
		p.expect(`SELECT _id FROM c`, "0", "1", "2")
		require.False(t, p.verify(options{Repair: true}).Equal)
		p.expect(`SELECT _id FROM c`, "0", "1", "2")

		p.insert("c", `{"_id": 9, "v": 9}`)
		p.await(`SELECT _id, v FROM c`, "9|9")
		stop()
	}
}

func TestABacklogThatEndsInADropRemovesNoRow(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(3)...)
	p.insert("other", numbered(1)...)
	p.sync(options{})
	p.set("other", "0", `{"v": 1}`)
	stop := p.through(beforeWrite(1, func() {
		for range 20 { // more runs than the follower reads ahead
			p.set("c", "1", `{"v": 1}`)
			p.set("c", "1", `{"v": 2}`)
		}
		p.run(`{"drop": "c"}`)
	})).follow(options{})
	p.set("other", "0", `{"v": 2}`)
	p.await(`SELECT v FROM other`, "2")
	stop()
	p.expect(`SELECT _id FROM c`, "0", "1", "2")
}

func TestAReplacedCollectionIsReconciled(t *testing.T) {
	const out = `{"aggregate": "c", "pipeline": [{"$match": {"_id": %d}}, {"$out": "daily"}], "cursor": {}}`
	eachPair(t, func(p *pair) {
		p.insert("c", numbered(3)...)
		p.run(out, 0)
		p.sync(options{})
		p.run(out, 1) // the last operation before the stream opens
		p.follow(options{})
		p.expect(`SELECT _id FROM daily`, "1")
		p.run(out, 2)
		p.await(`SELECT _id FROM daily`, "2")
	})
}

func TestACollectionRenamedAwayAndBackIsReconciled(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(2)...)
	o := options{Mapping: p.mapping(`{c: {}}`)}
	p.sync(o)
	p.admin(`{"renameCollection": "%[1]s.c", "to": "%[1]s.aside"}`, p.db.Name())
	p.remove("aside", "0")
	p.admin(`{"renameCollection": "%[1]s.aside", "to": "%[1]s.c"}`, p.db.Name())
	require.True(t, p.sync(o).Stream.Consistent)
	p.expectMirrored("c")
}

func TestAChangedSelectionLeavesNoGap(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("a", numbered(2)...)
		p.insert("b", numbered(2)...)
		p.sync(options{Only: []string{"a"}})
		p.set("a", "0", `{"v": 1}`)
		require.Equal(p, []string{"a updated", "b copied"}, actions(p.sync(options{})))

		p.remove("b", "0")
		p.set("a", "0", `{"v": 2}`)
		require.False(p, p.sync(options{Only: []string{"a"}}).Stream.Consistent)
		p.expect(`SELECT _id FROM b`, "0", "1")
		p.set("a", "1", `{"v": 3}`)
		p.sync(options{Only: []string{"b/**"}})
		p.expectMirrored("b")

		result := p.sync(options{})
		require.Equal(p, []string{"a updated", "b updated"}, actions(result))
		require.True(p, result.Stream.Consistent)
		p.expectMirrored("a")

		_, err := p.trySync(options{Only: []string{"bb"}})
		require.ErrorIs(p, err, fault.ErrUsage)
		require.ErrorContains(p, err, `"a" "b"`)
	})
}

func TestThePositionNeverPassesAnUnappliedChange(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(2)...)
	p.sync(options{})
	p.remove("c", "1")
	dead := false
	_, err := p.through(func(batch target.Batch, commit func() error) error {
		if hasWrites(batch) {
			p.insert("c", `{"_id": 5, "v": 5}`)
			time.Sleep(2500 * time.Millisecond) // heartbeats arrive meanwhile
			dead = true
		}
		if dead {
			return errCrash
		}
		return commit()
	}).trySync(options{Follow: true})
	require.ErrorIs(t, err, errCrash)
	p.sync(options{})
	p.expectMirrored("c")
}

func TestThePositionAdvancesPastUnrelatedWrites(t *testing.T) {
	t.Parallel()
	p := postgresPair(t, testserver.StartMongo(t, testserver.MongoOptions{Members: 1, OplogMB: 1024}))
	var chosen []string
	for i := range 40 {
		chosen = append(chosen, fmt.Sprint("c", i))
		p.insert(chosen[i], numbered(1)...)
	}
	p.sync(options{Only: chosen})
	unrelated := slices.Repeat([]bson.D{{}}, 1_000_000)
	_, err := p.db.Collection("noise").InsertMany(t.Context(), unrelated)
	require.NoError(t, err)
	written := p.now() - 1
	result := p.sync(options{Only: chosen})
	require.Greater(t, result.Stream.Position, written)
	require.Empty(t, result.Notes)
	require.Zero(t, rowsTouched(result))
}

// transfer moves an amount between two accounts, and logs that, in one transaction.
func (p *pair) transfer(ctx context.Context, from, to, amount int) error {
	session, err := p.db.Client().StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if _, err := p.db.Collection("accounts").UpdateByID(ctx, from, bson.M{"$inc": bson.M{"v": -amount}}); err != nil {
			return nil, err
		}
		return p.db.Collection("savings").UpdateByID(ctx, to, bson.M{"$inc": bson.M{"v": amount}})
	})
	return err
}

const totalQuery = `SELECT (SELECT sum(v) FROM accounts) + (SELECT sum(v) FROM savings)`

func TestEveryCommitIsAStateOfTheSource(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	for _, name := range []string{"accounts", "savings"} {
		p.insert(name, numbered(20)...)
		p.set(name, `{"$gte": 0}`, `{"v": 0}`)
		p.run(`{"update": %q, "updates": [{"q": {}, "u": {"$set": {"pad": %q}}, "multi": true}]}`, name, strings.Repeat("x", 300_000))
	}
	p.sync(options{})
	for i := range 40 {
		require.NoError(t, p.transfer(t.Context(), i%20, i*7%20, i+1))
	}
	commits := 0
	p.through(func(batch target.Batch, commit func() error) error {
		err := commit()
		if hasWrites(batch) {
			commits++
			if total, _ := p.query(totalQuery); !slices.Equal(total, []string{"0"}) {
				return fmt.Errorf("the total is %s", total)
			}
		}
		return err
	}).sync(options{BatchBytes: 512 << 10})
	require.Greater(t, commits, 5, "the backlog must have been cut")
	p.expectMirrored("accounts")
}

func TestAHugeTransactionIsStoredInFlaggedPieces(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(30)...)
	p.sync(options{})
	session, err := p.db.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(t.Context())
	_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
		return p.db.Collection("c").UpdateMany(ctx, bson.M{}, bson.M{"$set": bson.M{"v": 1, "pad": strings.Repeat("x", 300_000)}})
	})
	require.NoError(t, err)
	partial := 0
	result := p.through(func(_ target.Batch, commit func() error) error {
		err := commit()
		if len(p.rows(`SELECT DISTINCT v FROM c`)) > 1 {
			if partial++; p.status().Stream.Consistent {
				return errors.New("a part of a transaction is called consistent")
			}
		}
		return err
	}).sync(options{BatchBytes: 512 << 10})
	require.Positive(t, partial)
	require.True(t, result.Stream.Consistent)
	p.expectMirrored("c")
}

func TestWritesDuringTheFirstCopyArrive(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", numbered(50)...)
		result := p.through(beforeWrite(3, func() {
			p.set("c", "0", `{"v": 1}`)
			p.remove("c", "1")
			p.insert("c", `{"_id": -1, "v": 1}`)
			p.set("c", "49", `{"v": 1}`)
			require.False(p, p.status().Stream.Consistent)
		})).sync(options{BatchBytes: 100})
		require.True(p, result.Stream.Consistent)
		p.expectMirrored("c")
	})
}

func TestFromSkipsTheCopy(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(3)...)
	from := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(from))
	p.set("c", "1", `{"v": 1}`)
	stop := p.follow(options{From: from})
	p.expect(`SELECT _id, v FROM c`, "1|1")
	p.insert("newcomer", numbered(1)...)
	p.await(`SELECT _id FROM newcomer`, "0")
	stop()
	p.expect(`SELECT _id FROM c`, "1")
	require.False(t, p.status().Complete)

	p.sync(options{})
	p.expectMirrored("c")
}

func TestFollowThroughPgBouncer(t *testing.T) {
	server := testserver.SharedPostgres(t)
	p := newPair(t, testserver.SharedMongo(t), server.Database(t))
	pooled := testserver.Via(t, p.sql.Address, server.StartPgBouncer(t, "transaction").Addr)
	p.to = targetAt(p.sql.Dialect, pooled)
	p.insert("c", numbered(100)...)
	stop := p.follow(options{BatchBytes: 200})
	_, err := p.trySync(options{})
	require.ErrorIs(t, err, target.ErrBusy)
	p.set("c", "1", `{"v": 1, "t": [1]}`)
	p.await(`SELECT value FROM c__t`, "1")
	p.expectEqual(options{})
	stop()
	p.remove("c", "2")
	p.sync(options{Rescan: true})
	p.expectMirrored("c")
}
