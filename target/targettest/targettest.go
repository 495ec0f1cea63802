// Package targettest checks that an implementation keeps the contract of package target.
//
// It sees a target only through that contract. What the stored tables or files look like is for the target's own tests.
package targettest

import (
	"database/sql"
	"testing"

	"github.com/decant/decant/target"
)

// Fixture describes the implementation under test.
type Fixture struct {
	// New returns a target that holds nothing yet.
	New func(t *testing.T) Subject

	// NoSnapshots says that Isolate in the mode Read does not hide a commit made meanwhile.
	NoSnapshots bool
	// FileKeys says that long keys, and keys that differ only in case or type, may be rejected as conflicts.
	FileKeys bool
	// NoTables says that documents are stored whole, with no child tables, column mappings or misfits.
	NoTables bool
}

// Subject is one target, which the suite opens many times.
type Subject struct {
	target.Target
	// Obstruct makes writes to a collection fail, behind the store's back, until lift is called.
	// If it is nil, commits are only broken off by cancellation.
	Obstruct func(collection string) (lift func())
}

// SQL returns the subject for a target that keeps its tables in db.
func SQL(t *testing.T, to target.Target, db *sql.DB) Subject {
	rename := func(from, to string) {
		_, err := db.ExecContext(t.Context(), "ALTER TABLE "+from+" RENAME TO "+to)
		must(t, err)
	}
	return Subject{to, func(collection string) func() {
		rename(collection, "set_aside")
		return func() { rename("set_aside", collection) }
	}}
}

// Run runs the suite.
func Run(t *testing.T, f Fixture) {
	for _, c := range []struct {
		name  string
		check func(suite)
		omit  bool
	}{
		{name: "StateVersions", check: stateVersions},
		{name: "StatePrefixes", check: statePrefixes},
		{name: "StateValues", check: stateValues},
		{name: "StateRace", check: stateRace},
		{name: "BatchWaitsForItsTurn", check: batchWaitsForItsTurn},
		{name: "ConflictWritesNothing", check: conflictWritesNothing},
		{name: "FailureMidway", check: failureMidway},
		{name: "CancelledCommit", check: cancelledCommit},
		{name: "CancelledCalls", check: cancelledCalls},
		{name: "ConcurrentCommits", check: concurrentCommits},
		{name: "Lock", check: lock},
		{name: "ReadMode", check: readMode},
		{name: "DryRun", check: dryRun},
		{name: "Join", check: join},
		{name: "MendIsolates", check: mendIsolates},
		{name: "ReadIsolates", check: readIsolates, omit: f.NoSnapshots},
		{name: "Reopen", check: reopen},
		{name: "Replace", check: replace},
		{name: "Reconcile", check: reconcile},
		{name: "AppendTwice", check: appendTwice},
		{name: "Deletes", check: deletes},
		{name: "Rejects", check: rejects},
		{name: "Compare", check: compare},
		{name: "Keys", check: keysOfEveryKind},
		{name: "SimilarKeys", check: similarKeys},
		{name: "CompoundKeys", check: compoundKeys},
		{name: "Extend", check: extend},
		{name: "Empty", check: empty},
		{name: "Settle", check: settle},
		{name: "ChildRows", check: childRows, omit: f.NoTables},
		{name: "Misfits", check: misfits, omit: f.NoTables},
		{name: "KeyConflicts", check: keyConflicts, omit: f.NoTables},
		{name: "ChangedMapping", check: changedMapping, omit: f.NoTables},
		{name: "PrepareChecksFirst", check: prepareChecksFirst, omit: f.NoTables},
	} {
		if !c.omit {
			t.Run(c.name, func(t *testing.T) { c.check(suite{t, f, f.New(t)}) })
		}
	}
}
