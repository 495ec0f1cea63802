package main

import (
	"errors"
	"io"
	"os"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firetest"
)

func init() {
	register("copy/flat/firestore-sqlite", firestoreToSQLite)
	register("read/flat/firestore-partitions", firestorePartitions)
}

// smallFlat is as much as the emulator, and a folder of files, take in reasonable time.
var smallFlat = workload{name: flat.name, count: 100_000, build: flat.build}

// firestore returns the workload by path. Its ids are as long as those that Firestore makes.
func (w workload) firestore(b *bench) map[string]firetest.Fields {
	documents := map[string]firetest.Fields{}
	for i, d := range w.documents(b) {
		fields := firetest.Fields{}
		for name, v := range document.Document(d).Fields() {
			switch v.Type {
			case document.String:
				fields[string(name)] = string(v.Text())
			case document.Bool:
				fields[string(name)] = v.Bool()
			case document.Double:
				fields[string(name)] = v.Float()
			case document.DateTime:
				fields[string(name)] = time.UnixMilli(v.Int())
			case document.Int32, document.Int64:
				fields[string(name)] = v.Int()
			default:
			}
		}
		documents[w.name+"/"+string(appendPushID(nil, i))] = fields
	}
	return documents
}

func (b *bench) firestoreOrigin(db *firetest.Database, documents int, flags ...string) origin {
	b.must(os.Setenv("FIRESTORE_EMULATOR_HOST", db.Host))
	return origin{address: db.Address, documents: documents, flags: append(flags, "--max-reads", "0")}
}

func fromFirestore(b *bench, w workload) origin {
	db := firetest.New(b, w.firestore(b))
	from := b.firestoreOrigin(db, w.size())
	from.discard = func() sample { return timed(func() { b.must(discardCollection(db, w.name)) }) }
	return from
}

func firestoreToSQLite(b *bench) {
	from := fromFirestore(b, smallFlat)
	b.measure(from.discard, b.firstCopy(from, toSQLite)) // the emulator's compiler needs a while
	named := from
	named.flags = append([]string{"--only", smallFlat.name}, from.flags...)
	s := b.measure(from.discard, b.firstCopy(from, toSQLite), b.firstCopy(named, toSQLite))
	b.report(within(s[1], "one query of the emulator, discarded", s[0], floorGoal))
	b.report(beside(s[2], "one query of the emulator, discarded", s[0]).as("no search"))
}

func discardCollection(db *firetest.Database, name string) error {
	stream, err := db.Client.RunQuery(firetest.Context(), &pb.RunQueryRequest{Parent: db.Root, QueryType: &pb.RunQueryRequest_StructuredQuery{
		StructuredQuery: &pb.StructuredQuery{From: []*pb.StructuredQuery_CollectionSelector{{CollectionId: name}}},
	}})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// firestorePartitions times whole copies into SQLite, from a fake that is 50 ms away.
func firestorePartitions(b *bench) {
	fake := firetest.NewFake(b, smallFlat.firestore(b), firetest.Faults{Latency: 50 * time.Millisecond})
	with := func(flags ...string) contender {
		return b.firstCopy(b.firestoreOrigin(fake.Database, smallFlat.size(), flags...), toSQLite)
	}
	s := b.measure(with(), with("--page-size", "300"), with("--page-size", "300", "--readers", "1"))
	b.report(faster(s[0], "one reader, pages of 300", s[2], 4))
	b.report(faster(s[1], "one reader, pages of 300", s[2], 4).as("pages of 300"))
}
