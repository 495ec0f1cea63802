package document

import "bytes"

// NameSet counts the names of one object, since BSON lets them repeat. The zero value is empty.
// It keeps the slices that it is given.
type NameSet struct {
	few  [16][]byte
	n    int
	many map[string]int
}

// Add records a name and returns how often it has now been seen.
func (s *NameSet) Add(name []byte) int {
	count := 1
	for _, other := range s.few[:s.n] {
		if bytes.Equal(other, name) {
			count++
		}
	}
	if s.n < len(s.few) {
		s.few[s.n] = name
		s.n++
		return count
	}
	if s.many == nil {
		s.many = map[string]int{}
	}
	count += s.many[string(name)]
	s.many[string(name)]++
	return count
}
