package main

import (
	"encoding/binary"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
)

// shapes are collections unlike the reference ones, each hard in one way.
var shapes = []workload{
	{name: "sparse", count: 200_000, build: sparseRecord},
	{name: "texts", count: 4000, build: longText},
	{name: "nested", count: 20_000, build: nestedArrays},
	{name: "uuid_keys", count: 500_000, build: rekeyed(randomUUID)},
	{name: "string_keys", count: 500_000, build: rekeyed(randomString)},
	{name: "shuffled", count: 500_000, build: shuffledRecord},
	{name: "tiny", count: 2000 * 5, perCollection: 5, build: flatRecord},
	{name: "long_array", count: 1, fixed: true, build: longArray},
}

func init() {
	for _, w := range shapes {
		for _, to := range []destination{toPostgres, toSQLite} {
			register("shape/"+w.name+"/mongodb-"+to.name, func(b *bench) { b.report(b.againstFloor(fromMongo(b, w), to)) })
		}
	}
	register("shape/latency/mongodb-postgres", distantServers)
}

// distantServers puts 30 ms between decant and each server. The floors take the same way.
func distantServers(b *bench) {
	distant := func(addr string) string {
		proxy := testserver.StartProxy(b, addr)
		proxy.Latency(b, 30*time.Millisecond)
		return proxy.Addr
	}
	db, address := orders.database(b)
	from := mongoOrigin(b, testserver.Via(b, address, distant(mongoServer(b).Nodes[0].Addr)), db.Name(), orders.size())
	to, addr := toPostgres, distant(postgresServer(b).Addr)
	to.fresh = func(b *bench) testserver.SQL {
		db := toPostgres.fresh(b)
		db.Address = testserver.Via(b, db.Address, addr)
		return db
	}
	b.report(b.againstFloor(from, to))
}

// sparseRecord has 20 of 400 fields.
func sparseRecord(d dice, i int) bson.D {
	record := bson.D{{Key: "_id", Value: d.objectID(i)}}
	for group := range 20 {
		member := d.IntN(20)
		field := bson.E{Key: fmt.Sprintf("field%c%c", 'A'+group, 'a'+member), Value: d.Int32N(1000)}
		if member%2 == 0 {
			field.Value = d.pick(words)
		}
		record = append(record, field)
	}
	return record
}

// longText holds about 50 KB of words.
func longText(d dice, i int) bson.D {
	return bson.D{{Key: "_id", Value: d.objectID(i)}, {Key: "title", Value: d.text(4)}, {Key: "body", Value: d.text(7800)}}
}

// nestedArrays has five levels of arrays, with two items in each.
func nestedArrays(d dice, i int) bson.D {
	var level func(names ...string) bson.D
	level = func(names ...string) bson.D {
		node := bson.D{{Key: "label", Value: d.pick(words)}}
		if len(names) > 0 {
			node = append(node, bson.E{Key: names[0], Value: bson.A{level(names[1:]...), level(names[1:]...)}})
		}
		return node
	}
	return append(bson.D{{Key: "_id", Value: d.objectID(i)}}, level("sites", "halls", "racks", "shelves", "boxes")...)
}

func rekeyed(id func(dice) any) func(dice, int) bson.D {
	return func(d dice, i int) bson.D {
		record := flatRecord(d, i)
		record[0].Value = id(d)
		return record
	}
}

func randomUUID(d dice) any {
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, d.Uint64()), d.Uint64())}
}

func randomString(d dice) any { return fmt.Sprintf("%s-%x", d.pick(words), d.Uint64()) }

func shuffledRecord(d dice, i int) bson.D {
	record := flatRecord(d, i)
	fields := record[1:]
	d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return record
}

func longArray(d dice, i int) bson.D {
	readings := make(bson.A, 100_000)
	for i := range readings {
		readings[i] = bson.D{{Key: "at", Value: d.moment()}, {Key: "level", Value: d.Float64()}}
	}
	return bson.D{{Key: "_id", Value: d.objectID(i)}, {Key: "readings", Value: readings}}
}
