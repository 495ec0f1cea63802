package ingitdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %q of the class %q", err, text, class)
	}
}

func parse(t *testing.T, text string) document.Document {
	t.Helper()
	v, err := document.ParseJSON([]byte(text))
	must(t, err)
	return v.Document()
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(folder(dir).at(name)), 0o700))
		must(t, os.WriteFile(folder(dir).at(name), []byte(text), 0o600))
	}
}

// readFiles returns the files of a database, without decant's own.
func readFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, stateDir) {
			return err
		}
		text, err := folder(dir).read(name)
		files[name] = string(text)
		return err
	}))
	return files
}

func open(t *testing.T, to *Target) target.Store {
	t.Helper()
	s, err := to.Open(t.Context(), target.Options{Mode: target.Sync})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func specOf(name string, key ...string) target.Spec {
	if key == nil {
		key = []string{document.IDField}
	}
	return target.Spec{Name: name, Key: key, Sample: new(shape.Shape)}
}

func prepareSpec(t *testing.T, s target.Store, spec target.Spec) target.Collection {
	t.Helper()
	collections, err := s.Prepare(t.Context(), []target.Spec{spec})
	must(t, err)
	return collections[0]
}

func prepare(t *testing.T, s target.Store, name string, key ...string) target.Collection {
	t.Helper()
	return prepareSpec(t, s, specOf(name, key...))
}

func commit(t *testing.T, s target.Store, w target.Write) target.Result {
	t.Helper()
	result, err := s.Commit(t.Context(), target.Batch{Writes: []target.Write{w}})
	must(t, err)
	return result
}

func put(t *testing.T, s target.Store, c target.Collection, texts ...string) target.Result {
	t.Helper()
	w := target.Write{Collection: c}
	for _, text := range texts {
		w.Documents = append(w.Documents, parse(t, text))
	}
	return commit(t, s, w)
}

func keys(t *testing.T, c target.Collection) (list []string) {
	t.Helper()
	must(t, c.Keys(t.Context(), true, func(key document.Key) error {
		list = append(list, key.String())
		return nil
	}))
	slices.Sort(list)
	return list
}

func compact(text string) string { return strings.Join(strings.Fields(text), "") }

func TestInferredTypes(t *testing.T) {
	dir := t.TempDir()
	s := open(t, New(dir, Options{}))
	put(t, s, prepare(t, s, "c"),
		`{"_id": "a", "n": 1, "at": {"$micros": "1"}, "none": null, "list": [], "mixed": 1, "map": {}}`,
		`{"_id": "b", "n": 0.5, "at": null, "list": ["x"], "mixed": "x"}`)
	equal(t, "the definition", compact(readFiles(t, dir)["c/.collection/definition.yaml"]), compact(`"columns":
		"_id": "type": "string" "at": "type": "datetime" "list": "type": "[]string" "map": "type": "map[string]any"
		"mixed": "type": "any" "n": "type": "float" "none": "type": "any"
		"record_file": "format": "json" "name": "{key}.json" "type": "map[string]any"`))
}

// TestInferredFilesAreValidAndIgnoreOrder also covers a column of times that meets other values later.
func TestInferredFilesAreValidAndIgnoreOrder(t *testing.T) {
	values := rapid.SampledFrom([]string{
		`{"$micros": "1"}`, `"1970-01-01T00:00:00.000001Z"`, `[{"$micros": "1"}]`, `[]`, `["x"]`, `[1, 0.5]`, `[null]`, `null`, `1`, `0.5`,
		`{"$numberDouble": "NaN"}`, `{"a": 1}`, `{"$date": 253402300800000}`,
	})
	for seed := range 25 {
		var documents []string
		for i, value := range rapid.SliceOfN(values, 6, 6).Example(seed) {
			documents = append(documents, fmt.Sprintf(`{"_id": "%d", "f%d": %s}`, i, i%3, value))
		}
		together, apart := t.TempDir(), t.TempDir()
		s := open(t, New(together, Options{}))
		put(t, s, prepare(t, s, "c"), documents...)
		s = open(t, New(apart, Options{}))
		c := prepare(t, s, "c")
		for _, d := range documents {
			put(t, s, c, d)
		}
		equal(t, "files", readFiles(t, apart), readFiles(t, together))

		definitions, err := LoadDefinitions(together)
		must(t, err)
		again := t.TempDir()
		s = open(t, New(again, Options{Definitions: definitions}))
		equal(t, "rejects by the inferred definitions", put(t, s, prepare(t, s, "c"), documents...).Conflicts, 0)
		equal(t, "files by the inferred definitions", readFiles(t, again), readFiles(t, together))
	}
}

func TestCollectionsOfAnyNameStayApartAndInside(t *testing.T) {
	dir, names := t.TempDir(), []string{"../up", "Users", "users", "a-b", "a_b", "_", "東京", ".ingitdb", "x/y", strings.Repeat("é", 200)}
	s := open(t, New(dir, Options{}))
	for _, name := range names {
		spec := specOf(name)
		spec.Siblings = names
		equal(t, name, put(t, s, prepareSpec(t, s, spec), `{"_id": "../../../x"}`).Conflicts, 0)
	}
	definitions, err := LoadDefinitions(dir)
	must(t, err)
	equal(t, "definitions", len(definitions.Collections), len(names))
	equal(t, "files", len(readFiles(t, dir)), 1+2*len(names))
}

func TestNamesThatCannotLieSideBySide(t *testing.T) {
	s := open(t, New(t.TempDir(), Options{}))
	parents, children := prepare(t, s, "a", "_path"), prepare(t, s, "a/b", "_path")
	equal(t, "parents", put(t, s, parents, `{"_path": "a/x"}`, `{"_path": "a/X"}`).Conflicts, 1)
	equal(t, "children", put(t, s, children, `{"_path": "a/x/b/1"}`, `{"_path": "a/X/b/2"}`, `{"_path": "a/x.json/b/1"}`).Conflicts, 2)

	renamed := target.Write{Collection: children, Documents: []document.Document{parse(t, `{"_path": "a/x/b/2"}`)}}
	renamed.Deletes = []document.Key{document.Key(parse(t, `{"_path": "a/x/b/1"}`))}
	commit(t, s, renamed)
	commit(t, s, target.Write{Collection: children, Deletes: []document.Key{document.Key(renamed.Documents[0])}})
	equal(t, "once the other is gone", put(t, s, children, `{"_path": "a/X/b/2"}`).Conflicts, 0)
	equal(t, "keys", keys(t, children), []string{`"a/X/b/2"`})
}

func TestOneFileOfManyRecords(t *testing.T) {
	dir, definitions := t.TempDir(), define(t, map[string]string{definedAtA: allInOne + oneColumn})
	s := open(t, New(dir, Options{Definitions: definitions}))
	c := prepare(t, s, "a")
	writeFiles(t, dir, map[string]string{"a/all.yaml": "# by hand\r\nold: {n: [2024-01-01, 0x10]}\r\n"})
	must(t, c.Advance(t.Context(), target.Step{Kind: target.BeginReconcile}))
	put(t, s, c, `{"_id": "A"}`, `{"_id": "a", "n": "`+strings.Repeat("x", largeBundle)+`"}`)
	put(t, s, c, `{"_id": "a", "n": 1}`)
	equal(t, "the file", readFiles(t, dir)["a/all.yaml"], "\"A\": {}\n\"a\":\n  \"n\": 1\n\"old\":\n  \"n\":\n    - \"2024-01-01\"\n    - 16\n")

	var all []document.Key
	for _, id := range []string{"A", "a", "old"} {
		all = append(all, document.NewKey(document.NewString(id)))
	}
	commit(t, s, target.Write{Collection: c, Deletes: all})
	equal(t, "the emptied file exists", folder(dir).has("a/all.yaml"), false)

	writeFiles(t, dir, map[string]string{"a/all.yaml": "x: [hush"})
	_, err := s.Commit(t.Context(), target.Batch{Writes: []target.Write{{Collection: c, Documents: []document.Document{parse(t, `{"_id": "b"}`)}}}})
	if err == nil || strings.Contains(err.Error(), "hush") || readFiles(t, dir)["a/all.yaml"] != "x: [hush" {
		t.Errorf("a damaged file gave %v", err)
	}
}

func TestMappingIsAnAllowList(t *testing.T) {
	dir, spec := t.TempDir(), specOf("users")
	spec.Mapping.Table = mapping.Table{Name: "people", Columns: []mapping.Column{
		{Name: "city", From: mapping.Ref{Path: document.Path{"address", "city"}}}, {Name: "loud", Expr: "upper(name)"},
	}}
	s := open(t, New(dir, Options{}))
	result := put(t, s, prepareSpec(t, s, spec), `{"_id": "a", "name": "x", "address": {"city": "Y", "zip": 1}, "pin": 1}`)
	equal(t, "the record", compact(readFiles(t, dir)["people/$records/a.json"]), `{"city":"Y","loud":"X"}`)
	equal(t, "ignored", result.Tables["users"].Ignored, map[string]int64{"pin": 1})

	spec.Mapping.Table.Columns = spec.Mapping.Table.Columns[:1]
	_, err := s.Prepare(t.Context(), []target.Spec{spec})
	fails(t, err, fault.ErrUsage, "--allow-drop")
	spec = specOf("other")
	spec.Mapping.Table.Children = []mapping.Table{{Name: "items"}}
	_, err = s.Prepare(t.Context(), []target.Spec{spec})
	fails(t, err, fault.ErrUsage, "child tables")
}

func TestAChangedLayoutIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, New(dir, Options{}))
	put(t, s, prepare(t, s, "a"), `{"_id": "x"}`)
	must(t, s.Close())
	_, err := open(t, New(dir, Options{Definitions: define(t, map[string]string{definedAtA: allInOne + oneColumn})})).Prepare(t.Context(), []target.Spec{specOf("a")})
	fails(t, err, fault.ErrUsage, "choose a new folder")
}

// TestACrashIsFinishedOrForgotten leaves a folder as a kill would, just before and just after a commit is decided.
func TestACrashIsFinishedOrForgotten(t *testing.T) {
	for ahead, want := range map[int64][]string{0: {`"kept"`, `"moved"`, `"new"`}, 1: {`"kept"`, `"moved"`, `"old"`}} {
		dir := t.TempDir()
		s := open(t, New(dir, Options{}))
		put(t, s, prepare(t, s, "c"), `{"_id": "kept"}`, `{"_id": "moved"}`, `{"_id": "old"}`)
		st, err := s.(*store).view(t.Context())
		must(t, errors.Join(err, s.Close()))
		plan, err := json.Marshal(pending{st.Generation + ahead, []*change{
			{File: "c/$records/moved.json", Staged: "0"}, {File: "c/$records/new.json", Staged: "1"}, {File: "c/$records/old.json"},
		}})
		must(t, err)
		writeFiles(t, dir, map[string]string{pendingFile: string(plan), stagedFile("1"): "{}\n"})

		equal(t, "keys", keys(t, prepare(t, open(t, New(dir, Options{})), "c")), want)
		left, err := folder(dir).list(stagedDir)
		must(t, err)
		equal(t, "leftovers", len(left) > 0 || folder(dir).has(pendingFile), false)
	}
}

func TestOutputsThatAreRefused(t *testing.T) {
	from := &Firestore{Project: "p", Database: "(default)"}
	marker := func(encoding, emulator string) map[string]string {
		text, err := json.Marshal(output{outputFormat, Firestore{"p", "(default)", emulator}, encoding})
		must(t, err)
		return map[string]string{outputFile: string(text)}
	}
	for want, files := range map[string]map[string]string{
		"did not write":    {"letter.txt": ""},
		"on the emulator":  marker(keyEncoding, "localhost:1"),
		`encoding "other"`: marker("other", ""),
		"not of the form":  {outputFile: "{}"},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, files)
		_, err := New(dir, Options{Firestore: from}).Open(t.Context(), target.Options{Mode: target.Sync})
		fails(t, err, fault.ErrUsage, want)
		equal(t, "files", slices.Collect(maps.Keys(readFiles(t, dir))), slices.Collect(maps.Keys(files)))
	}
}

func TestGitMustIgnoreTheOutput(t *testing.T) {
	testserver.Program(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	repository := t.TempDir()
	git := func(args ...string) {
		command := exec.CommandContext(t.Context(), "git", append([]string{"-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"}, args...)...)
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("git %q: %v\n%s", args, err, out)
		}
	}
	git("init")
	writeFiles(t, repository, map[string]string{".gitignore": "/data/*\r\n!/data/shown/\nforced/\n", "forced/.hidden": "", ".git/info/exclude": "local\n"})
	git("add", "--force", ".gitignore", "forced")
	git("commit", "-m", "Ignore data")
	writeFiles(t, repository, map[string]string{"sub/.gitignore": "uncommitted\n"})
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(repository, link))
	for _, name := range []string{"out", "data/shown", "forced", "local", "sub/uncommitted"} {
		_, err := New(filepath.Join(link, name), Options{}).Open(t.Context(), target.Options{Mode: target.Sync})
		fails(t, err, fault.ErrUsage, "--allow-git")
	}
	open(t, New(filepath.Join(repository, "data/backup"), Options{}))
	open(t, New(filepath.Join(repository, "out"), Options{AllowGit: true}))
}
