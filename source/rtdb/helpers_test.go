package rtdb_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/rtdb"
	"github.com/decant/decant/source/sourcetest"
)

const home = "rtdb://" + testserver.RTDBName

func TestMain(m *testing.M) {
	os.Unsetenv("FIREBASE_DATABASE_EMULATOR_HOST")
	goleak.VerifyTestMain(m)
}

// tb is what tests and property tests have in common.
type tb interface {
	testserver.TB
	Context() context.Context
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func hosted(t tb, server *testserver.RTDB, pageSize int) rtdb.Options {
	return rtdb.Options{Credentials: server.ServiceAccount(t), Transport: server, PageSize: pageSize}
}

func open(t tb, server *testserver.RTDB, path string, pageSize int) *rtdb.Database {
	t.Helper()
	db, err := rtdb.Open(t.Context(), home+path, hosted(t, server, pageSize))
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func save(t tb, content string) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "rtdb")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	path := filepath.Join(folder, "export.json")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func pack(content string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return packed.String()
}

func openExport(t tb, address string) *rtdb.Export {
	t.Helper()
	export, err := rtdb.OpenExport(t.Context(), rtdb.ExportScheme+address)
	must(t, err)
	t.Cleanup(func() { export.Close() })
	return export
}

type splitSource interface {
	source.Source
	source.Splitter
}

// readAll reads every chunk of every collection, and returns a sorted line for each document and reject.
func readAll(t tb, from splitSource, readers int) []string {
	t.Helper()
	catalog, err := from.Catalog(t.Context())
	must(t, err)
	var lines []string
	for _, c := range catalog.Collections {
		selection := source.Selection{Collection: c}
		chunks, err := from.Split(t.Context(), selection, readers)
		must(t, err)
		for _, chunk := range chunks {
			batches, err := sourcetest.Read(t.Context(), from, source.Scan{Selection: selection, Chunk: chunk, BatchBytes: 1 << 16})
			must(t, err)
			lines = append(lines, describe(c.Name, batches)...)
		}
	}
	slices.Sort(lines)
	return lines
}

func describe(collection string, batches []source.Batch) (lines []string) {
	for _, b := range batches {
		for _, d := range b.Documents {
			lines = append(lines, collection+" "+string(document.AppendJSON(nil, d.Value(), document.Relaxed)))
		}
		for _, r := range b.Rejects {
			lines = append(lines, fmt.Sprintf("%s rejected %s: %s", collection, r.Key, r.Cause))
		}
	}
	return lines
}

func expect(t tb, got []string, want ...string) {
	t.Helper()
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("got %d lines:\n%.3000s\nwant %d:\n%.3000s", len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
	}
}

// members returns a JSON object of n members, each written by a format that takes its number.
func members(n int, format string) string {
	return "{" + strings.Join(numbered(n, format), ",") + "}"
}

func numbered(n int, format string) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf(format, i)
	}
	return lines
}
