package document

import (
	"bytes"
	"slices"
)

// KeySet holds distinct keys in the order of their bytes. For ObjectIds and UUIDs that is also MongoDB's order.
// It is for one goroutine at a time.
type KeySet struct {
	Keys []Key
	// next follows the key that was found last, which saves a search when keys are looked up in order.
	next int
}

// NewKeySet returns the set of some keys, which it leaves as they are.
func NewKeySet(keys []Key) *KeySet {
	sorted := slices.Clone(keys)
	slices.SortFunc(sorted, compareKeys)
	return &KeySet{Keys: slices.CompactFunc(sorted, func(a, b Key) bool { return bytes.Equal(a, b) })}
}

func compareKeys(a, b Key) int { return bytes.Compare(a, b) }

// Index returns the place of a key in Keys, and whether it is there.
func (s *KeySet) Index(key Key) (int, bool) {
	at, found := s.next, s.next < len(s.Keys) && bytes.Equal(s.Keys[s.next], key)
	if !found {
		at, found = slices.BinarySearchFunc(s.Keys, key, compareKeys)
	}
	s.next = at + 1
	return at, found
}
