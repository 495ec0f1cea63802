package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

func init() {
	register("follow/backlog/flat", func(b *bench) { backlog(b, flat, 200_000, updateFlat, 2) })
	register("follow/mix/orders", func(b *bench) { backlog(b, orders, 90_000, mixOrders, 0) })
	register("follow/latency", latency)
	for _, w := range []workload{flat, orders} {
		register("verify/"+w.name, func(b *bench) { secondPass(b, w) })
	}
	register("infer/orders", func(b *bench) {
		from := fromMongo(b, orders)
		s := b.measure(b.running("infer", from.address), b.firstCopy(from, toPostgres))
		b.report(beside(s[0], "first copy", s[1]))
	})
}

// edit returns the ith write of a backlog, which may use the id of a stored document.
type edit func(d dice, i int, id bson.ObjectID) mongo.WriteModel

func updateFlat(d dice, _ int, id bson.ObjectID) mongo.WriteModel {
	change := bson.M{"$set": bson.M{"status": d.pick(states), "lastSeenAt": d.moment()}, "$inc": bson.M{"visits": 1}}
	return mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": id}).SetUpdate(change)
}

// mixOrders inserts, updates and deletes in equal parts. An update replaces the items.
func mixOrders(d dice, i int, id bson.ObjectID) mongo.WriteModel {
	fresh := order(d, orders.size()+i)
	switch i % 3 {
	case 0:
		return mongo.NewDeleteOneModel().SetFilter(bson.M{"_id": id})
	case 1:
		return mongo.NewInsertOneModel().SetDocument(fresh)
	}
	items := fresh[slices.IndexFunc(fresh, func(e bson.E) bool { return e.Key == "items" })]
	change := bson.M{"$set": bson.D{items}, "$inc": bson.M{"total": 1}}
	return mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": id}).SetUpdate(change)
}

// backlog times a sync that catches up on writes to different documents, beside a bare read of the same changes.
func backlog(b *bench, w workload, count int, write edit, goal float64) {
	db, address := mongoServer(b).Database(b)
	w.insert(b, db)
	collection, to, count := db.Collection(w.name), toPostgres.fresh(b), scaled(count)
	b.sync(w.size(), address, to.Address)
	random := dice{rand.New(rand.NewPCG(2, 0))}
	var start bson.Timestamp
	contenders := []contender{func() sample {
		start.T, start.I = mongoServer(b).Admin(b, bson.D{{Key: "ping", Value: 1}}).Lookup("operationTime").Timestamp()
		start.I++
		writeBacklog(b, collection, count, random, write)
		return b.sync(count, address, to.Address)
	}, func() sample {
		return timed(func() { readChanges(b, collection, start, count) })
	}}
	if goal > 0 {
		contenders = append(contenders, followLoop(b, collection, &start, count))
	}
	s := b.measure(contenders...)
	b.decant("verify", address, to.Address)
	const name = "stream with updateLookup"
	if goal > 0 {
		b.report(faster(s[0], name, s[1], goal))
		b.report(floorResult(s[0], "bare follower", s[2], s[1], goal))
	} else {
		b.report(beside(s[0], name, s[1]))
	}
	b.report(result{part: "rate", got: fmt.Sprintf("%.0f/s", float64(count)/s[0].Wall.Seconds())})
	b.report(lean(s[0]))
}

func writeBacklog(b *bench, collection *mongo.Collection, count int, random dice, write edit) {
	var ids []struct {
		ID bson.ObjectID `bson:"_id"`
	}
	cursor, err := collection.Find(b.ctx, bson.D{}, options.Find().SetProjection(bson.M{"_id": 1}))
	b.must(err)
	b.must(cursor.All(b.ctx, &ids))
	var models []mongo.WriteModel
	for i, at := range random.Perm(len(ids))[:count] {
		models = append(models, write(random, i, ids[at].ID))
	}
	for some := range slices.Chunk(models, 3000) {
		_, err := collection.BulkWrite(b.ctx, some, options.BulkWrite().SetOrdered(false))
		b.must(err)
	}
	mongoServer(b).Admin(b, bson.D{{Key: "fsync", Value: 1}})
}

func readChanges(b *bench, collection *mongo.Collection, start bson.Timestamp, count int) {
	stream, err := collection.Watch(b.ctx, mongo.Pipeline{},
		options.ChangeStream().SetFullDocument(options.UpdateLookup).SetStartAtOperationTime(&start))
	b.must(err)
	defer stream.Close(b.ctx)
	for range count {
		if !stream.Next(b.ctx) {
			b.Fatalf("the stream ended: %v", stream.Err())
		}
	}
}

// latency inserts 1,000 documents a second, and times each from before its insert is sent until a query returns its row.
func latency(b *bench) {
	db, address := mongoServer(b).Database(b)
	to, random := toPostgres.fresh(b), dice{rand.New(rand.NewPCG(3, 0))}
	documents := make([]bson.D, max(scaled(15_000), 3000))
	for i := range documents {
		documents[i] = flatRecord(random, i)
		documents[i][0].Value = i
	}
	_, err := db.Collection("flat").InsertOne(b.ctx, documents[0])
	b.must(err)
	startFollower(b, address, to.Address)

	start, sent := time.Now(), make([]atomic.Int64, len(documents))
	acknowledged := make([]time.Duration, len(documents))
	var writers errgroup.Group
	writers.Go(func() error {
		for i := 1; i < len(documents); i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
			writers.Go(func() error {
				sent[i].Store(int64(time.Since(start)))
				_, err := db.Collection("flat").InsertOne(b.ctx, documents[i])
				acknowledged[i] = time.Since(start) - time.Duration(sent[i].Load())
				return err
			})
		}
		return nil
	})
	delays := awaitRows(b, to, start, sent)
	b.must(writers.Wait())
	b.report(percentile(delays, acknowledged[1:], 50, 50*time.Millisecond).as("median"))
	b.report(percentile(delays, acknowledged[1:], 99, 250*time.Millisecond).as("99th percentile"))
}

// percentile holds the delays of rows to a goal, beside the part of them that the inserts themselves took.
func percentile(rows, inserts []time.Duration, percent int, goal time.Duration) result {
	at := func(delays []time.Duration) time.Duration {
		return slices.Sorted(slices.Values(delays))[len(delays)*percent/100]
	}
	r := under(sample{Wall: at(rows)}, goal)
	r.against = "the insert alone, " + seconds(at(inserts))
	return r
}

func startFollower(b *bench, from, to string) {
	follower := exec.Command(testserver.Binary(b), "sync", "--follow", from, to)
	b.must(follower.Start())
	b.Cleanup(func() {
		_ = follower.Process.Signal(os.Interrupt)
		_ = follower.Wait()
	})
	testserver.Await(b, "the follower", func(ctx context.Context) error {
		output, err := exec.CommandContext(ctx, testserver.Binary(b), "status", "--json", to).Output()
		var status report.Status
		if err = cmp.Or(err, json.Unmarshal(output, &status)); err == nil && (status.Stream == nil || !status.Stream.Following) {
			return errors.New("it is not following")
		}
		return err
	})
}

// awaitRows polls until it has seen every row but the first, and returns how long each took.
func awaitRows(b *bench, to testserver.SQL, start time.Time, sent []atomic.Int64) (delays []time.Duration) {
	conn, seen := b.connectPostgres(to), make([]bool, len(sent))
	for oldest := 1; oldest < len(sent); time.Sleep(3 * time.Millisecond) {
		rows, _ := conn.Query(b.ctx, "SELECT _id FROM flat WHERE _id >= $1", oldest)
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
		b.must(err)
		now := time.Since(start)
		for _, id := range ids {
			if !seen[id] {
				seen[id], delays = true, append(delays, now-time.Duration(sent[id].Load()))
			}
		}
		for oldest < len(sent) && seen[oldest] {
			oldest++
		}
		if now > time.Duration(len(sent))*time.Millisecond+time.Minute {
			b.Fatalf("row %d never came", oldest)
		}
	}
	return delays
}

// secondPass holds verify, and a re-sync that finds nothing changed, to the time of a first copy.
// A live mirror would only ask its stream, so the re-sync is that of a dump.
func secondPass(b *bench, w workload) {
	live, dumped := fromMongo(b, w), fromBSON(b, w)
	ofLive, ofDump := toPostgres.fresh(b), toPostgres.fresh(b)
	b.copyInto(live, ofLive)
	b.copyInto(dumped, ofDump)
	s := b.measure(
		b.running("verify", live.address, ofLive.Address),
		b.firstCopy(live, toPostgres),
		func() sample { return b.copyInto(dumped, ofDump) },
		b.firstCopy(dumped, toPostgres),
	)
	b.report(within(s[0], "first copy", s[1], secondPassGoal))
	b.report(within(s[2], "first copy", s[3], secondPassGoal).as("re-sync of a dump"))
	b.report(lean(s[0]))
}
