package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

var errEnough = errors.New("enough")

// expectChanges compares the changes since a position, written as collection:key.
func (b bench) expectChanges(from source.Position, collections []string, want ...string) {
	b.Helper()
	var got []string
	for _, c := range sourcetest.ChangesSince(b.T, b.source, from, collections) {
		if got = append(got, c.Collection+":"); c.Key != nil {
			got[len(got)-1] += c.Key.String()
		}
	}
	if !slices.Equal(got, want) {
		b.Errorf("watching %q: got %q, want %q", collections, got, want)
	}
}

// runs returns what Watch gives from a position until enough says so.
func (b bench) runs(from source.Position, collections []string, enough func(source.Changes) bool) (runs []source.Changes) {
	b.Helper()
	err := b.source.Watch(b.Context(), from, collections, func(run source.Changes) error {
		if runs = append(runs, run); enough(run) {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		b.Fatalf("watch: %v", err)
	}
	return runs
}

func TestWatchNamesEveryKindOfWrite(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("a", "0")
	start := b.now()
	b.insert("a", "1.0")
	b.run(`{"update": "a", "updates": [{"q": {"_id": 0}, "u": {"$set": {"n": 1}}}, {"q": {"_id": 1}, "u": {"n": 2}}]}`)
	b.run(`{"createIndexes": "a", "indexes": [{"key": {"n": 1}, "name": "n"}]}`)
	b.insert("b", `"x"`)
	b.remove("a", `{"_id": 0}`)
	b.expectChanges(start, nil, "a:1", "a:0", "a:1", "b:", `b:"x"`, "a:0")
	b.expectChanges(start, []string{"a", "other"}, "a:1", "a:0", "a:1", "a:0")
	b.expectChanges(start, append(numbered("$c%d", 0, maxFilterNames), "b"), "b:", `b:"x"`)
	b.expectChanges(start, []string{"$ns.coll", "b"}, "b:", `b:"x"`)
	b.expectChanges(start, []string{})
}

func TestWatchReportsCollectionsThatComeAndGo(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("a", "1")
	b.insert("daily", "2")
	start := b.now()
	b.run(`{"aggregate": "a", "pipeline": [{"$out": "daily"}], "cursor": {}}`)
	b.admin(`{"renameCollection": "%[1]s.a", "to": "%[1]s.b"}`, b.db.Name())
	b.run(`{"drop": "b"}`)
	b.run(`{"dropDatabase": 1}`)
	dropped := b.now()
	b.insert("daily", "9")
	b.expectChanges(start, nil, "daily:", "a:", "b:", "b:", "daily:", ":", "daily:", "daily:9")
	b.expectChanges(start, []string{"daily"}, "daily:", "daily:", ":", "daily:", "daily:9")
	b.expectChanges(start, []string{"b"}, "b:", "b:", ":")
	b.expectChanges(dropped, nil, "daily:", "daily:9")
}

func TestWatchSeesWhatACappedCollectionPushesOut(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.run(`{"create": "c", "capped": true, "size": 4096, "max": 1}`)
	b.insert("c", "1")
	start := b.now()
	b.insert("c", "2")
	b.expectChanges(start, nil, "c:2", "c:1")
}

func TestWatchPassesAnEventOfOver16MB(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.run(`{"create": "c", "changeStreamPreAndPostImages": {"enabled": true}}`)
	b.insert("c", "1")
	start := b.now()
	for _, letter := range []string{"a", "b"} {
		b.run(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"v": %q}}}]}`, strings.Repeat(letter, 16<<20-200))
	}
	b.insert("c", "2")
	b.expectChanges(start, []string{"c"}, "c:1", "c:1", "c:2")
}

func TestWatchCutsNoTransaction(t *testing.T) {
	for _, count := range []int{eventsPerReply, 2*eventsPerReply + 1} {
		b := newBench(t, testserver.SharedMongo(t))
		b.insert("c", `"first"`)
		start := b.now()
		documents := make([]document.Document, count)
		for i := range documents {
			documents[i] = document.New(document.Field{Name: "_id", Value: document.NewInt(int64(i))})
		}
		b.transaction(func(ctx context.Context) { b.put(ctx, "c", documents...) })
		runs := b.runs(start, nil, func(run source.Changes) bool { return len(run.Changes) > 0 })
		if last := runs[len(runs)-1]; len(last.Changes) != count || last.Next <= last.Changes[0].Position {
			t.Errorf("a transaction of %d writes came as a run of %d", count, len(last.Changes))
		}
	}
}

func TestWatchReachesThePresentAtItsFirstDrain(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("idle", "1")
	b.insert("busy", "0")
	for _, writes := range []int{0, 1, 50} {
		start := b.now()
		for _, id := range numbered(fmt.Sprint(writes)+"%d", 1, writes+1) {
			b.insert("busy", id)
		}
		now := b.now()
		b.find("busy", now, "0") // waits for a majority to have it all
		run := b.runs(start, []string{"idle"}, func(run source.Changes) bool { return run.Drained })[0]
		if run.Next < now || run.Next > b.now() || len(run.Changes) > 0 {
			t.Errorf("after %d other writes: got %+v at %d", writes, run, now)
		}
	}
}

func TestWatchSeesWritesAsTheyHappen(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("c", "0")
	var seen []document.Document
	written := 0
	b.runs(b.now(), nil, func(run source.Changes) bool {
		for _, c := range run.Changes {
			seen = append(seen, document.Document(c.Key))
		}
		if len(seen) == written {
			written++
			b.insert("c", fmt.Sprint(written))
		}
		return len(seen) == 20
	})
	b.expectIDs(seen, numbered("%d", 1, 21)...)
}

func TestWatchSortsItsErrors(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	proxy := testserver.StartProxy(t, testserver.SharedMongo(t).Nodes[0].Addr)
	far := open(t, testserver.Via(t, b.url, proxy.Addr))
	err := far.Watch(t.Context(), b.now(), nil, func(source.Changes) error {
		proxy.Cut(t)
		return nil
	})
	if !errors.Is(err, fault.ErrTransient) {
		t.Errorf("a cut connection gives %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = b.source.Watch(ctx, b.now(), nil, func(source.Changes) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) || errors.Is(err, fault.ErrTransient) {
		t.Errorf("cancelling gives %v", err)
	}
}

func TestWatchReportsAnOplogThatHasWrapped(t *testing.T) {
	b := newBench(t, testserver.StartMongo(t, testserver.MongoOptions{Members: 1, OplogMB: 1, Args: []string{"--syncdelay", "1"}}))
	start := b.now()
	filler := doc("v", strings.Repeat("x", 500_000))
	testserver.Await(t, "the oplog to wrap", func(ctx context.Context) error {
		_, err := b.db.Collection("c").InsertMany(ctx, []bson.D{filler, filler, filler})
		must(t, err)
		if err := b.source.Watch(ctx, start, nil, func(source.Changes) error { return errEnough }); !errors.Is(err, source.ErrHistoryLost) {
			return fmt.Errorf("watch: %w", err)
		}
		return nil
	})
}
