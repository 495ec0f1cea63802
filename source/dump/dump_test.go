package dump

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, texts ...string) (documents []document.Document) {
	t.Helper()
	for _, text := range texts {
		v, err := document.ParseJSON([]byte(text))
		must(t, err)
		documents = append(documents, v.Data)
	}
	return documents
}

// folder saves files, given as names and contents in turn.
func folder(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(file[1]), 0o600))
	}
	return dir
}

func save(t testing.TB, name, content string) string {
	t.Helper()
	return filepath.Join(folder(t, name, content), name)
}

func pack(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return packed.String()
}

func joined(documents ...document.Document) string { return string(slices.Concat(documents...)) }

func open(t testing.TB, path string) *Source {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func catalog(t testing.TB, path string) source.Catalog {
	t.Helper()
	c, err := open(t, path).Catalog(t.Context())
	must(t, err)
	return c
}

// readAll returns what all the collections at a path hold, as one batch.
func readAll(t testing.TB, path string) (all source.Batch, err error) {
	t.Helper()
	s, err := Open(path)
	if err != nil {
		return all, err
	}
	defer s.Close()
	listed, err := s.Catalog(t.Context())
	for _, c := range listed.Collections {
		err = errors.Join(err, s.Scan(t.Context(), source.Scan{Selection: source.Selection{Collection: c}, BatchBytes: 1 << 20}, func(b source.Batch) error {
			all.Documents, all.Rejects, all.Progress = append(all.Documents, b.Documents...), append(all.Rejects, b.Rejects...), all.Progress+b.Progress
			return nil
		}))
	}
	return all, err
}

func conform(t *testing.T, path string, want map[string][]document.Document) {
	t.Helper()
	sourcetest.Run(t, sourcetest.Fixture{Open: func(t *testing.T) source.Source { return open(t, path) }, Want: want})
}

var lines = []string{
	`{"_id": {"$oid": "65a000000000000000000001"}, "name": "Zoë 🐝", "at": {"$date": "2024-01-02T03:04:05.006Z"}}`,
	`{"_id": {"$numberLong": "7"}, "items": [{"n": 1.5}, [], null], "at": {"$date": {"$numberLong": "-1"}}}`,
	`{"_id": "7", "data": {"$binary": "AQI=", "$type": "00"}, "at": {"$date": 12}}`,
	`{"without": "an id"}`, `{"without": "an id"}`, `{}`,
}

func TestEveryFormOfAFileConforms(t *testing.T) {
	want := parse(t, lines...)
	text, array := strings.Join(lines, "\n"), "[\n  "+strings.Join(lines, ",\n  ")+"\n]\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(array)
	must(t, err)
	for _, c := range []struct{ form, name, content string }{
		{"lines", "c.json", text + "\n"},
		{"no last break", "c.jsonl", text},
		{"BOM, CRLF and blank lines", "c.NDJSON", "\uFEFF\r\n" + strings.ReplaceAll(text, "\n", "\r\n\r\n")},
		{"array", "c.json", array},
		{"tight array", "c.json", "[" + strings.Join(lines, ",") + "]"},
		{"arrays joined", "c.json", "[" + strings.Join(lines[:2], ",") + "][]\n[" + strings.Join(lines[2:], ",") + "]"},
		{"UTF-16", "c.json", wide},
		{"UTF-16 by another name", "c.txt", wide},
		{"gzipped array", "c.json.gz", pack(array)},
		{"BSON", "c.bson", joined(want...)},
		{"gzipped BSON", "c.bson.gz", pack(joined(want...))},
		{"BSON by another name", "c.dump", joined(want...)},
		{"JSON without a suffix", "c", text},
	} {
		t.Run(c.form, func(t *testing.T) { conform(t, save(t, c.name, c.content), map[string][]document.Document{"c": want}) })
	}
}

func TestFolderOfJSON(t *testing.T) {
	dir := folder(t, "a.b.json", lines[0], "prelude.json.gz", pack(lines[1]), "empty.json", "", "none.json", "[]",
		"._a.json", "\x00\x05", "README.md", "Hello")
	conform(t, dir, map[string][]document.Document{"a.b": parse(t, lines[0]), "prelude": parse(t, lines[1]), "empty": nil, "none": nil})
}

func TestWrongPathsSayWhatToDo(t *testing.T) {
	for says, c := range map[string]struct {
		path  string
		class error
	}{
		"check the path":           {filepath.Join(t.TempDir(), "absent.json"), fault.ErrUnavailable},
		"holds no .bson":           {folder(t, "notes.txt", ""), fault.ErrUnavailable},
		"both hold the collection": {folder(t, "a.json", "", "a.bson", ""), fault.ErrUsage},
		`["one" "two"]`:            {folder(t, "one/a.bson", "", "two/a.bson", "", "admin/a.bson", ""), fault.ErrUsage},
		"no mongodump archive":     {save(t, "a.json", "") + "#shop", fault.ErrUsage},
		"pipe or a device":         {os.DevNull, fault.ErrUsage},
	} {
		if _, err := readAll(t, c.path); !errors.Is(err, c.class) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q and %q", err, c.class, says)
		}
	}
}

func TestFlawsAreToldByPlace(t *testing.T) {
	good := parse(t, `{"secret": "hidden"}`)[0]
	const line = `{"secret": "hidden"}` + "\n"
	packed := pack(line + line)
	for _, c := range []struct{ name, content, says string }{
		{"c.json", line + line + `{"secret": "hidden`, "line 3, byte 60: the JSON ends early"},
		{"c.json", line + `{"secret": hidden}`, "line 2, byte 32: expected a JSON value"},
		{"c.json", "[" + line + "," + line, "line 3"},
		{"c.json", "[" + line + line + "]", "line 2"},
		{"c.json", line + "]", "line 2"},
		{"c.json", line + `{"secret": -Infinity}`, "line 2, byte 32: JSON has no NaN"},
		{"c.json", line + `{"secret": ObjectId("hidden")}`, "line 2, byte 32: JSON has none of the shell's calls"},
		{"c.json", "// hidden\n" + line, "line 1, byte 0: JSON has no comments"},
		{"c.json", "[" + line + ",\n]", "line 2, byte 22: JSON allows no comma"},
		{"c.json", line + "\n" + `"hidden"`, "line 3, byte 22: a document must be a JSON object"},
		{"c.json", "[[" + line + "]]", "must be a JSON object"},
		{"c.json", line + `{"secret": {"$oid": "hidden"}}`, "line 2, byte 50: the value of $oid"},
		{"c.json", line + "{\"secret\": \"hidden\xe9\"}", "line 2, byte 32: a string is not valid UTF-8"},
		{"c.json", line + strings.Repeat(`{"a":`, 20_000), "line 2"},
		{"c.json.gz", packed[:len(packed)-4], "the JSON ends early"},
		{"c.bson", joined(good, good[:10]), "byte 24: the file ends inside"},
		{"c.bson", joined(good, good[:2]), "byte 24: the file ends inside"},
		{"c.bson", joined(good, good[:4]), "byte 24: the file ends inside"},
		{"c.bson", joined(good) + "\x00\x00\x00\x00", "byte 24: no BSON document"},
		{"c.bson", joined(good, good[:23]) + "\x01", "byte 24: a document does not end"},
		{"c.bson", line, "byte 0"},
	} {
		_, err := readAll(t, save(t, c.name, c.content))
		message := fmt.Sprint(err)
		if !strings.Contains(message, c.name) || !strings.Contains(message, c.says) || strings.Contains(message, "hidden") || strings.Contains(message, "secret") {
			t.Errorf("%.60q: got %v, want %q", c.content, err, c.says)
		}
	}
}

func TestDocumentsThatCannotBeStoredAreRejects(t *testing.T) {
	id := func(n int64) document.Field { return document.Field{Name: "_id", Value: document.NewInt(n)} }
	field := func(v document.Value) document.Field { return document.Field{Name: "v", Value: v} }
	deep := document.NewInt(0)
	for range document.MaxDepth {
		deep = document.NewArray(deep)
	}
	bad := []document.Document{
		document.New(id(1), field(deep)),
		document.New(id(2), field(document.NewString(strings.Repeat("x", document.MaxSize)))),
		document.New(field(deep)),
	}
	good := document.New(id(5), field(document.NewString("\xff")))
	var text []byte
	for _, d := range append(bad, good) {
		text = append(document.AppendJSON(text, d.Value(), document.Exact), '\n')
	}
	for path, want := range map[string][]string{
		save(t, "c.bson", joined(append(bad, good)...)): {"1 .*deep", "2 .*64 MB", "at byte .*deep"},
		save(t, "c.json", string(text)):                 {"1 .*deep", "2 .*64 MB", "at byte .*deep"},
	} {
		all, err := readAll(t, path)
		must(t, err)
		if joined(all.Documents...) != string(good) || len(all.Rejects) != len(want) {
			t.Fatalf("%s: got %d documents and the rejects %v", path, len(all.Documents), all.Rejects)
		}
		for i, r := range all.Rejects {
			if got := r.Key.String() + " " + r.Cause; !regexp.MustCompile(want[i]).MatchString(got) {
				t.Errorf("%s: got the reject %q, want %q", path, got, want[i])
			}
		}
	}
}

func TestHalfASurrogatePairIsKept(t *testing.T) {
	want := document.New(document.Field{Name: "cut", Value: document.NewString("a\xed\xa0\xbd")})
	conform(t, save(t, "c.json", `{"cut": "a\ud83d"}`), map[string][]document.Document{"c": {want}})
}

func TestTomorrowsFileIsTheSameSourceInAnotherVersion(t *testing.T) {
	today := catalog(t, folder(t, "a.json", lines[0], "b.json", ""))
	tomorrow := catalog(t, folder(t, "a.json.gz", pack(lines[1]), "c.json", ""))
	if !today.Identity.Same(tomorrow.Identity) || today.Collections[0].Version == tomorrow.Collections[0].Version || !today.Collections[0].File {
		t.Errorf("today is %+v, and tomorrow %+v", today, tomorrow)
	}
	if other := catalog(t, save(t, "z.json", "")); today.Identity.Same(other.Identity) {
		t.Errorf("%+v passes for %+v", other.Identity, today.Identity)
	}
}

func TestFileThatChangesDuringAScanIsNotTakenForWhole(t *testing.T) {
	path := save(t, "c.json", strings.Join(lines, "\n"))
	scan := source.Scan{Selection: source.Selection{Collection: catalog(t, path).Collections[0]}, BatchBytes: 1}
	err := open(t, path).Scan(t.Context(), scan, func(b source.Batch) error {
		scan.Cursor = b.Cursor
		return os.Truncate(path, 0)
	})
	_, resumeErr := sourcetest.Read(t.Context(), open(t, path), scan)
	if !errors.Is(err, source.ErrCursorLost) || !errors.Is(resumeErr, source.ErrCursorLost) {
		t.Errorf("the scan gives %v, and going on gives %v", err, resumeErr)
	}
}

func TestProgressAddsUpToTheSampledSize(t *testing.T) {
	for _, path := range []string{save(t, "c.json", strings.Join(lines, "\n")), save(t, "c.bson", joined(parse(t, lines...)...))} {
		sampled := 0
		sample, err := open(t, path).Sample(t.Context(), source.Selection{Collection: source.Collection{Name: "c"}}, 2, func(document.Document) { sampled++ })
		must(t, err)
		if all, err := readAll(t, path); err != nil || all.Progress != sample.Size || sample.Size == 0 || sampled != 2 {
			t.Errorf("%s: sampled %d with a size of %d, and scanned %d: %v", path, sampled, sample.Size, all.Progress, err)
		}
	}
}

func BenchmarkThousandDocuments(b *testing.B) {
	text := strings.Repeat(strings.Join(lines[:2], "\n")+"\n", 500)
	for name, content := range map[string]string{"c.json": text, "c.bson": strings.Repeat(joined(parse(b, lines[:2]...)...), 500)} {
		b.Run(name, func(b *testing.B) {
			path := save(b, name, content)
			b.SetBytes(int64(len(content)))
			for b.Loop() {
				_, err := readAll(b, path)
				must(b, err)
			}
		})
	}
}
