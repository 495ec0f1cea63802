package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/jsontext"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/decant/decant/internal/testserver"
)

// origin is a source that is ready to be copied.
type origin struct {
	address   string
	documents int
	// discard reads it all and keeps nothing.
	discard contender
	// flags go to decant sync.
	flags []string
}

// mongoServer is a one-member replica set whose cache holds the workloads.
var mongoServer = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{Members: 1, CacheGB: 6, OplogMB: 2048, Keep: filepath.Join(dataDir(t), "mongodb")})
})

func fromMongo(b *bench, w workload) origin {
	db, address := w.database(b)
	return mongoOrigin(b, address, db.Name(), w.size())
}

// mongoOrigin reads the database once, so that no contender meets a cold cache.
func mongoOrigin(b *bench, address, database string, documents int) origin {
	o := origin{address: address, documents: documents, discard: func() sample {
		return timed(func() { discardDatabase(b, b.connectMongo(address).Database(database)) })
	}}
	o.discard()
	return o
}

func (b *bench) connectMongo(address string) *mongo.Client {
	client, err := mongo.Connect(options.Client().ApplyURI(address))
	b.must(err)
	b.Cleanup(func() { _ = client.Disconnect(b.ctx) })
	return client
}

func discardDatabase(b *bench, db *mongo.Database) {
	names, err := db.ListCollectionNames(b.ctx, bson.D{})
	b.must(err)
	for _, name := range names {
		cursor, err := db.Collection(name).Find(b.ctx, bson.D{})
		b.must(err)
		for cursor.Next(b.ctx) {
		}
		b.must(cursor.Err())
	}
}

func fromBSON(b *bench, w workload) origin {
	return fileOrigin(b, w, w.file(b, ".bson"), func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
}

// fromJSON counts a file as read once its syntax has been checked, with no value decoded.
func fromJSON(b *bench, w workload) origin {
	return fileOrigin(b, w, w.file(b, ".json"), func(r io.Reader) (err error) {
		for decoder := jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true)); err == nil; {
			_, err = decoder.ReadValue()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func fileOrigin(b *bench, w workload, path string, read func(io.Reader) error) origin {
	return origin{address: path, documents: w.size(), discard: func() sample {
		file, err := os.Open(path)
		b.must(err)
		defer file.Close()
		return timed(func() { b.must(read(file)) })
	}}
}
