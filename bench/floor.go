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
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
)

// The orders of a scan, as hints. Natural order costs the server less; only a scan by key can be split.
var (
	byKey   = bson.M{"_id": 1}
	natural = bson.M{"$natural": 1}
)

const (
	loopDocuments = 16_000
	copyHeader    = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	// postgresEpoch is the year 2000 in milliseconds since 1970.
	postgresEpoch = 946_684_800_000
)

// loop is a way of copying flat by hand.
type loop struct {
	order bson.M
	// resumable reads only what is durable, and commits the server's place with each batch.
	resumable bool
}

// loopBatch is the data of one COPY, and the place after it.
type loopBatch struct{ rows, place []byte }

// flatLoop is the floor for flat: it turns raw BSON into binary COPY, knowing the schema, and commits batch by batch
// while it reads the next. It infers nothing and checks nothing.
func flatLoop(b *bench, w workload, l loop) contender {
	_, address := w.database(b)
	return func() sample {
		db := toPostgres.fresh(b)
		defer b.wantRows(db, "flat", w.size())
		return timed(func() {
			b.must(l.copy(b.ctx, b.connectMongo(address).Database(w.label()), b.connectPostgres(db)))
		})
	}
}

func (l loop) copy(ctx context.Context, db *mongo.Database, conn *pgx.Conn) error {
	batches := make(chan loopBatch, 2)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.read(ctx, db, batches) })
	group.Go(func() error { return l.write(ctx, conn, batches) })
	return group.Wait()
}

func (l loop) read(ctx context.Context, db *mongo.Database, batches chan<- loopBatch) error {
	defer close(batches)
	find := bson.D{{Key: "find", Value: flat.name}, {Key: "hint", Value: l.order}, {Key: "batchSize", Value: loopDocuments}}
	if l.resumable {
		find = append(find, bson.E{Key: "$_requestResumeToken", Value: true}, bson.E{Key: "readConcern", Value: bson.M{"level": "majority"}})
	}
	cursor, err := db.RunCommandCursor(ctx, find)
	if err != nil {
		return err
	}
	cursor.SetBatchSize(loopDocuments)
	rows := []byte(copyHeader)
	for cursor.Next(ctx) {
		rows = appendFlatRow(rows, document.Document(cursor.Current))
		if cursor.RemainingBatchLength() > 0 {
			continue
		}
		place := mongo.BatchCursorFromCursor(cursor).PostBatchResumeToken() //nolint:staticcheck // the stable Cursor hides it
		if err := pass(ctx, batches, loopBatch{rows, place}); err != nil {
			return err
		}
		rows = append(make([]byte, 0, len(rows)+len(rows)/16), copyHeader...)
	}
	return cursor.Err()
}

func (l loop) write(ctx context.Context, conn *pgx.Conn, batches <-chan loopBatch) error {
	create := "CREATE TABLE flat (" + strings.Replace(flatColumns, "text", `text COLLATE "C"`, 1) + ")"
	if l.resumable {
		create += "; CREATE TABLE checkpoint AS SELECT '' AS place"
	}
	if _, err := conn.Exec(ctx, create); err != nil {
		return err
	}
	for batch := range batches {
		statements := "COPY flat FROM STDIN (FORMAT binary)"
		if l.resumable { // statements that are sent together are one transaction
			statements += "; UPDATE checkpoint SET place = '" + hex.EncodeToString(batch.place) + "'"
		}
		if _, err := conn.PgConn().CopyFrom(ctx, bytes.NewReader(batch.rows), statements); err != nil {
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
