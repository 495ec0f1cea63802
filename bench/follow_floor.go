package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
	cells "github.com/decant/decant/internal/row"
)

const followBatch = 10_000

// followLoop is the floor for a backlog on flat. In three overlapping stages it reads only keys from the stream, reads their
// documents in one query, and upserts them knowing the schema. It uses no snapshot, checks nothing and keeps no checkpoint.
func followLoop(b *bench, collection *mongo.Collection, start *bson.Timestamp, count int) contender {
	conn := b.connectPostgres(toPostgres.fresh(b))
	b.must(loop{order: natural}.copy(b.ctx, collection.Database(), conn))
	return func() sample {
		return timed(func() {
			keys, arrays := make(chan bson.A, 2), make(chan [][]byte, 1)
			group, ctx := errgroup.WithContext(b.ctx)
			group.Go(func() error { return watchKeys(ctx, collection, start, count, keys) })
			group.Go(func() error { return fetchFlat(ctx, collection, keys, arrays) })
			group.Go(func() error { return upsertFlat(ctx, conn, arrays) })
			b.must(group.Wait())
		})
	}
}

func pass[T any](ctx context.Context, to chan<- T, item T) error {
	select {
	case to <- item:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func watchKeys(ctx context.Context, collection *mongo.Collection, start *bson.Timestamp, count int, keys chan<- bson.A) error {
	defer close(keys)
	stream, err := collection.Watch(ctx, bson.A{bson.M{"$project": bson.M{"documentKey": 1}}},
		options.ChangeStream().SetStartAtOperationTime(start).SetBatchSize(followBatch/2))
	if err != nil {
		return err
	}
	defer stream.Close(ctx)
	var batch bson.A
	for ; count > 0 && stream.Next(ctx); count-- {
		if batch = append(batch, stream.Current.Lookup("documentKey", "_id").ObjectID()); len(batch) == followBatch || count == 1 {
			if err := pass(ctx, keys, batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	return stream.Err()
}

// flatTypes are PostgreSQL's numbers for the types of flatColumns.
var flatTypes = []uint32{25, 25, 25, 25, 25, 20, 20, 701, 16, 1184, 1184, 25}

// fetchFlat gives, for each batch of keys, one binary array of each column.
func fetchFlat(ctx context.Context, collection *mongo.Collection, keys <-chan bson.A, out chan<- [][]byte) error {
	defer close(out)
	for batch := range keys {
		cursor, err := collection.Find(ctx, bson.M{"_id": bson.M{"$in": batch}}, options.Find().SetBatchSize(followBatch+1))
		if err != nil {
			return err
		}
		arrays := make([][]byte, len(flatTypes))
		for i, oid := range flatTypes {
			arrays[i], _ = binary.Append(nil, binary.BigEndian, []uint32{1, 0, oid, uint32(len(batch)), 1}) // a slice of fixed size
		}
		var line []byte
		for cursor.Next(ctx) {
			line = appendFlatRow(line[:0], document.Document(cursor.Current))
			rest := cells.Row(line[2:])
			for i := range arrays {
				var cell []byte
				cell, rest = rest.Next()
				arrays[i] = cells.AppendCell(arrays[i], cell)
			}
		}
		if err := cursor.Err(); err != nil {
			return err
		}
		if err := pass(ctx, out, arrays); err != nil {
			return err
		}
	}
	return nil
}

func upsertFlat(ctx context.Context, conn *pgx.Conn, batches <-chan [][]byte) error {
	var values, updates []string
	for i, column := range strings.Split(flatColumns, ", ") {
		name, sqlType, _ := strings.Cut(column, " ")
		values, updates = append(values, fmt.Sprintf("unnest($%d::%s[])", i+1, sqlType)), append(updates, name+" = excluded."+name)
	}
	statement := "INSERT INTO flat SELECT " + strings.Join(values, ", ") + " ON CONFLICT (_id) DO UPDATE SET " + strings.Join(updates[1:], ", ")
	for arrays := range batches {
		if _, err := conn.PgConn().ExecParams(ctx, statement, arrays, nil, []int16{1}, nil).Close(); err != nil {
			return err
		}
	}
	return nil
}
