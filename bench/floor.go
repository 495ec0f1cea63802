package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
)

// The orders of a scan, as hints. Natural order costs the server less; only a scan by key can be split.
var (
	byKey   = bson.M{"_id": 1}
	natural = bson.M{"$natural": 1}
)

const (
	loopBatch  = 16_000
	copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	// postgresEpoch is the year 2000 in milliseconds since 1970.
	postgresEpoch = 946_684_800_000
)

// flatLoop is the floor for flat: it turns raw BSON into binary COPY, knowing the schema, and commits batch by batch
// while it reads the next. It infers nothing, checks nothing and keeps no checkpoint.
func flatLoop(b *bench, from origin, order bson.M) contender {
	return func() sample {
		db := toPostgres.fresh(b)
		defer b.wantRows(db, "flat", from.documents)
		return timed(func() {
			collection, conn := b.connectMongo(from.address).Database(flat.label()).Collection(flat.name), b.connectPostgres(db)
			batches := make(chan []byte, 2)
			group, ctx := errgroup.WithContext(b.ctx)
			group.Go(func() error { return readFlat(ctx, collection, order, batches) })
			group.Go(func() error { return writeFlat(ctx, conn, batches) })
			b.must(group.Wait())
		})
	}
}

func readFlat(ctx context.Context, collection *mongo.Collection, order bson.M, batches chan<- []byte) error {
	defer close(batches)
	cursor, err := collection.Find(ctx, bson.D{}, options.Find().SetHint(order).SetBatchSize(loopBatch))
	if err != nil {
		return err
	}
	batch := []byte(copyHeader)
	for cursor.Next(ctx) {
		batch = appendFlatRow(batch, document.Document(cursor.Current))
		if cursor.RemainingBatchLength() > 0 {
			continue
		}
		if err := pass(ctx, batches, batch); err != nil {
			return err
		}
		batch = append(make([]byte, 0, len(batch)+len(batch)/16), copyHeader...)
	}
	return cursor.Err()
}

func writeFlat(ctx context.Context, conn *pgx.Conn, batches <-chan []byte) error {
	if _, err := conn.Exec(ctx, "CREATE TABLE flat ("+strings.Replace(flatColumns, "text", `text COLLATE "C"`, 1)+")"); err != nil {
		return err
	}
	for batch := range batches {
		if _, err := conn.PgConn().CopyFrom(ctx, bytes.NewReader(batch), "COPY flat FROM STDIN (FORMAT binary)"); err != nil {
			return err
		}
	}
	_, err := conn.Exec(ctx, "ALTER TABLE flat ADD PRIMARY KEY (_id)")
	return err
}

func appendFlatRow(row []byte, d document.Document) []byte {
	be := binary.BigEndian
	row = be.AppendUint16(row, 12)
	c := d.Cursor() // declared in the loop, it would be copied each round
	for c.Next() {
		switch v := c.Value; v.Type {
		case document.ObjectID:
			row = hex.AppendEncode(be.AppendUint32(row, 24), v.Data)
		case document.String:
			row = append(be.AppendUint32(row, uint32(len(v.Text()))), v.Text()...)
		case document.Bool:
			row = append(be.AppendUint32(row, 1), v.Data...)
		case document.Double:
			row = be.AppendUint64(be.AppendUint32(row, 8), binary.LittleEndian.Uint64(v.Data))
		case document.DateTime:
			row = be.AppendUint64(be.AppendUint32(row, 8), uint64((v.Int()-postgresEpoch)*1000))
		default:
			row = be.AppendUint64(be.AppendUint32(row, 8), uint64(v.Int()))
		}
	}
	return row
}
