package sourcetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

const (
	// tinyBatch ends a batch after every document, so that every place becomes a cursor.
	tinyBatch  = 1
	largeBatch = 1 << 20
	// maxResumes bounds the scans of one chunk, whose work grows with the square of its size.
	maxResumes = 64
)

var errVisit = errors.New("the visit failed")

// Read returns the batches of a scan.
func Read(ctx context.Context, from source.Source, scan source.Scan) ([]source.Batch, error) {
	var batches []source.Batch
	err := from.Scan(ctx, scan, func(b source.Batch) error {
		batches = append(batches, b)
		return nil
	})
	return batches, err
}

// Documents joins the documents of batches.
func Documents(batches []source.Batch) []document.Document {
	var all []document.Document
	for _, b := range batches {
		all = append(all, b.Documents...)
	}
	return all
}

func (s suite) scan(batchBytes int) source.Scan {
	return source.Scan{Selection: s.selection, BatchBytes: batchBytes}
}

func (s suite) scanGivesEveryDocument(t *testing.T) {
	for _, size := range []int{tinyBatch, 300, largeBatch} {
		batches, err := Read(t.Context(), s.first, s.scan(size))
		must(t, "scan", err)
		for _, b := range batches {
			s.checkBatch(t, b, size)
		}
		s.expect(t, fmt.Sprintf("batches of %d bytes", size), Documents(batches), s.want())
		if s.selection.Collection.Unique {
			s.checkUnique(t, Documents(batches))
		}
	}
}

func (s suite) checkBatch(t *testing.T, b source.Batch, batchBytes int) {
	t.Helper()
	total, largest := 0, 0
	for _, d := range b.Documents {
		must(t, "validate a document", d.ValidateStructure())
		total, largest = total+len(d), max(largest, len(d))
	}
	if total-largest > batchBytes {
		t.Errorf("a batch of %d documents has %d bytes, where %d were asked for", len(b.Documents), total, batchBytes)
	}
	if len(b.Rejects) > 0 || b.Progress < 0 {
		t.Errorf("a batch has the rejects %v and a progress of %d", b.Rejects, b.Progress)
	}
}

func (s suite) checkUnique(t *testing.T, documents []document.Document) {
	t.Helper()
	seen := map[string]bool{}
	for _, d := range documents {
		key, ok := s.key(d)
		if ok && seen[string(key)] {
			t.Errorf("the collection is called unique, but %s comes twice", key)
		}
		seen[string(key)] = true
	}
}

func (s suite) split(t *testing.T, readers int) []source.Chunk {
	t.Helper()
	splitter, ok := s.first.(source.Splitter)
	if !ok {
		return []source.Chunk{nil}
	}
	chunks, err := splitter.Split(t.Context(), s.selection, readers)
	must(t, "split", err)
	if len(chunks) == 0 {
		t.Fatal("no chunk is there to hold later writes")
	}
	return chunks
}

func (s suite) chunksHoldEachDocumentOnce(t *testing.T) {
	for _, readers := range []int{1, 2, 8} {
		chunks := s.split(t, readers)
		parts := make([][]source.Batch, len(chunks))
		var group errgroup.Group
		group.SetLimit(readers)
		for i, chunk := range chunks {
			scan := s.scan(largeBatch)
			scan.Chunk = chunk
			group.Go(func() (err error) {
				parts[i], err = Read(t.Context(), s.second, scan)
				return err
			})
		}
		must(t, "scan the chunks", group.Wait())
		s.expect(t, fmt.Sprintf("%d chunks for %d readers", len(chunks), readers), Documents(slices.Concat(parts...)), s.want())
	}
}

func (s suite) scanResumesFromEveryCursor(t *testing.T) {
	chunks := slices.Concat([]source.Chunk{nil}, s.split(t, 1), s.split(t, 4))
	slices.SortFunc(chunks, slices.Compare)
	for _, chunk := range slices.CompactFunc(chunks, slices.Equal) {
		s.resumeChunk(t, chunk)
	}
}

func (s suite) resumeChunk(t *testing.T, chunk source.Chunk) {
	t.Helper()
	scan := s.scan(tinyBatch)
	scan.Chunk = chunk
	batches, err := Read(t.Context(), s.first, scan)
	must(t, "scan", err)
	resumed := false
	for i := len(batches) - 1; i >= 0; i -= 1 + len(batches)/maxResumes {
		if batches[i].Cursor == nil {
			continue
		}
		scan.Cursor, scan.BatchBytes, resumed = batches[i].Cursor, largeBatch, true
		rest, err := Read(t.Context(), s.second, scan)
		must(t, "resume", err)
		s.expect(t, fmt.Sprintf("resumed after batch %d of %d", i+1, len(batches)), Documents(rest), Documents(batches[i+1:]))
	}
	if !resumed && len(batches) > 1 && !slices.Contains(s.Unresumable, s.selection.Collection.Name) {
		t.Errorf("none of %d batches has a cursor", len(batches))
	}
}

// batchesBelongToTheReceiver wipes each batch: a source that reads it later goes astray, and one that writes to it shows.
func (s suite) batchesBelongToTheReceiver(t *testing.T) {
	var copies []document.Document
	var wiped [][]byte
	must(t, "scan", s.first.Scan(t.Context(), s.scan(300), func(b source.Batch) error {
		for _, d := range b.Documents {
			copies, wiped = append(copies, bytes.Clone(d)), append(wiped, d)
			clear(d)
		}
		wiped = append(wiped, b.Cursor)
		clear(b.Cursor)
		clear(b.Documents)
		return nil
	}))
	s.expect(t, "wiped batches", copies, s.want())
	_, err := Read(t.Context(), s.first, s.scan(300))
	must(t, "scan again", err)
	for _, data := range wiped {
		if bytes.Count(data, []byte{0}) != len(data) {
			t.Fatal("the source wrote to a batch after handing it over")
		}
	}
}

func (s suite) scanStopsWhenCancelled(t *testing.T) {
	if len(s.want()) < 3 {
		return
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := 0
	err := s.first.Scan(ctx, s.scan(tinyBatch), func(b source.Batch) error {
		seen += len(b.Documents)
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) || seen == len(s.want()) {
		t.Errorf("a cancelled scan gave %d of %d documents and the error %v", seen, len(s.want()), err)
	}
	if _, err := Read(ctx, s.first, s.scan(largeBatch)); !errors.Is(err, context.Canceled) {
		t.Errorf("a scan that was cancelled before it began gave the error %v", err)
	}
}

func (s suite) scanReturnsTheVisitError(t *testing.T) {
	visits := 0
	err := s.first.Scan(t.Context(), s.scan(tinyBatch), func(source.Batch) error {
		visits++
		return errVisit
	})
	if len(s.want()) > 0 {
		expectVisitError(t, err, visits)
	}
}

func expectVisitError(t *testing.T, err error, visits int) {
	t.Helper()
	if err != errVisit || visits != 1 { //nolint:errorlint // it must come back unwrapped
		t.Errorf("got the error %v after %d visits, want the visit's own after 1", err, visits)
	}
}

func (s suite) queryIsAppliedOrRefused(t *testing.T) {
	scan := s.scan(largeBatch)
	scan.Query = document.New(document.Field{Name: "noSuchField", Value: document.NewInt(1)})
	batches, err := Read(t.Context(), s.first, scan)
	if !errors.Is(err, fault.ErrUsage) {
		must(t, "scan with a query", err)
	}
	s.expect(t, "a query that matches nothing", Documents(batches), nil)
}
