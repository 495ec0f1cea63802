// Package source is the contract between the engine and the stores that documents come from.
//
// A source only reads. It marks failures that may pass with fault.ErrTransient, and the engine calls it again.
// No error may hold a password or a document's values. Package sourcetest checks an implementation.
package source

import (
	"context"
	"errors"
	"slices"

	"github.com/decant/decant/document"
)

// Source is an open database. All methods are safe for concurrent use.
type Source interface {
	// Catalog describes the database as it is now.
	Catalog(ctx context.Context) (Catalog, error)

	// Scan reads one chunk to its end, calling visit with each batch, and returns visit's error unchanged.
	// Batches belong to the receiver: the source never touches their bytes again.
	Scan(ctx context.Context, scan Scan, visit func(Batch) error) error
}

// Catalog lists a database's collections, ordered by name.
type Catalog struct {
	Identity    Identity
	Collections []Collection
}

// Identity tells a database from others, so that a target can refuse the wrong one. It holds no secret.
type Identity struct {
	// Kind and Name, such as "mongodb" and the database's name, must match exactly.
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
	// ID decides where both sides know it.
	ID string `json:"id,omitempty"`
	// Marks decide otherwise: one in common is enough.
	Marks []string `json:"marks,omitempty"`
}

// Same reports whether both identities describe one database.
func (id Identity) Same(other Identity) bool {
	switch {
	case id.Kind != other.Kind || id.Name != other.Name:
		return false
	case id.ID != "" && other.ID != "":
		return id.ID == other.ID
	case len(id.Marks) == 0 || len(other.Marks) == 0:
		return true
	}
	return slices.ContainsFunc(id.Marks, func(mark string) bool { return slices.Contains(other.Marks, mark) })
}

// Collection describes one set of documents.
type Collection struct {
	// Name is unique in the database. A slash separates a sub-collection from its parent.
	Name string
	// Key names the top-level fields that identify a document; nil means _id. Where that is the key, a document
	// without one is keyed by its content.
	Key []string
	// Version changes when the collection is replaced by another of its name, which voids chunks and cursors.
	Version string
	// Unique promises that every document has a key, and that one scan never gives two with the same.
	Unique bool
	// Live promises that the source's stream carries every change of this collection.
	Live bool
	// File says that the collection may have been cut short, so that removing most rows needs consent.
	File bool
}

// KeyFields returns the names of the key fields.
func (c Collection) KeyFields() []string {
	if c.Key == nil {
		return []string{document.IDField}
	}
	return c.Key
}

// Selection is a collection, narrowed by a filter.
type Selection struct {
	Collection Collection
	// Query is a MongoDB filter, or nil. A source that cannot apply it returns an error of the class fault.ErrUsage.
	Query document.Document
}

// Chunk is a part of a collection, in a form that only its source knows. Nil is the whole collection.
type Chunk []byte

// Scan asks for the documents of one chunk.
type Scan struct {
	Selection
	Chunk Chunk
	// Cursor is that of the last batch already stored, or nil to start at the beginning.
	Cursor []byte
	// After is a position of the stream. The scan must see every change before it.
	After Position
	// BatchBytes is the size to aim for. A batch may exceed it by one document.
	BatchBytes int
}

// Limit returns the size to aim for in the nth batch of a scan, from zero. The first ones are smaller,
// so that the target soon has work.
func (s Scan) Limit(n int) int {
	const least, steps = 1 << 20, 4
	if n >= steps {
		return s.BatchBytes
	}
	return min(least<<n, s.BatchBytes)
}

// Batch is a run of documents.
type Batch struct {
	// Documents are well-formed BSON within document.MaxSize and document.MaxDepth.
	Documents []document.Document
	Rejects   []Reject
	// Cursor lets a later scan of the same chunk go on right after this batch. It is nil if that cannot be done.
	Cursor []byte
	// Progress is how far this batch moved the scan, in the unit of Sample.Size.
	Progress int64
}

// Reject is a document that the source found but cannot deliver.
type Reject struct {
	Key document.Key
	// Cause says what is wrong and what to do. It holds no value of the document.
	Cause string
}

// ErrCursorLost is returned by Scan when Scan.Cursor no longer leads anywhere. The collection is then read afresh.
var ErrCursorLost = errors.New("the scan cannot go on from its cursor")

// Sampler is a source that can look at a collection cheaply. Without it, the first batch serves as the sample.
type Sampler interface {
	// Sample visits about limit documents, which are only valid during the visit.
	Sample(ctx context.Context, selection Selection, limit int, visit func(document.Document)) (Sample, error)
}

// Sample is what sampling learned besides the documents.
type Sample struct {
	// Size estimates the whole collection, in any unit, for progress bars. Zero is unknown.
	Size int64
}

// Splitter is a source that can divide a collection for parallel reading.
type Splitter interface {
	// Split returns chunks that hold every document once, whatever is written later. Readers is how many
	// will be read at a time.
	Split(ctx context.Context, selection Selection, readers int) ([]Chunk, error)
}

// Finder is a source that can read documents by key.
type Finder interface {
	// Find visits those of the documents that exist and match the selection, and returns visit's error unchanged.
	// The documents belong to the receiver.
	Find(ctx context.Context, find Find, visit func(document.Document) error) error
}

// Find asks for documents by key.
type Find struct {
	Selection
	Keys []document.Key
	// At asks for the state just before this position, or fails with ErrHistoryLost. Zero asks for the present.
	At Position
	// After is a position whose earlier changes a read of the present must see.
	After Position
}

// Narrowed is a source that was opened on a part of its database. Nothing outside that part is ever removed.
type Narrowed interface {
	// Covers reports whether a whole scan of the collection would give the document, if it existed.
	Covers(collection string, key document.Key) bool
}

// Metered is a source whose reads cost money. The engine does not sample it, and a dry run only counts.
type Metered interface {
	// Count returns the number of documents that a scan would give.
	Count(ctx context.Context, selection Selection) (int64, error)
	// Reads returns the billed reads since the source was opened.
	Reads() int64
}
