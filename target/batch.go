package target

import (
	"context"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// Batch is what one commit stores.
type Batch struct {
	Writes []Write
	State  []Entry
	// Forget removes the entries whose keys start with one of these prefixes, before State is written.
	Forget []string
	// Provisional says that no state will count on these writes before a later commit. A target may leave the flush
	// to that one, but only if it cannot lose them and still go on to make it.
	Provisional bool
	// Turn, if set, waits until the batch before this one is stored, and returns more entries for State. A target
	// may write the rows meanwhile, but must then give them up if it has waited long: the other may need their locks.
	// It may be called again after its context has ended.
	Turn func(ctx context.Context) ([]Entry, error)
}

// AwaitTurn returns the batch with all of its State and no Turn.
func (b Batch) AwaitTurn(ctx context.Context) (Batch, error) {
	if b.Turn == nil {
		return b, nil
	}
	more, err := b.Turn(ctx)
	b.State, b.Turn = slices.Concat(b.State, more), nil
	return b, err
}

// Method says what the engine knows about the documents of a write.
type Method int

const (
	// Replace writes documents that have probably changed.
	Replace Method = iota
	// Reconcile writes documents that have probably not changed, and must leave those untouched.
	Reconcile
	// Append writes documents of a first copy. If a key comes twice, the target may keep both or reject one:
	// the engine removes them before Settle.
	Append
)

// Write changes one collection. Except with Append, a key occurs at most once in it.
type Write struct {
	Collection Collection
	Method     Method
	// Documents replace, as wholes, whatever is stored under their keys.
	Documents []document.Document
	// Deletes were deleted at the source. The mapping's deletes setting says what becomes of them.
	Deletes []document.Key
	// Removals leave the mirror whatever that setting is.
	Removals []document.Key
	// Rejects are recorded and, except with Append, what was stored under their keys is removed.
	// Any other key in the write ceases to be a reject.
	Rejects []Reject
}

// Reject is a document that could not be stored.
type Reject struct {
	Key   document.Key
	Cause string
}

// Result counts what commits did.
type Result struct {
	// Tables is keyed by table name.
	Tables map[string]*Counts
	// Conflicts counts the documents rejected because another one holds a key that they need.
	Conflicts int64
}

// Counts is what happened to one table.
type Counts struct {
	// Written and Deleted count rows.
	Written, Deleted int64
	// Misfits counts the values that went to _extra, and Ignored those that the mapping leaves out, by source path.
	Misfits, Ignored map[string]int64
}

// Table returns the counts of a table, making them if need be.
func (r *Result) Table(name string) *Counts {
	if r.Tables[name] == nil {
		if r.Tables == nil {
			r.Tables = map[string]*Counts{}
		}
		r.Tables[name] = &Counts{Misfits: map[string]int64{}, Ignored: map[string]int64{}}
	}
	return r.Tables[name]
}

// Add adds other to r.
func (r *Result) Add(other Result) {
	r.Conflicts += other.Conflicts
	for name, counts := range other.Tables {
		sum := r.Table(name)
		sum.Written += counts.Written
		sum.Deleted += counts.Deleted
		for path, n := range counts.Misfits {
			Tally(sum.Misfits, path, n)
		}
		for path, n := range counts.Ignored {
			Tally(sum.Ignored, path, n)
		}
	}
}

// Tally adds n to a count by path. Past 2,000 paths, new ones are counted together as "*".
func Tally(counts map[string]int64, path string, n int64) {
	if _, known := counts[path]; !known && len(counts) >= 2000 {
		path = "*"
	}
	counts[path] += n
}

// Difference is a document that is not stored as it should be.
type Difference struct {
	Key  document.Key
	Kind DifferenceKind
	// Columns lists, as table.column, where a changed document differs. A table's name alone means that rows
	// are missing or extra.
	Columns []string
}

// DifferenceKind says how a document differs.
type DifferenceKind string

// The kinds of difference.
const (
	Missing DifferenceKind = "missing"
	Extra   DifferenceKind = "extra"
	Changed DifferenceKind = "changed"
)

// Detail is how much Describe finds out.
type Detail int

const (
	// Outline reads no rows.
	Outline Detail = iota
	// Rows also counts the rows.
	Rows
	// Misfits also counts the misfits.
	Misfits
)

// Description says what a collection holds.
type Description struct {
	Tables []Table
	// Rejects is their number; FirstRejects lists up to 20.
	Rejects      int64
	FirstRejects []ListedReject
	// Stale says that the stored form changed, or a table was lost, and no reconciling scan has ended since.
	Stale bool
	// Statements are the changes of schema that a dry run left out.
	Statements []string
	// Notes tell the user what stands in the way, such as a view that keeps a column from widening.
	Notes []string
}

// ListedReject is a reject as it is stored.
type ListedReject struct {
	Key   string `json:"key"`
	Cause string `json:"cause"`
}

// Table describes one table. The first of a collection is its root.
type Table struct {
	Name    string
	Columns []Column
	Rows    int64
	// Misfits counts the values in _extra by source path.
	Misfits map[string]int64
}

// Column describes one column.
type Column struct {
	Name string
	Type mapping.Type
	// From is its source path, or empty for decant's own columns and computed ones.
	From string
}
