package mongodb

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

// smallSizes make the collections of a test large enough to be split, or read in natural order.
var smallSizes = splitSizes{chunkDocuments: 10, chunkBytes: 1 << 20, naturalTo: 1 << 30}

// bench is a database to write to, and a source that reads it.
type bench struct {
	*testing.T
	db     *mongo.Database
	url    string
	source *Source
}

func newBench(t *testing.T, m *testserver.Mongo) bench {
	t.Helper()
	db, url := m.Database(t)
	return bench{t, db, url, open(t, url)}
}

func open(t *testing.T, url string) *Source {
	t.Helper()
	s, err := Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	s.sizes = smallSizes
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b bench) parse(format string, args ...any) document.Document {
	b.Helper()
	v, err := document.ParseJSON(fmt.Appendf(nil, format, args...))
	must(b.T, err)
	return v.Data
}

// run sends a command written as Extended JSON.
func (b bench) run(format string, args ...any) {
	b.Helper()
	must(b.T, b.db.RunCommand(b.Context(), bson.Raw(b.parse(format, args...))).Err())
}

func (b bench) admin(format string, args ...any) {
	b.Helper()
	b.db = b.db.Client().Database("admin")
	b.run(format, args...)
}

// insert writes a document for each id, given as Extended JSON.
func (b bench) insert(collection string, ids ...string) []document.Document {
	b.Helper()
	var documents []document.Document
	for _, id := range ids {
		documents = append(documents, b.parse(`{"_id": %s, "v": "some text"}`, id))
	}
	b.put(b.Context(), collection, documents...)
	return documents
}

func (b bench) put(ctx context.Context, collection string, documents ...document.Document) {
	b.Helper()
	raws := make([]bson.Raw, len(documents))
	for i, d := range documents {
		raws[i] = bson.Raw(d)
	}
	_, err := b.db.Collection(collection).InsertMany(ctx, raws)
	must(b.T, err)
}

func (b bench) remove(collection, filter string) {
	b.Helper()
	b.run(`{"delete": %q, "deletes": [{"q": %s, "limit": 0}]}`, collection, filter)
}

func (b bench) transaction(do func(ctx context.Context)) {
	b.Helper()
	must(b.T, b.db.Client().UseSession(b.Context(), func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		must(b.T, session.StartTransaction())
		do(ctx)
		return session.CommitTransaction(ctx)
	}))
}

func (b bench) selection(name string) source.Selection {
	b.Helper()
	catalog, err := b.source.Catalog(b.Context())
	must(b.T, err)
	i := slices.IndexFunc(catalog.Collections, func(c source.Collection) bool { return c.Name == name })
	if i < 0 {
		b.Fatalf("the catalog lacks %s", name)
	}
	return source.Selection{Collection: catalog.Collections[i]}
}

func (b bench) now() source.Position {
	b.Helper()
	now, err := b.source.Now(b.Context())
	must(b.T, err)
	return now
}

func (b bench) read(scan source.Scan) []source.Batch {
	b.Helper()
	batches, err := sourcetest.Read(b.Context(), b.source, scan)
	must(b.T, err)
	return batches
}

func (b bench) keys(ids ...string) (keys []document.Key) {
	b.Helper()
	for _, id := range ids {
		keys = append(keys, document.NewKey(idOf(b.parse(`{"_id": %s}`, id))))
	}
	return keys
}

func (b bench) expectIDs(documents []document.Document, want ...string) {
	b.Helper()
	var got []string
	for _, d := range documents {
		got = append(got, document.NewKey(idOf(d)).String())
	}
	if !slices.Equal(got, want) {
		b.Errorf("got the %d ids %.40s, want the %d ids %.40s", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// numbered formats the numbers from one up to another.
func numbered(format string, from, to int) (ids []string) {
	for i := from; i < to; i++ {
		ids = append(ids, fmt.Sprintf(format, i))
	}
	return ids
}

var oddIDs = []string{
	`{"$maxKey": 1}`, `7`, `"7"`, `{"k": 7}`, `true`, `null`, `1.5`, `9007199254740993`, `9007199254740992`, `{"$minKey": 1}`,
	`{"$oid": "65a000000000000000000001"}`, `{"$date": "2020-01-01T00:00:00Z"}`, `{"$ref": "a", "$id": 1}`,
	`{"$uuid": "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"}`, `{"$numberDecimal": "2.10"}`, `{"$numberDouble": "NaN"}`,
	`{"r": {"$regex": ".*", "$options": ""}}`, `{"$timestamp": {"t": 1, "i": 1}}`, `{"$code": "f"}`, `""`,
}

// seed makes a collection of each kind that is named, and returns what they hold.
func (b bench) seed(kinds ...string) map[string][]document.Document {
	const caseless = `"collation": {"locale": "en", "strength": 2}`
	const clustered = `"clusteredIndex": {"key": {"_id": 1}, "unique": true}`
	settings := map[string]string{
		"plain": `"capped": false`, "empty": `"capped": false`, "capped": `"capped": true, "size": 100000`,
		"collated": caseless, "clustered": clustered, "clustered collated": clustered + "," + caseless,
		"view": `"viewOn": "plain", "pipeline": []`, "series": `"timeseries": {"timeField": "t"}`,
	}
	ids := slices.Concat(oddIDs, numbered(`"a%d"`, 0, 45), numbered(`"B%d"`, 0, 45))
	want := map[string][]document.Document{}
	for _, kind := range kinds {
		b.run(`{"create": %q, %s}`, kind, settings[kind])
		switch kind {
		case "empty":
			want[kind] = nil
		case "view":
			want[kind] = want["plain"]
		case "series":
			for i := range 5 {
				want[kind] = append(want[kind], b.parse(`{"t": {"$date": %d}, "_id": %d}`, i, i%4))
			}
			b.put(b.Context(), kind, want[kind]...)
		default:
			want[kind] = b.insert(kind, ids...)
		}
	}
	return want
}

func (b bench) conform(url string, want map[string][]document.Document) {
	missing := map[string]document.Key{}
	for name := range want {
		missing[name] = b.keys(`"nobody"`)[0]
	}
	sourcetest.Run(b.T, sourcetest.Fixture{
		Open:        func(t *testing.T) source.Source { return open(t, url) },
		Want:        want,
		Missing:     missing,
		Unresumable: []string{"view", "series"},
		Put:         func(t *testing.T, collection string, d document.Document) { b.put(t.Context(), collection, d) },
		Delete: func(t *testing.T, collection string, key document.Key) {
			_, err := b.db.Collection(collection).DeleteOne(t.Context(), bson.Raw(key))
			must(t, err)
		},
	})
}
