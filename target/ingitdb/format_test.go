package ingitdb

import (
	"bytes"
	"encoding/json"
	"math"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
)

func TestNames(t *testing.T) {
	for id, name := range map[string]string{
		"Café roof": "Caf~C3~A9~20roof", "week:23": "week~3A23", ".env": "~2Eenv", "v1.": "v1~2E", "aux.log": "~61ux.log",
		"50%~": "50~25~7E", "ann+1@x.org": "ann+1@x.org", "COM10": "COM10", "Lpt0": "~4Cpt0", "../..": "~2E.~2F.~2E", "$records": "~24records",
	} {
		equal(t, id, encodeName(id), name)
	}
	for _, name := range []string{"", "~", "~4", "~41", "~c3~a9", "a b", ".env", "nul", "~ZZ"} {
		if id, ok := decodeName(name); ok {
			t.Errorf("%q decodes to %q", name, id)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"a", "..", "a/../../b", `c:\x`, "~2E", "con.txt", "\xff\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		name := encodeName(id)
		if back, ok := decodeName(name); id != "" && (!ok || back != id || !filepath.IsLocal(name) || path.Base(name) != name || name[0] == '.') {
			t.Errorf("%q is named %q, which gives %q", id, name, back)
		}
	})
}

func TestKeysReadPlainlyAndComeBack(t *testing.T) {
	k := keying{Fields: []string{"row", "at"}, Kinds: []shape.Kind{shape.Text, shape.Time}}
	for text, want := range map[string]string{
		`{"row": "r#1", "at": {"$micros": "1"}}`: "r#1,1970-01-01T00:00:00.000001Z",
		`{"row": "a,b", "at": {"$micros": "1"}}`: `{"row":"a,b","at":{"$micros":"1"}}`,
		`{"row": 7, "at": null}`:                 `{"row":7,"at":null}`,
	} {
		key, _ := document.AppendKey(nil, parse(t, text), k.Fields)
		equal(t, text, k.ids(key), []string{want})
		equal(t, "the key of "+want, k.key("c", []string{want}), key)
	}
	equal(t, "a stray file", k.ids(k.key("c", []string{"stray"})), []string{"stray"})
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		`{"$numberLong": "9223372036854775807"}`: `9223372036854775807`,
		`1234567.0`:                              `1234567.0`,
		`-0.0`:                                   `-0.0`,
		`3e30`:                                   `3e+30`,
		`"<é>"`:                                  `"<é>"`,
		`{"$numberDouble": "-Infinity"}`:         `{"$float":"-Infinity"}`,
		`{"$numberDouble": "Infinity"}`:          `{"$float":"Infinity"}`,
		`{"$micros": "1"}`:                       `{"$time":"1970-01-01T00:00:00.000001Z"}`,
		`{"$date": 253402300800000}`:             `{"$date":{"$numberLong":"253402300800000"}}`,
		`{"$binary": "AP8=", "$type": "00"}`:     `{"$bytes":"AP8="}`,
		`{"$binary": "AP8=", "$type": "80"}`:     `{"$binary":{"base64":"AP8=","subType":"80"}}`,
		`{"$numberDecimal": "1.10"}`:             `{"$numberDecimal":"1.10"}`,
		`{"$text": "/w=="}`:                      `{"$text":"/w=="}`,
		`{"$time": "text"}`:                      `{"$map":{"$time":"text"}}`,
		`{"b": 1, "a": {}, "B": []}`:             `{"B":[],"a":{},"b":1}`,
		`{"a": 1, "a": 2}`:                       `{"$fields":[["a",{"$numberInt":"1"}],["a",{"$numberInt":"2"}]]}`,
	} {
		var got bytes.Buffer
		must(t, json.Compact(&got, jsonFormat.file(nil, new(recorder).record(fieldsOf(nil, parse(t, `{"v": `+text+`}`)), nil))))
		equal(t, text, got.String(), `{"v":`+want+`}`)
	}
	nested := tidy(fieldsOf(nil, parse(t, `{"<<": [3e30, [1, {}], {"a": null, "b": [true]}]}`)))
	equal(t, "YAML", string(yamlFormat.file(nil, nested)), `"<<":
  - 3.0e+30
  - - 1
    - {}
  - "a": null
    "b":
      - true
`)
}

func anyText() *rapid.Generator[string] {
	tricky := []string{"", "<<", "null", "~", "1e3", "- a", "a: b #c", "\u0085\u2028\uFEFF\u00A0\x7f\x00\t\r\n", "$time", "2024-01-01", strings.Repeat("é\n", 400)}
	return rapid.OneOf(rapid.String(), rapid.SampledFrom(tricky))
}

func anyValue(depth int) *rapid.Generator[document.Value] {
	kinds := []*rapid.Generator[document.Value]{
		rapid.Map(anyText(), document.NewString[string]), rapid.Map(rapid.Int64(), document.NewInt), rapid.Map(rapid.Int64(), document.NewTime),
		rapid.Map(rapid.Uint64(), func(bits uint64) document.Value { return document.NewFloat(math.Float64frombits(bits)) }),
		rapid.Map(rapid.Float64(), document.NewFloat), rapid.Map(rapid.Bool(), document.NewBool), rapid.Just(document.Value{Type: document.Null}),
		rapid.Map(rapid.SliceOf(rapid.Byte()), document.NewString[[]byte]),
	}
	if depth > 0 {
		kinds = append(kinds, anyObject(depth-1),
			rapid.Map(rapid.SliceOfN(anyValue(depth-1), 0, 3), func(items []document.Value) document.Value { return document.NewArray(items...) }))
	}
	return rapid.OneOf(kinds...)
}

func anyObject(depth int) *rapid.Generator[document.Value] {
	value := anyValue(depth)
	member := rapid.Custom(func(t *rapid.T) document.Field {
		return document.Field{Name: anyText().Draw(t, "name"), Value: value.Draw(t, "value")}
	})
	return rapid.Map(rapid.SliceOfN(member, 0, 4), func(fields []document.Field) document.Value { return document.New(fields...).Value() })
}

func TestEveryRecordReadsBack(t *testing.T) {
	documents := anyObject(3)
	rapid.Check(t, func(t *rapid.T) {
		r, id := new(recorder).record(fieldsOf(nil, documents.Draw(t, "document").Data), nil), anyText().Draw(t, "id")
		for f, decode := range map[format]func([]byte, any) error{yamlFormat: yaml.Unmarshal, jsonFormat: json.Unmarshal} {
			text, entry := f.file(nil, r), f.entry(nil, id, r)
			alone, aloneErr := new(parser).file(f, text)
			bundled, bundledErr := new(parser).entry(f, id, entry)
			if aloneErr != nil || bundledErr != nil || !bytes.Equal(alone, r) || !bytes.Equal(bundled, r) {
				t.Fatalf("%s does not read back (%v, %v):\n%s", f, aloneErr, bundledErr, text)
			}
			var asInGitDB map[string]map[string]any
			if err := decode(f.bundle(map[string][]byte{id: entry}), &asInGitDB); err != nil || len(asInGitDB[id]) != r.Len() {
				t.Fatalf("inGitDB's %s parser gives %v: %v", f, asInGitDB, err)
			}
		}
	})
}

// FuzzBundle checks that a file which is read at all is not changed by being written and read again.
func FuzzBundle(f *testing.F) {
	for _, seed := range []string{"a: {b: [1, 2.5, x, 2024-01-01]}\n", `{"a": {"b": 1e400}, "c": {}}`, "a: &x {b: *x}", "a: {b: .nan, b: 0x10}", ""} {
		f.Add([]byte(seed), seed != "" && seed[0] == '{')
	}
	f.Fuzz(func(t *testing.T, text []byte, isJSON bool) {
		entries, err := parseBundle(format(isJSON), text)
		if err != nil || len(entries) == 0 {
			return
		}
		again, err := parseBundle(format(isJSON), format(isJSON).bundle(entries))
		must(t, err)
		equal(t, "entries", again, entries)
	})
}

func TestTextThatWouldNotReadBackIsNotWritten(t *testing.T) {
	w := prepare(t, open(t, New(t.TempDir(), Options{})), "c").(*collection)
	st, err := w.store.view(t.Context())
	must(t, err)
	notARecord := document.New(document.Field{Name: "n", Value: document.NewInt(1)}) // a record has Int32 here
	fails(t, w.writer(st).render(&draft{ids: []string{"a"}, record: notARecord}), ErrRoundTrip, "a.json")
}
