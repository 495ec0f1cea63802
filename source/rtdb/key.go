package rtdb

import (
	"cmp"
	"strconv"
	"strings"
)

// The members by which the export format carries priorities.
const (
	priorityKey = ".priority"
	valueKey    = ".value"
)

func validKey(key string) bool { return key != "" && !strings.ContainsFunc(key, forbidden) }

func forbidden(r rune) bool { return r < ' ' || r == 0x7F || strings.ContainsRune(".#$[]/", r) }

// compareKeys is Firebase's order: 32-bit integers by number, then all other keys by their UTF-16 units.
func compareKeys(a, b string) int {
	m, aInteger := integerKey(a)
	n, bInteger := integerKey(b)
	switch {
	case aInteger && bInteger:
		return cmp.Or(cmp.Compare(m, n), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	case aInteger:
		return -1
	case bInteger:
		return 1
	}
	i := commonPrefix(a, b)
	if i == len(a) || i == len(b) {
		return cmp.Compare(len(a), len(b))
	}
	return cmp.Compare(utf16Rank(a[i]), utf16Rank(b[i]))
}

// utf16Rank moves the lead bytes of U+E000 to U+FFFF behind those of the characters that UTF-16 writes as pairs.
func utf16Rank(c byte) int {
	if c == 0xEE || c == 0xEF {
		return int(c) + 0x100
	}
	return int(c)
}

func commonPrefix(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	return i
}

func integerKey(key string) (int64, bool) {
	if !allDigits(strings.TrimPrefix(key, "-")) {
		return 0, false
	}
	n, err := strconv.ParseInt(key, 10, 32)
	return n, err == nil
}

func allDigits[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return len(text) > 0
}

// arrayIndex returns the number of a key that an array could have.
func arrayIndex[T string | []byte](key T) (int, bool) {
	if !allDigits(key) || key[0] == '0' && len(key) > 1 {
		return 0, false
	}
	n, err := strconv.ParseInt(string(key), 10, 32)
	return int(n), err == nil
}

// servedAsArray is Firebase's rule for a node whose keys are all indexes.
func servedAsArray(children, greatestIndex int) bool { return greatestIndex < 2*children }

// keyRange is the keys after one, up to and including another. An empty bound is open.
type keyRange struct{ after, through string }

func (r keyRange) holds(key string) bool {
	return (r.after == "" || compareKeys(key, r.after) > 0) && (r.through == "" || compareKeys(key, r.through) <= 0)
}
