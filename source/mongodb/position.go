package mongodb

import (
	"context"
	"encoding/binary"
	"encoding/hex"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// A position is a cluster time, and lies just before the commits at that time. Unlike a resume token,
// it stays valid when the list of collections changes.

func timestamp(p source.Position) bson.Timestamp {
	return bson.Timestamp{T: uint32(p >> 32), I: uint32(p)}
}

// position reads a BSON timestamp, and gives zero for anything else.
func position(v document.Value) source.Position {
	if v.Type != document.Timestamp {
		return 0
	}
	return source.Position(v.Int())
}

// tokenTime returns the cluster time in a resume token, or zero. Since MongoDB 4.2 a token is a sort key in hex
// that starts with the tag of a timestamp.
func tokenTime(token document.Document) source.Position {
	const timestampTag, length = 0x82, 9
	data := text(token.Field("_data"))
	key, err := hex.DecodeString(data[:min(len(data), 2*length)])
	if err != nil || len(key) < length || key[0] != timestampTag {
		return 0
	}
	return source.Position(binary.BigEndian.Uint64(key[1:]))
}

// Now implements source.Streamer.
func (s *Source) Now(ctx context.Context) (source.Position, error) {
	if !s.streams {
		return 0, nil
	}
	now, err := s.now(ctx)
	if err != nil {
		return 0, s.explain(ctx, "read the cluster time", err)
	}
	return now, nil
}

func (s *Source) now(ctx context.Context) (source.Position, error) {
	if !s.server.replicated() {
		return 0, nil
	}
	if s.server.sharded() && s.streams {
		return s.clusterNow(ctx)
	}
	reply, err := s.db.RunCommand(ctx, doc("ping", 1), options.RunCmd().SetReadPreference(readpref.PrimaryPreferred())).Raw()
	if last := position(document.Document(reply).Field("operationTime")); err == nil && last != 0 {
		return last + 1, nil
	}
	return 0, err
}

// clusterNow makes mongos hear from every shard, since it knows nothing of writes that went through another.
func (s *Source) clusterNow(ctx context.Context) (now source.Position, err error) {
	err = s.db.Client().UseSession(ctx, func(ctx context.Context) error {
		err := s.touchStream(ctx)
		gossip := document.Document(mongo.SessionFromContext(ctx).ClusterTime())
		now = position(gossip.Value().Lookup(document.Path{"$clusterTime", "clusterTime"})) + 1
		return err
	})
	return now, err
}

// orNow returns a position, or the present one in place of zero.
func (s *Source) orNow(ctx context.Context, p source.Position) (source.Position, error) {
	if p != 0 && s.server.replicated() {
		return p, nil
	}
	return s.now(ctx)
}

// majority returns the read concern that sees every change before a position, and none that may be rolled back.
func majority(after source.Position) bson.E {
	fields := doc("level", "majority")
	if after != 0 {
		fields = append(fields, bson.E{Key: "afterClusterTime", Value: timestamp(after - 1)})
	}
	return bson.E{Key: "readConcern", Value: fields}
}

func snapshot(at source.Position) bson.E {
	return bson.E{Key: "readConcern", Value: bson.D{{Key: "level", Value: "snapshot"}, {Key: "atClusterTime", Value: timestamp(at - 1)}}}
}
