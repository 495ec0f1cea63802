package engine

import (
	"context"
	"slices"

	"github.com/decant/decant/source"
)

const (
	// Steps double up to maxStepChanges, so that all the stages soon have work. A large step costs both servers
	// less for each change, since its keys lie closer together.
	firstStepChanges, secondStepChanges, maxStepChanges = 1000, 5000, 40_000
	// watchAhead is how many runs of changes may wait to be read. They fill about one step.
	watchAhead = 10
)

// backlog holds the changes that are not yet part of a step.
type backlog struct {
	runs    <-chan source.Changes
	changes []source.Change
	// next lies after all of them.
	next source.Position
	// behind says that the source has more changes ready.
	behind bool
	// limit is the number of changes to aim for in a step.
	limit int
}

// fill takes what has come. It waits only if there is nothing to do, or for changes that the source has ready.
func (b *backlog) fill(ctx context.Context) error {
	for wait := len(b.changes) == 0; wait || len(b.changes) < b.limit && (b.behind || len(b.runs) > 0); wait = false {
		select {
		case run := <-b.runs:
			b.next, b.behind = run.Next, !run.Drained && len(run.Changes) > 0
			if b.behind && cap(b.changes) < len(b.changes)+len(run.Changes) {
				b.changes = slices.Grow(b.changes, b.limit+len(run.Changes))
			}
			b.changes = append(b.changes, run.Changes...)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// front returns the changes of the next step, which cuts no transaction, and the position after them.
func (b *backlog) front() ([]source.Change, source.Position) {
	n := min(len(b.changes), b.limit)
	for n < len(b.changes) && b.changes[n].Position == b.changes[n-1].Position {
		n++
	}
	if n == len(b.changes) {
		return b.changes, b.next
	}
	return b.changes[:n], b.changes[n].Position
}

// pass drops the changes of a step, whose documents had so many bytes, and sizes the next for a budget of bytes.
func (b *backlog) pass(changes, bytes, budget int) {
	if b.changes = b.changes[changes:]; bytes > 0 {
		b.limit = min(max(changes*budget/bytes, 1), max(2*changes, secondStepChanges), maxStepChanges)
	}
}
