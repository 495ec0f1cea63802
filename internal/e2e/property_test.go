package e2e

import (
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/decant/decant"
	"github.com/decant/decant/report"
)

// TestMain makes the property tests short and repeatable. To search further: -rapid.seed=0 -rapid.checks=1000.
func TestMain(m *testing.M) {
	time.Local = time.UTC // old local times have offsets that RFC 3339 cannot spell
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true", "test.parallel": "4"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// Names are few, so that documents meet at the same paths with different types.
var names = rapid.OneOf(
	rapid.SampledFrom([]string{"a", "b", "c"}),
	rapid.SampledFrom([]string{"a", "A", "a_b", "a.b", "aB", "value", "_index", "_key", "_doc_id", "_extra", "ctid", "rowid"}),
	rapid.SampledFrom([]string{"", " ", "*", `\`, `"`, "$value", "$oid", "$text", "é", "東京", "😀", "?", "%s", "\n", strings.Repeat("ü", 40)}),
	rapid.SampledFrom([]string{"0", "17", "2024-01-31", "65a000000000000000000001", "ann@example.com", strings.Repeat("9", 3000)}),
)

var texts = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
	"", "7", "007", "1e3", "true", "null", `"a"`, `{"a":1}`, "a\x00b", `\N`, "a ", "2024-01-31T00:00:00Z", "65a000000000000000000001",
}))

func mapped[T, U any](g *rapid.Generator[T], f func(T) U) *rapid.Generator[any] {
	return rapid.Map(g, f).AsAny()
}

var (
	objectIDs = mapped(rapid.Byte(), func(b byte) bson.ObjectID { return bson.ObjectID{11: b} })
	binaries  = rapid.Custom(func(t *rapid.T) any {
		size := rapid.SampledFrom([]int{0, 3, 16}).Draw(t, "size")
		return bson.Binary{Subtype: rapid.SampledFrom([]byte{0, 3, 4, 0x80}).Draw(t, "subtype"), Data: rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "data")}
	})
	times    = mapped(rapid.Int64(), func(ms int64) bson.DateTime { return bson.DateTime(ms) })
	decimals = rapid.Custom(func(t *rapid.T) any {
		d, err := bson.ParseDecimal128(fmt.Sprintf("%dE%d", rapid.Int64().Draw(t, "digits"), rapid.IntRange(-80, 80).Draw(t, "exponent")))
		must(t, err)
		return d
	})
	scalars = rapid.OneOf(
		rapid.Int32().AsAny(), texts.AsAny(), rapid.Float64().AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), objectIDs, binaries, times, decimals,
		rapid.SampledFrom([]any{
			nil, math.NaN(), math.Inf(-1), math.Copysign(0, -1), 0.1, int64(1<<53 + 1), float64(1 << 62), bson.MinKey{}, bson.Undefined{},
			bson.Regex{Pattern: "^a", Options: "i"}, bson.Timestamp{T: 1, I: 2}, bson.JavaScript("f()"), bson.Symbol("s"),
		}),
	)
	ids = rapid.OneOf(
		rapid.Int32Range(0, 9).AsAny(), texts.AsAny(), objectIDs, rapid.Int64().AsAny(), binaries, times,
		rapid.SampledFrom([]any{true, 0.5, bson.D{{Key: "k", Value: 7}}, strings.Repeat("é", 2000)}),
	)
)

func drawValue(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
	case depth > 0 && kind == 1:
		return drawFields(t, depth-1)
	case depth > 0 && kind == 2:
		items := make(bson.A, rapid.IntRange(0, 3).Draw(t, "items"))
		for i := range items {
			items[i] = drawValue(t, depth-1)
		}
		return items
	}
	return scalars.Draw(t, "scalar")
}

// drawFields may repeat a name, as BSON allows.
func drawFields(t *rapid.T, depth int) bson.D {
	fields := make(bson.D, rapid.IntRange(0, 4).Draw(t, "fields"))
	for i := range fields {
		fields[i] = bson.E{Key: names.Draw(t, "name"), Value: drawValue(t, depth)}
	}
	return fields
}

func drawCollection(t *rapid.T, label string) []bson.Raw {
	documents := rapid.Custom(func(t *rapid.T) bson.Raw {
		return marshal(t, append(bson.D{{Key: "_id", Value: ids.Draw(t, "id")}}, drawFields(t, 4)...))
	})
	drawn := rapid.SliceOfNDistinct(documents, 1, 30, func(d bson.Raw) string { return factsOf(t, d).id() }).Draw(t, label)
	t.Logf("%s: %.1000s", label, drawn)
	return drawn
}

func (m mirror) syncDocuments(documents []bson.Raw, options decant.Options) report.Sync {
	m.t.Helper()
	result, err := decant.Sync(m.t.Context(), openFile(m.t, dumpFile(m.t, "c", documents)), m.target(), options)
	must(m.t, err)
	return result
}

func TestAnyDocumentsComeBack(t *testing.T) {
	t.Parallel()
	eachTarget(t, func(t *testing.T, kind mirror) {
		rapid.Check(t, func(t *rapid.T) {
			m := kind.another(t)
			for _, label := range []string{"first copy", "later contents"} {
				documents := drawCollection(t, label)
				options := decant.Options{Prune: true, BatchBytes: rapid.SampledFrom([]int{0, 300}).Draw(t, "batch bytes")}
				m.syncDocuments(documents, options)
				m.holds("c", documents)
				equal(t, "rows touched with nothing changed", touched(m.syncDocuments(documents, options)), 0)
			}
		})
	})
}

func TestOrderDoesNotChangeTheTables(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		// Enough comes first to fill any sample, so that the drawn documents are met on the way.
		documents := append(filler(t), drawCollection(t, "documents")...)
		forward, backward := newSQLite(t), newSQLite(t)
		forward.syncDocuments(documents, decant.Options{BatchBytes: 2000})
		forward.holds("c", documents)
		slices.Reverse(documents)
		backward.syncDocuments(documents, decant.Options{})
		equal(t, "tables", forward.snapshot(), backward.snapshot())
	})
}

func filler(t tb) []bson.Raw {
	documents := make([]bson.Raw, 2000)
	for i := range documents {
		documents[i] = marshal(t, bson.D{{Key: "_id", Value: bson.ObjectID{0: 1, 10: byte(i >> 8), 11: byte(i)}}})
	}
	return documents
}
