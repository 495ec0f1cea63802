package firestore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

// brief lets another process read as a source does, without paying for its search again.
type brief struct {
	// Options lack the budget and the way to the service, which are each process's own.
	Options Options
	Note    note
	Listed  map[string]bool
}

// debrief is what a delegate has learned.
type debrief struct {
	Note note
	Grew bool
}

// Brief returns what Join needs, once Catalog has succeeded. It holds no secret and no value of a document.
func (s *Source) Brief() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.options
	return json.Marshal(brief{
		Options: Options{PageSize: o.PageSize, Snapshot: o.Snapshot, Path: o.Path, Only: o.Only, Declared: o.Declared},
		// Other workers may have delivered documents, so a delegate that needs a new snapshot mixes two.
		Note:   note{Known: s.note.Known, Declared: s.note.Declared, Job: &job{ReadTime: s.note.Job.ReadTime, Delivered: true}},
		Listed: s.round.listed,
	})
}

// Absorb takes in the result of Delegate.Debrief.
func (s *Source) Absorb(data []byte) error {
	learned := debrief{Note: note{Job: new(job)}}
	if err := json.Unmarshal(data, &learned); err != nil {
		return fmt.Errorf("read a worker's findings: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ours, theirs := s.note.Job, learned.Note.Job
	maps.Copy(s.note.Known, learned.Note.Known)
	s.round.grew, ours.Mixed = s.round.grew || learned.Grew, ours.Mixed || theirs.Mixed
	ours.Outside = addCounts(ours.Outside, theirs.Outside)
	for collection, counts := range theirs.OtherParents {
		put(&ours.OtherParents, collection, addCounts(ours.OtherParents[collection], counts))
	}
	return nil
}

func addCounts(sum, more map[string]int64) map[string]int64 {
	for key, n := range more {
		put(&sum, key, sum[key]+n)
	}
	return sum
}

// Reserve implements Budget, so that delegates can spend from the source's own.
func (s *Source) Reserve(ctx context.Context, want int64) (int64, error) {
	granted, err := s.options.Budget.Reserve(ctx, want)
	if errors.Is(err, ErrBudget) {
		s.locked(func() { s.round.spent = true })
	}
	return granted, err
}

// Settle implements Budget. What was used counts among Reads.
func (s *Source) Settle(ctx context.Context, granted, used int64) error {
	s.reads.Add(used)
	s.locked(func() { s.note.Job.Delivered = true })
	return s.options.Budget.Settle(ctx, granted, used)
}

// Delegate scans chunks for a source in another process.
type Delegate struct{ *Source }

// Join opens the database of the source whose Brief is given. The budget should lead to that source.
func Join(ctx context.Context, address string, data []byte, budget Budget) (Delegate, error) {
	var b brief
	if err := json.Unmarshal(data, &b); err != nil {
		return Delegate{}, fmt.Errorf("read the run's Firestore options: %w", err)
	}
	b.Options.Budget, b.Note.Known = lent{budget}, maps.Collect(maps.All(b.Note.Known))
	s, err := Open(ctx, address, b.Options)
	if err != nil {
		return Delegate{}, err
	}
	s.note, s.round.listed = b.Note, b.Listed
	return Delegate{s}, nil
}

// Recall ignores the target's note, which is older than the brief.
func (Delegate) Recall([]byte) {}

// Catalog lists what the other process found, and costs no read.
func (d Delegate) Catalog(context.Context) (source.Catalog, error) {
	return d.catalog(slices.Sorted(maps.Keys(d.round.listed))), nil
}

// Debrief returns what the scans have learned, for Source.Absorb.
func (d Delegate) Debrief() ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return json.Marshal(debrief{d.note, d.round.grew})
}

// lent is the budget of another process, whose errors keep only their class.
type lent struct{ Budget }

func (l lent) Reserve(ctx context.Context, want int64) (int64, error) {
	granted, err := l.Budget.Reserve(ctx, want)
	if errors.Is(err, fault.ErrIncomplete) {
		err = fault.Mark(err, ErrBudget)
	}
	return granted, err
}
