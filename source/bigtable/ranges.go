package bigtable

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/decant/decant/source"
)

// span is the row keys from start up to but not including end. An empty end is the end of the table.
type span struct{ start, end []byte }

func prefixSpan(prefix string) span {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == math.MaxUint8 {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return span{[]byte(prefix), end}
}

// successor returns the first key after key.
func successor(key []byte) []byte { return append(slices.Clip(key), 0) }

func (s span) endsAfter(key []byte) bool { return len(s.end) == 0 || bytes.Compare(key, s.end) < 0 }

func (s span) empty() bool { return !s.endsAfter(s.start) }

func (s span) contains(key []byte) bool { return bytes.Compare(s.start, key) <= 0 && s.endsAfter(key) }

func (s span) intersect(other span) span {
	if bytes.Compare(other.start, s.start) > 0 {
		s.start = other.start
	}
	if len(other.end) > 0 && s.endsAfter(other.end) {
		s.end = other.end
	}
	return s
}

// rowSet returns nil for an empty span, which must not be sent: the server takes an empty set for the whole table.
func (s span) rowSet() *bigtablepb.RowSet {
	if s.empty() {
		return nil
	}
	r := new(bigtablepb.RowRange)
	if len(s.start) > 0 {
		r.StartKey = &bigtablepb.RowRange_StartKeyClosed{StartKeyClosed: s.start}
	}
	if len(s.end) > 0 {
		r.EndKey = &bigtablepb.RowRange_EndKeyOpen{EndKeyOpen: s.end}
	}
	return &bigtablepb.RowSet{RowRanges: []*bigtablepb.RowRange{r}}
}

func oneRow(key []byte) *bigtablepb.RowSet { return &bigtablepb.RowSet{RowKeys: [][]byte{key}} }

func (s span) chunk() source.Chunk { return pack(int64(len(s.start)), slices.Concat(s.start, s.end)) }

func parseChunk(chunk source.Chunk) (span, bool) {
	if chunk == nil {
		return span{}, true
	}
	n, keys, ok := unpack(chunk)
	if !ok || n < 0 || n > int64(len(keys)) {
		return span{}, false
	}
	return span{keys[:n], keys[n:]}, true
}

// pack encodes chunks and cursors, which are both a number and some bytes.
func pack(n int64, data []byte) []byte { return append(binary.AppendVarint(nil, n), data...) }

func unpack(packed []byte) (n int64, data []byte, ok bool) {
	n, size := binary.Varint(packed)
	return n, packed[max(size, 0):], size > 0
}

// window is the times, in microseconds, from first to last inclusive.
type window struct{ first, last int64 }

var always = window{0, math.MaxInt64}

func newWindow(since, until time.Time) window {
	w := always
	if !since.IsZero() {
		w.first = max(0, microsUp(since))
	}
	if !until.IsZero() {
		w.last = microsUp(until) - 1
	}
	return w
}

func microsUp(t time.Time) int64 { return t.Add(time.Microsecond - 1).UnixMicro() }

func (w window) empty() bool { return w.first > w.last }

func (w window) contains(micros int64) bool { return w.first <= micros && micros <= w.last }

// filter rounds outward to milliseconds, the only bounds that every table accepts.
func (w window) filter() *bigtablepb.RowFilter {
	const milli = 1000
	r := &bigtablepb.TimestampRange{StartTimestampMicros: w.first - w.first%milli}
	if w.last < math.MaxInt64-2*milli {
		r.EndTimestampMicros = w.last - w.last%milli + milli
	}
	return &bigtablepb.RowFilter{Filter: &bigtablepb.RowFilter_TimestampRangeFilter{TimestampRangeFilter: r}}
}

// divide cuts w into smaller windows at the given times, which lie in it. A time given twice gets a window to itself.
func (w window) divide(cuts []int64) (parts []window) {
	for i, cut := range cuts {
		switch {
		case cut > w.first:
			parts, w.first = append(parts, window{w.first, cut - 1}), cut
		case cut == w.first && cut < w.last && i > 0 && cuts[i-1] == cut:
			parts, w.first = append(parts, window{cut, cut}), cut+1
		}
	}
	return append(parts, w)
}
