package engine

import "math/bits"

// hashSet is a set of key hashes. They are spread evenly already, so it needs no hashing of its own, and takes a
// fraction of a map's time.
type hashSet struct {
	// slots is an open table, in which zero is free. Its length is a power of two.
	slots   []uint64
	hasZero bool
}

// reset empties the set, and makes room for n hashes. It takes no more.
func (s *hashSet) reset(n int) {
	size := 2 << bits.Len(uint(n))
	if cap(s.slots) < size {
		s.slots = make([]uint64, size)
	}
	s.slots, s.hasZero = s.slots[:size], false
	clear(s.slots)
}

// slot returns where a hash is, or belongs.
func (s *hashSet) slot(hash uint64) *uint64 {
	for at := hash; ; at++ {
		if slot := &s.slots[at&uint64(len(s.slots)-1)]; *slot == hash || *slot == 0 {
			return slot
		}
	}
}

func (s *hashSet) has(hash uint64) bool { return *s.slot(hash) == hash && (hash != 0 || s.hasZero) }

// add reports whether the hash is new.
func (s *hashSet) add(hash uint64) bool {
	if s.has(hash) {
		return false
	}
	*s.slot(hash), s.hasZero = hash, s.hasZero || hash == 0
	return true
}
