package mongodb

import (
	"context"
	"slices"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

// shard puts the documents of a collection whose field is below "a" on one shard, and the rest on the other.
func (b bench) shard(collection, field string) {
	b.Helper()
	name := b.db.Name() + "." + collection
	b.admin(`{"enableSharding": %q, "primaryShard": "shard0"}`, b.db.Name())
	b.admin(`{"shardCollection": %q, "key": {%q: 1}}`, name, field)
	b.admin(`{"moveRange": %q, "min": {%q: "a"}, "max": {%[2]q: {"$maxKey": 1}}, "toShard": "shard1"}`, name, field)
}

func TestShardedCluster(t *testing.T) {
	m := testserver.StartMongo(t, testserver.MongoOptions{Shards: 2, Parameters: map[string]string{"periodicNoopIntervalSecs": "1"}})
	t.Run("conformance across a migration", func(t *testing.T) {
		b := newBench(t, m)
		b.admin(`{"enableSharding": %q, "primaryShard": "shard0"}`, b.db.Name())
		want := b.seed("plain", "view")
		// MongoDB's own migrations mislay a shard key of MaxKey.
		b.remove("plain", `{"_id": {"$maxKey": 1}}`)
		want["plain"], want["view"] = want["plain"][1:], want["view"][1:]
		b.shard("plain", "_id") // leaves orphans on the first shard
		b.conform(b.url, want)
	})
	b := newBench(t, m)
	b.shard("c", "zone")
	t.Run("one id on two shards", func(t *testing.T) { b.T = t; oneIDOnTwoShards(b) })
	t.Run("transactions", func(t *testing.T) { b.T = t; transactionsAcrossShards(b) })
}

func oneIDOnTwoShards(b bench) {
	var twins []document.Document
	for i := range 100 {
		twins = append(twins, b.parse(`{"_id": %d, "zone": "E"}`, i), b.parse(`{"_id": %d.0, "zone": "w"}`, i))
	}
	b.put(b.Context(), "c", twins...)
	scan := source.Scan{Selection: b.selection("c"), BatchBytes: 1}
	if scan.Collection.Unique {
		b.Error("a sharded collection is called unique")
	}
	batches := b.read(scan)
	for i, id := range numbered("%d", 0, 100) {
		b.expectIDs(batches[i].Documents, id, id)
	}
	scan.Cursor = batches[98].Cursor
	b.expectIDs(sourcetest.Documents(b.read(scan)), "99", "99")
	b.expectIDs(b.find("c", b.now(), "7"), "7", "7")
}

func transactionsAcrossShards(b bench) {
	b.put(b.Context(), "c", b.parse(`{"_id": "mover", "zone": "E"}`))
	start := b.now()
	for i := range 3 {
		b.transaction(func(ctx context.Context) {
			b.put(ctx, "c", b.parse(`{"_id": "east %d", "zone": "E"}`, i), b.parse(`{"_id": "west %d", "zone": "w"}`, i))
		})
	}
	_, err := b.db.Collection("c").UpdateOne(b.Context(), append(doc("_id", "mover"), doc("zone", "E")...), doc("$set", doc("zone", "w")))
	must(b.T, err)

	var changes []source.Change
	b.runs(start, []string{"c"}, func(run source.Changes) bool {
		if changes = append(changes, run.Changes...); len(changes)%2 != 0 {
			b.Errorf("a run ends after %d changes, inside a transaction", len(changes))
		}
		return len(changes) >= 8
	})
	for pair := range slices.Chunk(changes, 2) {
		if pair[0].Position != pair[1].Position {
			b.Errorf("the changes of one transaction lie at %d and %d", pair[0].Position, pair[1].Position)
		}
	}
	mover := b.keys(`"mover"`)[0]
	if !slices.ContainsFunc(changes, func(c source.Change) bool { return slices.Equal(c.Key, mover) }) {
		b.Error("a change of shard key gave no change of the plain _id")
	}
	b.expectIDs(b.find("c", b.now(), `"mover"`), `"mover"`)
}

func TestReleaseWaitsForTransactionsAcrossShards(t *testing.T) {
	const second = source.Position(1) << 32
	for _, c := range []struct {
		name           string
		spans          []span
		complete, want source.Position
	}{
		{"none", nil, 9 * second, 9 * second},
		{"old", []span{{second, second + 5}}, 9 * second, 9 * second},
		{"recent", []span{{second, second}, {8 * second, 8 * second}}, 9 * second, 8 * second},
		{"chained", []span{{second, second}, {2 * second, 4 * second}, {3 * second, 8 * second}}, 9 * second, 2 * second},
	} {
		e := newEvents("db", nil, 1)
		for i, s := range c.spans {
			id := document.NewInt(int64(i))
			e.joinTransaction(id, id, s.first)
			e.joinTransaction(id, id, s.last)
		}
		if got := e.release(c.complete, false).Next; got != c.want {
			t.Errorf("%s: released up to %x, want %x", c.name, got, c.want)
		}
	}
}
