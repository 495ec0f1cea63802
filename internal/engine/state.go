package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// stateFormat is the version of the entries below. They are stored as JSON: rename no field.
const stateFormat = 1

// The keys of the engine's state. The prefixes below the first go on with a unit's id.
const (
	// openingPrefix starts the keys that every round needs, so that one query reads them all.
	openingPrefix  = "mirror/"
	mirrorKey      = openingPrefix + "source"
	streamKey      = openingPrefix + "stream"
	historyKey     = openingPrefix + "runs"
	noteKey        = openingPrefix + "note" // what a source.Noted wants kept
	recordPrefix   = openingPrefix + "unit/"
	replacedPrefix = openingPrefix + "replaced/" // present if the stream cannot bring the unit up to date

	scanPrefix      = "scan/"      // checkpoints and findings of a sync's scan
	checkPrefix     = "check/"     // the same for a verification on workers
	contestedPrefix = "contested/" // hashes of the keys that several documents had
	pendingPrefix   = "pending/"   // changed keys, put off until the scans end
)

// mirror is what a target remembers as a whole.
type mirror struct {
	Format int             `json:"format"`
	Source source.Identity `json:"source"`
	// Mapping is nil if everything is copied.
	Mapping *mapping.Mapping `json:"mapping,omitempty"`
	// MaskKey is a fingerprint.
	MaskKey string `json:"mask_key,omitempty"`
}

// record is what a target remembers of one unit.
type record struct {
	// Mapping is the one that the unit's rows were last written by.
	Mapping     mapping.Collection `json:"mapping"`
	Transformed bool               `json:"transformed,omitempty"`
	Key         []string           `json:"key"`
	Version     string             `json:"version,omitempty"`
	Live        bool               `json:"live,omitempty"`
	Absent      bool               `json:"absent,omitempty"`
	// Seed keys the hashes of a census, so that nobody can choose keys that collide.
	Seed uint64 `json:"seed"`

	// Filled says that the first copy has ended, and Dirty that a scan is owed. Plan is that scan, once begun.
	Filled   bool      `json:"filled,omitempty"`
	Dirty    bool      `json:"dirty,omitempty"`
	Plan     *plan     `json:"plan,omitempty"`
	LastRead time.Time `json:"last_read,omitzero"`

	// From is a position whose earlier changes are all stored, even if the stream has yet to reach it.
	From source.Position `json:"from,omitempty"`
	// Behind is where the unit stayed while the stream went on without it.
	Behind source.Position `json:"behind,omitempty"`
}

// position returns the place from which the unit needs the stream's changes.
func (r *record) position(s stream) source.Position {
	if r.Behind != 0 {
		return r.Behind
	}
	return max(r.From, s.Position)
}

// copying reports whether documents are being appended, so that no other write may name their keys.
func (r *record) copying() bool { return !r.Filled && r.Dirty }

// stream is how far the changes have been applied.
type stream struct {
	Position source.Position `json:"position"`
	// Ahead bounds the age of the rows that are newer than Position. Nothing is read at an earlier position.
	Ahead source.Position `json:"ahead,omitempty"`
	// Beat is when a follower last committed. It is zero once that has ended.
	Beat time.Time `json:"beat,omitzero"`
}

// unbounded is the value of stream.Ahead while rows are being read from the present.
const unbounded source.Position = math.MaxUint64

// beatTimeout is the silence after which a follower is taken for dead.
const beatTimeout = 15 * time.Second

func (s stream) exact() bool     { return s.Position >= s.Ahead }
func (s stream) following() bool { return time.Since(s.Beat) < beatTimeout }

// history lists the latest runs, newest first.
type history struct {
	Runs []report.Run `json:"runs"`
	// Reads are the billed reads since every scan last reached its end.
	Reads int64 `json:"reads,omitempty"`
}

// cell is an entry of the state, with the version at which it was read. Writing it fails if that has moved.
type cell[T any] struct {
	key     string
	version int64
	value   T
	// stored is the value as the target has it.
	stored []byte
}

// saver is a cell of any type.
type saver interface {
	entry() (target.Entry, error)
	saved(target.Entry)
}

func (c *cell[T]) entry() (target.Entry, error) {
	value, err := json.Marshal(&c.value)
	return target.Entry{Key: c.key, Value: value, Version: c.version}, err
}

func (c *cell[T]) saved(e target.Entry) { c.version, c.stored = e.Version+1, e.Value }

func (c *cell[T]) exists() bool { return c.version != 0 }

func (c *cell[T]) changed() bool {
	e, err := c.entry()
	return err != nil || string(e.Value) != string(c.stored)
}

func (c *cell[T]) decode(e target.Entry) error {
	*c = cell[T]{key: e.Key, version: e.Version, stored: bytes.Clone(e.Value)}
	return json.Unmarshal(c.stored, &c.value)
}

// load reads the cell again. If the entry is absent, the cell gets the zero value.
func (c *cell[T]) load(ctx context.Context, store target.Store) error {
	loaded := cell[T]{key: c.key}
	err := readState(ctx, store, c.key, loaded.decode)
	if err == nil {
		*c = loaded
	}
	return err
}

func loadCells[T any](ctx context.Context, store target.Store, prefix string) (cells []*cell[T], err error) {
	err = readState(ctx, store, prefix, func(e target.Entry) error {
		cells = append(cells, new(cell[T]))
		return cells[len(cells)-1].decode(e)
	})
	return cells, err
}

func readState(ctx context.Context, store target.Store, prefix string, visit func(target.Entry) error) error {
	if err := store.State(ctx, prefix, visit); err != nil {
		return fmt.Errorf("read the target's state: %w", err)
	}
	return nil
}

// state is the entries that every round starts from.
type state struct {
	mirror   cell[mirror]
	stream   cell[stream]
	history  cell[history]
	recalled []byte // the source's note
	// records and replaced are keyed by their entries' keys.
	records  map[string]*cell[record]
	replaced map[string]bool
}

func loadState(ctx context.Context, store target.Store) (*state, error) {
	s := &state{records: map[string]*cell[record]{}, replaced: map[string]bool{}}
	s.mirror.key, s.stream.key, s.history.key = mirrorKey, streamKey, historyKey
	var damage error
	err := readState(ctx, store, openingPrefix, func(e target.Entry) error {
		damage = cmp.Or(damage, s.take(e))
		return nil
	})
	switch {
	case s.mirror.value.Format > stateFormat:
		return nil, fault.Usage("this target was written by a newer decant (state format %d); upgrade", s.mirror.value.Format)
	case damage != nil:
		return nil, fmt.Errorf("decant's state in the target is damaged; mirror into a new target: %w", damage)
	}
	return s, err
}

func (s *state) take(e target.Entry) error {
	switch {
	case e.Key == mirrorKey:
		return s.mirror.decode(e)
	case e.Key == streamKey:
		return s.stream.decode(e)
	case e.Key == historyKey:
		return s.history.decode(e)
	case e.Key == noteKey:
		s.recalled = bytes.Clone(e.Value)
	case strings.HasPrefix(e.Key, replacedPrefix):
		s.replaced[e.Key] = true
	case strings.HasPrefix(e.Key, recordPrefix):
		s.records[e.Key] = new(cell[record])
		return s.records[e.Key].decode(e)
	}
	return nil
}

// unitID stands for a unit's name in keys, which must be short and ASCII.
func unitID(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:12])
}

// put is an entry that is written whatever its version.
func put(key string, value []byte) target.Entry {
	return target.Entry{Key: key, Value: value, Version: target.AnyVersion}
}
