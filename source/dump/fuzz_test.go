package dump

import (
	"bytes"
	"errors"
	"hash/crc64"
	"io"
	"strings"
	"testing"

	"github.com/decant/decant/document"
)

type documentReader interface {
	next(dst []byte) (document.Document, error)
	place() place
}

// drain returns the documents of a reader, the place after each, and whether it reached a clean end.
func drain(t *testing.T, r documentReader) (documents []document.Document, places []place, clean bool) {
	t.Helper()
	for {
		d, err := r.next(nil)
		if _, rejected := errors.AsType[rejection](err); rejected {
			continue
		}
		if err != nil {
			_, placed := errors.AsType[flaw](err)
			if placed == errors.Is(err, io.EOF) {
				t.Fatalf("%v is not just one of a flaw and the end", err)
			}
			return documents, places, !placed
		}
		must(t, d.ValidateStructure())
		documents, places = append(documents, d), append(places, r.place())
	}
}

// checkResuming requires that going on from a document gives what reading through gave.
func checkResuming(t *testing.T, open func(at place) documentReader) {
	t.Helper()
	documents, places, clean := drain(t, open(place{}))
	for i := 0; i < len(places); i += 1 + len(places)/8 {
		rest, _, restClean := drain(t, open(places[i]))
		if joined(rest...) != joined(documents[i+1:]...) || restClean != clean {
			t.Fatalf("after %+v came %d documents, want %d", places[i], len(rest), len(documents)-i-1)
		}
	}
}

func FuzzJSONReader(f *testing.F) {
	f.Add(strings.Join(lines, "\n"))
	f.Add("[" + strings.Join(lines, ",") + "] {}")
	f.Add("[{}0]")
	f.Fuzz(func(t *testing.T, text string) {
		checkResuming(t, func(at place) documentReader { return newJSONReader(strings.NewReader(text[at.Offset:]), at) })
	})
}

func FuzzBSONReader(f *testing.F) {
	f.Add(joined(parse(f, lines...)...))
	f.Fuzz(func(t *testing.T, data string) {
		whole := member{spans: []span{{0, int64(len(data))}}}
		checkResuming(t, func(at place) documentReader { return whole.open(strings.NewReader(data), at) })
	})
}

// interleaved returns an archive in which the collection c has the documents, each in a block of its own.
func interleaved(t testing.TB, documents []document.Document) []byte {
	const end = "\xff\xff\xff\xff"
	header := parse(t, `{"db": "d", "collection": "c"}`)[0]
	archive := []byte(archiveMagic + joined(document.New(), header) + end)
	for _, d := range documents {
		archive = append(archive, joined(header, d)+end...)
	}
	sum := crc64.Checksum([]byte(joined(documents...)), crc64.MakeTable(crc64.ECMA))
	return append(archive, joined(header.Prepend("EOF", document.NewBool(true)).Prepend("CRC", document.NewInt(int64(sum))))+end...)
}

func TestArchiveWithACollectionInManyBlocks(t *testing.T) {
	want := parse(t, lines...)
	conform(t, save(t, "dump.archive", string(interleaved(t, want))), map[string][]document.Document{"c": want})
}

func FuzzArchive(f *testing.F) {
	f.Add(interleaved(f, parse(f, lines...)))
	f.Fuzz(func(t *testing.T, data []byte) {
		members, _ := indexArchive(t.Context(), bytes.NewReader(data))
		for _, m := range members {
			checkResuming(t, func(at place) documentReader { return m.open(bytes.NewReader(data), at) })
		}
	})
}
