package dump

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
)

var seriesCount = flag.Int("series", 30, "the number of random series in TestTimeSeriesReadsAsFromTheServer")

// gauge gives the values of one field, or nil where it is absent.
type gauge func() any

// newGauge draws a type, and how its values drift: in steps of any size, with runs and with gaps.
func newGauge(r *rand.Rand, depth int) gauge {
	n, spread, shift := r.Int64()>>r.IntN(64), int64(1)<<r.IntN(1+r.IntN(60)), r.IntN(2)*r.IntN(56)
	moves, gaps := []float64{1, 1, 0.5, 0.003}[r.IntN(4)], []float64{0, 0, 0.1, 0.997}[r.IntN(4)]
	value := scalarGauge(r, &n)
	if depth > 0 && r.IntN(3) == 0 {
		value = nestedGauge(r, depth-1)
	}
	return func() any {
		if r.Float64() < moves {
			n += (r.Int64N(spread+1) - spread/2) << shift
		}
		if r.Float64() < gaps {
			return nil
		}
		return value()
	}
}

func scalarGauge(r *rand.Rand, n *int64) gauge {
	scale, padding := math.Pow10(r.IntN(10)), strings.Repeat("x", r.IntN(12))
	word := func() []byte { return binary.BigEndian.AppendUint64(nil, uint64(*n)) }
	gauges := []gauge{
		func() any { return *n },
		func() any { return int32(*n) },
		func() any { return float64(*n%1e9) / scale },
		func() any { return float64(*n%1e4) / math.Pow10(int(*n&7)) },
		func() any { return math.Float64frombits(uint64(*n)) },
		func() any { return []any{0.0, math.Copysign(0, -1), math.NaN(), math.Inf(1)}[*n&3] },
		func() any { return *n&1 == 0 },
		func() any { return bson.DateTime(*n) },
		func() any { return bson.Timestamp{T: uint32(*n>>32) | 1, I: uint32(*n)} },
		func() any { return bson.ObjectID(slices.Concat(word()[4:], []byte("fixed"), word()[5:])) },
		func() any { return bson.NewDecimal128(uint64(*n), 7) },
		func() any { return bson.NewDecimal128(0x3040<<48, uint64(*n)) },
		func() any { return fmt.Sprint(*n%1e7, padding) },
		func() any { return []string{"", "\x00a", "a\x00", "é", "seventeen letters"}[uint64(*n)%5] },
		func() any { return bson.JavaScript(fmt.Sprint(padding, *n%1000)) },
		func() any { return bson.Binary{Subtype: 0x80, Data: append([]byte(padding), word()...)} },
		func() any { return []any{bson.Null{}, bson.MinKey{}, bson.MaxKey{}, bson.Regex{Pattern: "a"}}[*n&3] },
		func() any { return []any{bson.D{}, bson.A{}}[*n&1] },
	}
	return gauges[r.IntN(len(gauges))]
}

func nestedGauge(r *rand.Rand, depth int) gauge {
	gauges, array := make([]gauge, 1+r.IntN(4)), r.IntN(3) == 0
	for i := range gauges {
		gauges[i] = newGauge(r, depth)
	}
	return func() any {
		fields, items := bson.D{}, bson.A{}
		for i, g := range gauges {
			if v := g(); v != nil {
				fields, items = append(fields, bson.E{Key: fmt.Sprint("f", i), Value: v}), append(items, v)
			}
		}
		if array {
			return items
		}
		return fields
	}
}

// measurements returns a series. One of its fields keeps changing its type, deep enough not to close a bucket.
func measurements(seed int) (series []bson.D) {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	gauges := []gauge{newGauge(r, 0), newGauge(r, 1), newGauge(r, 2), nestedGauge(r, 2)}
	shifting := newGauge(r, 1)
	for i := range 1 + r.IntN(600) {
		d := bson.D{{Key: "t", Value: bson.DateTime(1e12 + i*1000 + seed%3*r.IntN(900))}}
		if seed > 0 {
			d = append(d, bson.E{Key: "sensor", Value: bson.M{"id": seed}})
		}
		if r.IntN(50) == 0 {
			shifting = newGauge(r, 1)
		}
		for j, g := range gauges {
			if v := g(); v != nil && (j+seed)%4 > 0 {
				d = append(d, bson.E{Key: fmt.Sprint("g", j), Value: v})
			}
		}
		if seed%5 == 0 {
			d = append(d, bson.E{Key: "shifting", Value: bson.A{shifting()}})
		}
		series = append(series, d)
	}
	return series
}

// inOrder sorts documents and their top-level fields, to which a time series gives no order.
func inOrder(documents []document.Document) (sorted []document.Document) {
	for _, d := range documents {
		var fields []document.Field
		for name, v := range d.Fields() {
			fields = append(fields, document.Field{Name: string(name), Value: v})
		}
		slices.SortFunc(fields, func(a, b document.Field) int { return strings.Compare(a.Name, b.Name) })
		sorted = append(sorted, document.New(fields...))
	}
	slices.SortFunc(sorted, func(a, b document.Document) int { return bytes.Compare(a, b) })
	return sorted
}

// olderBuckets are in the forms that earlier servers wrote: not compressed, and with the oldest kind of model.
var olderBuckets = []string{
	`{"_id": {"$oid": "000000000000000000000001"}, "meta": "plain",
	  "control": {"version": 1, "min": {"t": {"$date": 0}, "v": 1}, "max": {"t": {"$date": 2}, "v": 2}},
	  "data": {"t": {"0": {"$date": 0}, "1": {"$date": 1}, "2": {"$date": 2}}, "v": {"0": 1, "2": 2}}}`,
	`{"_id": {"$oid": "000000000000000000000002"}, "meta": "old model",
	  "control": {"version": 2, "min": {"t": {"$date": 0}}, "max": {"t": {"$date": 0}}, "count": 1},
	  "data": {"t": {"$binary": "CQAAAAAAAAAAAAA=", "$type": "07"}, "v": {"$binary": "8CIAAAAEYQATAAAAEDAAAQAAABAxAAIAAAAAEGIABQAAAACADgAAAAAAAACALgAAAAAAAAAAAA==", "$type": "07"}}}`,
}

func createSeries(t *testing.T, db *mongo.Database, name string, count int) (stored []document.Document) {
	create := fmt.Sprintf(`{"create": %q, "timeseries": {"timeField": "t", "metaField": "sensor"}}`, name)
	must(t, db.RunCommand(t.Context(), bson.Raw(parse(t, create)[0])).Err())
	for _, bucket := range parse(t, olderBuckets...) {
		_, err := db.Collection(bucketsPrefix+name).InsertOne(t.Context(), bson.Raw(bucket))
		must(t, err)
	}
	for seed := range count {
		for some := range slices.Chunk(measurements(seed), 70+seed%2*1000) {
			_, err := db.Collection(name).InsertMany(t.Context(), some)
			must(t, err)
		}
	}
	cursor, err := db.Collection(name).Find(t.Context(), bson.D{})
	must(t, err)
	for cursor.Next(t.Context()) {
		stored = append(stored, bytes.Clone(cursor.Current))
	}
	must(t, cursor.Err())
	return inOrder(stored)
}

func expectSeries(t *testing.T, path string, want []document.Document) []document.Document {
	t.Helper()
	all, err := readAll(t, path)
	if err != nil || len(all.Rejects) > 0 || len(all.Documents) != len(want) {
		t.Fatalf("got %d measurements of %d, the rejects %v and %v", len(all.Documents), len(want), all.Rejects, err)
	}
	for i, d := range inOrder(all.Documents) {
		if !bytes.Equal(d, want[i]) {
			t.Fatalf("got %s, where the server gives %s", bson.Raw(d), bson.Raw(want[i]))
		}
	}
	return all.Documents
}

func TestTimeSeriesReadsAsFromTheServer(t *testing.T) {
	db, url := testserver.SharedMongo(t).Database(t)
	want := createSeries(t, db, "series", *seriesCount)
	expectSeries(t, tool(t, "mongodump", url, "--out"), want)
}

func TestTimeSeriesInEveryFormOfDump(t *testing.T) {
	const name = "a/é"
	db, url := testserver.SharedMongo(t).Database(t)
	want := createSeries(t, db, name, 1)
	for _, flags := range []string{"--gzip --out", "--archive"} {
		path := tool(t, "mongodump", url, strings.Fields(flags)...)
		conform(t, path, map[string][]document.Document{name: expectSeries(t, path, want)})
	}
}

func TestBucketsThatCannotBeReadAreRejects(t *testing.T) {
	unknown := strings.Replace(olderBuckets[0], `"version": 1`, `"version": 4`, 1)
	miscounted := strings.Replace(olderBuckets[1], `"count": 1`, `"count": 2`, 1)
	dir := folder(t, "system.buckets.s.bson", joined(parse(t, unknown, miscounted, olderBuckets[0])...),
		"s.metadata.json", `{"options": {"timeseries": {"metaField": "m"}}}`)
	all, err := readAll(t, dir)
	if err != nil || len(all.Documents) != 3 || len(all.Rejects) != 2 || !strings.Contains(all.Rejects[0].Cause, "mongoexport") {
		t.Errorf("got %d documents, the rejects %v and %v", len(all.Documents), all.Rejects, err)
	}
	must(t, os.Remove(filepath.Join(dir, "s.metadata.json")))
	if all, err = readAll(t, dir); err != nil || len(all.Rejects) != 3 || !strings.Contains(all.Rejects[2].Cause, ".metadata.json") {
		t.Errorf("without metadata, got the rejects %v and %v", all.Rejects, err)
	}
}

func FuzzColumn(f *testing.F) {
	_, model := parse(f, olderBuckets[1])[0].Field("data").Document().Field("v").Binary()
	f.Add(model)
	f.Add([]byte("\x02\x00\x02\x00\x00\x00a\x00\x81\x28\x31\x07\x00\x00\x00\x00\x00\x0f\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fields := document.New(document.Field{Name: "v", Value: document.NewBinary(columnSubtype, data)})
		unpacked, _ := unpack(parse(t, `{"control": {"version": 2}}`)[0].Prepend("data", fields.Value()))
		for _, d := range unpacked {
			must(t, d.ValidateStructure())
		}
	})
}
