package mongodb

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

func TestScanWaitsForASecondaryThatLags(t *testing.T) {
	m := testserver.StartMongo(t, testserver.MongoOptions{Members: 2})
	b := newBench(t, m)
	b.insert("old", "0")
	before := b.now()
	b.source = open(t, b.url+"?readPreference=secondary")
	secondary := open(t, testserver.Via(t, b.url, m.Nodes[1].Addr)).db.Client().Database("admin")
	replication := func(command string) {
		must(t, secondary.RunCommand(t.Context(), bson.Raw(b.parse("%s", command))).Err())
	}

	replication(`{"fsync": 1, "lock": true}`)
	_, err := b.db.Collection("new", options.Collection().SetWriteConcern(writeconcern.W1())).InsertOne(t.Context(), doc("_id", 1))
	must(t, err)
	scan := source.Scan{Selection: b.selection("new"), After: before, BatchBytes: 1 << 20}
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(300*time.Millisecond, cancel).Stop()
	if batches, err := sourcetest.Read(ctx, b.source, scan); !errors.Is(err, context.Canceled) {
		t.Errorf("a member without the collection gave %d batches and %v", len(batches), err)
	}
	replication(`{"fsyncUnlock": 1}`)
	b.expectIDs(sourcetest.Documents(b.read(scan)), "1")
	if chunks := b.split("new", 1); len(chunks) != 1 || chunks[0] != nil {
		t.Errorf("reads that may go to any member are given the chunks %q", chunks)
	}
}
