package document_test

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

func checkPathText(t fataler, path document.Path) {
	t.Helper()
	text := path.String()
	again, err := document.ParsePath(text)
	if err != nil || !slices.Equal(again, path) || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		t.Fatal([]string(path), " is written ", text, " and read as ", []string(again), err)
	}
}

func TestPathTextLeadsToTheField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		leaf := document.NewInt(1)
		v, path := leaf, document.Path(nil)
		for _, name := range rapid.SliceOfN(names, 0, 4).Draw(t, "names") {
			v = document.New(document.Field{Name: name, Value: v}).Value()
			for stored := range v.Document().Fields() {
				path = slices.Insert(path, 0, string(stored))
			}
		}
		checkPathText(t, path)
		if slices.Contains(path, document.Any) || !v.Lookup(path).Equal(leaf) || !v.Lookup(path.Child("more")).Missing() {
			t.Fatalf("%s does not lead through %s", path, exact(v))
		}
	})
}

func TestParsePath(t *testing.T) {
	for text, want := range map[string]document.Path{
		`$value`: nil, `\$value`: {"$value"}, `a.*.b`: {"a", document.Any, "b"}, `\*.a*`: {"*", "a*"},
		`a\.b.\e`: {"a.b", ""}, `\x0A\\`: {"\n\\"},
	} {
		if got, err := document.ParsePath(text); err != nil || !slices.Equal(got, want) || got.String() != text {
			t.Errorf("%s was read as %q, %v", text, []string(got), err)
		}
	}
	for _, text := range []string{``, `a.`, `.a`, `a..b`, `a\`, `\x1`, `\xZZ`} {
		if got, err := document.ParsePath(text); err == nil {
			t.Errorf("%s was read as %q", text, []string(got))
		}
	}
}

func FuzzParsePath(f *testing.F) {
	f.Add(`a.*.\*.\e.\x00\xC0.\$b\.c`)
	f.Fuzz(func(t *testing.T, text string) {
		if path, err := document.ParsePath(text); err == nil {
			checkPathText(t, path)
		}
	})
}
