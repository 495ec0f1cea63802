package decant

import (
	"context"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
)

// Options shape a run. The zero value mirrors everything once. Each function ignores what does not concern it.
type Options struct {
	// Mapping replaces the one stored in the target. If there is neither, everything is copied and inferred.
	Mapping *mapping.Mapping
	// Only narrows this run to some collections. "name/**" also selects those below name.
	Only []string
	// AllowAbsent accepts a mapping that names collections which the source has never had.
	AllowAbsent bool
	// MaskKey keys the hash masks. A target refuses any but the first that it was given.
	MaskKey []byte
	// Functions may be called by the mapping's expressions.
	Functions mapping.Functions
	// Transform sees each document after the filters and before the masks, with its collection's name in the mapping.
	// It returns the document to store, with the same key, or nil to leave it out. An error ends the run;
	// where there are masks, its text is only reached by errors.Unwrap.
	// It must give the same result each time, and be safe for concurrent use. After changing it, set Rescan once.
	Transform func(collection string, d document.Document) (document.Document, error)

	// DryRun reports what a sync would do, and writes nothing.
	DryRun bool
	// Adopt allows filling tables that decant did not create.
	Adopt bool
	// Own, with Adopt, makes those tables decant's own: rows that no document has are removed, and columns may be
	// retyped and dropped.
	Own bool
	// AllowDrop allows a changed mapping to drop a column or lift a mask.
	AllowDrop bool
	// NewSource allows a source other than the one that the target remembers.
	NewSource bool
	// Prune allows a file to remove over half of a collection's documents, and overrides KeepStale.
	Prune bool
	// KeepStale only lists the stored documents that a scan no longer finds.
	KeepStale bool
	// Restart begins unfinished scans again, instead of resuming them.
	Restart bool
	// Rescan reconciles even the collections that the stream could bring up to date.
	Rescan bool

	// Follow goes on to apply changes as they happen, until the context ends.
	Follow bool
	// From skips the scans, and applies the changes since this time. If they are gone, it reconciles instead.
	From time.Time
	// Every repeats the sync at this interval, until the context ends. With Follow, it is how often the
	// collections that no stream carries are read again.
	Every time.Duration
	// IDs syncs only the documents with these keys, in each selected collection. It may run beside another sync.
	IDs []document.Key
	// Repair makes Verify mend the documents that differ. It may run beside a sync.
	Repair bool

	// Sample is how many documents of each collection Infer looks at. Zero means 10,000, and less than zero all.
	Sample int
	// Readers is how many chunks are read at a time. Zero chooses from the cores and the round-trip time.
	Readers int
	// BatchBytes is the size of the documents of one commit. Zero shares 8 MB among the chunks being read.
	BatchBytes int
	// Schedule, if set, has the chunks of a scan done elsewhere. It returns once RunTask has succeeded for every
	// task. Tasks may run in any order, at once, and more than once.
	Schedule func(ctx context.Context, tasks []Task) error
	// Observe is told what happens, one event at a time. The run waits for it.
	Observe func(report.Event)
}
