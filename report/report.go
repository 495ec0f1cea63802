// Package report holds what decant's runs give back: their results, and the events on the way.
//
// Nothing here holds a password or a masked value. The JSON form is what --json prints: rename no JSON field.
package report

import (
	"time"

	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// MaxListed is the length at which lists of keys are cut. The counts beside them are whole.
const MaxListed = 1000

// Sync is the result of a sync.
type Sync struct {
	Source  source.Identity `json:"source"`
	Started time.Time       `json:"started"`
	Seconds float64         `json:"seconds"`
	DryRun  bool            `json:"dry_run,omitempty"`
	// Complete says that every selected collection was read to its end, with no reject.
	Complete bool `json:"complete"`
	// Stopped says which limit, such as a budget of reads, ended the run early.
	Stopped string `json:"stopped,omitempty"`
	// Reads counts the billed reads of a metered source. ReadsTotal adds those of the runs that this one resumed.
	Reads       int64        `json:"reads,omitempty"`
	ReadsTotal  int64        `json:"reads_total,omitempty"`
	Stream      *Stream      `json:"stream,omitempty"`
	Collections []Collection `json:"collections"`
	// Unmapped lists the source's collections that the mapping leaves out.
	Unmapped []string `json:"unmapped,omitempty"`
	// Notes are what the user should know, such as that the stream's history was lost.
	Notes []string `json:"notes,omitempty"`
}

// Action is what a sync did to a collection.
type Action string

// The actions.
const (
	Copied     Action = "copied"
	Reconciled Action = "reconciled"
	// Updated means that only the documents named by the stream or by the caller were read.
	Updated Action = "updated"
	// Counted is a dry run of a metered source.
	Counted Action = "counted"
	// Absent means that the source has no such collection now. Its rows stay.
	Absent Action = "absent"
)

// Collection is what a sync did to one collection of the mapping.
type Collection struct {
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Live says that the source's stream carries this collection's changes.
	Live bool `json:"live"`
	// Complete says that it was read to the end, and Resumed that an earlier run read a part.
	Complete bool `json:"complete"`
	Resumed  bool `json:"resumed,omitempty"`
	// Documents counts those that this run read, and Earlier those read by the runs that it resumed.
	Documents int64 `json:"documents"`
	Earlier   int64 `json:"documents_earlier,omitempty"`
	// Filtered counts those of Documents that a filter or the transform left out.
	Filtered int64 `json:"filtered,omitempty"`
	// Stale counts the stored documents that a scan no longer found, and Pruned says that they were removed.
	// StaleKeys lists them: all of them where Options.KeepStale is set.
	Stale     int64    `json:"stale,omitempty"`
	Pruned    bool     `json:"pruned,omitempty"`
	StaleKeys []string `json:"stale_keys,omitempty"`
	// Masked lists the masked paths.
	Masked []string `json:"masked,omitempty"`
	Contents
	// Statements are the changes of schema that a dry run left out.
	Statements []string `json:"statements,omitempty"`
}

// Contents describes what the target holds for a collection.
type Contents struct {
	Tables []Table `json:"tables"`
	// Rejects counts the documents that are not stored. FirstRejects lists a few.
	Rejects      int64                 `json:"rejects"`
	FirstRejects []target.ListedReject `json:"first_rejects,omitempty"`
	Notes        []string              `json:"notes,omitempty"`
}

// Table counts the rows of one table. A sync counts what it did, and a status what is there.
type Table struct {
	Name    string `json:"name"`
	Columns int    `json:"columns"`
	// Rows is the number written by a sync, or the number stored in a status.
	Rows    int64 `json:"rows"`
	Deleted int64 `json:"deleted,omitempty"`
	// Misfits counts the values in _extra, and Ignored those that the mapping leaves out, by source path.
	Misfits map[string]int64 `json:"misfits,omitempty"`
	Ignored map[string]int64 `json:"ignored,omitempty"`
}

// Stream says how far a mirror has followed its source.
type Stream struct {
	// Position lies after the last change that is stored, and Time is its second by the source's clock.
	Position source.Position `json:"position,string"`
	Time     time.Time       `json:"time"`
	// LagSeconds is the age of Time.
	LagSeconds float64 `json:"lag_seconds"`
	// Consistent says that the live collections hold a state that the source really had.
	Consistent bool `json:"consistent"`
	// Following says that a sync was following a moment ago.
	Following bool `json:"following"`
}

// Verify is the result of comparing a mirror with its source.
type Verify struct {
	Seconds float64 `json:"seconds"`
	// Equal says that everything selected was compared, and that no difference is left.
	Equal bool `json:"equal"`
	// Stopped says which limit ended the run early.
	Stopped     string       `json:"stopped,omitempty"`
	Reads       int64        `json:"reads,omitempty"`
	Collections []Comparison `json:"collections"`
	Notes       []string     `json:"notes,omitempty"`
}

// Comparison is the result of verifying one collection.
type Comparison struct {
	Name      string `json:"name"`
	Documents int64  `json:"documents"`
	// Missing, Extra and Changed count the documents that differed. Repaired counts those of them that match now.
	Missing     int64        `json:"missing"`
	Extra       int64        `json:"extra"`
	Changed     int64        `json:"changed"`
	Repaired    int64        `json:"repaired,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Skipped says why the collection could not be compared.
	Skipped string `json:"skipped,omitempty"`
}

// Difference names a document that is not stored as it should be.
type Difference struct {
	// Key is Extended JSON.
	Key  string                `json:"key"`
	Kind target.DifferenceKind `json:"kind"`
	// Columns lists table.column where values differ, and a table's name alone where rows are missing or extra.
	Columns []string `json:"columns,omitempty"`
}

// Status describes a mirror.
type Status struct {
	Source source.Identity `json:"source"`
	// Complete says that every collection has been read to its end.
	Complete    bool     `json:"complete"`
	Stream      *Stream  `json:"stream,omitempty"`
	Collections []Stored `json:"collections"`
	// Runs are the latest syncs, newest first.
	Runs []Run `json:"runs"`
}

// Stored describes one collection of a mirror.
type Stored struct {
	Name string `json:"name"`
	// Complete is false while a first copy or a reconciling scan is unfinished.
	Complete bool `json:"complete"`
	Live     bool `json:"live"`
	// LastRead is when its last whole scan ended.
	LastRead time.Time `json:"last_read,omitzero"`
	Contents
}

// Outcome is how a run ended.
type Outcome string

// The outcomes. A run that was killed stays Running until the next one marks it Interrupted.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "complete"
	Incomplete  Outcome = "incomplete"
	Interrupted Outcome = "interrupted"
	Failed      Outcome = "failed"
)

// Run is one sync in a mirror's history.
type Run struct {
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	Outcome   Outcome   `json:"outcome"`
	Documents int64     `json:"documents"`
	Reads     int64     `json:"reads,omitempty"`
	Error     string    `json:"error,omitempty"`
}

// Infer is a proposed mapping.
type Infer struct {
	Mapping mapping.Mapping `json:"mapping"`
	// Collections is in the order of the mapping.
	Collections []Sampled `json:"collections"`
}

// Sampled says what inference saw of one collection.
type Sampled struct {
	Name      string `json:"name"`
	Documents int64  `json:"documents"`
	// Whole says that these were all of its documents.
	Whole bool `json:"whole"`
	// Tables are those that the mapping gives, the root first.
	Tables []target.Table `json:"-"`
}
