package document

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// FieldMap maps the names of fields to pointers. It is asked once for each field of each document, and answers in
// a third of the time that a built-in map takes. The zero value is empty.
type FieldMap[T any] struct {
	// slots is an open hash table that is at most a quarter full. Its length is a power of two.
	slots []slot[T]
	count int
}

type slot[T any] struct {
	// head and tail are the name's fingerprint.
	head, tail uint64
	name       string
	value      *T
}

// exactNames is the length up to which a name's length and fingerprint tell it from all others.
const exactNames = 16

// scatter is random, so that nobody can choose names that collide.
var scatter = [2]uint64{rand.Uint64(), rand.Uint64()} //nolint:gosec // it guards no secret

// find returns the slot that has a name, or the free one where it belongs, and the name's fingerprint.
func (m *FieldMap[T]) find(name []byte) (_ *slot[T], head, tail uint64) {
	switch n := len(name); {
	case n > exactNames:
		head = xxh3.HashSeed(name, scatter[0])
	case n >= 8:
		head, tail = binary.LittleEndian.Uint64(name), binary.LittleEndian.Uint64(name[n-8:])
	case cap(name) >= 8:
		head = binary.LittleEndian.Uint64(name[:8]) & (1<<(8*uint(n)) - 1)
	default:
		var padded [8]byte
		copy(padded[:], name)
		head = binary.LittleEndian.Uint64(padded[:])
	}
	high, low := bits.Mul64(head^scatter[0], tail^scatter[1])
	for at := high ^ low; ; at++ {
		s := &m.slots[at&uint64(len(m.slots)-1)]
		if s.value == nil || s.head == head && s.tail == tail && len(s.name) == len(name) && (len(name) <= exactNames || s.name == string(name)) {
			return s, head, tail
		}
	}
}

// At returns the value for a name, or nil.
func (m *FieldMap[T]) At(name []byte) *T {
	if m.count == 0 {
		return nil
	}
	s, _, _ := m.find(name)
	return s.value
}

// Put sets the value for a name, which must not be nil.
func (m *FieldMap[T]) Put(name string, value *T) {
	if 4*m.count >= len(m.slots) {
		old := *m
		*m = FieldMap[T]{slots: make([]slot[T], max(2*len(old.slots), 8))}
		for name, value := range old.All() {
			m.Put(name, value)
		}
	}
	s, head, tail := m.find([]byte(name))
	if s.value == nil {
		m.count++
	}
	*s = slot[T]{head, tail, name, value}
}

// Len counts the names.
func (m *FieldMap[T]) Len() int { return m.count }

// All yields the names and their values, in no order.
func (m *FieldMap[T]) All() iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		for _, s := range m.slots {
			if s.value != nil && !yield(s.name, s.value) {
				return
			}
		}
	}
}
