package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// MongoOptions describe a deployment. The zero value is a standalone server.
type MongoOptions struct {
	// Members makes a replica set of that size, whose first member starts as the primary.
	Members int
	// Shards makes a cluster of that many one-member shards behind a mongos. They are named shard0, shard1 and so on.
	Shards int
	// Auth requires a login. Addresses then hold the user root and Password.
	Auth bool
	// OplogMB is the oplog's size, 128 by default. The server trims the oplog at checkpoints: see --syncdelay.
	OplogMB int
	// CacheGB is the storage cache's size, 0.25 by default.
	CacheGB float64
	// Parameters are server parameters, and Args further arguments, for each mongod. Test commands are always enabled.
	Parameters map[string]string
	Args       []string
	// Keep is a folder in which a standalone server or one-member set keeps its data from one run to the next.
	Keep string
}

// Mongo is a running deployment.
type Mongo struct {
	// Client has every right.
	Client *mongo.Client
	// Nodes are what clients connect to: the server, the members or the mongos.
	Nodes []*Process
	// Shards are the servers behind a mongos.
	Shards []*Process

	options MongoOptions
	// access holds the arguments that turn on authentication.
	access []string
	user   *url.Userinfo
}

// SharedMongo returns the test binary's one-member replica set.
var SharedMongo = Shared(func(t TB) *Mongo { return StartMongo(t, MongoOptions{Members: 1}) })

// StartMongo starts a deployment and waits until it takes writes.
func StartMongo(t TB, o MongoOptions) *Mongo {
	t.Helper()
	m := &Mongo{options: o}
	if o.Auth {
		m.access = []string{"--keyFile", writeFile(t, Dir(t), "key", "decanttestkey", 0o600)}
	}
	switch {
	case o.Shards > 0:
		m.startCluster(t)
	case o.Members > 0:
		for range o.Members {
			m.Nodes = append(m.Nodes, m.launchMember(t, "rs"))
		}
		initiate(t, "rs", m.Nodes...)
	default:
		m.Nodes = []*Process{m.launchMongod(t)}
		m.Nodes[0].await(t)
	}
	m.Client = connectMongo(t, m.URL(""))
	if o.Auth {
		m.Admin(t, bson.D{{Key: "createUser", Value: "root"}, {Key: "pwd", Value: Password}, {Key: "roles", Value: bson.A{"root"}}})
		m.user = url.UserPassword("root", Password)
		m.Client = connectMongo(t, m.URL(""))
	}
	for i, shard := range m.Shards {
		m.Admin(t, bson.D{{Key: "addShard", Value: shardName(i) + "/" + shard.Addr}, {Key: "name", Value: shardName(i)}})
	}
	return m
}

// URL returns the address of a database.
func (m *Mongo) URL(database string) string {
	hosts := make([]string, len(m.Nodes))
	for i, node := range m.Nodes {
		hosts[i] = node.Addr
	}
	address := url.URL{Scheme: "mongodb", User: m.user, Host: strings.Join(hosts, ","), Path: "/" + database}
	if m.user != nil {
		address.RawQuery = "authSource=admin"
	}
	return address.String()
}

// Database returns an empty database and its address. It is dropped when the test ends.
func (m *Mongo) Database(t TB) (*mongo.Database, string) {
	db := m.Client.Database(freshName())
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupPatience)
		defer cancel()
		_ = db.Drop(ctx)
	})
	return db, m.URL(db.Name())
}

// Admin runs a command on the admin database and returns its reply.
func (m *Mongo) Admin(t TB, command bson.D) bson.Raw {
	t.Helper()
	reply, err := m.Client.Database("admin").RunCommand(context.Background(), command).Raw()
	check(t, "run "+command[0].Key, err)
	return reply
}

func shardName(i int) string { return "shard" + strconv.Itoa(i) }

func (m *Mongo) startCluster(t TB) {
	t.Helper()
	mongos := Program(t, "mongos")
	config := m.launchMember(t, "config", "--configsvr")
	for i := range m.options.Shards {
		m.Shards = append(m.Shards, m.launchMember(t, shardName(i), "--shardsvr"))
	}
	initiate(t, "config", config)
	router := m.launchNode(t, mongos, map[string]string{"mongosShutdownTimeoutMillisForSignaledShutdown": "0"}, "--configdb", "config/"+config.Addr)
	for i, shard := range m.Shards {
		initiate(t, shardName(i), shard)
	}
	router.await(t)
	m.Nodes = []*Process{router}
}

func (m *Mongo) launchMember(t TB, set string, args ...string) *Process {
	t.Helper()
	return m.launchMongod(t, append(args, "--replSet", set, "--oplogSize", strconv.Itoa(cmp.Or(m.options.OplogMB, 128)))...)
}

func (m *Mongo) launchMongod(t TB, args ...string) *Process {
	t.Helper()
	parameters := map[string]string{"shutdownTimeoutMillisForSignaledShutdown": "0"}
	maps.Copy(parameters, m.options.Parameters)
	args = append(args, "--dbpath", cmp.Or(m.options.Keep, Dir(t)), "--wiredTigerCacheSizeGB", fmt.Sprint(cmp.Or(m.options.CacheGB, 0.25)))
	return m.launchNode(t, Program(t, "mongod"), parameters, append(args, m.options.Args...)...)
}

func (m *Mongo) launchNode(t TB, path string, parameters map[string]string, args ...string) *Process {
	t.Helper()
	port := m.port(t)
	args = append(args, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--nounixsocket", "--quiet",
		"--setParameter", "diagnosticDataCollectionEnabled=false", "--setParameter", "enableTestCommands=1")
	for name, value := range parameters {
		args = append(args, "--setParameter", name+"="+value)
	}
	return launch(t, Command{Path: path, Args: append(args, m.access...), Port: port})
}

// port remembers the port beside kept data, since a replica set knows its members by address.
func (m *Mongo) port(t TB) int {
	t.Helper()
	port := Port(t)
	if m.options.Keep == "" {
		return port
	}
	text, _ := os.ReadFile(filepath.Join(m.options.Keep, "port"))
	if kept, err := strconv.Atoi(string(text)); err == nil {
		return kept
	}
	check(t, "make a folder", os.MkdirAll(m.options.Keep, 0o700))
	writeFile(t, m.options.Keep, "port", strconv.Itoa(port), 0o600)
	return port
}

// initiate joins servers into a replica set and waits until the first is its primary.
func initiate(t TB, set string, nodes ...*Process) {
	t.Helper()
	var members bson.A
	for i, node := range nodes {
		node.await(t)
		members = append(members, bson.M{"_id": i, "host": node.Addr})
	}
	admin := connectMongo(t, "mongodb://"+nodes[0].Addr+"/?directConnection=true").Database("admin")
	config := bson.M{"_id": set, "members": members, "settings": bson.M{"heartbeatIntervalMillis": 500}}
	err := admin.RunCommand(context.Background(), bson.M{"replSetInitiate": config}).Err()
	if refusal, _ := errors.AsType[mongo.CommandError](err); refusal.Name != "AlreadyInitialized" {
		check(t, "initiate "+set, err)
	}
	Await(t, "a primary of "+set, func(ctx context.Context) error {
		reply, err := admin.RunCommand(ctx, bson.M{"hello": 1}).Raw()
		if err != nil || reply.Lookup("isWritablePrimary").Boolean() {
			return err
		}
		if len(nodes) > 1 {
			// Left alone, the members would wait ten seconds before they call an election.
			err = admin.RunCommand(ctx, bson.M{"replSetStepUp": 1}).Err()
		}
		return errors.Join(errors.New("not yet elected"), err)
	})
}

func connectMongo(t TB, address string) *mongo.Client {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(address).SetServerSelectionTimeout(patience))
	check(t, "connect to MongoDB", err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}
