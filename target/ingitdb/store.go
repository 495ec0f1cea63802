package ingitdb

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

const stateFormat = "decant-files/v1"

// state is all that the store knows besides the records. Replacing its file commits a transaction.
type state struct {
	Format string `json:"format"`
	// Generation counts the commits.
	Generation  int64              `json:"generation"`
	Entries     map[string]entry   `json:"entries"`
	Collections map[string]*stored `json:"collections"`
	// Inferred is keyed by the definition's ID.
	Inferred map[string]*inferred `json:"inferred"`
	// Copied lists the files of given definitions, and Digest stands for their content.
	Copied []string `json:"copied,omitempty"`
	Digest string   `json:"digest,omitempty"`
}

type entry struct {
	Value []byte `json:"value,omitempty"`
	// File holds a large value instead, so that later commits need not write it again.
	File    string `json:"file,omitempty"`
	Version int64  `json:"version"`
}

const largeEntry = 4 << 10

// stored describes one collection.
type stored struct {
	// Definition is the ID of its definition, and Layout where that keeps records.
	Definition string             `json:"definition"`
	Layout     string             `json:"layout"`
	Keying     keying             `json:"keying"`
	Mapping    mapping.Collection `json:"mapping"`
	// Adopted says that it had records before decant wrote any.
	Adopted bool `json:"adopted,omitempty"`
	// Stale asks for a reconciling scan, and Scanning says that one has begun since.
	Stale    bool `json:"stale,omitempty"`
	Scanning bool `json:"scanning,omitempty"`
	// Rejects, and the records kept after their documents were deleted, are keyed by the text of their keys.
	Rejects map[string]*Rejection `json:"rejects"`
	Gone    map[string]bool       `json:"gone"`
}

type store struct {
	root    folder
	options Options
	mode    target.Options
	secret  []byte

	syncLock, writeLock *flock.Flock
	// gate admits one holder of writeLock at a time.
	gate *semaphore.Weighted
	// writing is held through a transaction, and guards names.
	writing sync.Mutex
	names   names
	// generation is that of the state which names is true for.
	generation int64

	mu sync.Mutex
	// text is the state as last read or written, and parsed what it says.
	text    []byte
	parsed  *state
	given   *Definitions
	bundles map[string]cachedBundle
}

func newStore(root folder, options Options, mode target.Options) *store {
	return &store{
		root: root, options: options, mode: mode, secret: []byte(rand.Text()), names: names{root: root, seed: maphash.MakeSeed()},
		given: options.Definitions, bundles: map[string]cachedBundle{},
		writeLock: flock.New(root.at(writeLockFile)), gate: semaphore.NewWeighted(1),
	}
}

func (s *store) writes() bool { return s.mode.Mode.Writes() }

// stateText returns the latest state. A dry run reads it once, and then keeps its own.
func (s *store) stateText() (text []byte, err error) {
	s.mu.Lock()
	text = s.text
	s.mu.Unlock()
	if s.mode.Mode == target.DryRun && text != nil {
		return text, nil
	}
	return s.root.read(stateFile)
}

func (s *store) parseState(text []byte) (*state, error) {
	st := &state{Format: stateFormat, Entries: map[string]entry{}, Collections: map[string]*stored{}, Inferred: map[string]*inferred{}}
	if text != nil && (json.Unmarshal(text, st) != nil || st.Format != stateFormat) {
		return nil, fault.Unavailable("%s is damaged, or of a newer decant; delete it and use --adopt to go on with the records that are there", s.root.at(stateFile))
	}
	return st, nil
}

// view returns the latest state, which nobody may change.
func (s *store) view(ctx context.Context) (*state, error) {
	text, err := s.stateText()
	if err := errors.Join(ctx.Err(), err); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parsed == nil || !bytes.Equal(text, s.text) {
		s.text = text
		s.parsed, err = s.parseState(text)
	}
	return s.parsed, err
}

// definitions returns the given definitions, or else their copy in the folder, or nil where they are inferred.
func (s *store) definitions(st *state) (_ *Definitions, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.given == nil && st.Digest != "" {
		s.given, err = LoadDefinitions(string(s.root))
	}
	return s.given, err
}

// State implements target.Store.
func (s *store) State(ctx context.Context, prefix string, visit func(target.Entry) error) error {
	st, err := s.view(ctx)
	if err != nil {
		return err
	}
	for key, e := range st.Entries {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		value, err := s.value(e)
		if err != nil {
			return err
		}
		if err := visit(target.Entry{Key: key, Value: value, Version: e.Version}); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) value(e entry) ([]byte, error) {
	if e.File == "" {
		return append([]byte{}, e.Value...), nil
	}
	// Until its commit is carried out, the file is still staged.
	value, err := s.root.read(stagedFile(e.File))
	if value == nil && err == nil {
		value, err = s.root.read(entryFile(e.File))
	}
	if value == nil && err == nil {
		return nil, fault.Mark(fmt.Errorf("the state of %s changed while it was read; try again", s.root), fault.ErrTransient)
	}
	return value, err
}

func entryFile(name string) string { return stateDir + "/entries/" + name }

// Commit implements target.Store.
func (s *store) Commit(ctx context.Context, batch target.Batch) (target.Result, error) {
	batch, err := batch.AwaitTurn(ctx)
	if err != nil {
		return target.Result{}, err
	}
	return s.update(ctx, func(tx *transaction) error {
		if err := tx.putEntries(batch); err != nil {
			return err
		}
		for _, w := range batch.Writes {
			c, ok := w.Collection.(*collection)
			if !ok {
				return errors.New("a write names a collection of another target")
			}
			if err := c.edit(tx, func(e *editor) error { return e.apply(w) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (tx *transaction) putEntries(batch target.Batch) error {
	for key := range tx.state.Entries {
		if slices.ContainsFunc(batch.Forget, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			tx.dropEntry(key)
		}
	}
	for _, e := range batch.State {
		version := tx.state.Entries[e.Key].Version
		if e.Version != target.AnyVersion && e.Version != version {
			return target.ErrConflict
		}
		tx.dropEntry(e.Key)
		if name := tx.nextStaged(); len(e.Value) > largeEntry && tx.writes() {
			tx.replace(entryFile(name), e.Value)
			tx.state.Entries[e.Key] = entry{File: name, Version: version + 1}
		} else if e.Value != nil {
			tx.state.Entries[e.Key] = entry{Value: e.Value, Version: version + 1}
		}
	}
	return nil
}

func (tx *transaction) dropEntry(key string) {
	if file := tx.state.Entries[key].File; file != "" {
		tx.remove(entryFile(file))
	}
	delete(tx.state.Entries, key)
}

// isolation is the key under which a context says that it holds a store's lock.
type isolation struct{ *store }

// Isolate implements target.Store. Files have no snapshots: in the mode Read, it does not hide other writers.
func (s *store) Isolate(ctx context.Context, do func(context.Context) error) (err error) {
	if !s.writes() || ctx.Value(isolation{s}) != nil {
		return do(ctx)
	}
	if err := s.gate.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.gate.Release(1)
	if _, err := s.writeLock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", s.root, err)
	}
	defer func() {
		if unlockErr := s.writeLock.Unlock(); err == nil {
			err = unlockErr
		}
	}()
	if err := s.finishPending(); err != nil {
		return err
	}
	return do(context.WithValue(ctx, isolation{s}, true))
}

// Close implements target.Store.
func (s *store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.names.reset(); s.syncLock == nil {
		return nil
	}
	return s.syncLock.Unlock()
}
