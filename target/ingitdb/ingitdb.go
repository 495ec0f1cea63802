// Package ingitdb mirrors documents into an inGitDB database: a folder of YAML or JSON files with definitions
// beside them. It takes the definitions that it is given, or else infers them.
//
// A commit stages its files, reads them back and flushes them, and then replaces one state file. That decides it:
// if the process dies while the files are moved into place, the next writer moves the rest.
package ingitdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/target"
)

var (
	// ErrIDTooLong ends a run at a document whose record file, by the given definitions, cannot be named.
	ErrIDTooLong = errors.New("id too long for one file per record")
	// ErrRoundTrip ends a run at a file that would not read back as what it should hold. The file is not written.
	ErrRoundTrip = errors.New("a record file would not read back as written")
)

// Options say how a folder is written. The zero value infers the definitions.
type Options struct {
	// Definitions decide where records go and what they may hold. They are copied into the folder.
	Definitions *Definitions
	// Firestore names the source, if it is a Firestore database. The folder then refuses every other.
	Firestore *Firestore
	// NewSource accepts a folder that was written from another source.
	NewSource bool
	// AllowGit accepts a folder whose records git would track.
	AllowGit bool
	// KeepRejected writes each rejected document, masked, below .datatug-mirror/rejected.
	KeepRejected bool
	// ContinueOnLongIDs rejects a document instead of failing with ErrIDTooLong. Inferred definitions always do.
	ContinueOnLongIDs bool
}

// Firestore names a Firestore database as .datatug-mirror/output.json does.
type Firestore struct {
	Project  string `json:"project"`
	Database string `json:"database"`
	Emulator string `json:"emulator,omitempty"`
}

func (f Firestore) String() string {
	if f.Emulator == "" {
		return f.Project + "/" + f.Database
	}
	return f.Project + "/" + f.Database + " on the emulator " + f.Emulator
}

// Target is a folder.
type Target struct {
	folder  string
	options Options
}

// New returns the target for a folder, which need not exist.
func New(folder string, options Options) *Target { return &Target{folder, options} }

// Open implements target.Target.
func (t *Target) Open(ctx context.Context, options target.Options) (target.Store, error) {
	s, err := t.open(ctx, options)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (t *Target) open(ctx context.Context, options target.Options) (*store, error) {
	root, err := realPath(t.folder)
	if err != nil {
		return nil, fault.Unavailable("open the folder %q: %w", t.folder, err)
	}
	s := newStore(folder(root), t.options, options)
	if err := s.checkOutput(ctx); err != nil {
		return nil, err
	}
	if !s.writes() {
		return s, nil
	}
	if err := os.MkdirAll(s.root.at(stagedDir), dirMode); err != nil {
		return nil, fault.Unavailable("create the folder %q: %w", t.folder, err)
	}
	if options.Mode != target.Sync {
		return s, nil
	}
	s.syncLock = flock.New(s.root.at(syncLockFile))
	switch locked, err := s.syncLock.TryLock(); {
	case err != nil:
		return nil, fault.Unavailable("lock the folder %q: %w", t.folder, err)
	case !locked:
		return nil, target.ErrBusy
	}
	if _, err := s.update(ctx, s.markOutput); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("resolve it: %w", err)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, os.ErrNotExist) || filepath.Dir(path) == path {
		return resolved, err
	}
	parent, err := realPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}
