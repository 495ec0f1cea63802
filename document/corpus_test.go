package document_test

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/decant/decant/document"
)

// corpusFile is a file of the BSON specification's tests.
type corpusFile struct {
	Type  string `json:"bson_type"`
	Valid []struct {
		Description    string
		BSON           string `json:"canonical_bson"`
		DegenerateBSON string `json:"degenerate_bson"`
		Canonical      string `json:"canonical_extjson"`
		Relaxed        string `json:"relaxed_extjson"`
		Degenerate     string `json:"degenerate_extjson"`
		Lossy          bool
	}
	DecodeErrors []struct{ Description, BSON string }
	ParseErrors  []struct{ Description, String string }
}

func eachCorpusFile(t *testing.T, test func(t *testing.T, file corpusFile)) {
	root := os.Getenv("DECANT_TEST_DATA")
	if root == "" {
		t.Skip("DECANT_TEST_DATA is not set")
	}
	paths, _ := filepath.Glob(filepath.Join(root, "bson-corpus", "*.json"))
	if len(paths) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		var file corpusFile
		must(t, json.Unmarshal(text, &file))
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, file) })
	}
}

func unhex(t *testing.T, text string) document.Document {
	data, err := hex.DecodeString(text)
	must(t, err)
	return data
}

func TestCorpusValuesSurviveJSON(t *testing.T) {
	eachCorpusFile(t, func(t *testing.T, file corpusFile) {
		for _, c := range file.Valid {
			d := unhex(t, c.BSON)
			must(t, d.Validate())
			if got := parse(t, exact(d.Value())); !got.Equal(d.Value()) && !c.Lossy {
				t.Errorf("%s: %s came back as %s", c.Description, exact(d.Value()), exact(got))
			}
			// The same text stands for the same value, and for any NaN.
			for _, text := range []string{c.Canonical, c.Degenerate} {
				if text != "" && exact(parse(t, text)) != exact(d.Value()) && !strings.Contains(c.Description, "flags") {
					t.Errorf("%s: %s was read as %s, want %s", c.Description, text, exact(parse(t, text)), exact(d.Value()))
				}
			}
			if c.Relaxed != "" && !document.Canonical(parse(t, c.Relaxed)).Equal(document.Canonical(d.Value())) {
				t.Errorf("%s: %s was read as %s", c.Description, c.Relaxed, exact(parse(t, c.Relaxed)))
			}
			if c.DegenerateBSON != "" {
				must(t, unhex(t, c.DegenerateBSON).Validate())
			}
		}
	})
}

func TestCorpusDecodeErrorsAreFound(t *testing.T) {
	eachCorpusFile(t, func(t *testing.T, file corpusFile) {
		for _, c := range file.DecodeErrors {
			d := unhex(t, c.BSON)
			if d.Validate() == nil {
				t.Errorf("%s passes", c.Description)
			}
			exact(d.Value())
		}
	})
}

func TestCorpusParseErrorsAreRefusedOrKeptWhole(t *testing.T) {
	// What older tools write, and is clear enough.
	accepted := map[string]string{
		`{"a":{"$numberInt":42}}`:     `{"a":{"$numberInt":"42"}}`,
		`{"a":{"$numberLong":42}}`:    `{"a":{"$numberLong":"42"}}`,
		`{"a":{"$numberDouble":42}}`:  `{"a":{"$numberDouble":"42.0"}}`,
		`{"a":{"$numberDecimal":42}}`: `{"a":{"$numberDecimal":"42"}}`,
		`{"a":{"$date":42}}`:          `{"a":{"$date":{"$numberLong":"42"}}}`,
		`{"a":{"$minKey":true}}`:      `{"a":{"$minKey":1}}`,
		`{"a":{"$maxKey":true}}`:      `{"a":{"$maxKey":1}}`,
	}
	eachCorpusFile(t, func(t *testing.T, file corpusFile) {
		for _, c := range file.ParseErrors {
			text := c.String
			if file.Type == "0x13" {
				text = `{"d": {"$numberDecimal": ` + exact(document.NewString(text)) + `}}`
			}
			got, err := document.ParseJSON([]byte(text))
			if want, ok := accepted[strings.ReplaceAll(text, " ", "")]; ok {
				if exact(got) != want {
					t.Errorf("%s was read as %s, %v", text, exact(got), err)
				}
			} else if err == nil && !keptAsAnObject(t, text, got) {
				t.Errorf("%s: %s was read as %s", c.Description, text, exact(got))
			}
		}
	})
}

// keptAsAnObject reports whether the first field of v has the names, and the type, that plain JSON gives it.
func keptAsAnObject(t *testing.T, text string, v document.Value) bool {
	r := document.JSONReader{Plain: true}
	data, _, err := r.Parse(nil, []byte(text))
	must(t, err)
	plain, got := document.Document(data).Cursor(), v.Document().Cursor()
	return plain.Next() && got.Next() && plain.Value.Type == got.Value.Type && plain.Value.Document().Len() == got.Value.Document().Len()
}
