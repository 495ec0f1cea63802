package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/rtdb"
)

func init() {
	register("copy/orders/rtdb-export-postgres", exportToPostgres)
	register("read/flat/rtdb-rest", restRead)
}

// gigabyteOfOrders is that large as an export.
var gigabyteOfOrders = workload{name: "orders", count: 1_800_000, build: order}

func exportToPostgres(b *bench) {
	r := b.againstFloor(fromExport(b, gigabyteOfOrders), toPostgres)
	b.report(r)
	b.report(lean(r.cost))
}

func fromExport(b *bench, w workload) origin {
	from := fileOrigin(b, w, w.export(b), tokenize)
	from.address = rtdb.ExportScheme + from.address
	return from
}

// serve starts a fake server that holds a workload, and answers after a delay. It runs in this process.
func serve(b *bench, w workload, delay *atomic.Int64) {
	data, err := os.ReadFile(w.export(b))
	b.must(err)
	server := testserver.StartRTDB(b, string(data), testserver.RTDBOptions{Intercept: func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(time.Duration(delay.Load()))
		return false
	}})
	b.must(os.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", server.Addr))
	b.Cleanup(func() { _ = os.Unsetenv("FIREBASE_DATABASE_EMULATOR_HOST") })
}

func restAddress(w workload) string { return "rtdb://" + testserver.RTDBName + "/" + w.name }

func fromREST(b *bench, w workload) origin {
	serve(b, w, new(atomic.Int64))
	return origin{address: restAddress(w), documents: w.size(), discard: func() sample { return timed(func() { readPages(b, w) }) }}
}

func tokenize(r io.Reader) (err error) {
	for decoder := jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true)); err == nil; {
		_, err = decoder.ReadToken()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// export returns the workload as a Realtime Database export, making it if need be.
func (w workload) export(b *bench) string {
	path := filepath.Join(dataDir(b), w.label()+"-export.json")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	file, err := os.Create(path + ".part")
	b.must(err)
	out := bufio.NewWriter(file)
	line := []byte(`{"` + w.name + `":{`)
	for i, d := range w.documents(b) {
		line = appendFirebaseJSON(append(appendPushID(append(line, '"'), i), `":`...), document.Document(d).Value())
		_, err = out.Write(line)
		b.must(err)
		line = append(line[:0], ',')
	}
	_, err = out.WriteString("}}")
	b.must(errors.Join(err, out.Flush(), file.Sync(), file.Close(), os.Rename(file.Name(), path)))
	return path
}

var pushAlphabet = base64.NewEncoding("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")

// appendPushID writes 48 bits of time and 72 that look random.
func appendPushID(dst []byte, i int) []byte {
	id := binary.BigEndian.AppendUint64(nil, uint64(epoch.UnixMilli()+int64(i)*997))[2:]
	return pushAlphabet.AppendEncode(dst, append(binary.BigEndian.AppendUint64(id, uint64(i)*0x9E3779B97F4A7C15), byte(i)))
}

// appendFirebaseJSON writes members in order, times as milliseconds, and no _id.
func appendFirebaseJSON(dst []byte, v document.Value) []byte {
	switch {
	case v.Type == document.DateTime:
		return strconv.AppendInt(dst, v.Int(), 10)
	case !v.Nested():
		return document.AppendJSON(dst, v, document.Relaxed)
	}
	var parts [][]byte
	for name, field := range v.Document().Fields() {
		if v.Type == document.Array {
			parts = append(parts, appendFirebaseJSON(nil, field))
		} else if string(name) != document.IDField {
			parts = append(parts, appendFirebaseJSON(append(document.AppendASCIIQuote(nil, name), ':'), field))
		}
	}
	brackets := "[]"
	if v.Type == document.Object {
		brackets = "{}"
		slices.SortFunc(parts, bytes.Compare)
	}
	return append(append(append(dst, brackets[0]), bytes.Join(parts, []byte{','})...), brackets[1])
}

// restRead times the source alone.
func restRead(b *bench) {
	const goal, latency, boundByCPU = 2, 50 * time.Millisecond, 1.2
	w := workload{name: flat.name, count: 500_000, build: flatRecord}
	var delay atomic.Int64
	serve(b, w, &delay)
	with := func(latency time.Duration, read func(*bench, workload) int) contender {
		return func() sample {
			delay.Store(int64(latency))
			return timed(func() {
				if n := read(b, w); n != w.size() {
					b.Fatalf("read %d children of %d", n, w.size())
				}
			})
		}
	}
	with(0, readSource)() // fills the server's cache
	s := b.measure(with(latency, readSource), with(latency, readPages), with(0, readSource))
	r := faster(s[0], "one reader, pages of 10,000", s[1], goal)
	r.goal, r.met = r.goal+" or CPU", r.met || ratioOf(s[0], s[2]) <= boundByCPU
	b.report(r)
	b.report(beside(s[0], "itself with no latency", s[2]).as("bound by CPU"))
}

// readSource reads into documents, with as many readers as the engine chooses at this latency.
func readSource(b *bench, w workload) int {
	const readers = 8
	db, err := rtdb.Open(b.ctx, restAddress(w), rtdb.Options{})
	b.must(err)
	defer db.Close()
	selection := source.Selection{Collection: source.Collection{Name: w.name}}
	chunks, err := db.Split(b.ctx, selection, readers)
	b.must(err)
	var documents atomic.Int64
	var group errgroup.Group
	group.SetLimit(readers)
	for _, chunk := range chunks {
		group.Go(func() error {
			return db.Scan(b.ctx, source.Scan{Selection: selection, Chunk: chunk, BatchBytes: 1 << 20}, func(batch source.Batch) error {
				documents.Add(int64(len(batch.Documents)))
				return nil
			})
		})
	}
	b.must(group.Wait())
	return int(documents.Load())
}

// readPages is the baseline. It decodes each page, as it must to have the children, and keeps nothing.
func readPages(b *bench, w workload) int {
	const pageSize = 10_000
	query := url.Values{"ns": {testserver.RTDBName}, "orderBy": {`"$key"`}, "limitToFirst": {strconv.Itoa(pageSize)}, "format": {"export"}}
	var page []byte
	var reader document.JSONReader
	for total := 1; ; {
		address := "http://" + os.Getenv("FIREBASE_DATABASE_EMULATOR_HOST") + "/" + w.name + ".json?" + query.Encode()
		request, err := http.NewRequestWithContext(b.ctx, http.MethodGet, address, nil)
		b.must(err)
		request.Header.Set("Authorization", "Bearer owner")
		response, err := http.DefaultClient.Do(request)
		b.must(err)
		reader.Reset(response.Body, 0)
		page, _, err = reader.Append(page[:0])
		b.must(errors.Join(err, response.Body.Close()))
		var last []byte
		for key := range document.Document(page).Fields() {
			if bytes.Compare(key, last) > 0 {
				last = key
			}
		}
		n := document.Document(page).Len()
		if total += n - 1; n < pageSize {
			return total
		}
		query.Set("startAt", strconv.Quote(string(last)))
	}
}
