package mongodb

import (
	"errors"
	"strings"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

func (b bench) find(name string, at source.Position, ids ...string) []document.Document {
	b.Helper()
	found, err := sourcetest.Find(b.Context(), b.source, source.Find{Selection: b.selection(name), Keys: b.keys(ids...), At: at})
	must(b.T, err)
	return found
}

func TestFindTakesKeysLiterally(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.run(`{"create": "c", "collation": {"locale": "en", "strength": 2}}`)
	b.insert("c", `"a"`, `"b"`, `1.0`)
	const pattern = `{"$regularExpression":{"pattern":".*","options":""}}`
	b.expectIDs(b.find("c", 0, pattern, `{"$ne": null}`, `{"$undefined": true}`, `["a"]`, `"A"`, `1`), "1")

	b.run(`{"create": "v", "viewOn": "c", "pipeline": [{"$limit": 1}, {"$project": {"_id": {"$literal": %s}}}]}`, pattern)
	b.expectIDs(b.find("v", 0, pattern), pattern)
}

func TestFindAsksForMoreKeysThanACommandHolds(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	ids := numbered(`"%04d`+strings.Repeat("x", 20_000)+`"`, 0, 1000)
	b.insert("c", ids[0], ids[500], ids[999])
	b.expectIDs(b.find("c", 0, ids...), ids[0], ids[500], ids[999])
}

func TestFindReadsThePastWhileTheServerHasIt(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	b.insert("c", "1", "2")
	before := b.now()
	b.remove("c", `{"_id": 1}`)
	b.insert("c", "3")
	b.expectIDs(b.find("c", before, "1", "2", "3"), "1", "2")
	b.expectIDs(b.find("c", b.now(), "1", "2", "3"), "2", "3")

	find := source.Find{Selection: b.selection("c"), Keys: b.keys("1", "2", "3")}
	find.Query = b.parse(`{"_id": {"$ne": 2}}`)
	found, err := sourcetest.Find(t.Context(), b.source, find)
	must(t, err)
	b.expectIDs(found, "3")

	find.At = before - 3600<<32
	if _, err := sourcetest.Find(t.Context(), b.source, find); !errors.Is(err, source.ErrHistoryLost) {
		t.Errorf("reading an hour back gives %v", err)
	}
}
