package purrito

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/internal/testserver"
)

const idsOnly = "pets:\n  Cat:\n    :columns:\n    - id:\n      :source: _id\n      :type: TEXT\n    :meta:\n      :table: cat\n"

func commandLine(t *testing.T, server, database, postgres string) []string {
	file := filepath.Join(t.TempDir(), "collections.yml")
	check(t, os.WriteFile(file, []byte(idsOnly), 0o600))
	return []string{"purrito", "-cf", file, "-pg", postgres, "-mdb", server, "-n", database}
}

func follow(t *testing.T, args ...string) {
	var output bytes.Buffer
	command := exec.Command(testserver.Binary(t), args...)
	command.Stderr = &output
	check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		t.Log(&output)
	})
}

func await(t *testing.T, db testserver.SQL, query, want string) {
	t.Helper()
	testserver.Await(t, query, func(ctx context.Context) error {
		var got string
		if err := db.DB.QueryRowContext(ctx, query).Scan(&got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("got %s", got)
	})
}

const catIDs = "SELECT string_agg(id, ' ' ORDER BY id) FROM cat"

func TestStartTimeOlderThanTheOplogReconciles(t *testing.T) {
	t.Parallel()
	server := testserver.StartMongo(t, testserver.MongoOptions{Members: 1, OplogMB: 1, Args: []string{"--syncdelay", "1"}})
	from, address := server.Database(t)
	db := testserver.SharedPostgres(t).Database(t)
	args := commandLine(t, address, from.Name(), db.Address)
	_, err := from.Collection("Cat").InsertMany(t.Context(), []bson.M{{"_id": "kept"}, {"_id": "gone"}})
	check(t, err)
	runDecant(t, args...)

	start := time.Now().Unix()
	_, err = from.Collection("Cat").DeleteOne(t.Context(), bson.M{"_id": "gone"})
	check(t, err)
	_, err = from.Collection("Cat").InsertOne(t.Context(), bson.M{"_id": "new"})
	check(t, err)
	written, filler := time.Now().Unix(), bson.M{"v": strings.Repeat("x", 500_000)}
	testserver.Await(t, "the oplog to wrap", func(ctx context.Context) error {
		_, err := from.Collection("filler").InsertMany(ctx, []bson.M{filler, filler})
		check(t, err)
		var oldest struct{ TS bson.Timestamp }
		if err = server.Client.Database("local").Collection("oplog.rs").FindOne(ctx, bson.M{}).Decode(&oldest); int64(oldest.TS.T) <= written {
			return errors.Join(err, errors.New("it still has the changes"))
		}
		return err
	})
	follow(t, append(args, "-s", strconv.FormatInt(start, 10))...)
	await(t, db, catIDs, "kept new")
}

func TestFollowingOutlastsCutConnections(t *testing.T) {
	t.Parallel()
	from, address := testserver.SharedMongo(t).Database(t)
	server := testserver.SharedPostgres(t)
	db, proxy := server.Database(t), testserver.StartProxy(t, server.Addr)
	_, err := from.Collection("Cat").InsertOne(t.Context(), bson.M{"_id": "a"})
	check(t, err)
	follow(t, append(commandLine(t, address, from.Name(), testserver.Via(t, db.Address, proxy.Addr)), "-t")...)
	await(t, db, "SELECT count(*) FROM purr_transfer_stats", "1")

	proxy.Cut(t)
	checkChangeAndEdit(t, from, db)
}

func TestEverythingWorksThroughAPooler(t *testing.T) {
	t.Parallel()
	from, address := testserver.SharedMongo(t).Database(t)
	server := testserver.SharedPostgres(t)
	db, pooler := server.Database(t), server.StartPgBouncer(t, "transaction")
	check(t, from.CreateCollection(t.Context(), "Cat"))
	follow(t, append(commandLine(t, address, from.Name(), testserver.Via(t, db.Address, pooler.Addr)), "-t")...)
	await(t, db, "SELECT count(*) FROM purr_transfer_stats", "1")
	checkChangeAndEdit(t, from, db)
}

// checkChangeAndEdit checks that a run which is following takes a new document and an edit of its map.
func checkChangeAndEdit(t *testing.T, from *mongo.Database, db testserver.SQL) {
	_, err := from.Collection("Cat").InsertOne(t.Context(), bson.M{"_id": "b", "name": "Kit"})
	check(t, err)
	await(t, db, "SELECT obj_id FROM purr_oplog", "b")
	db.Exec(t, `UPDATE purr_collection_map SET types = types || '{"name": "TEXT"}'::jsonb`)
	await(t, db, "SELECT name FROM cat WHERE id = 'b'", "Kit")
}
