package shape

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

var key = []string{"_id"}

type fataler interface{ Fatal(...any) }

func parse(t fataler, text string) document.Document {
	v, err := document.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v.Data
}

func observe(documents ...document.Document) *Shape {
	s := new(Shape)
	for _, d := range documents {
		s.Observe(d, key)
	}
	return s
}

func encode(t fataler, s *Shape) string {
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wide returns an object with the numbered names from one up to another.
func wide(format string, from, to int, v document.Value) document.Value {
	var fields []document.Field
	for i := from; i < to; i++ {
		fields = append(fields, document.Field{Name: fmt.Sprintf(format, i), Value: v})
	}
	return document.New(fields...).Value()
}

// objects generates objects whose names, taken together, fall on either side of the limits.
func objects(depth int) *rapid.Generator[document.Value] {
	scalars := rapid.SampledFrom([]document.Value{document.NewInt(1), document.NewString("a"), {Type: document.Null}})
	values := scalars
	if depth > 0 {
		inner := objects(depth - 1)
		arrays := rapid.Map(rapid.SliceOfN(rapid.OneOf(scalars, inner), 0, 3), func(v []document.Value) document.Value { return document.NewArray(v...) })
		values = rapid.OneOf(inner, scalars, arrays)
	}
	field := rapid.Custom(func(t *rapid.T) document.Field {
		name := rapid.SampledFrom([]string{"a", "b", "_id", "7", "1000", "", "a.b", "*", "\x00", "\xff", "$value"}).Draw(t, "name")
		return document.Field{Name: name, Value: values.Draw(t, "value")}
	})
	few := rapid.Map(rapid.SliceOfN(field, 0, 4), func(f []document.Field) document.Value { return document.New(f...).Value() })
	many := func(format string, limit int) *rapid.Generator[document.Value] {
		return rapid.Custom(func(t *rapid.T) document.Value {
			from := rapid.IntRange(0, 2).Draw(t, "third") * limit / 3
			return wide(format, from, from+limit/3+rapid.IntRange(-1, 2).Draw(t, "over"), scalars.Draw(t, "value"))
		})
	}
	return rapid.OneOf(few, few, many("%d", maxDataNames), many("word%d", maxNames))
}

func TestShapeIsTheSameInAnyOrderAndHoweverItIsMerged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		documents := rapid.SliceOfN(rapid.Map(objects(2), document.Value.Document), 1, 12).Draw(t, "documents")
		want := encode(t, observe(documents...))
		merged := new(Shape)
		for part := range slices.Chunk(rapid.Permutation(documents).Draw(t, "order"), rapid.IntRange(1, 12).Draw(t, "part")) {
			// The first of a part is stored and loaded, as by a checkpoint, and the rest observed after it.
			s := new(Shape)
			if err := json.Unmarshal([]byte(encode(t, observe(part[0]))), s); err != nil {
				t.Fatal(err)
			}
			for _, d := range part[1:] {
				s.Observe(d, key)
			}
			before := encode(t, s)
			if merged.Merge(s, key); encode(t, s) != before {
				t.Fatal("merging changed its argument")
			}
		}
		if got := encode(t, merged); got != want {
			t.Fatalf("got %.2000s, want %.2000s", got, want)
		}
	})
}

func TestNamesAreMergedJustPastTheirLimit(t *testing.T) {
	one, id := document.NewInt(1), parse(t, `{"_id": 1}`)
	nested := func(v document.Value) document.Document { return document.New(document.Field{Name: "in", Value: v}) }
	for over := range 2 {
		for name, c := range map[string]struct {
			shape       *Shape
			limit, kept int
		}{
			"data":      {observe(nested(wide("%d", 0, maxDataNames+over, one)), nested(id.Value())).Field("in"), maxDataNames, 1},
			"words":     {observe(nested(wide("word%d", 0, maxNames+over, one))).Field("in"), maxNames, 0},
			"key first": {observe(id, wide("word%d", 0, maxRootNames+over, one).Data), maxRootNames, 1},
			"key last":  {observe(wide("word%d", 0, maxRootNames+over, one).Data, id), maxRootNames, 1},
		} {
			names, members := len(c.shape.Names()), c.shape.Members
			if over == 0 && (names != c.limit+c.kept || members != nil) || over == 1 && (names != c.kept || members.Present() != int64(c.limit+1)) {
				t.Errorf("%s, %d past the limit: %d names, and the members %v", name, over, names, members)
			}
		}
	}
}

func TestObserveCountsAndSaysWhatIsNew(t *testing.T) {
	s := new(Shape)
	for _, c := range []struct {
		text string
		grew bool
	}{
		{`{"a": 1, "t": []}`, true}, {`{"t": [], "a": 2}`, false}, {`{"a": null}`, true}, {`{"t": [1, 2, 3]}`, true}, {`{"t": [4, 5]}`, false},
		{`{"at": {"type": "Point", "coordinates": [1, 2]}}`, true}, {`{"at": {"type": "Shop", "coordinates": [1, 2]}}`, false},
	} {
		if s.Observe(parse(t, c.text), key) != c.grew {
			t.Errorf("%s: want %v", c.text, c.grew)
		}
	}
	list := s.Field("t")
	got := []int64{s.Documents(), s.Field("a").Present(), list.Items.Counts[Int], int64(list.Shortest), int64(list.Longest), s.Field("at").Geo}
	if want := []int64{7, 2, 5, 2, 3, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	for _, text := range []string{`{"fields": {"$value": {}}}`, `{"fields": {"a.b": {}}}`, `{"fields": {"a": null}}`, `{"merged": 2}`} {
		if err := json.Unmarshal([]byte(text), new(Shape)); err == nil {
			t.Errorf("%s passes", text)
		}
	}
}

func TestKindOf(t *testing.T) {
	for text, want := range map[string]Kind{
		`null`: Null, `""`: Text, `1`: Int, `9007199254740992`: Int, `9007199254740993`: WideInt, `9223372036854775807`: WideInt,
		`1.0`: Double, `{"$numberDecimal": "1"}`: Decimal, `true`: Bool, `{"$date": 1}`: Time, `{"$micros": "1"}`: Time,
		`{"$oid": "65a000000000000000000001"}`: ObjectID, `{"$uuid": "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"}`: UUID,
		`{"$binary": "c//SZESzTGmQ6OfR38A11A==", "$type": "03"}`: Other, `{"$binary": "AQ==", "$type": "04"}`: Other,
		`{"$binary": "AQ==", "$type": "00"}`: Bytes, `{"$minKey": 1}`: Other, `{}`: Object, `[]`: Array,
	} {
		if got := KindOf(parse(t, `{"v": `+text+`}`).Field("v")); got != want {
			t.Errorf("%s is of kind %d, want %d", text, got, want)
		}
	}
}

func TestLooksLikeData(t *testing.T) {
	for want, names := range map[bool][]string{
		true: {
			"7", "2024-05-01", "2024-05-01T10:00Z", "10.0.0.1", "65a000000000000000000001", "73ffd264-44b3-4c69-90e8-e7d1dfc035d4",
			"-NqR3xYzAbCdEfGhIjKl", "ann@example.com", "x7Kp2mQ9vL4nR8sT1wZ3",
		},
		false: {
			"", "name", "address2", "line1", "T1", "sha256", "base64Encoded", "shippingAddressLine1", "@type", "decaf",
			"isOnTheWishList", "p95LatencyMs", "utm_source_2024", "field_1234",
		},
	} {
		for _, name := range names {
			if LooksLikeData(name) != want {
				t.Errorf("%q: want %v", name, want)
			}
		}
	}
}
