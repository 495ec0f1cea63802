// Package firetest fills Google's Firestore emulator for tests and benchmarks, and fakes what the emulator lacks.
package firetest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decant/decant/internal/testserver"
)

// Fields is a document or map. Its values are nil, bool, int, int64, float64, string, []byte, time.Time,
// Ref, Geo, Vector, []any and Fields.
type Fields = map[string]any

type (
	// Ref is a reference to a path in the same database, or to a whole name if it starts with a slash.
	Ref string
	// Geo is a latitude and a longitude.
	Geo [2]float64
	// Vector is an embedding.
	Vector []float64
)

// Database is one database of the emulator.
type Database struct {
	// Host is the value for FIRESTORE_EMULATOR_HOST, and Address the source's.
	Host, Address string
	Project       string
	Client        pb.FirestoreClient
	// Root is the name of the database's documents.
	Root string
}

var projects atomic.Int64

// New returns a database of the shared emulator that holds the documents, which are keyed by path.
func New(t testserver.TB, documents map[string]Fields) *Database {
	t.Helper()
	d := Connect(t, testserver.SharedFirestore(t).Addr, fmt.Sprintf("demo-%d", projects.Add(1)), "(default)")
	d.Put(t, documents)
	return d
}

// Connect returns a database of the emulator or fake at host.
func Connect(t testserver.TB, host, project, database string) *Database {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+host, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatalf("connect to %s: %v", host, err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &Database{
		Host: host, Address: "firestore://" + project + "/" + database, Project: project,
		Client: pb.NewFirestoreClient(conn), Root: "projects/" + project + "/databases/" + database + "/documents",
	}
}

// Context returns a context whose requests have every right.
func Context() context.Context {
	return metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer owner")
}

// Put creates or replaces documents.
func (d *Database) Put(t testserver.TB, documents map[string]Fields) {
	t.Helper()
	var writes []*pb.Write
	for _, path := range slices.Sorted(maps.Keys(documents)) {
		writes = append(writes, &pb.Write{Operation: &pb.Write_Update{Update: newDocument(d.Root, path, documents[path])}})
	}
	d.commit(t, writes)
}

// Delete deletes documents, and leaves their sub-collections.
func (d *Database) Delete(t testserver.TB, paths ...string) {
	t.Helper()
	var writes []*pb.Write
	for _, path := range paths {
		writes = append(writes, &pb.Write{Operation: &pb.Write_Delete{Delete: d.Root + "/" + path}})
	}
	d.commit(t, writes)
}

func (d *Database) commit(t testserver.TB, writes []*pb.Write) {
	t.Helper()
	for part := range slices.Chunk(writes, 500) {
		request := &pb.CommitRequest{Database: strings.TrimSuffix(d.Root, "/documents"), Writes: part}
		if _, err := d.Client.Commit(Context(), request); err != nil {
			t.Fatalf("write to the emulator: %v", err)
		}
	}
}

// Numbered returns n documents {n: i}, at the paths that format gives for each i.
func Numbered(format string, n int) map[string]Fields {
	documents := map[string]Fields{}
	for i := range n {
		documents[fmt.Sprintf(format, i)] = Fields{"n": i}
	}
	return documents
}

func newDocument(root, path string, fields Fields) *pb.Document {
	return &pb.Document{Name: root + "/" + path, Fields: newValue(root, fields).GetMapValue().GetFields()}
}

func newValue(root string, value any) *pb.Value {
	out := new(pb.Value)
	switch v := value.(type) {
	case nil:
		out.ValueType = &pb.Value_NullValue{}
	case bool:
		out.ValueType = &pb.Value_BooleanValue{BooleanValue: v}
	case int:
		out.ValueType = &pb.Value_IntegerValue{IntegerValue: int64(v)}
	case int64:
		out.ValueType = &pb.Value_IntegerValue{IntegerValue: v}
	case float64:
		out.ValueType = &pb.Value_DoubleValue{DoubleValue: v}
	case string:
		out.ValueType = &pb.Value_StringValue{StringValue: v}
	case []byte:
		out.ValueType = &pb.Value_BytesValue{BytesValue: v}
	case time.Time:
		out.ValueType = &pb.Value_TimestampValue{TimestampValue: timestamppb.New(v)}
	case Ref:
		name, whole := strings.CutPrefix(string(v), "/")
		if !whole {
			name = root + "/" + name
		}
		out.ValueType = &pb.Value_ReferenceValue{ReferenceValue: name}
	case Geo:
		out.ValueType = &pb.Value_GeoPointValue{GeoPointValue: &latlng.LatLng{Latitude: v[0], Longitude: v[1]}}
	case Vector:
		return newValue(root, Fields{"__type__": "__vector__", "value": []float64(v)})
	case []float64:
		return newArray(root, v)
	case []any:
		return newArray(root, v)
	case Fields:
		fields := map[string]*pb.Value{}
		for name, field := range v {
			fields[name] = newValue(root, field)
		}
		out.ValueType = &pb.Value_MapValue{MapValue: &pb.MapValue{Fields: fields}}
	}
	return out
}

func newArray[T any](root string, items []T) *pb.Value {
	array := new(pb.ArrayValue)
	for _, item := range items {
		array.Values = append(array.Values, newValue(root, item))
	}
	return &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: array}}
}
