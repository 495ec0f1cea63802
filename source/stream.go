package source

import (
	"context"
	"errors"
	"time"

	"github.com/decant/decant/document"
)

// Position is a place in a stream of changes, between two commits. Its high 32 bits are seconds since 1970;
// the rest order the commits of one second. Zero is no position.
type Position uint64

// Time returns the second in which p lies.
func (p Position) Time() time.Time { return time.Unix(int64(p>>32), 0).UTC() }

// ErrHistoryLost reports that a position is too old for the source to serve.
var ErrHistoryLost = errors.New("the source no longer has the history for this position")

// Streamer is a source that can tell which documents change. It is used for collections that are Live.
type Streamer interface {
	Finder

	// Now returns a position after every write acknowledged so far, or zero if this server has no stream.
	Now(ctx context.Context) (Position, error)

	// Watch calls visit with the changes from a position on, in order, until it or the context fails.
	// It also calls visit about once a second while nothing changes. Collections is nil for all, present and future.
	// After a change without a key it may return nil, and must then be called again.
	Watch(ctx context.Context, from Position, collections []string, visit func(Changes) error) error
}

// Changes is a run of changes that cuts no transaction.
type Changes struct {
	Changes []Change
	// Next is the position to go on from once these and all earlier changes are stored.
	Next Position
	// Drained says that the source had no more to give at that moment.
	Drained bool
}

// Change says that a document was written or deleted. It does not say how: the engine reads it again.
type Change struct {
	// Collection is empty when the whole database was dropped.
	Collection string
	// Key is nil when the collection itself was created, dropped, renamed or replaced.
	Key document.Key
	// Inserted says that the document was new. A source that cannot tell leaves it false.
	Inserted bool
	// Position lies just before the change. The changes of one transaction share it.
	Position Position
}
