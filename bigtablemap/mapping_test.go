package bigtablemap

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const shopText = `{
  "raws": {"ui": "user_id"},
  "mapped": {"oi": {"name": "is_opted_in", "values": {"0": "false", "1": "true"}}},
  "reversed": [{"name": "order_status", "values": {"1": "pending_payment", "3": "processing"}}]
}`

var shop = Mapping{
	Raws:     map[string]string{"ui": "user_id"},
	Mapped:   map[string]Codes{"oi": {Name: "is_opted_in", Values: map[string]string{"0": "false", "1": "true"}}},
	Reversed: []Codes{{Name: "order_status", Values: map[string]string{"1": "pending_payment", "3": "processing"}}},
}

func Example() {
	mapping, err := Parse([]byte(shopText))
	if err != nil {
		fmt.Println(err)
		return
	}
	mapper, _ := NewMapper(mapping) // Parse has validated it
	now := time.Now()
	events := mapper.Events([]Cell{
		{RowKey: "order#1", Family: "orders", Qualifier: "ui", Time: now, Value: []byte("12345")},
		{RowKey: "order#1", Family: "orders", Qualifier: "oi", Time: now, Value: []byte("1")},
		{RowKey: "order#1", Family: "orders", Qualifier: "3", Time: now, Value: []byte("1")},
	})
	fmt.Println(events[0].Fields)
	// Output: [{is_opted_in true} {order_status processing} {user_id 12345}]
}

func newMapper(t *testing.T, text string) *Mapper {
	t.Helper()
	mapping, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	mapper, err := NewMapper(mapping)
	if err != nil {
		t.Fatal(err)
	}
	return mapper
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %s", err, want)
	}
}

func TestEveryLoaderGivesTheSameMapping(t *testing.T) {
	expect := func(got Mapping, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, shop) {
			t.Errorf("got %+v and %v", got, err)
		}
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(shopText)
	for _, text := range []string{
		shopText, utf16, "\uFEFF\r\n" + strings.ReplaceAll(shopText, "\n", "\r\n"),
		strings.NewReplacer("raws", "Raws", "name", "NAME").Replace(shopText),
		strings.ReplaceAll(shopText, `"name"`, `"note": 1, "name"`), `{"owner": {"team": "shop"},` + shopText[1:],
	} {
		expect(Parse([]byte(text)))
		expect(Read(strings.NewReader(text)))
	}
	plain, versioned := filepath.Join(t.TempDir(), "plain.json"), filepath.Join(t.TempDir(), "versions.json")
	for path, text := range map[string]string{plain: shopText, versioned: `{"v1": {}, "V2": {}, "v2": ` + shopText + `}`} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect(ReadFile(plain))
	expect(ReadFileVersion(versioned, "v2"))
	_, err := ReadFileVersion(versioned, "v3")
	expectError(t, err, `versions.json: no version "v3"; the file has ["V2" "v1" "v2"]`)
	_, err = ReadFile(versioned)
	expectError(t, err, "if these are versions, choose one")
}

func TestWrongMappingsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"raws": {"a": "x", "b": "x"}}`:                                      `raws: qualifiers "a" and "b" both mean "x"`,
		`{"mapped": {"a": {"name": "x"}, "b": {"name": "x"}}}`:                `mapped: qualifiers "a" and "b" both mean "x"`,
		`{"mapped": {"a": {"name": "x", "values": {"1": "v", "2": "v"}}}}`:    `mapped "a": codes "1" and "2" both mean "v"`,
		`{"reversed": [{"name": "x", "values": {"1": "v", "2": "v"}}]}`:       `reversed "x": qualifiers "1" and "2" both mean "v"`,
		"{\"raws\": {\"a\": \"x\",\n\"a\": \"y\"}}":                           `line 2: "/raws/a" is given twice`,
		`{"raws": {"a": "x"}, "Raws": {"b": "y"}}`:                            `is given twice`,
		`{"raws": {"a": ""}}`:                                                 `qualifier "a" has no name`,
		`{"mapped": {"a": {"values": {}}}}`:                                   `qualifier "a" has no name`,
		`{"reversed": [{"values": {}}]}`:                                      `entry 1 has no name`,
		`{"raws": {}, "reverse": []}`:                                         `did you mean "reversed"?`,
		`{"mapped": {"a": {"name": "x", "value": {}}}}`:                       `did you mean "values"?`,
		"{\"mapped\":\n\n{\"a\": {\"name\": \"x\", \"values\": {\"1\": 1}}}}": `line 3: "/mapped/a/values/1" must be a string`,
		`{"mapped": {"a": {"name": "x", "values": {"1": null}}}}`:             `"/mapped/a/values/1" must be a string`,
		`{"reversed": {}}`:                                                    `"/reversed" must be an array`,
		`[]`:                                                                  `expected an object`,
		`null`:                                                                `expected an object`,
		`{"raws": {},}`:                                                       `line 1: not valid JSON`,
		``:                                                                    `ends too early`,
		strings.Repeat(" ", MaxSize+1):                                        `16 MB at most`,
	} {
		_, err := Read(strings.NewReader(text))
		expectError(t, err, want)
	}
}

func TestPrecedenceAndPassThrough(t *testing.T) {
	mapper := newMapper(t, `{
		"raws": {"a": "raw"},
		"mapped": {"a": {"name": "hidden", "values": {"1": "x"}}, "m": {"name": "coded", "values": {"1": "one", "2": ""}}},
		"reversed": [
			{"name": "first", "values": {"m": "x", "r": "r1", "e": ""}},
			{"name": "second", "values": {"r": "x", "s": "s1"}},
			{"name": "coded", "values": {"t": "one", "u": "two"}}]}`)
	for cell, want := range map[string]string{
		"a=1": "raw=1", "m=1": "coded=one", "m=2": "coded=", "m=9": "coded=9", "r=9": "first=r1", "e=9": "first=", "s=": "second=s1", "x:y=9": "x:y=9",
	} {
		qualifier, value, _ := strings.Cut(cell, "=")
		if name, decoded := mapper.Decode(qualifier, []byte(value)); name+"="+string(decoded) != want {
			t.Errorf("%s reads as %s=%s, want %s", cell, name, decoded, want)
		}
	}
	for field, want := range map[string]string{
		"raw=9": "a=9", "coded=one": "m=1", "coded=two": "u=1", "coded=9": "coded=9", "first=r1": "r=1", "first=9": "first=9", "other=9": "other=9",
	} {
		name, value, _ := strings.Cut(field, "=")
		if qualifier, stored, err := mapper.Encode(Field{Name: name, Value: value}); err != nil || qualifier+"="+stored != want {
			t.Errorf("%s is stored as %s=%s with the error %v, want %s", field, qualifier, stored, err, want)
		}
	}
	for _, name := range []string{"hidden", "first", "second"} {
		_, _, err := mapper.Encode(Field{Name: name, Value: "x"})
		expectError(t, err, "an earlier rule of the mapping reads as")
	}
	_, err := mapper.Cells(Event{Fields: []Field{{"a", "1"}, {"raw", "2"}}})
	expectError(t, err, `"a" and "raw" would both be stored under qualifier "a"`)
}

func TestEventsComeInOneOrder(t *testing.T) {
	early, late := time.UnixMicro(1).UTC(), time.UnixMicro(2).UTC()
	cells := []Cell{
		{"b", "f", "ui", early, []byte("4")}, {"a", "f", "3", late, nil}, {"a", "g", "ui", early, []byte("3")},
		{"a", "f", "ui", early, []byte("1")}, {"a", "f", "1", late.In(time.FixedZone("", 3600)), nil},
	}
	want := []Event{
		{"a", "f", early, []Field{{"user_id", "1"}}},
		{"a", "f", late, []Field{{"order_status", "pending_payment"}, {"order_status", "processing"}}},
		{"a", "g", early, []Field{{"user_id", "3"}}},
		{"b", "f", early, []Field{{"user_id", "4"}}},
	}
	for range 2 {
		if got := newMapper(t, shopText).Events(cells); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v", got)
		}
		slices.Reverse(cells)
	}
	if names := Names(want); !slices.Equal(names, []string{"order_status", "user_id"}) {
		t.Errorf("got the names %q", names)
	}
	if value, ok := want[0].Value("user_id"); !ok || value != "1" {
		t.Errorf("got the value %q", value)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(shopText))
	f.Fuzz(func(t *testing.T, data []byte) {
		mapping, err := Parse(data)
		if err != nil {
			return
		}
		text, _ := json.Marshal(mapping)
		if again, err := Parse(text); err != nil || mapping.Diff(again) != nil {
			t.Errorf("%s does not read back: %v", text, err)
		}
	})
}
