// Package target is the contract between the engine and the stores that documents are mirrored into.
//
// A target receives documents that are already filtered and masked. It marks failures that may pass with
// fault.ErrTransient, and the engine calls it again. No error may hold a password or a document's values.
// Package targettest checks an implementation.
package target

import (
	"context"
	"errors"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/mapping"
)

// Target is the address of one schema, file or folder.
type Target interface {
	Open(ctx context.Context, options Options) (Store, error)
}

// Mode is what a store is opened for.
type Mode int

const (
	// Read changes nothing and takes no lock. A target that does not exist opens as an empty one.
	Read Mode = iota
	// Sync holds the target's lock until Close or the end of the process. If another has it, Open fails with ErrBusy.
	Sync
	// Mend writes beside a running sync, inside Store.Isolate.
	Mend
	// Join copies chunks for a sync that holds the lock in another process.
	Join
	// DryRun changes nothing, but Prepare, Extend and Commit answer as they would have.
	DryRun
)

// Writes reports whether a store in this mode changes the target.
func (m Mode) Writes() bool { return m != Read && m != DryRun }

// Options say how to open a store.
type Options struct {
	Mode Mode
	// Adopt allows filling tables that decant did not create.
	Adopt bool
	// Own, with Adopt, makes those tables decant's own: all their rows are then mirrored or removed, and their
	// columns may be retyped and dropped. One that is not keyed by the document's key is emptied and filled anew.
	Own bool
	// AllowDrop allows a changed mapping to remove columns and tables that decant created.
	AllowDrop bool
	// Functions are available to the mapping's expressions.
	Functions mapping.Functions
}

var (
	// ErrBusy reports that another sync holds the target.
	ErrBusy = errors.New("another sync is writing to this target; wait for it to end, or stop it")
	// ErrConflict reports that an entry did not have the expected version. Nothing was written.
	ErrConflict = errors.New("the checkpoint was moved by another run")
)

// Store is an open target. All methods are safe for concurrent use.
type Store interface {
	// State visits the entries whose keys start with prefix, in no order. Visit must not call the store.
	State(ctx context.Context, prefix string, visit func(Entry) error) error

	// Prepare returns a collection for each spec, creating or changing what holds it. It checks all the specs
	// before it changes anything.
	Prepare(ctx context.Context, specs []Spec) ([]Collection, error)

	// Commit stores a batch durably, all or nothing. It keeps none of the batch's memory.
	Commit(ctx context.Context, batch Batch) (Result, error)

	// Isolate runs do so that calls made with its context are not disturbed by other writers.
	// In the mode Read they see one state. In other modes, other writers wait.
	Isolate(ctx context.Context, do func(context.Context) error) error

	Close() error
}

// Entry is a piece of the engine's state. Keys are ASCII and at most 200 bytes long.
type Entry struct {
	Key string
	// Value nil deletes the entry.
	Value []byte
	// Version counts the writes of an entry; an absent one has zero. In a batch, it is the version expected, or AnyVersion.
	Version int64
}

// AnyVersion writes an entry whatever its version.
const AnyVersion = -1

// Spec describes one mirrored collection.
type Spec struct {
	// Name is the collection's name in the mapping.
	Name string
	// Key names the fields that identify a document.
	Key     []string
	Mapping mapping.Collection
	// Sample describes some of the documents. It is nil to open a stored collection as it is, ignoring Key and Mapping.
	Sample *shape.Shape
	// Siblings are the names of all the source's collections, so that names do not depend on which are selected.
	Siblings []string
	// Remask is set when stored values must be masked anew. The target applies it to documents that it keeps
	// after their deletion; the engine writes the others again.
	Remask func(document.Document) (document.Document, error)
}

// Collection holds the documents of one spec.
type Collection interface {
	// Extend makes room for what seen describes. The engine calls it before committing such documents.
	Extend(ctx context.Context, seen *shape.Shape) error

	// Advance ends a phase of filling the collection.
	Advance(ctx context.Context, step Step) error

	// Compare reads back what is stored for the documents, and reports those that Commit would change.
	// Keys in absent differ if anything is stored for them.
	Compare(ctx context.Context, documents []document.Document, absent []document.Key) ([]Difference, error)

	// Keys visits the key of every stored document, leaving out those known to be deleted at the source.
	// With strays, it also visits keys for which only parts are stored. A key is only valid during its visit,
	// and visit must not call the store.
	Keys(ctx context.Context, strays bool, visit func(document.Key) error) error

	// Describe says what the collection holds, in as much detail as asked for.
	Describe(ctx context.Context, detail Detail) (Description, error)
}

// Step is a turn in the life of a collection. Each may be repeated after a crash.
type Step struct {
	Kind StepKind
	// Whole describes every document, for Settle.
	Whole *shape.Shape
}

// StepKind names a step.
type StepKind int

const (
	// Empty removes what an unfinished first copy stored, so that it can begin again.
	Empty StepKind = iota
	// Settle ends the first copy: no Append follows. If the names and types chosen along the way are not the ones
	// that Whole gives, the target takes those instead, empties the collection and returns ErrRefill.
	Settle
	// BeginReconcile precedes a reconciling scan. It forgets the rejects, which the scan will find again.
	BeginReconcile
	// EndReconcile follows a reconciling scan that reached the end.
	EndReconcile
)

// ErrRefill asks for the first copy to be made once more.
var ErrRefill = errors.New("the collection must be filled again")
