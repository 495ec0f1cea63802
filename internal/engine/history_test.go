package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// forgetful has a tiny oplog, and snapshots of the last second only.
var forgetful = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{
		Members: 1, OplogMB: 4, Args: []string{"--syncdelay", "1"},
		Parameters: map[string]string{"minSnapshotHistoryWindowInSeconds": "1"},
	})
})

func (p *pair) now() source.Position {
	p.Helper()
	now, err := p.from.(source.Streamer).Now(p.Context())
	require.NoError(p, err)
	return now
}

// flood writes to another database until the oplog no longer holds a position. It calls between after each write.
func (p *pair) flood(past source.Position, between func()) {
	p.Helper()
	noise := p.db.Client().Database("noise").Collection("noise")
	errThere := errors.New("the position is still there")
	testserver.Await(p, "the oplog to wrap", func(ctx context.Context) error {
		_, err := noise.InsertOne(ctx, bson.M{"pad": strings.Repeat("x", 400_000)})
		require.NoError(p, err)
		between()
		err = p.from.(source.Streamer).Watch(ctx, past, nil, func(source.Changes) error { return errThere })
		if errors.Is(err, source.ErrHistoryLost) {
			return nil
		}
		return err
	})
}

// keepUp waits until the stored position has reached the present.
func (p *pair) keepUp() {
	p.Helper()
	now := p.now()
	testserver.Await(p, "the position to advance", func(context.Context) error {
		if at := p.status().Stream.Position; at < now {
			return fmt.Errorf("it is at %d, before %d", at, now)
		}
		return nil
	})
}

// everyFew returns a function that calls do each fifth time, which is well within the small oplog.
func everyFew(do func()) func() {
	n := 0
	return func() {
		if n++; n%5 == 0 {
			do()
		}
	}
}

func TestLostHistoryIsReportedAndReconciled(t *testing.T) {
	p := postgresPair(t, forgetful(t))
	p.insert("c", numbered(3)...)
	stopped := p.sync(options{}).Stream.Position
	p.remove("c", "2")
	p.flood(stopped, func() {})
	result := p.sync(options{})
	require.Equal(t, []string{"c reconciled"}, actions(result))
	require.Len(t, result.Notes, 1)
	require.Contains(t, result.Notes[0], "oplog")
	require.True(t, result.Stream.Consistent)
	p.expectMirrored("c")

	p.remove("c", "1")
	require.Equal(t, []string{"c reconciled"}, actions(p.sync(options{From: stopped.Time().Add(-time.Hour)})))
	p.expectMirrored("c")
}

func TestAnIdleMirrorOutlivesTheOplog(t *testing.T) {
	p := postgresPair(t, forgetful(t))
	p.insert("a", numbered(3)...)
	stop := p.follow(options{})
	p.flood(p.now(), everyFew(p.keepUp))
	p.keepUp()
	stop()
	result := p.sync(options{})
	require.Equal(t, []string{"a updated"}, actions(result))
	require.Empty(t, result.Notes)
}

func TestAFirstCopyOutlastsTheSnapshotWindow(t *testing.T) {
	t.Parallel()
	p := postgresPair(t, testserver.StartMongo(t, testserver.MongoOptions{
		Members: 1, Parameters: map[string]string{"minSnapshotHistoryWindowInSeconds": "5"},
	}))
	p.insert("c", numbered(400)...)
	stop, slowed := p.churn(), 0
	p.through(func(batch target.Batch, commit func() error) error {
		if hasWrites(batch) && batch.Writes[0].Method == target.Append && slowed < 20 {
			slowed++
			time.Sleep(time.Second)
		}
		return commit()
	}).sync(options{BatchBytes: 200})
	require.Equal(t, 20, slowed)
	stop()
	require.Equal(t, []string{"c updated"}, actions(p.sync(options{})))
	p.expectMirrored("c")
}

func TestAFirstCopyOutlastsTheOplog(t *testing.T) {
	p := postgresPair(t, forgetful(t))
	p.insert("c", numbered(200)...)
	start, i := p.now(), 0
	_, err := p.through(func() commitHook {
		pause, crash := beforeWrite(3, func() {
			p.flood(start, everyFew(func() {
				i++
				p.set("c", fmt.Sprint(i), `{"v": 1}`)
				p.remove("c", fmt.Sprint(i+100))
				p.insert("c", fmt.Sprintf(`{"_id": %d, "v": 2}`, -i))
				p.keepUp()
			}))
			p.keepUp()
		}), crashAfter(5, hasWrites)
		return func(b target.Batch, commit func() error) error {
			return pause(b, func() error { return crash(b, commit) })
		}
	}()).trySync(options{BatchBytes: 200})
	require.ErrorIs(t, err, errCrash)

	result := p.sync(options{})
	require.Equal(t, []string{"c copied"}, actions(result))
	require.True(t, result.Collections[0].Resumed)
	require.Empty(t, result.Notes)
	require.True(t, result.Stream.Consistent)
	p.expectMirrored("c")
}

func TestLostHistoryDoesNotRestartAFirstCopy(t *testing.T) {
	p := postgresPair(t, forgetful(t))
	p.insert("c", numbered(50)...)
	o := options{BatchBytes: 100}
	_, err := p.through(crashAfter(2, hasWrites)).trySync(o)
	require.ErrorIs(t, err, errCrash)
	p.remove("c", "0")
	p.flood(p.now(), func() {})

	_, err = p.through(func(batch target.Batch, commit func() error) error {
		if !hasWrites(batch) {
			return commit()
		}
		p.await(`SELECT count(*) FROM _decant_state WHERE name LIKE 'mirror/replaced/%'`, "1")
		return errCrash
	}).trySync(o)
	require.ErrorIs(t, err, errCrash)

	result := p.sync(o)
	require.True(t, result.Collections[0].Resumed)
	require.True(t, result.Stream.Consistent)
	p.expectMirrored("c")
}

func TestABacklogOlderThanTheSnapshotsIsReadLater(t *testing.T) {
	p := postgresPair(t, forgetful(t))
	p.insert("accounts", numbered(600)...)
	p.insert("savings", numbered(600)...)
	p.sync(options{})
	p.run(`{"update": "accounts", "updates": [{"q": {}, "u": {"$inc": {"v": 1}}, "multi": true}]}`)
	p.run(`{"update": "savings", "updates": [{"q": {}, "u": {"$inc": {"v": -1}}, "multi": true}]}`)
	written := p.now()
	testserver.Await(t, "the snapshot to expire", func(ctx context.Context) error {
		require.NoError(t, p.transfer(ctx, 1, 2, 3))
		find := source.Find{At: written, Keys: []document.Key{document.NewKey(document.NewInt(1))}}
		find.Collection.Name = "accounts"
		err := p.from.(source.Finder).Find(ctx, find, func(document.Document) error { return nil })
		if errors.Is(err, source.ErrHistoryLost) {
			return nil
		}
		return errors.Join(err, errors.New("it can still be read"))
	})
	flagged := false
	result := p.sync(options{Observe: func(e report.Event) {
		if e.Kind == report.Moved && e.Stream.Consistent {
			p.expect(totalQuery, "0")
		}
		flagged = flagged || e.Kind == report.Moved && !e.Stream.Consistent
	}})
	require.True(t, flagged)
	require.Equal(t, []string{"accounts updated", "savings updated"}, actions(result))
	p.expectMirrored("accounts")
	p.expectMirrored("savings")
}

func TestAnotherServerWithTheSameNamesIsRefused(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(2)...)
	p.sync(options{})
	before := p.everything()

	other := forgetful(t)
	p.db, p.from = other.Client.Database(p.db.Name()), openMongo(t, other.URL(p.db.Name()))
	t.Cleanup(func() { require.NoError(t, p.db.Drop(context.WithoutCancel(t.Context()))) })
	p.insert("c", `{"_id": 7, "v": 7}`)
	_, err := p.trySync(options{})
	require.ErrorIs(t, err, fault.ErrUsage)
	require.ErrorContains(t, err, "--new-source")
	require.Equal(t, before, p.everything())

	p.sync(options{NewSource: true})
	p.set("c", "7", `{"v": 8}`)
	require.Equal(t, []string{"c updated"}, actions(p.sync(options{})))
	p.expectMirrored("c")
}
