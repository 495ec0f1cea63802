package targettest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// pair is two collections and a checkpoint that change together, from one generation to the next.
type pair struct {
	suite
	store         store
	first, second collection
}

func newPair(s suite) pair {
	p := pair{suite: s, store: s.open(target.Sync)}
	p.first, p.second = p.store.fill("alpha", p.generation(0)...), p.store.fill("omega", p.generation(0)...)
	p.store.put(entry("generation", "0", 0))
	return p
}

// generation differs from the one before by a deleted, a new and many changed documents.
func (p pair) generation(n int) []document.Document { return p.numbered(n, n+20, n) }

func (p pair) batch(n int) target.Batch {
	batch := target.Batch{State: []target.Entry{entry("generation", fmt.Sprint(n), int64(n))}}
	for _, c := range []collection{p.first, p.second} {
		batch.Writes = append(batch.Writes, target.Write{
			Collection: c.Collection, Documents: p.generation(n), Deletes: []document.Key{p.key(fmt.Sprint(n - 1))},
		})
	}
	return batch
}

func (p pair) isAt(n int) {
	p.Helper()
	sameList(p.T, "state", p.store.state(""), fmt.Sprintf("generation=%d@%d", n, n+1))
	p.first.holds(p.generation(n)...)
	p.second.holds(p.generation(n)...)
}

func conflictWritesNothing(s suite) {
	p := newPair(s)
	batch := p.batch(1)
	batch.Writes[0].Rejects = []target.Reject{{Key: s.key("99"), Cause: "too large"}}
	batch.State = append(batch.State, entry("other", "x", 5))
	_, err := p.store.Commit(s.Context(), batch)
	fails(s.T, "commit", err, target.ErrConflict)
	p.isAt(0)
	same(s.T, "rejects", p.first.describe().Rejects, 0)

	p.store.commit(p.batch(1))
	p.isAt(1)
}

// batchWaitsForItsTurn starts a batch before the one that it follows, which needs the same rows.
func batchWaitsForItsTurn(s suite) {
	p := newPair(s)
	waiting, stored, result := make(chan struct{}), make(chan struct{}), make(chan error)
	announce, second := sync.OnceFunc(func() { close(waiting) }), p.batch(2)
	early := target.Batch{Writes: second.Writes, Turn: func(ctx context.Context) ([]target.Entry, error) {
		announce()
		select {
		case <-stored:
			return second.State, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
	go func() {
		_, err := p.store.Commit(s.Context(), early)
		announce()
		result <- err
	}()
	<-waiting
	p.store.commit(p.batch(1))
	close(stored)
	must(s.T, <-result)
	p.isAt(2)

	failure := errors.New("the batch before has failed")
	_, err := p.store.Commit(s.Context(), target.Batch{Writes: p.batch(3).Writes, Turn: func(context.Context) ([]target.Entry, error) { return nil, failure }})
	fails(s.T, "commit", err, failure)
	p.isAt(2)
}

func failureMidway(s suite) {
	if s.subject.Obstruct == nil {
		s.Skip("the fixture cannot obstruct a write")
	}
	p := newPair(s)
	lift := s.subject.Obstruct("omega")
	if _, err := p.store.Commit(s.Context(), p.batch(1)); err == nil {
		s.Fatal("an obstructed commit succeeded")
	}
	lift()
	p.isAt(0)

	p.store.commit(p.batch(1))
	p.isAt(1)
}

// cancelledCommit cancels ever later, so that commits break off at many points. One that reports an error
// may have been stored all the same, but only as a whole.
func cancelledCommit(s suite) {
	p := newPair(s)
	for delay := 20 * time.Microsecond; ; delay += delay / 2 {
		ctx, cancel := context.WithTimeout(s.Context(), delay)
		_, err := p.store.Commit(ctx, p.batch(1))
		cancel()
		// A writer waits for the broken commit to settle, where a reader might see it arrive.
		must(s.T, p.store.Isolate(s.Context(), func(context.Context) error { return nil }))
		if err == nil || p.store.state("")[0] != "generation=0@1" {
			break
		}
		p.isAt(0)
		if delay > time.Minute {
			s.Fatal(err)
		}
	}
	p.isAt(1)
}

func cancelledCalls(s suite) {
	p := newPair(s)
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, err := p.store.Commit(ctx, p.batch(1))
	fails(s.T, "Commit", err, context.Canceled)
	_, err = p.first.Compare(ctx, p.generation(0), nil)
	fails(s.T, "Compare", err, context.Canceled)
	fails(s.T, "Keys", p.first.Keys(ctx, false, func(document.Key) error { return nil }), context.Canceled)
	p.isAt(0)
}

// concurrentCommits has each writer bring a field of its own, so that the collection grows under the others.
func concurrentCommits(s suite) {
	st := s.open(target.Sync)
	c := st.prepare(newSpec(mapping.Collection{Name: "things"}, s.numbered(0, 1, 0)...))
	var (
		writers sync.WaitGroup
		all     []document.Document
	)
	for w, field := range []string{"north", "east", "south", "west"} {
		own := s.numbered(100*w, 100*w+5, w)
		own[2] = own[2].Prepend(field, s.value(`[{"deep": 1}]`))
		own[3] = own[3].Prepend(field+"ward", s.value(`true`))
		all = append(all, own...)
		writers.Go(func() { s.appendEach(c, field, own) })
	}
	writers.Wait()
	c.advance(target.Step{Kind: target.Settle, Whole: shapeOf(idKey, all...)})
	c.holds(all...)
	sameList(s.T, "state", st.state(""), "east=@5", "north=@5", "south=@5", "west=@5")
}

func (s suite) appendEach(c collection, checkpoint string, documents []document.Document) {
	for i, d := range documents {
		err := c.Extend(s.Context(), shapeOf(idKey, d))
		if err == nil {
			_, err = c.store.Commit(s.Context(), target.Batch{
				Writes: []target.Write{{Collection: c.Collection, Method: target.Append, Documents: []document.Document{d}}},
				State:  []target.Entry{entry(checkpoint, "", int64(i))},
			})
		}
		if err != nil {
			s.Error(err)
		}
	}
}
