package policy

import (
	"fmt"
	"strings"

	"github.com/decant/decant/target/ingitdb"
)

// ReportFormat is the format of a Report.
const ReportFormat = "datatug-mirror-report/v1"

// Report is the result of mirroring Firestore. It holds no value of a document. Without a snapshot it holds no time,
// so the same source and options give the same report.
type Report struct {
	Format         string             `json:"format"`
	Source         string             `json:"source"`
	SourceIdentity *ingitdb.Firestore `json:"source_identity,omitempty"`
	Under          string             `json:"under,omitempty"`
	DryRun         bool               `json:"dry_run,omitempty"`
	Complete       bool               `json:"complete"`
	BudgetReached  bool               `json:"budget_reached,omitempty"`
	Resumed        bool               `json:"resumed,omitempty"`
	ReadTime       string             `json:"read_time,omitempty"`
	// Incomplete gives the reasons why Complete is false.
	Incomplete []string `json:"incomplete,omitempty"`
	// Reads are this run's. ReadsTotal adds those of the runs that it resumed.
	Reads       int64        `json:"reads"`
	ReadsTotal  int64        `json:"reads_total,omitempty"`
	MaxReads    int64        `json:"max_reads,omitempty"`
	Records     int64        `json:"records"`
	Collections []Collection `json:"collections"`
	Rejected    []Rejection  `json:"rejected,omitempty"`

	UndefinedRootCollections []string  `json:"undefined_root_collections,omitempty"`
	Outside                  []Outside `json:"read_outside_selection,omitempty"`
	// Stale and Pruned name record files, or documents where the target has tables.
	Stale      []string `json:"stale_record_files,omitempty"`
	Pruned     []string `json:"pruned_record_files,omitempty"`
	Validation []string `json:"validation_errors,omitempty"`

	// notes are the reasons in Incomplete that the engine's own report lacks.
	notes []string
}

// Collection is what happened to one collection.
type Collection struct {
	Collection string `json:"collection"`
	Action     Action `json:"action"`
	Selected   bool   `json:"selected"`
	Note       string `json:"note,omitempty"`
	Query      string `json:"query,omitempty"`
	// Count is set by a dry run. CountAtLeast says that the budget ended it.
	Count        *int64 `json:"count,omitempty"`
	CountAtLeast bool   `json:"count_at_least,omitempty"`
	// Records counts the documents that are stored, whether or not that changed anything.
	Records  int64    `json:"records"`
	Rejected int64    `json:"rejected,omitempty"`
	Masked   []string `json:"masked_fields,omitempty"`
	// BelowMissingParent is known where the parents were read too.
	BelowMissingParent int64 `json:"below_missing_parent,omitempty"`
	// OtherParents counts the documents that were read, and that the policy's paths leave out.
	OtherParents     int64    `json:"other_parents,omitempty"`
	OtherParentPaths []string `json:"other_parent_paths,omitempty"`
	IDTooLong        int64    `json:"not_copied_id_too_long,omitempty"`
	Resumed          bool     `json:"resumed,omitempty"`
	Complete         bool     `json:"complete"`
}

// Rejection is a document that was read and not stored.
type Rejection struct {
	Path       string   `json:"path"`
	Collection string   `json:"collection"`
	Reasons    []string `json:"reasons"`
	Fields     []string `json:"fields,omitempty"`
}

// Outside counts the documents of a collection that was not selected, but shares its id with one that was.
type Outside struct {
	Collection string `json:"collection"`
	Defined    bool   `json:"defined"`
	Documents  int64  `json:"documents"`
}

// Notes returns, as sentences, what the engine's own summary does not say.
func (r *Report) Notes() (notes []string) {
	add := func(label string, items []string) {
		if shown := min(len(items), 10); shown < len(items) {
			notes = append(notes, fmt.Sprintf("%s: %s and %d more", label, strings.Join(items[:shown], ", "), len(items)-shown))
		} else if shown > 0 {
			notes = append(notes, label+": "+strings.Join(items, ", "))
		}
	}
	var undeclared, others, outside []string
	for _, c := range r.Collections {
		if c.Action == Undeclared {
			undeclared = append(undeclared, c.Collection)
		}
		if c.OtherParents > 0 {
			others = append(others, fmt.Sprintf("%d of %s", c.OtherParents, c.Collection))
		}
	}
	for _, o := range r.Outside {
		outside = append(outside, fmt.Sprintf("%d of %s", o.Documents, o.Collection))
	}
	add("not copied, since the policy does not name them", undeclared)
	add("not copied, since nothing defines or names them", r.UndefinedRootCollections)
	add("read, and left out by the policy's paths", others)
	add("read for sharing a collection id, and not copied", outside)
	add("invalid", r.Validation)
	return append(notes, r.notes...)
}
