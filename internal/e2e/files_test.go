package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

// exported runs one of MongoDB's tools, with PATH in its arguments standing for a new path that ends in name.
func exported(t *testing.T, tool, address, name string, args ...string) string {
	t.Helper()
	path := filepath.Join(testserver.Dir(t), name)
	args = strings.Split(strings.ReplaceAll(strings.Join(args, "\n"), "PATH", path), "\n")
	if printed, err := exec.Command(testserver.Program(t, tool), append(args, "--uri", address)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, printed)
	}
	return path
}

func TestEveryExportGivesTheSameTables(t *testing.T) {
	t.Parallel()
	_, address := seed(t, "c", orders(t, 50))
	files := []string{
		exported(t, "mongodump", address, "dump", "--out=PATH"),
		exported(t, "mongodump", address, "dump", "--out=PATH", "--gzip"),
		exported(t, "mongodump", address, "shop.archive", "--archive=PATH"),
		exported(t, "mongodump", address, "shop.gz", "--archive=PATH", "--gzip"),
		exported(t, "mongoexport", address, "c.json", "--out=PATH", "-c=c"),
		exported(t, "mongoexport", address, "c.json", "--out=PATH", "-c=c", "--jsonArray", "--pretty", "--jsonFormat=canonical"),
	}
	eachTarget(t, func(t *testing.T, live mirror) {
		live.sync(address)
		for _, file := range files {
			m := live.another(t)
			m.sync(file)
			equal(t, "tables from "+file, m.snapshot(), live.snapshot())
		}
	})
}

func zipped(t tb, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

// TestBrokenFileRemovesNothing breaks each file near its end, where too little is missing for --prune to be asked for.
func TestBrokenFileRemovesNothing(t *testing.T) {
	t.Parallel()
	documents := orders(t, 100)
	var lines []string
	for _, d := range documents {
		lines = append(lines, d.String())
	}
	head, sound := strings.Join(lines[:90], "\n")+"\n", slices.Concat(documents[:90]...)
	offset, gzipped := fmt.Sprint(len(sound)), zipped(t, slices.Concat(documents...))
	broken := []struct{ path, place string }{
		{save(t, "c.json", head+lines[90][:40]), "91"},
		{save(t, "c.json", head+"{oops}\n"+lines[99]), "91"},
		{save(t, "c.json", head+`{"_id": {"$oid": "short"}}`), "91"},
		{save(t, "c.json", "["+strings.Join(lines[:90], ",\n")), "90"},
		{save(t, "c.bson", []byte(slices.Concat(sound, documents[90][:30]))), offset},
		{save(t, "c.bson", []byte(slices.Concat(sound, documents[90][:2]))), offset},
		{save(t, "c.bson", []byte(slices.Concat(sound, make(bson.Raw, 512)))), offset},
		{save(t, "c.bson", []byte(slices.Concat(sound, bson.Raw("\xff\xff\xff\x7f\x00")))), offset},
		{save(t, "c.bson.gz", gzipped[:len(gzipped)-60]), ""},
	}
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(dumpFile(t, "c", documents))
		before := m.snapshot()
		for _, file := range broken {
			m.run(failed, file.path, "--prune").says(t, filepath.Base(file.path), file.place)
			equal(t, "tables after "+file.path, m.snapshot(), before)
		}
		m.sync(dumpFile(t, "c", documents[:95]))
		m.holds("c", documents[:95])
	})
}

func TestCutArchiveRemovesNothing(t *testing.T) {
	t.Parallel()
	documents := orders(t, 100)
	_, address := seed(t, "c", documents)
	path := exported(t, "mongodump", address, "shop.archive", "--archive=PATH")
	whole, err := os.ReadFile(path)
	must(t, err)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(path)
		between := bytes.Index(whole, documents[95])
		for _, length := range []int{between, between + 20} {
			m.run(failed, save(t, "shop.archive", whole[:length]), "--prune").says(t, "shop.archive")
			m.holds("c", documents)
		}
	})
}

func TestMuchShorterFileNeedsConsent(t *testing.T) {
	t.Parallel()
	documents := orders(t, 10)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(dumpFile(t, "c", documents))
		for _, left := range []int{0, 4} {
			m.run(wrongUsage, dumpFile(t, "c", documents[:left])).says(t, "--prune")
			m.holds("c", documents)
		}
		m.sync(dumpFile(t, "c", documents[:4]), "--prune")
		m.holds("c", documents[:4])
	})
}

func TestRepeatedKeyIsAReject(t *testing.T) {
	t.Parallel()
	documents := parse(t, `{"_id": 1, "v": ["first"]}`, `{"_id": 2}`, `{"_id": 1.0, "v": ["second", "third"]}`)
	eachTarget(t, func(t *testing.T, m mirror) {
		for range 2 {
			result := decode[report.Sync](t, m.run(incomplete, dumpFile(t, "c", documents), "--json").stdout)
			equal(t, "rejects", result.Collections[0].Rejects, 1)
			equal(t, "rejects stored", m.count("_decant_rejects"), 1)
			m.want(`SELECT value FROM c__v WHERE value <> 'first'`)
		}
		m.sync(dumpFile(t, "c", documents[:2]))
		m.holds("c", documents[:2])
		equal(t, "rejects stored", m.count("_decant_rejects"), 0)
	})
}

func TestDocumentsWithNoID(t *testing.T) {
	t.Parallel()
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(save(t, "c.json", `{"a": 1} {"a": 1} {"a": 2} {"a": 3}`))
		m.want(`SELECT a FROM c`, "1", "1", "2", "3")
		equal(t, "rows touched", touched(m.sync(save(t, "c.json", `{"a": 3} {"a": 2} {"a": 1}`))), 1)
		m.want(`SELECT a FROM c`, "1", "2", "3")
	})
}

// TestCorpusDecodeErrors wants an error for a broken structure. A string that is not UTF-8 is stored, as from a server.
func TestCorpusDecodeErrors(t *testing.T) {
	t.Parallel()
	for name, file := range readCorpus(t) {
		for _, c := range file.DecodeErrors {
			code, says := failed, "c.bson"
			if strings.Contains(c.Description, "UTF-8") {
				code, says = complete, "1 row written"
			}
			t.Run(name+"/"+c.Description, func(t *testing.T) {
				newSQLite(t).run(code, save(t, "c.bson", unhex(t, c.BSON))).says(t, says)
			})
		}
	}
}
