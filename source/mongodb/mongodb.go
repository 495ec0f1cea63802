// Package mongodb reads a MongoDB database: a standalone server, a replica set, or a sharded cluster through mongos.
// The built-in role "read" on the database is all that it needs.
package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

const (
	// selectionTimeout replaces the driver's 30 seconds: a wrong address should fail soon, and the engine retries.
	selectionTimeout = 5 * time.Second
	// farewellTimeout bounds the commands that only free something on the server.
	farewellTimeout = time.Second
	// wireExpandedEvents is the wire version of MongoDB 6.0, whose streams can report a created collection.
	wireExpandedEvents = 17
)

// Source is an open MongoDB database.
type Source struct {
	db         *mongo.Database
	preference *readpref.ReadPref
	hosts      []string
	server     server
	// streams says that the server let this user open a change stream on the database.
	streams        bool
	streamSettings bson.D
	sizes          splitSizes
	// listed holds the collections of the last catalog, by name.
	listed *atomic.Pointer[[]listing]
}

var _ interface {
	source.Source
	source.Sampler
	source.Splitter
	source.Streamer
} = (*Source)(nil)

// server is what a server says of itself.
type server struct {
	SetName  string   `bson:"setName"`
	Message  string   `bson:"msg"`
	Hosts    []string `bson:"hosts"`
	Wire     int      `bson:"maxWireVersion"`
	Topology struct {
		Process bson.ObjectID `bson:"processId"`
	} `bson:"topologyVersion"`
}

func (s server) sharded() bool    { return s.Message == "isdbgrid" }
func (s server) replicated() bool { return s.SetName != "" || s.sharded() }

// Open connects to the database that a mongodb:// or mongodb+srv:// address names.
func Open(ctx context.Context, uri string) (*Source, error) { return OpenDatabase(ctx, uri, "") }

// OpenDatabase is Open for another database than the address names, unless that is empty. The one in the address
// is still where the user logs in.
func OpenDatabase(ctx context.Context, uri, database string) (*Source, error) {
	address, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return nil, addressError(err)
	}
	if database = cmp.Or(database, address.Database); database == "" {
		return nil, fault.Usage("the MongoDB address names no database; write it as mongodb://HOST/DATABASE")
	}
	settings := options.Client().SetAppName("decant").SetServerSelectionTimeout(selectionTimeout).ApplyURI(uri)
	client, err := mongo.Connect(settings)
	if err != nil {
		return nil, addressError(err)
	}
	s := &Source{
		db: client.Database(database), preference: settings.ReadPreference, hosts: address.Hosts, sizes: defaultSizes,
		listed: new(atomic.Pointer[[]listing]),
	}
	if s.preference == nil {
		s.preference = readpref.Primary()
	}
	if err := s.probe(ctx); err != nil {
		_ = s.Close()
		return nil, s.openError(ctx, err)
	}
	return s, nil
}

func addressError(err error) error {
	if _, lookup := errors.AsType[*net.DNSError](err); lookup {
		return fault.Unavailable("find the servers of the MongoDB address: %w; check the host name", err)
	}
	return fault.Usage("read the MongoDB address: %w; write it as mongodb://USER:PASSWORD@HOST/DATABASE, "+
		"with any of : / ? # [ ] @ %% in the password percent-encoded", err)
}

func (s *Source) probe(ctx context.Context) (err error) {
	if s.server, err = s.hello(ctx); err != nil {
		return err
	}
	if _, err := s.list(ctx, doc("name", "")); err != nil {
		return err
	}
	if !s.server.replicated() || slices.Contains([]string{"admin", "config", "local"}, s.db.Name()) {
		return nil
	}
	err = s.probeStream(ctx)
	if s.streams = err == nil; refused(err) {
		return nil
	}
	return err
}

func (s *Source) hello(ctx context.Context) (reply server, err error) {
	err = s.run(ctx, s.db, doc("hello", 1)).Decode(&reply)
	return reply, err
}

// run sends a command that is answered with one document.
func (s *Source) run(ctx context.Context, db *mongo.Database, command bson.D) *mongo.SingleResult {
	return db.RunCommand(ctx, command, options.RunCmd().SetReadPreference(s.preference))
}

// Close ends the connections.
func (s *Source) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if err := s.db.Client().Disconnect(ctx); err != nil {
		return fmt.Errorf("disconnect from MongoDB: %w", err)
	}
	return nil
}

func rawValue(v document.Value) bson.RawValue {
	return bson.RawValue{Type: bson.Type(v.Type), Value: v.Data}
}

// doc builds a document of one field, which is what most parts of a command are.
func doc(name string, value any) bson.D { return bson.D{{Key: name, Value: value}} }
