package e2e

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
)

// copied mirrors documents from MongoDB to every target as the collection c, checks that no value is lost
// and that verify agrees, and then calls check.
func copied(t *testing.T, documents []bson.Raw, check func(t *testing.T, m mirror)) {
	t.Parallel()
	_, source := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(source)
		m.holds("c", documents)
		command(t, complete, "verify", source, m.Address)
		check(t, m)
	})
}

// wantExtra checks the _extra of the row with a numeric id.
func (m mirror) wantExtra(id int, want string) {
	m.t.Helper()
	got := m.query(fmt.Sprint("SELECT _extra FROM c WHERE _id = ", id))[0]
	equal(m.t, "_extra", parseJSON(m.t, strings.Replace(got, "NULL", "null", 1)), parseJSON(m.t, want))
}

func TestTablesOfAnOrder(t *testing.T) {
	copied(t, orders(t, 20), func(t *testing.T, m mirror) {
		want := map[string][2]string{
			"c":                 {"_id", "_extra _id customer_address_city placed_at"},
			"c__items":          {"_doc_id _index", "_doc_id _extra _index sku"},
			"c__items__options": {"_doc_id _index _index_2", "_doc_id _extra _index _index_2 name"},
			"c__tags":           {"_doc_id _index", "_doc_id _extra _index value"},
			"c__seen":           {"_doc_id _key", "_doc_id _extra _key value"},
		}
		got := map[string][2]string{}
		for _, table := range m.tables() {
			got[table] = [2]string{strings.Join(m.primaryKey(table), " "), strings.Join(m.columnNames(table), " ")}
		}
		equal(t, "keys and columns", got, want)
		m.want(`SELECT customer_address_city, _index, sku FROM c JOIN c__items ON _doc_id = _id WHERE _id = '000000000000000000000001'`,
			"C1|0|S1", "C1|1|S1")
	})
}

func TestNULInText(t *testing.T) {
	copied(t, parse(t, `{"_id": 1, "s": "x\u0000y", "t": "x\\u0000y"}`), func(_ *testing.T, m mirror) {
		m.want(`SELECT s, t FROM c`, `NULL|x\u0000y`)
		m.wantExtra(1, `{"s": {"$text": "eAB5"}}`)
	})
}

func TestInvalidUTF8InMongoDB(t *testing.T) {
	documents := []bson.Raw{marshal(t, bson.D{{Key: "_id", Value: "\xfe"}, {Key: "s", Value: "caf\xe9"}, {Key: "caf\xe9", Value: 1}})}
	copied(t, documents, func(_ *testing.T, m mirror) { m.want(`SELECT s FROM c`, "NULL") })
}

func TestNaNAndInfinities(t *testing.T) {
	documents := parse(t, `{"_id": 1, "a": {"$numberDouble": "NaN"}, "o": {"b": {"$numberDouble": "-Infinity"}}}`, `{"_id": 2, "a": null, "o": {"b": null}}`)
	copied(t, documents, func(_ *testing.T, m mirror) {
		m.want(`SELECT _id FROM c WHERE a IS NULL AND o_b IS NULL AND _extra IS NULL`, "2")
	})
}

func TestLargeAndExactDecimals(t *testing.T) {
	documents := parse(t, `{"_id": 1, "n": {"$numberDecimal": "1234567890123456789012345678901234"}}`,
		`{"_id": 2, "n": {"$numberDecimal": "1E+6000"}}`, `{"_id": 3, "n": {"$numberDecimal": "1.10"}}`)
	copied(t, documents, func(t *testing.T, m mirror) {
		m.want(`SELECT n FROM c WHERE _id = 1 AND _extra IS NULL`, m.padded("1234567890123456789012345678901234"))
		m.want(`SELECT n FROM c WHERE _id = 3`, m.padded("1.10"))
	})
}

// padded is a decimal as the target shows it. Only MySQL's have a fixed scale.
func (m mirror) padded(decimal string) string {
	if m.Dialect == testserver.SQLite || m.Dialect == testserver.PostgreSQL {
		return decimal
	}
	return m.query(fmt.Sprintf("SELECT coalesce(min(n) * 0, 0) + %s FROM c", decimal))[0]
}

func TestWideIntegerBesideFraction(t *testing.T) {
	copied(t, parse(t, `{"_id": 1, "n": 9007199254740993}`, `{"_id": 2, "n": 0.5}`), func(_ *testing.T, m mirror) {
		m.want(`SELECT n FROM c`, m.padded("9007199254740993"), m.padded("0.5"))
	})
}

func TestDatesOutOfRange(t *testing.T) {
	millis := []string{"-9223372036854775808", "9223372036854775807", "253402300800000", "0"}
	documents := generate(t, len(millis), func(i int) string {
		return fmt.Sprintf(`{"_id": %d, "o": {"at": {"$date": {"$numberLong": "%s"}}}}`, i, millis[i])
	})
	copied(t, documents, func(_ *testing.T, m mirror) {
		m.wantExtra(0, `{"o.at": {"$date": {"$numberLong": "-9223372036854775808"}}}`)
		m.wantExtra(3, `null`)
	})
}

func TestUUIDSubtypes(t *testing.T) {
	const binary = `{"$binary": {"base64": "ABEiM0RVRneImaq7zN3u/w==", "subType": "%02d"}}`
	documents := generate(t, 2, func(i int) string { return fmt.Sprintf(`{"_id": %s, "ref": %[1]s}`, fmt.Sprintf(binary, 4-i)) })
	copied(t, documents, func(_ *testing.T, m mirror) {
		const id = "00112233-4455-4677-8899-aabbccddeeff"
		m.want(`SELECT _id, ref FROM c WHERE ref IS NOT NULL`, id+"|"+id)
	})
}

func TestDateInAnotherZone(t *testing.T) {
	t.Parallel()
	documents := parse(t, `{"_id": 1, "at": {"$date": "2024-03-10T23:30:00.123Z"}}`)
	_, source := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		cmd := exec.Command(testserver.Binary(t), "sync", source, m.Address)
		cmd.Env = append(os.Environ(), "TZ=Asia/Tokyo", "PGTZ=Asia/Tokyo")
		finish(t, complete, cmd)
		m.holds("c", documents)
		switch m.Dialect {
		case testserver.SQLite:
			m.want(`SELECT at || '', unixepoch(at) FROM c`, "2024-03-10T23:30:00.123000Z|1710113400")
		case testserver.PostgreSQL:
			equal(t, "type", m.columns("c")["at"], "timestamp with time zone")
		default:
			equal(t, "type", m.columns("c")["at"], "datetime(6)")
		}
	})
}

func TestFieldsOfTheLastDocument(t *testing.T) {
	documents := generate(t, 50_000, func(i int) string {
		if i == 49_999 {
			return `{"_id": 49999, "price": 10.5, "refund": "late", "notes": ["last"]}`
		}
		return fmt.Sprintf(`{"_id": %d, "price": 10, "refund": null}`, i)
	})
	copied(t, documents, func(_ *testing.T, m mirror) {
		m.want(`SELECT price, refund, value FROM c JOIN c__notes ON _doc_id = _id`, "10.5|late|last")
		m.want(`SELECT _id FROM c WHERE _extra IS NOT NULL`)
	})
}

func TestNumberThatIsAlsoText(t *testing.T) {
	copied(t, parse(t, `{"_id": 1, "zip": 501}`, `{"_id": 2, "zip": "00501"}`, `{"_id": 3, "zip": "n/a"}`), func(t *testing.T, m mirror) {
		m.want(`SELECT _id, zip FROM c`, "1|NULL", "2|00501", "3|n/a")
		m.wantExtra(1, `{"zip": {"$numberInt": "501"}}`)
		command(t, complete, "status", m.Address).says(t, "zip")
	})
}

func TestLoneValueForAnArray(t *testing.T) {
	copied(t, parse(t, `{"_id": 1, "t": ["a"]}`, `{"_id": 2, "t": "b"}`, `{"_id": 3, "t": {"k": "c"}}`), func(_ *testing.T, m mirror) {
		m.want(`SELECT _doc_id, value FROM c__t`, "1|a")
	})
}

func TestObjectKeyedByData(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	documents := generate(t, 5000, func(i int) string { return fmt.Sprintf(`{"_id": %d, "seen": {"%016x": 1}}`, i, random.Uint64()) })
	copied(t, documents, func(t *testing.T, m mirror) {
		equal(t, "columns", m.columnNames("c"), []string{"_extra", "_id"})
		equal(t, "rows", m.count("c__seen"), 5000)
	})
}

// word returns a field name that is no id or number.
func word(i int) string { return fmt.Sprintf("f%c%c%c", 'a'+i/676, 'a'+i/26%26, 'a'+i%26) }

func TestSparseFields(t *testing.T) {
	documents := generate(t, 1700, func(i int) string { return fmt.Sprintf(`{"_id": %d, "%s": %[1]d, "zCommon": true}`, i, word(i)) })
	copied(t, documents, func(_ *testing.T, m mirror) {
		m.want(`SELECT count(z_common) FROM c`, "1700")
	})
}

func TestManyTextFieldsInOneRow(t *testing.T) {
	wide := bson.D{{Key: "_id", Value: 1}, {Key: "long", Value: strings.Repeat("é", 35_000)}}
	for i := range 900 {
		wide = append(wide, bson.E{Key: word(i), Value: fmt.Sprintf("some text of moderate length %d", i)})
	}
	copied(t, []bson.Raw{marshal(t, wide)}, func(*testing.T, mirror) {})
}

func marshal(t tb, d bson.D) bson.Raw {
	t.Helper()
	raw, err := bson.Marshal(d)
	must(t, err)
	return raw
}

func TestNestedObjectIsColumns(t *testing.T) {
	copied(t, parse(t, `{"_id": 1, "ship": {"city": "X"}}`), func(t *testing.T, m mirror) {
		equal(t, "tables", m.tables(), []string{"c"})
		m.want(`SELECT ship_city FROM c`, "X")
	})
}

func TestGeoJSONAndVectorsStayWhole(t *testing.T) {
	vector := strings.Repeat(",0.25", 64)[1:]
	copied(t, parse(t, `{"_id": 1, "place": {"type": "Point", "coordinates": [1.5, 2.5]}, "embedding": [`+vector+`]}`), func(t *testing.T, m mirror) {
		equal(t, "tables", m.tables(), []string{"c"})
		equal(t, "columns", m.columnNames("c"), []string{"_extra", "_id", "embedding", "place"})
	})
}

func TestLongMultibytePath(t *testing.T) {
	const outer, inner = "größenänderungsübersicht", "zustellungsbestätigungsempfänger"
	const leafName = "straßenbezeichnung_ergänzung"
	nested := fmt.Sprintf(`"%s": {"%s": {"%s": "x"}}`, outer, inner, leafName)
	documents := parse(t, `{"_id": 1, `+nested+`, "items": [{`+nested+`}]}`)
	copied(t, documents, func(t *testing.T, m mirror) {
		name := m.columnNames("c")[2]
		if len(name) > 63 || !utf8.ValidString(name) || !strings.HasPrefix(name, "größen") || !strings.HasSuffix(name[:len(name)-7], "ergänzung") {
			t.Fatalf("the name %q is not valid and readable", name)
		}
		equal(t, "the name in a like structure", m.columnNames("c__items")[3], name)

		source := dumpFile(t, "c", documents)
		inferred := command(t, complete, "infer", source)
		inferred.says(t, name, outer+"."+inner+"."+leafName)
		renamed := m.another(t)
		renamed.sync(source, "--map", save(t, "decant.yaml", strings.ReplaceAll(inferred.stdout, name, "street")))
		renamed.want(`SELECT street FROM c`, "x")
	})
}

func TestNamesThatCollide(t *testing.T) {
	copied(t, parse(t, `{"_id": 0, "sku": 1, "SKU": 2, "a": {"b": 3}, "a_b": 4, "a.b": 5, "_extra": 6, "select": 7, "x\"; --": 8}`), func(t *testing.T, m mirror) {
		equal(t, "columns", len(m.columns("c")), 10)
		m.want(`SELECT sku, a_b, "select", _extra FROM c`, "1|4|7|NULL")
	})
}

func TestLargestDocument(t *testing.T) {
	large := marshal(t, bson.D{{Key: "_id", Value: 1}, {Key: "body", Value: strings.Repeat("0123456789", 1_667_000)}})
	copied(t, []bson.Raw{large}, func(_ *testing.T, m mirror) {
		m.want(`SELECT length(body) FROM c`, "16670000")
	})
}

func TestKeysThatLookAlike(t *testing.T) {
	long := strings.Repeat("k", 5000)
	ids := []string{`"a"`, `"A"`, `"a "`, `""`, `7`, `"7"`, `7.5`, `null`, `"null"`, `true`, `"true"`, `{"k": 7}`, `"{\"k\":7}"`,
		`"65a000000000000000000001"`, `{"$oid": "65a000000000000000000001"}`, `"` + long + `1"`, `"` + long + `2"`}
	documents := generate(t, len(ids), func(i int) string { return fmt.Sprintf(`{"_id": %s, "list": [%d]}`, ids[i], i) })
	copied(t, documents, func(_ *testing.T, m mirror) {
		m.want(`SELECT value FROM c__list WHERE _doc_id IN ('A', '7')`, "1", "5")
	})
}

func TestMongoDBSamples(t *testing.T) {
	t.Parallel()
	folder := testserver.Data(t, "mongodb-samples")
	eachTarget(t, func(t *testing.T, m mirror) {
		result := m.sync(folder)
		equal(t, "collections", len(result.Collections), 5)
		for _, c := range result.Collections {
			text, err := os.ReadFile(filepath.Join(folder, c.Name+".json"))
			must(t, err)
			m.holds(c.Name, parse(t, strings.Split(strings.TrimSpace(string(text)), "\n")...))
		}
		equal(t, "rows touched by a second sync", touched(m.sync(folder)), 0)
	})
}

// corpusFile is one file of the BSON specification's tests.
type corpusFile struct {
	Valid []struct {
		BSON string `json:"canonical_bson"`
	}
	DecodeErrors []struct{ Description, BSON string }
}

func readCorpus(t *testing.T) map[string]corpusFile {
	paths, err := filepath.Glob(testserver.Data(t, "bson-corpus", "*.json"))
	must(t, err)
	files := map[string]corpusFile{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		files[strings.TrimSuffix(filepath.Base(path), ".json")] = decode[corpusFile](t, string(text))
	}
	equal(t, "files in the corpus", len(files), 31)
	return files
}

func unhex(t tb, text string) []byte {
	data, err := hex.DecodeString(text)
	must(t, err)
	return data
}

// TestBSONCorpus loads each file as a collection, where its values get columns of their own type,
// and all files as one more, where most are misfits.
func TestBSONCorpus(t *testing.T) {
	t.Parallel()
	folder, collections := testserver.Dir(t), map[string][]bson.Raw{}
	for name, file := range readCorpus(t) {
		for _, c := range file.Valid {
			d := marshal(t, bson.D{{Key: "_id", Value: len(collections["all"])}, {Key: "v", Value: bson.Raw(unhex(t, c.BSON))}})
			collections[name], collections["all"] = append(collections[name], d), append(collections["all"], d)
		}
	}
	for name, documents := range collections {
		must(t, os.WriteFile(filepath.Join(folder, name+".bson"), slices.Concat(documents...), 0o600))
	}
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(folder)
		for name, documents := range collections {
			m.holds(name, documents)
		}
		equal(t, "rows touched by a second sync", touched(m.sync(folder)), 0)
	})
}
