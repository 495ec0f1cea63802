package ingitdb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/decant/decant/target"
)

// heldBytes is how much text a transaction holds before it stages it.
const heldBytes = 1 << 20

// transaction gathers changes to the state and the files, which happen together or not at all.
type transaction struct {
	*store
	state  *state
	result target.Result
	// changes is keyed by file name, and bundles too.
	changes map[string]*change
	bundles map[string]*bundle
	// unstaged lists the changes that hold their text, and held is its size.
	unstaged []*change
	held     int
	staged   int
	// err is the first failure of write.
	err error
}

// change replaces a file by a staged one, or removes it.
type change struct {
	File string `json:"file"`
	// Staged is empty for a removal.
	Staged string `json:"staged,omitempty"`
	text   []byte
}

// pending lists the changes of one commit until they have all been made.
type pending struct {
	Generation int64     `json:"generation"`
	Changes    []*change `json:"changes"`
}

// update runs one transaction.
func (s *store) update(ctx context.Context, do func(*transaction) error) (result target.Result, err error) {
	if s.mode.Mode == target.Read {
		return result, errors.New("the folder is open for reading only")
	}
	err = s.Isolate(ctx, func(ctx context.Context) error {
		s.writing.Lock()
		defer s.writing.Unlock()
		tx, err := s.begin()
		if err != nil {
			return err
		}
		if err = do(tx); err == nil {
			err = tx.commit(ctx)
		}
		if err != nil {
			s.names.reset() // it has claims that came to nothing
			return errors.Join(err, s.finishPendingLocked())
		}
		result = tx.result
		return nil
	})
	return result, err
}

func (s *store) begin() (*transaction, error) {
	text, err := s.stateText()
	if err != nil {
		return nil, err
	}
	st, err := s.parseState(text)
	if err != nil {
		return nil, err
	}
	if s.generation != st.Generation {
		s.names.reset()
	}
	return &transaction{store: s, state: st, changes: map[string]*change{}, bundles: map[string]*bundle{}}, nil
}

// write gives a file of the store's own its text, unless it has it.
func (tx *transaction) write(file string, text []byte) {
	same, err := tx.holds(file, text)
	if tx.err = errors.Join(tx.err, err); !same {
		tx.replace(file, text)
	}
}

// holds reports whether a file has this text, and nothing is about to change that.
func (tx *transaction) holds(file string, text []byte) (bool, error) {
	if tx.changes[file] != nil {
		return false, nil
	}
	old, err := tx.root.read(file)
	return old != nil && bytes.Equal(old, text), err
}

func (tx *transaction) replace(file string, text []byte) {
	if !tx.writes() {
		return
	}
	c := &change{File: file, Staged: tx.nextStaged(), text: text}
	tx.changes[file], tx.unstaged, tx.staged = c, append(tx.unstaged, c), tx.staged+1
	if tx.held += len(text); tx.held > heldBytes {
		tx.err = errors.Join(tx.err, tx.stage())
	}
}

func (tx *transaction) remove(file string) {
	if tx.changes[file] != nil || tx.root.has(file) {
		tx.changes[file] = &change{File: file}
	}
}

// nextStaged returns the name under which the next file is staged. No other commit uses it.
func (tx *transaction) nextStaged() string {
	return strconv.FormatInt(tx.state.Generation, 10) + "-" + strconv.Itoa(tx.staged)
}

func stagedFile(name string) string { return stagedDir + "/" + name }

func (tx *transaction) stage() error {
	for _, c := range tx.unstaged {
		if err := tx.root.create(stagedFile(c.Staged), c.text); err != nil {
			return fmt.Errorf("write %s: %w", shown(c.File), err)
		}
		c.text = nil
	}
	tx.unstaged, tx.held = nil, 0
	return nil
}

func (tx *transaction) commit(ctx context.Context) error {
	if err := errors.Join(tx.writeBundles(), tx.err, tx.names.table.err, ctx.Err()); err != nil {
		return err
	}
	tx.state.Generation++
	text, err := json.Marshal(tx.state)
	if err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	tx.generation = tx.state.Generation
	if !tx.writes() {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		tx.text, tx.parsed = text, nil
		return nil
	}
	plan := pending{tx.state.Generation, slices.Collect(maps.Values(tx.changes))}
	if err := tx.prepare(plan, text); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := errors.Join(rename(tx.root.at(stagedFile("state")), tx.root.at(stateFile)), tx.root.flush(stateDir)); err != nil {
		return err
	}
	return tx.carryOut(plan)
}

// prepare makes durable all that a commit needs, so that only renaming and removing are left.
func (tx *transaction) prepare(plan pending, stateText []byte) error {
	written := []string{stagedFile("state")}
	err := errors.Join(tx.stage(), tx.root.create(written[0], stateText))
	if len(plan.Changes) > 0 && err == nil {
		text, _ := json.Marshal(plan) // holds nothing that can fail
		err = tx.root.create(pendingFile, text)
		written = append(written, pendingFile, stagedDir, stateDir)
	}
	if err != nil {
		return err
	}
	for _, c := range plan.Changes {
		if c.Staged != "" {
			written = append(written, stagedFile(c.Staged))
		}
	}
	return tx.root.flush(written...)
}

// carryOut makes the changes of a commit that is decided. It may be repeated.
func (s *store) carryOut(plan pending) error {
	if len(plan.Changes) == 0 {
		return nil
	}
	touched, emptied := map[string]bool{}, []string(nil)
	for _, c := range plan.Changes {
		if c.Staged == "" {
			folders, err := s.removeWithFolders(c.File)
			if emptied = append(emptied, folders...); err != nil {
				return err
			}
		}
	}
	for _, c := range plan.Changes {
		if c.Staged != "" {
			if err := s.move(c); err != nil {
				return err
			}
		}
		if !touched[path.Dir(c.File)] {
			for _, dir := range above(c.File) {
				touched[dir] = true
			}
		}
	}
	for _, dir := range emptied {
		if !s.root.has(dir) { // this very commit may have made it again
			s.names.forget(dir)
		}
	}
	if err := s.root.flush(slices.Collect(maps.Keys(touched))...); err != nil {
		return err
	}
	return os.Remove(s.root.at(pendingFile))
}

func (s *store) move(c *change) error {
	from, to := s.root.at(stagedFile(c.Staged)), s.root.at(c.File)
	err := rename(from, to)
	if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(s.root.at(path.Dir(c.File)), dirMode); err != nil {
		return err
	}
	return unlessAbsent(rename(from, to)) // if it is absent, an earlier attempt moved it
}

// removeWithFolders removes a file and the folders that this leaves empty, which it returns.
func (s *store) removeWithFolders(file string) (emptied []string, err error) {
	if err := unlessAbsent(os.Remove(s.root.at(file))); err != nil {
		return nil, err
	}
	for _, dir := range above(file) {
		if dir == "." || os.Remove(s.root.at(dir)) != nil {
			break
		}
		emptied = append(emptied, dir)
	}
	return emptied, nil
}

func (s *store) clearStaged() error {
	return s.root.each(stagedDir, func(name string, _ bool) error { return os.Remove(s.root.at(stagedFile(name))) })
}

// finishPending completes the commit that a writer decided before it died, or clears away one that it did not.
func (s *store) finishPending() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.finishPendingLocked()
}

func (s *store) finishPendingLocked() error {
	if !s.writes() {
		return nil
	}
	text, err := s.root.read(pendingFile)
	if err != nil {
		return err
	}
	if text == nil {
		return s.clearStaged()
	}
	st, err := s.view(context.Background())
	if err != nil {
		return err
	}
	var plan pending
	if s.names.reset(); json.Unmarshal(text, &plan) == nil && plan.Generation == st.Generation {
		return s.carryOut(plan)
	}
	// Its generation is about to be used again, so it must not come back after a crash.
	return errors.Join(os.Remove(s.root.at(pendingFile)), s.root.flush(stateDir), s.clearStaged())
}
