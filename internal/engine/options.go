// Package engine runs syncs and verifications against the source and target contracts.
// docs/architecture.md explains its phases and its words.
package engine

import (
	"context"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
)

// Options is decant.Options, where the fields are explained.
type Options struct {
	Mapping     *mapping.Mapping
	Only        []string
	AllowAbsent bool
	MaskKey     []byte
	Functions   mapping.Functions
	Transform   func(collection string, d document.Document) (document.Document, error)

	DryRun, Adopt, Own, AllowDrop, NewSource, Prune, KeepStale, Restart, Rescan bool

	Follow bool
	From   time.Time
	Every  time.Duration
	IDs    []document.Key
	Repair bool

	Sample, Readers, BatchBytes int

	Schedule func(ctx context.Context, tasks []Task) error
	Observe  func(report.Event)
}

// Task names one chunk of a scan.
type Task struct {
	// Job tells this scan from earlier ones of the collection.
	Job        string `json:"job"`
	Collection string `json:"collection"`
	Chunk      int    `json:"chunk"`
}
