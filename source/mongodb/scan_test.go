package mongodb

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

func (b bench) split(name string, readers int) []source.Chunk {
	b.Helper()
	chunks, err := b.source.Split(b.Context(), b.selection(name), readers)
	must(b.T, err)
	return chunks
}

func (b bench) naturalScan(name string, batchBytes int) source.Scan {
	b.Helper()
	chunks := b.split(name, 1)
	if len(chunks) != 1 || !document.Document(chunks[0]).Field(naturalField).Bool() {
		b.Fatalf("one reader is given %d chunks, and not natural order", len(chunks))
	}
	return source.Scan{Selection: b.selection(name), Chunk: chunks[0], BatchBytes: batchBytes}
}

// bothOrders runs a test with a scan by id and with one in natural order, of the ids 0 to 299.
func bothOrders(t *testing.T, test func(b bench, scan source.Scan)) {
	for _, order := range []string{"by id", "natural"} {
		t.Run(order, func(t *testing.T) {
			b := newBench(t, testserver.SharedMongo(t))
			b.insert("c", numbered("%d", 0, 300)...)
			scan := b.naturalScan("c", 1000)
			if order == "by id" {
				scan.Chunk = nil
			}
			test(b, scan)
		})
	}
}

// readWhile scans, and calls disturb at the first batch.
func (b bench) readWhile(scan source.Scan, disturb func()) (batches []source.Batch, err error) {
	err = b.source.Scan(b.Context(), scan, func(batch source.Batch) error {
		if batches = append(batches, batch); len(batches) == 1 {
			disturb()
		}
		return nil
	})
	return batches, err
}

func TestScanGoesOnAfterItsCursorIsKilled(t *testing.T) {
	bothOrders(t, func(b bench, scan source.Scan) {
		batches, err := b.readWhile(scan, func() { b.admin(`{"killAllSessions": []}`) })
		if !errors.Is(err, fault.ErrTransient) {
			b.Fatalf("got %v, want a transient error", err)
		}
		scan.Cursor = batches[len(batches)-1].Cursor
		b.expectIDs(sourcetest.Documents(append(batches, b.read(scan)...)), numbered("%d", 0, 300)...)
	})
}

func TestScanGivesNoKeyTwiceWhenDocumentsAreInsertedAgain(t *testing.T) {
	bothOrders(t, func(b bench, scan source.Scan) {
		batches, err := b.readWhile(scan, func() {
			b.remove("c", `{"_id": {"$in": [0, 1, 2, 290, 299]}}`)
			b.insert("c", "0", "1", "2")
		})
		must(b.T, err)
		b.expectIDs(sourcetest.Documents(batches), slices.Concat(numbered("%d", 0, 290), numbered("%d", 291, 299))...)
	})
}

func TestScanResumesOrSaysSoWhenItsLastDocumentIsGone(t *testing.T) {
	bothOrders(t, func(b bench, scan source.Scan) {
		batches := b.read(scan)
		resumed := 0
		for i := len(batches) - 2; i >= 0; i-- {
			scan.Cursor = batches[i].Cursor
			want := sourcetest.Documents(b.read(scan))
			b.remove("c", string(document.AppendJSON(nil, batches[i].Documents[len(batches[i].Documents)-1].Value(), document.Exact)))
			got, err := sourcetest.Read(b.Context(), b.source, scan)
			if errors.Is(err, source.ErrCursorLost) && scan.Chunk != nil {
				continue
			}
			if resumed++; err != nil || !slices.EqualFunc(sourcetest.Documents(got), want, slices.Equal) {
				b.Errorf("after batch %d: got %d documents and %v, want %d", i, len(sourcetest.Documents(got)), err, len(want))
			}
		}
		b.Logf("resumed from %d of %d cursors", resumed, len(batches)-1)
	})
}

func TestScanNeverTakesAMissingCollectionForAnEmptyOne(t *testing.T) {
	bothOrders(t, func(b bench, scan source.Scan) {
		if _, err := b.readWhile(scan, func() { b.run(`{"drop": "c"}`) }); err == nil {
			b.Error("a scan ends well though its collection was dropped")
		}
		for _, state := range []string{"dropped", "replaced"} {
			if _, err := sourcetest.Read(b.Context(), b.source, scan); !errors.Is(err, source.ErrCursorLost) {
				b.Errorf("a %s collection gives %v", state, err)
			}
			b.insert("c", `"`+state+`"`)
		}
	})
}

func TestScanAppliesTheQuery(t *testing.T) {
	bothOrders(t, func(b bench, scan source.Scan) {
		scan.Query = b.parse(`{"_id": {"$gte": 20, "$lt": 200}}`)
		batches := b.read(scan)
		scan.Cursor = batches[3].Cursor
		b.expectIDs(sourcetest.Documents(append(batches[:4], b.read(scan)...)), numbered("%d", 20, 200)...)

		scan.Cursor, scan.Query = nil, b.parse(`{"v": {"$above": 1}}`)
		if _, err := sourcetest.Read(b.Context(), b.source, scan); !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), "$above") {
			b.Errorf("a wrong query gives %v", err)
		}
		scan.Query = b.parse(`{"$expr": {"$toInt": "$v"}}`)
		if _, err := sourcetest.Read(b.Context(), b.source, scan); err == nil || errors.Is(err, fault.ErrTransient) || strings.Contains(err.Error(), "some text") {
			b.Errorf("a query that fails on a value gives %v", err)
		}
	})
}

func TestSplitSharesIdsWithALongPrefixEvenly(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	const count, readers = 30_000, 4
	b.insert("c", numbered(`"`+strings.Repeat("tenant/", 10)+`%d"`, 0, count)...)
	scan := source.Scan{Selection: b.selection("c"), BatchBytes: 1 << 20}
	chunks, total := b.split("c", readers), 0
	for _, scan.Chunk = range chunks {
		n := len(sourcetest.Documents(b.read(scan)))
		if total += n; n > count/readers {
			t.Errorf("one of %d chunks has %d documents, more than a reader's share", len(chunks), n)
		}
	}
	if total != count {
		t.Errorf("the chunks have %d documents, want %d", total, count)
	}
}

func TestLargeDocumentsComeInSmallSamplesAndBatches(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	const count = 14 // together more than the server sorts in memory
	filler := document.Field{Name: "v", Value: document.NewString(strings.Repeat("x", 8<<20))}
	for i := range int64(count) {
		b.put(t.Context(), "c", document.New(document.Field{Name: "_id", Value: document.NewInt(i)}, filler))
	}
	sampled := 0
	sample, err := b.source.Sample(t.Context(), b.selection("c"), 1000, func(document.Document) { sampled++ })
	if err != nil || sampled < 1 || sampled > 2 || sample.Size != count {
		t.Errorf("sampled %d documents of %d: %v", sampled, sample.Size, err)
	}
	scan := b.naturalScan("c", 4<<20)
	batches := b.read(scan)
	if len(batches) != count || len(b.split("c", 8)) != 1 {
		t.Fatalf("got %d batches, and %d chunks", len(batches), len(b.split("c", 8)))
	}
	scan.Cursor = batches[count-3].Cursor
	b.expectIDs(sourcetest.Documents(b.read(scan)), "12", "13")
}

func TestScanAllocatesByTheBatch(t *testing.T) {
	b := newBench(t, testserver.SharedMongo(t))
	const count = 20_000
	b.insert("c", numbered("%d", 0, count)...)
	scan := b.naturalScan("c", 1<<20)
	if n := testing.AllocsPerRun(1, func() { b.read(scan) }); n > count/4 {
		t.Errorf("%v allocations for %d documents", n, count)
	}
}
