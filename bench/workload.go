package main

import (
	"bufio"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/internal/testserver"
)

// workload is a seeded collection of documents.
type workload struct {
	name string
	// count is the number of documents at scale 1, or at any scale if it is fixed.
	count int
	fixed bool
	build func(d dice, i int) bson.D
	// perCollection, if set, spreads the documents over collections of that size.
	perCollection int
}

// size is the number of documents in this run.
func (w workload) size() int {
	if w.fixed {
		return w.count
	}
	return scaled(w.count)
}

func (w workload) label() string { return fmt.Sprintf("%s_%d", w.name, w.size()) }

// documents yields the same documents every time.
func (w workload) documents(b *bench) iter.Seq2[int, bson.Raw] {
	return func(yield func(int, bson.Raw) bool) {
		random := dice{rand.New(rand.NewPCG(1, 0))}
		for i := range w.size() {
			raw, err := bson.Marshal(w.build(random, i))
			b.must(err)
			if !yield(i, raw) {
				return
			}
		}
	}
}

// dataDir holds what is generated.
var dataDir = testserver.Shared(func(t testserver.TB) string {
	if *keep == "" {
		return testserver.Dir(t)
	}
	dir, err := filepath.Abs(*keep)
	if err != nil {
		t.Fatalf("-data: %v", err)
	}
	return dir
})

// file returns the workload as mongodump's ".bson" or as mongoexport's ".json", making it if need be.
func (w workload) file(b *bench, extension string) string {
	path := filepath.Join(dataDir(b), w.label(), w.name+extension)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	b.must(os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.Create(path + ".part")
	b.must(err)
	out := bufio.NewWriter(file)
	for _, d := range w.documents(b) {
		if extension == ".json" {
			d, err = bson.MarshalExtJSON(d, false, false)
			b.must(err)
			d = append(d, '\n')
		}
		_, err = out.Write(d)
		b.must(err)
	}
	b.must(out.Flush())
	b.must(file.Sync())
	b.must(file.Close())
	b.must(os.Rename(file.Name(), path))
	return path
}

// database returns a database that holds only the workload, and its address. Rows share it, and must not change it:
// to have one to write to, call insert on a new one.
func (w workload) database(b *bench) (*mongo.Database, string) {
	server := mongoServer(b)
	db, loaded := server.Client.Database(w.label()), server.Client.Database("bench").Collection("loaded")
	if mark := (bson.M{"_id": db.Name()}); loaded.FindOne(b.ctx, mark).Err() != nil {
		b.must(db.Drop(b.ctx))
		w.insert(b, db)
		_, err := loaded.InsertOne(b.ctx, mark)
		b.must(err)
	}
	return db, server.URL(db.Name())
}

// insert adds the workload to db, and waits until the server has nothing left to flush.
func (w workload) insert(b *bench, db *mongo.Database) {
	var batch []bson.Raw
	for i, d := range w.documents(b) {
		batch = append(batch, d)
		name, limit := w.name, 2000
		if w.perCollection > 0 {
			name, limit = fmt.Sprint(w.name, "_", i/w.perCollection), w.perCollection
		}
		if len(batch) == limit || i == w.size()-1 {
			_, err := db.Collection(name).InsertMany(b.ctx, batch)
			b.must(err)
			batch = batch[:0]
		}
	}
	b.must(db.Client().Database("admin").RunCommand(b.ctx, bson.M{"fsync": 1}).Err())
}
