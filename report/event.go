package report

import (
	"github.com/decant/decant/document"
	"github.com/decant/decant/target"
)

// Event is something that happened during a run. Its slices and maps are only valid while it is being observed.
type Event struct {
	Kind  EventKind
	Phase Phase
	// Collection is a name in the mapping, or empty for an event of the whole run.
	Collection string

	// Size estimates a phase that has Begun, and is zero if unknown. Progress is the part done by this event:
	// for Begun, by earlier runs.
	Size, Progress int64
	// Read counts the documents read for an event that has Progressed.
	Read int64
	// Documents, which are masked, and Deletes were just committed, with the effect of Result.
	// They are empty for work done in another process.
	Documents []document.Document
	Deletes   []document.Key
	Result    target.Result

	// Stream is set for Moved, Err for Retrying, Note for Noted, and Sync for Synced.
	Stream *Stream
	Err    error
	Note   string
	Sync   *Sync
}

// EventKind says what happened.
type EventKind int

// The kinds of event.
const (
	// Begun and Ended frame a phase of one collection, or the phase Follow of the whole run.
	Begun EventKind = iota
	Ended
	// Progressed follows each batch of a collection that was committed or compared.
	Progressed
	// Moved follows each commit of the stream's position.
	Moved
	// Retrying reports a failure that the run will try to get past.
	Retrying
	// Noted gives a note that is also in the run's report.
	Noted
	// Synced gives the report so far: after each round of Options.Every, and before following begins.
	Synced
)

// Phase is a part of a run.
type Phase string

// The phases.
const (
	Copy      Phase = "copy"
	Reconcile Phase = "reconcile"
	Compare   Phase = "verify"
	Follow    Phase = "follow"
)
