package document_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

func TestExactJSONGivesBackTheSameBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := values(3).Draw(t, "value")
		text := exact(v)
		if !json.Valid([]byte(text)) || !document.PlainText([]byte(text)) || strings.Contains(strings.ReplaceAll(text, `\\`, ""), `\u0000`) {
			t.Fatalf("not every target can hold %q", text)
		}
		if got := parse(t, text); !got.Equal(v) {
			t.Fatalf("%s came back as %s", text, exact(got))
		}
	})
}

func TestRelaxedJSONGivesBackAnEqualValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := values(3).Draw(t, "value")
		text := string(document.AppendJSON(nil, v, document.Relaxed))
		if got := parse(t, text); !document.Canonical(got).Equal(document.Canonical(v)) || got.Type != v.Type && v.Type != document.Int64 {
			t.Fatalf("%s came back from %s as %s", exact(v), text, exact(got))
		}
	})
}

func TestParseJSON(t *testing.T) {
	long := strings.Repeat("1", 40)
	for text, want := range map[string]string{
		`2147483647`:             `{"$numberInt":"2147483647"}`,
		`2147483648`:             `{"$numberLong":"2147483648"}`,
		`9007199254740993`:       `{"$numberLong":"9007199254740993"}`,
		`9223372036854775809`:    `{"$numberDecimal":"9223372036854775809"}`,
		`-0`:                     `{"$numberDouble":"-0.0"}`,
		`1.0`:                    `{"$numberDouble":"1.0"}`,
		`0.10000000000000001`:    `{"$numberDouble":"0.1"}`,
		`0.10000000000000000001`: `{"$numberDecimal":"0.10000000000000000001"}`,
		`1e400`:                  `{"$numberDecimal":"1E+400"}`,
		`1e-400`:                 `{"$numberDecimal":"1E-400"}`,
		`1e99999999999999999999`: `{"$number":"1e99999999999999999999"}`,
		`1e-9999`:                `{"$number":"1e-9999"}`,
		long:                     `{"$number":"` + long + `"}`,

		`{"$date": "1970-01-01T01:00:00+01:00"}`:      `{"$date":{"$numberLong":"0"}}`,
		`{"$date": "1970-01-01T01:00:00.001+0100"}`:   `{"$date":{"$numberLong":"1"}}`,
		`{"$date": "1970-01-01 00:00:01Z"}`:           `{"$date":{"$numberLong":"1000"}}`,
		`{"$date": "1970-01-02"}`:                     `{"$date":{"$numberLong":"86400000"}}`,
		`{"$date": "1969-12-31T23:59:59.999999Z"}`:    `{"$micros":"-1"}`,
		`{"$date": "1970-01-01T00:00:00.000000001Z"}`: `{"$fields":[["$date","1970-01-01T00:00:00.000000001Z"]]}`,
		`{"$type": "0", "$binary": "AQ=="}`:           `{"$binary":{"base64":"AQ==","subType":"00"}}`,
		`{"$options": "i", "$regex": "a"}`:            `{"$regularExpression":{"pattern":"a","options":"i"}}`,
		`{"$regex": "a"}`:                             `{"$fields":[["$regex","a"]]}`,
		`{"$text": {"$search": "a"}}`:                 `{"$fields":[["$text",{"$search":"a"}]]}`,
		`{"$text": "words"}`:                          `{"$fields":[["$text","words"]]}`,
		`{"$text": 1234}`:                             `{"$fields":[["$text",{"$numberInt":"1234"}]]}`,
		`{"$micros": "soon"}`:                         `{"$fields":[["$micros","soon"]]}`,
		`{"$fields": [["a", null]]}`:                  `{"$fields":[["$fields",[["a",null]]]]}`,
		`{"a": null, "a": true}`:                      `{"$fields":[["a",null],["a",true]]}`,
		`"\u0000"`:                                    `{"$text":"AA=="}`,
	} {
		if got, err := document.ParseJSON([]byte(text)); err != nil || exact(got) != want {
			t.Errorf("%s was read as %s, %v; want %s", text, exact(got), err, want)
		}
	}
}

func TestParseJSONRefuses(t *testing.T) {
	for _, text := range []string{
		``, `{} {}`, `{"a": 1]`, `[1,]`, `"\ud800"`, "\"\xff\"", `NaN`, `{"$oid": "12"}`, `{"$numberInt": "2147483648"}`,
		`{"$date": "2024-01-02T03:04:05"}`, `{"$date": 1.5}`, `{"$numberDouble": "1e999"}`,
	} {
		if v, err := document.ParseJSON([]byte(text)); err == nil {
			t.Errorf("%q was read as %s", text, exact(v))
		}
	}
}

func TestNumbersOfAMillionDigitsAreKeptAsText(t *testing.T) {
	digits := "1" + strings.Repeat("0", 1<<20)
	if got := parse(t, digits).Document().Field("$number"); !got.Equal(document.NewString(digits)) {
		t.Errorf("got a value of type %d", got.Type)
	}
	if _, err := document.ParseJSON([]byte(`{"$numberDecimal": "` + digits + `"}`)); err == nil {
		t.Error("it passes for a decimal")
	}
}

func TestJSONAndBSONHaveOneLimitOfDepth(t *testing.T) {
	for _, name := range []string{"a", "$oid"} {
		v := parse(t, `{"$date": 1}`)
		for depth := 1; depth <= document.MaxDepth+1; depth++ {
			v = document.New(document.Field{Name: name, Value: v}).Value()
			_, parseErr := document.ParseJSON([]byte(exact(v)))
			for _, err := range []error{parseErr, v.Document().Validate()} {
				if tooDeep := depth > document.MaxDepth; errors.Is(err, document.ErrTooDeep) != tooDeep || !tooDeep && err != nil {
					t.Fatalf("%d levels of %s: %v", depth, name, err)
				}
			}
		}
	}
}

func FuzzParseJSON(f *testing.F) {
	f.Add(`{"a": [1, 2.5e300, "\u0000", null, {"$oid": "65a000000000000000000001"}], "a": {"$date": "2024-01-02T03:04:05.000001Z"}}`)
	f.Add(`[{"$binary": "AQ==", "$type": "02"}, {"$code": "f", "$scope": {}}, {"$timestamp": {"t": 1, "i": 2}}, {"$numberDecimal": "1.0"}]`)
	f.Add(`{"$fields": [["$text", {"$text": "/w=="}], ["", {"$dbPointer": {"$ref": "a", "$id": {"$oid": "65a000000000000000000001"}}}]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		v, err := document.ParseJSON([]byte(text))
		if err != nil {
			return
		}
		err = document.New(document.Field{Value: v}).Validate()
		if err != nil && !errors.Is(err, document.ErrInvalidText) && !errors.Is(err, document.ErrTooDeep) {
			t.Fatal(err)
		}
		if again := parse(t, exact(v)); exact(again) != exact(v) {
			t.Fatalf("%s came back as %s", exact(v), exact(again))
		}
	})
}
