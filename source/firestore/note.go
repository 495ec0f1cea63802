package firestore

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

// snapshotLife is how long a snapshot's time is reused. Firestore serves it for an hour.
const snapshotLife = 55 * time.Minute

// note is what a target keeps for the source.
type note struct {
	// Known holds the collections seen so far. They start the next search, and an emptied one is still scanned.
	Known    map[string]bool `json:"known,omitempty"`
	Declared *Declared       `json:"declared,omitempty"`
	// Job is absent once a run has finished.
	Job *job `json:"job,omitempty"`
}

// job is the work of one run and of those that resume it.
type job struct {
	// Scope holds the options that the rest is valid for.
	Scope string `json:"scope"`
	// ReadTime is the snapshot's. Mixed says that some documents were read at another time.
	ReadTime time.Time `json:"read_time,omitzero"`
	Mixed    bool      `json:"mixed,omitempty"`
	// Delivered says that documents have been handed over.
	Delivered bool `json:"delivered,omitempty"`
	// Searches is keyed by area.
	Searches map[string]search `json:"searches,omitempty"`
	// Sizes holds the least that each query was counted to give, which is enough for splitting it.
	Sizes map[string]int64 `json:"sizes,omitempty"`
	// Outside and OtherParents are described at Findings.
	Outside      map[string]int64            `json:"outside,omitempty"`
	OtherParents map[string]map[string]int64 `json:"other_parents,omitempty"`
}

// round is what one run learns and does not pass on.
type round struct {
	roots  []string
	counts map[string]Count
	// listed is nil until Catalog has succeeded.
	listed               map[string]bool
	grew, spent, resumed bool
	scopes               map[string]scope
	early                []earlyQuery
}

// Findings is what a run learned besides the documents.
type Findings struct {
	// Roots lists all the collections at the top of the database.
	Roots []string
	// ReadTime is the snapshot's, if one was asked for. Mixed says that it does not hold for every document.
	ReadTime time.Time
	Mixed    bool
	// Grew says that a scan met a collection which the catalog lacked. The next run lists it.
	Grew bool
	// Resumed says that the run went on from an unfinished one.
	Resumed bool
	// BudgetReached says that a request was left out, or cut short, for lack of reads.
	BudgetReached bool
	// Counts holds the answers of Count.
	Counts map[string]Count
	// Outside counts, by collection, the documents that a scan of another with the same id had to pay for.
	Outside map[string]int64
	// OtherParents counts the documents that the declared paths leave out, by collection and then by their path,
	// in which every id that is not pinned is "*".
	OtherParents map[string]map[string]int64
}

// Count is the size of a collection.
type Count struct {
	Documents int64
	// AtLeast says that the budget ended the count.
	AtLeast bool
}

// Findings returns what the latest run learned, with those that it resumed.
func (s *Source) Findings() Findings {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := s.note.Job
	others := map[string]map[string]int64{}
	for collection, counts := range job.OtherParents {
		others[collection] = maps.Clone(counts)
	}
	out := Findings{
		Roots: slices.Clone(s.round.roots), Grew: s.round.grew, BudgetReached: s.round.spent, Resumed: s.round.resumed,
		Counts:  maps.Clone(s.round.counts),
		Outside: maps.Clone(job.Outside), OtherParents: others,
	}
	if s.options.Snapshot {
		out.ReadTime, out.Mixed = job.ReadTime, job.Mixed
	}
	return out
}

// Recall implements source.Noted.
func (s *Source) Recall(stored []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recall(stored)
	s.options.Restart = false
}

func (s *Source) recall(stored []byte) {
	asked := digest(s.options.Path, s.options.Only, s.options.Declared)
	// What this process has met stays known, since a run that only reads stores no note.
	next := note{Known: map[string]bool{}}
	maps.Copy(next.Known, s.note.Known)
	if json.Unmarshal(stored, &next) != nil || next.Job == nil || s.options.Restart {
		next.Job = new(job)
	}
	resumed := next.Job.Scope == asked
	if !resumed {
		next.Job = &job{Scope: asked, Delivered: next.Job.Delivered}
	}
	if !s.options.Snapshot || time.Since(next.Job.ReadTime) > snapshotLife {
		next.Job.ReadTime = time.Time{}
	}
	if s.options.Declared != nil {
		next.Declared = s.options.Declared
	}
	for _, unread := range s.round.early {
		unread.cancel()
	}
	s.note, s.round = next, round{resumed: resumed, counts: map[string]Count{}, scopes: map[string]scope{}}
}

// Note implements source.Noted.
func (s *Source) Note(finished bool) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := s.note
	if finished {
		out.Job = nil
	}
	data, _ := json.Marshal(out) // holds nothing that can fail
	return data
}

// locked runs do with the note and the round to itself.
func (s *Source) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// readTime returns the snapshot's time, or nil.
func (s *Source) readTime() *timestamppb.Timestamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.note.Job.ReadTime.IsZero() {
		return nil
	}
	return timestamppb.New(s.note.Job.ReadTime)
}

// now returns the snapshot's time, or else asks the server for its own, since it refuses one that it has not reached.
func (s *Source) now(ctx context.Context) (at *timestamppb.Timestamp, err error) {
	if at = s.readTime(); at == nil {
		_, err = s.get(ctx, []string{s.name(firedoc.Path{"decant", "clock"})}, func(reply *googlerpc.Message) error {
			at = timestamppb.New(timeOf(reply.At(readTimeField)))
			return nil
		})
	}
	return at, err
}

func (s *Source) takeSnapshot(ctx context.Context) error {
	if !s.options.Snapshot || s.readTime() != nil {
		return nil
	}
	at, err := s.now(ctx)
	if err == nil {
		s.locked(func() { s.note.Job.ReadTime, s.note.Job.Mixed = at.AsTime(), s.note.Job.Delivered })
	}
	return err
}

// snapshotExpired reports whether the server's refusal of a request is due to the snapshot's age.
// If so, the next request takes a new snapshot.
func (s *Source) snapshotExpired(code codes.Code) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := s.note.Job
	old := !job.ReadTime.IsZero() && time.Since(job.ReadTime) > snapshotLife
	if !s.options.Snapshot || !s.answered.Load() || code != codes.FailedPrecondition && !old {
		return false
	}
	job.ReadTime, job.Mixed = time.Time{}, job.Delivered
	return true
}
