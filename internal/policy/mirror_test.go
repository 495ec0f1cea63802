package policy

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

// documentsOf reads an inGitDB database by code of its own, and returns the Firestore documents that it stands for.
func documentsOf(t *testing.T, files map[string]string) map[string]fields {
	documents := map[string]fields{}
	for name, text := range files {
		if name[0] == '.' || strings.Contains(name, ".collection/") {
			continue
		}
		var content fields
		must(t, yaml.Unmarshal([]byte(text), &content))
		place, err := url.PathUnescape(strings.NewReplacer("~", "%", "$records/", "").Replace(strings.TrimSuffix(name, path.Ext(name))))
		must(t, err)
		if strings.HasSuffix(path.Dir(name), "$records") {
			documents[place] = members(content)
			continue
		}
		for id, record := range content {
			documents[path.Dir(place)+"/"+id] = members(record.(fields))
		}
	}
	return documents
}

func members(record fields) fields {
	out := fields{}
	for name, value := range record {
		out[name] = untag(value)
	}
	return out
}

func untag(value any) any {
	switch v := value.(type) {
	case string:
		if at, err := time.Parse(time.RFC3339, v); err == nil {
			return at
		}
	case fields:
		switch {
		case v["$time"] != nil:
			return untag(v["$time"])
		case v["$ref"] != nil:
			return firetest.Ref(v["$ref"].(string))
		case v["$float"] == "NaN":
			return math.NaN()
		case v["$map"] != nil:
			return members(v["$map"].(fields))
		case v["$geo"] != nil:
			return firetest.Geo{v["$geo"].(fields)["latitude"].(float64), v["$geo"].(fields)["longitude"].(float64)}
		case v["$vector"] != nil:
			return fields{"__type__": "__vector__", "value": v["$vector"]}
		case v["$bytes"] != nil:
			data, _ := base64.StdEncoding.DecodeString(v["$bytes"].(string))
			return data
		}
		return members(v)
	}
	return value
}

func TestExampleDatabaseComesBackByteForByte(t *testing.T) {
	example := testserver.Data(t, "ingitdb-example")
	want := readTree(t, example)
	documents := documentsOf(t, want)
	equal(t, "documents", len(documents), 7)
	p := newProject(t, "", documents)
	p.run(0, "sync", p.db.Address, "ingitdb://out", "--definitions", example)
	equal(t, "files", p.database("out"), want)
	p.run(0, "verify", p.db.Address, "ingitdb://out")
}

func TestFirestoreIntoTables(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) {
		p := newProject(t, "", map[string]fields{
			"org/a":         {"n": 1, "items": []any{fields{"q": 2}}, "boss": firetest.Ref("org/a/users/1"), "site": firetest.Geo{47.5, 8}, "_id": "own"},
			"org/a/users/1": {"v": 1}, "org/b/users/1": {"v": 1},
		})
		p.db.Put(t, map[string]fields{"org/b/users/1": {"v": 2}})
		p.says(0, "reads", "sync", p.db.Address, db.Address)
		equal(t, "users", query(t, db, `SELECT _path || ' ' || _org_id || ' ' || _id FROM org__users ORDER BY 1`), []string{"org/a/users/1 a 1", "org/b/users/1 b 1"})
		equal(t, "updated", query(t, db, `SELECT _org_id FROM org__users WHERE _update_time > _create_time`), []string{"b"})
		equal(t, "typed columns and a child table", query(t, db, `SELECT n + q FROM org JOIN org__items ON _doc_path = _path`), []string{"3"})
		equal(t, "a reference joins", query(t, db, `SELECT o._id || site_geo_latitude FROM org o JOIN org__users u ON u._path = boss_ref`), []string{"a47.5"})

		p.run(0, "verify", p.db.Address, db.Address)
		p.db.Delete(t, "org/a/users/1", "org/b/users/1")
		p.says(3, "org/b/users/1", "verify", p.db.Address, db.Address)
		p.run(0, "sync", p.db.Address, db.Address)
		equal(t, "users after their deletion", query(t, db, `SELECT _path FROM org__users`), nil)
	})
}

func (p project) sync(code int, args ...string) (r report.Sync) {
	p.Helper()
	stdout, _ := p.run(code, append([]string{"sync", p.db.Address, "--json"}, args...)...)
	must(p.T, json.Unmarshal(stdout, &r))
	return r
}

func TestBudgetOf500For2000Documents(t *testing.T) {
	p, db := newProject(t, "", firetest.Numbered("a/%d", 2000)), testserver.NewSQLite(t)
	for _, code := range []int{3, 3, 3, 3, 0} {
		if r := p.sync(code, db.Address, "--max-reads", "500"); r.Reads > 500 {
			t.Fatalf("a run took %d reads", r.Reads)
		}
	}
	equal(t, "rows", query(t, db, `SELECT count(DISTINCT n) || ' ' || count(*) FROM a`), []string{"2000 2000"})
}

func TestABudgetBelowThePriceOfCountingStillGetsOn(t *testing.T) {
	fake := firetest.NewFake(t, firetest.Numbered("a/%04d", 3000), firetest.Faults{})
	p := project{t, fake.Database, t.TempDir()}
	for range 3 {
		p.sync(3, "few.db", "--only", "a", "--max-reads", "4")
	}
	if r := p.sync(0, "few.db", "--only", "a"); r.Collections[0].Earlier == 0 {
		t.Errorf("three small runs copied nothing: %+v", r)
	}
}

func TestPartitionedCopySendsNoWriteAndSurvivesABrokenReader(t *testing.T) {
	var broken atomic.Bool
	fake := firetest.NewFake(t, firetest.Numbered("a/%05d", 10_000), firetest.Faults{Send: func(path string) error {
		if path == "a/06000" && !broken.Swap(true) {
			return status.Error(codes.Unavailable, "cut")
		}
		return nil
	}})
	p, db := project{t, fake.Database, t.TempDir()}, testserver.NewSQLite(t)
	r := p.sync(0, db.Address, "--max-reads", "0", "--readers", "8", "--snapshot")
	equal(t, "rows", query(t, db, `SELECT count(DISTINCT n) || ' ' || count(*) FROM a`), []string{"10000 10000"})
	equal(t, "a reader broke", broken.Load(), true)
	equal(t, "requests", slices.Sorted(maps.Keys(fake.Calls())), []string{"BatchGetDocuments", "ListCollectionIds", "PartitionQuery", "RunAggregationQuery", "RunQuery"})
	if billed := fake.Billed.Load(); r.Reads < billed || billed > 11_500 {
		t.Errorf("counted %d reads of %d", r.Reads, billed)
	}
}

func TestInferredFilesAndALateCollection(t *testing.T) {
	documents := firetest.Numbered("wild-flowers/%02d/finds/f", 60)
	documents["wild-flowers/zz/spots/s/finds/f"] = fields{"at": time.Unix(1e9, 0)}
	p := newProject(t, "", documents)
	p.sync(0, "ingitdb://out")
	files := p.database("out")
	equal(t, "roots", files[".ingitdb/root-collections.yaml"], "\"wild_flowers\": \"wild-flowers\"\n")
	equal(t, "the late record", files["wild-flowers/$records/zz/spots/$records/s/finds/$records/f.json"], "{\n  \"at\": \"2001-09-09T01:46:40.000000Z\"\n}\n")
	equal(t, "records", len(p.records()), 61)
	p.run(0, "verify", p.db.Address, "ingitdb://out")

	must(t, os.Remove(p.at("out/wild-flowers/$records/07/finds/$records/f.json")))
	writeFiles(t, p.at("out/wild-flowers/$records"), map[string]string{"08/finds/$records/f.json": "{", "09/finds/$records/extra.json": "{}"})
	var verified report.Verify
	stdout, _ := p.run(3, "verify", p.db.Address, "ingitdb://out", "--json", "--only", "wild-flowers/finds")
	must(t, json.Unmarshal(stdout, &verified))
	found := verified.Collections[0]
	equal(t, "missing, changed and extra", []int64{found.Missing, found.Changed, found.Extra}, []int64{1, 1, 1})
	p.run(0, "verify", p.db.Address, "ingitdb://out", "--repair")
	equal(t, "repaired", p.database("out"), files)
}

func TestAnySourceGoesToFiles(t *testing.T) {
	p := newProject(t, "", nil)
	writeFiles(t, p.dir, map[string]string{"notes.json": `{"_id": {"$oid": "65a000000000000000000001"}, "n": 1}` + "\n" + `{"_id": {"$oid": "65a000000000000000000002"}}`})
	p.run(0, "sync", "notes.json", "ingitdb://inferred")
	equal(t, "inferred", p.database("inferred")["notes/$records/65a000000000000000000001.json"], "{\n  \"_id\": {\n    \"$oid\": \"65a000000000000000000001\"\n  },\n  \"n\": 1\n}\n")
	p.run(0, "verify", "notes.json", "ingitdb://inferred")
	p.run(0, "sync", "notes.json", "out", "--definitions", "definitions", "--only", "notes")
	equal(t, "defined", p.records(), map[string]string{
		"notes/$records/65a000000000000000000001.json": "{\n  \"n\": 1\n}\n", "notes/$records/65a000000000000000000002.json": "{}\n",
	})
}

func TestKilledRunsEndAsAnUnbrokenOne(t *testing.T) {
	documents := firetest.Numbered("notes/%03d", 300)
	for name := range firetest.Numbered("teams/t/ext/x/events/%03d", 100) {
		documents[name] = fields{"title": name}
	}
	p := newProject(t, "", documents)
	t.Setenv("FIRESTORE_EMULATOR_HOST", p.db.Host)
	writeFiles(t, p.dir, map[string]string{"definitions/teams/.collection/subcollections/ext/subcollections/events/definition.yaml": `
record_file: {name: all.json, type: "map[$record_id]map[$field_name]any", format: json}
columns: {title: {type: string}}`})
	for name, flags := range map[string][]string{"inferred": nil, "defined": {"--definitions", p.at("definitions"), "--only", "notes,teams/**"}} {
		args := func(folder string) []string {
			return append([]string{"sync", p.db.Address, "ingitdb://" + folder, "--page-size", "20", "--max-reads", "0"}, flags...)
		}
		began := time.Now()
		p.run(0, args(name)...)
		span, want := time.Since(began)/2, p.database(name)
		for kills := 0; kills < 10; {
			dir := t.TempDir()
			testserver.RunKilled(t, span, func() { kills++ }, args(dir)...)
			equal(t, name, readTree(t, dir, ".decant", ".datatug-mirror"), want)
		}
	}

	const all = `SELECT _path || n FROM notes UNION ALL SELECT _path || title FROM teams__ext__events ORDER BY 1`
	unbroken, began := testserver.NewSQLite(t), time.Now()
	p.sync(0, unbroken.Address, "--page-size", "20")
	span := time.Since(began) / 2
	for kills := 0; kills < 10; {
		db := testserver.NewSQLite(t)
		testserver.RunKilled(t, span, func() { kills++ }, "sync", p.db.Address, db.Address, "--page-size", "20")
		equal(t, "rows", query(t, db, all), query(t, unbroken, all))
	}
}
