package mongodb

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

// guarded is a replica set that requires a login.
var guarded = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{Members: 1, Auth: true})
})

// login creates a user of the database with one role, and returns the address for it.
func (b bench) login(m *testserver.Mongo, role string) string {
	b.run(`{"createUser": "reader", "pwd": %q, "roles": [%q]}`, testserver.Password, role)
	return fmt.Sprintf("mongodb://reader:%s@%s/%s", testserver.Password, m.Nodes[0].Addr, b.db.Name())
}

func TestReplicaSetConformsWithTheRoleRead(t *testing.T) {
	b := newBench(t, guarded(t))
	want := b.seed("plain", "empty", "capped", "collated", "clustered", "clustered collated", "view", "series")
	url := b.login(guarded(t), "read")
	b.source = open(t, url)
	for name := range want {
		stored := name != "view" && name != "series"
		if c := b.selection(name).Collection; c.Live != stored || c.Unique != stored {
			t.Errorf("got %+v", c)
		}
	}
	b.conform(url, want)
}

func TestRoleWithoutStreamsOrStatistics(t *testing.T) {
	b := newBench(t, guarded(t))
	want := b.seed("plain")
	b.run(`{"createRole": "scan", "roles": [], "privileges": [
		{"resource": {"db": %q, "collection": ""}, "actions": ["find", "listCollections"]}]}`, b.db.Name())
	url := b.login(guarded(t), "scan")
	if b.source = open(t, url); b.selection("plain").Collection.Live || b.now() != 0 {
		t.Error("a user without the right to watch is promised a stream")
	}
	b.conform(url, want)
}

func TestStandalone(t *testing.T) {
	m := testserver.StartMongo(t, testserver.MongoOptions{})
	b := newBench(t, m)
	b.conform(b.url, b.seed("plain", "view"))
	if b.selection("plain").Collection.Live || b.now() != 0 {
		t.Error("a standalone server is said to have a stream")
	}

	natural := b.naturalScan("plain", 1)
	byID := source.Scan{Selection: natural.Selection, BatchBytes: 1}
	natural.Cursor, byID.Cursor = b.read(natural)[99].Cursor, b.read(byID)[99].Cursor
	m.Nodes[0].Stop(t)
	if _, err := b.source.Catalog(t.Context()); !errors.Is(err, fault.ErrTransient) {
		t.Errorf("a stopped server gives %v", err)
	}
	m.Nodes[0].Start(t)
	b.source = open(t, b.url)
	if _, err := sourcetest.Read(t.Context(), b.source, natural); !errors.Is(err, source.ErrCursorLost) {
		t.Errorf("record numbers are trusted across a restart: %v", err)
	}
	if rest := b.read(byID); len(rest) != 10 {
		t.Errorf("a scan by id goes on with %d documents, want 10", len(rest))
	}
}

func TestOpenSaysWhatIsWrongAndKeepsThePassword(t *testing.T) {
	host := guarded(t).Nodes[0].Addr
	for _, c := range []struct {
		url, says string
		class     error
	}{
		{"mongodb://root:sesame@" + host, "names no database", fault.ErrUsage},
		{"mongodb://root:sesame/sesame@" + host + "/d", "percent-encoded", fault.ErrUsage},
		{"mongodb://root:sesame@sesame@" + host + "/d", "percent-encoded", fault.ErrUsage},
		{"mongodb://root:sesame:sesame@" + host + "/d", "percent-encoded", fault.ErrUsage},
		{"mongodb://root:sesame%sesame@" + host + "/d", "percent-encoded", fault.ErrUsage},
		{"mongodb://root:sesame/d", "USER:PASSWORD@HOST", fault.ErrUsage},
		{"mongodb://root:sesame@" + host + "/d?readPreference=any", "read the MongoDB address", fault.ErrUsage},
		{"mongodb://root:sesame@" + host + "/d", "authSource=admin", fault.ErrUnavailable},
		{"mongodb://" + host + "/d", "role read", fault.ErrUnavailable},
		{fmt.Sprintf("mongodb://root:sesame@127.0.0.1:%d/d?serverSelectionTimeoutMS=100", testserver.Port(t)), "server runs", fault.ErrUnavailable},
	} {
		_, err := Open(t.Context(), c.url)
		if !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want %q and %q", c.url, err, c.class, c.says)
		}
	}
}

func TestIdentity(t *testing.T) {
	identity := func(url string) source.Identity {
		catalog, err := open(t, url).Catalog(t.Context())
		must(t, err)
		return catalog.Identity
	}
	b := newBench(t, guarded(t))
	b.insert("c", "1")
	readerURL := b.login(guarded(t), "read")
	root, reader := identity(b.url), identity(readerURL)
	if root.ID == "" || reader.ID != "" || !root.Same(reader) {
		t.Errorf("root sees %+v, and a reader %+v", root, reader)
	}
	moved := testserver.Via(t, readerURL, testserver.StartProxy(t, guarded(t).Nodes[0].Addr).Addr)
	if other := identity(moved); !reader.Same(other) {
		t.Errorf("under another host name, %+v became %+v", reader, other)
	}
	b.run(`{"drop": "c"}`)
	b.insert("c", "1")
	if refilled := identity(readerURL); !reader.Same(refilled) {
		t.Errorf("after a refill, %+v became %+v", reader, refilled)
	}
	if stranger := identity(testserver.SharedMongo(t).URL(b.db.Name())); root.Same(stranger) || reader.Same(stranger) {
		t.Errorf("another replica set passes for the same: %+v", stranger)
	}
}

func TestLatestOfAnotherDatabaseThanTheAddressNames(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("c", "3", "1", "2")
	b.run(`{"create": "v", "viewOn": "c", "pipeline": []}`)
	s, err := OpenDatabase(t.Context(), testserver.SharedMongo(t).URL("admin"), b.db.Name())
	must(t, err)
	defer s.Close()
	for name, want := range map[string][]string{"c": {"2", "1"}, "v": {"3", "1"}} {
		var got []document.Document
		must(t, s.Latest(t.Context(), b.selection(name).Collection, 2, func(d document.Document) { got = append(got, d) }))
		b.expectIDs(got, want...)
	}
}
