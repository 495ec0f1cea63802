package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/internal/testserver"
)

func TestTwoShardsThroughMongos(t *testing.T) {
	p := postgresPair(t, testserver.StartMongo(t, testserver.MongoOptions{
		Shards: 2, Parameters: map[string]string{"periodicNoopIntervalSecs": "1", "writePeriodicNoops": "true"},
	}))
	name := p.db.Name()
	move := func(zone, shard string) {
		p.admin(`{"moveChunk": "%s.c", "find": {"zone": %q}, "to": %q, "_waitForDelete": true}`, name, zone, shard)
	}
	rezone := func(id int, from, to string) {
		_, err := p.db.Collection("c").UpdateOne(t.Context(),
			p.parse(fmt.Sprintf(`{"_id": %d, "zone": %q}`, id, from)), p.parse(fmt.Sprintf(`{"$set": {"zone": %q}}`, to)))
		require.NoError(t, err)
	}
	p.admin(`{"enableSharding": %q, "primaryShard": "shard0"}`, name)
	p.admin(`{"shardCollection": "%s.c", "key": {"zone": 1}}`, name)
	for _, middle := range []string{"m", "t"} {
		p.admin(`{"split": "%s.c", "middle": {"zone": %q}}`, name, middle)
	}
	move("w", "shard1")
	p.insert("c", `{"_id": 1, "zone": "e", "v": 1}`, `{"_id": 2, "zone": "n", "v": 1}`, `{"_id": 3, "zone": "w", "v": 1}`)
	const all = `SELECT _id, zone, v FROM c`

	stop := p.follow(options{})
	p.expect(all, "1|e|1", "2|n|1", "3|w|1")
	move("n", "shard1")
	p.set("c", "2", `{"v": 2}`)
	rezone(3, "w", "a")
	p.await(all, "1|e|1", "2|n|2", "3|a|1")
	stop()

	p.set("c", "1", `{"v": 2}`)
	rezone(1, "e", "x")
	require.Equal(t, []string{"c updated"}, actions(p.sync(options{})))
	p.expect(all, "1|x|2", "2|n|2", "3|a|1")
	p.expectEqual(options{})

	// One _id on two shards is a reject, whether the stream or a scan meets it, until one of the two has gone.
	p.insert("c", `{"_id": 1, "zone": "e", "v": 9}`)
	for _, rescan := range []bool{false, true} {
		result := p.sync(options{Rescan: rescan})
		require.False(t, result.Complete)
		require.EqualValues(t, 1, result.Collections[0].Rejects)
		p.expect(`SELECT _id FROM c`, "1", "2", "3")
	}
	require.Contains(t, differences(p.verify(options{Repair: true})), `{"_id":1,"_occurrence":2} missing`)
	require.EqualValues(t, 1, p.status().Collections[0].Rejects)
	p.run(`{"delete": "c", "deletes": [{"q": {"zone": "x"}, "limit": 0}]}`)
	require.True(t, p.sync(options{}).Complete)
	p.expect(all, "1|e|9", "2|n|2", "3|a|1")
}
