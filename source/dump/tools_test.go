package dump

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
)

// tool runs one of MongoDB's tools, and returns the path that its last argument is completed with.
func tool(t *testing.T, name, url string, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plain")
	args[len(args)-1] += "=" + path
	if output, err := exec.CommandContext(t.Context(), testserver.Program(t, name), append(args, "--uri", url)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", name, err, output)
	}
	return path
}

func TestWhatMongoDBsToolsWrite(t *testing.T) {
	m := testserver.SharedMongo(t)
	db, url := m.Database(t)
	run := func(command string) { must(t, db.RunCommand(t.Context(), bson.Raw(parse(t, command)[0])).Err()) }
	want := map[string][]document.Document{"empty": nil}
	for _, name := range []string{"plain", "a/b c+d%é", "prelude", "oplog", strings.Repeat("é", 100)} {
		run(fmt.Sprintf(`{"insert": %q, "documents": [%s]}`, name, strings.Join(lines[:2], ",")))
		want[name] = parse(t, lines[:2]...)
	}
	run(`{"create": "empty"}`)
	run(`{"create": "view", "viewOn": "plain", "pipeline": []}`)

	for _, flags := range []string{"--out", "--gzip --out", "--archive", "--gzip --archive"} {
		t.Run(flags, func(t *testing.T) { conform(t, tool(t, "mongodump", url, strings.Fields(flags)...), want) })
	}
	for _, flags := range []string{"--oplog --out", "--oplog --archive"} {
		t.Run(flags, func(t *testing.T) { conform(t, tool(t, "mongodump", m.URL(""), strings.Fields(flags)...), want) })
	}
	t.Run("mongoexport", func(t *testing.T) {
		path := tool(t, "mongoexport", url, "--collection=plain", "--jsonFormat=canonical", "--jsonArray", "--pretty", "--out")
		conform(t, path, map[string][]document.Document{"plain": want["plain"]})
	})
	t.Run("damaged archive", func(t *testing.T) { damageIsFound(t, tool(t, "mongodump", url, "--archive")) })

	db, _ = m.Database(t)
	run(`{"insert": "other", "documents": [{"_id": 1}]}`)
	t.Run("two databases", func(t *testing.T) {
		path := tool(t, "mongodump", m.URL(""), "--archive")
		if _, err := readAll(t, path); !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), db.Name()) {
			t.Errorf("got %v", err)
		}
		conform(t, path+"#"+db.Name(), map[string][]document.Document{"other": parse(t, `{"_id": 1}`)})
	})
}

func damageIsFound(t *testing.T, path string) {
	whole, err := os.ReadFile(path)
	must(t, err)
	for size := range whole {
		if _, err := indexArchive(t.Context(), bytes.NewReader(whole[:size])); err == nil && !onlyViewsFollow(whole[size:]) {
			t.Fatalf("the first %d of %d bytes pass for an archive", size, len(whole))
		}
	}
	altered := save(t, "altered", strings.Replace(string(whole), "Zoë", "Zoé", 1))
	if _, err := readAll(t, altered); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("an altered archive gives %v", err)
	}
}

func onlyViewsFollow(rest []byte) bool {
	const field = "collection\x00"
	return bytes.Count(rest, []byte(field)) == bytes.Count(rest, append([]byte(field), document.NewString("view").Data...))
}

func TestPublicSamplesLoadWhole(t *testing.T) {
	paths, err := filepath.Glob(testserver.Data(t, "mongodb-samples", "*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d samples: %v", len(paths), err)
	}
	for _, path := range paths {
		all, err := readAll(t, path)
		must(t, err)
		text, err := os.ReadFile(path)
		must(t, err)
		lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
		if len(lines) != len(all.Documents) {
			t.Fatalf("%s: %d lines gave %d documents", path, len(lines), len(all.Documents))
		}
		for i, line := range lines {
			var want bson.Raw
			must(t, bson.UnmarshalExtJSON(line, false, &want))
			if !bytes.Equal(want, all.Documents[i]) {
				t.Fatalf("%s:%d: got %s, where the driver reads %s", path, i+1, bson.Raw(all.Documents[i]), want)
			}
		}
	}
}
