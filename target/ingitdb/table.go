package ingitdb

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	slotSize, bucketSize = 12, 512
	// heldBits gives the buckets in memory, which fill at about 80,000 names.
	heldBits = 12
	// growthBits gives the size of each level over the one before.
	growthBits = 2
)

// table maps hashes to numbers in a fixed amount of memory. The zero value is empty, and an absent hash has zero.
//
// The high bits of a hash choose a bucket. If that is full they choose one in the next, larger level, so nothing is ever
// moved. The first level is in memory, and the others lie one after another in a sparse temporary file.
type table struct {
	held map[uint64]*bucket
	file *os.File
	// recent has the last bucket read from each level of the file.
	recent []*bucket
	// err is the first failure. Answers after it mean nothing.
	err error
}

// bucket holds slots of a hash and its number, and then zeros.
type bucket struct {
	// offset is negative in memory.
	offset int64
	data   [bucketSize]byte
}

func (t *table) get(hash uint64) int32 {
	b, at := t.slot(hash | 1)
	return int32(binary.LittleEndian.Uint32(b.data[at+8:]))
}

func (t *table) set(hash uint64, n int32) {
	b, at := t.slot(hash | 1)
	binary.LittleEndian.PutUint64(b.data[at:], hash|1)
	binary.LittleEndian.PutUint32(b.data[at+8:], uint32(n))
	if b.offset >= 0 && t.err == nil {
		_, err := t.file.WriteAt(b.data[at:at+slotSize], b.offset+int64(at))
		t.fail(err)
	}
}

// slot returns the place that a hash has, or would take. The hash must not be zero.
func (t *table) slot(hash uint64) (*bucket, int) {
	for level := 0; ; level++ {
		b := t.bucket(level, hash)
		for at := 0; at+slotSize <= bucketSize; at += slotSize {
			if stored := binary.LittleEndian.Uint64(b.data[at:]); stored == hash || stored == 0 {
				return b, at
			}
		}
	}
}

func (t *table) bucket(level int, hash uint64) *bucket {
	bits := heldBits + level*growthBits
	index := hash >> (64 - bits)
	if level > 0 {
		before := (1<<bits - 1<<(heldBits+growthBits)) / (1<<growthBits - 1)
		return t.read(level-1, (int64(before)+int64(index))*bucketSize)
	}
	if t.held == nil {
		t.held = map[uint64]*bucket{}
	}
	if t.held[index] == nil {
		t.held[index] = &bucket{offset: -1}
	}
	return t.held[index]
}

func (t *table) read(level int, offset int64) *bucket {
	if level == len(t.recent) {
		t.recent = append(t.recent, &bucket{offset: -1})
	}
	b := t.recent[level]
	if b.offset == offset {
		return b
	}
	if *b = (bucket{offset: offset}); t.open() {
		if _, err := t.file.ReadAt(b.data[:], offset); !errors.Is(err, io.EOF) {
			t.fail(err)
		}
	}
	return b
}

func (t *table) open() bool {
	if t.file == nil && t.err == nil {
		var err error
		if t.file, err = os.CreateTemp("", "decant-names-"); err == nil {
			_ = os.Remove(t.file.Name()) // where an open file can be removed, a kill leaves nothing behind
		}
		t.fail(err)
	}
	return t.err == nil
}

func (t *table) fail(err error) {
	if err != nil {
		t.err = cmp.Or(t.err, fmt.Errorf("keep the names of the files: %w; make room in the temporary folder, or name another in TMPDIR", err))
	}
}

// clear empties the table, and gives up its file.
func (t *table) clear() {
	if t.file != nil {
		_, _ = t.file.Close(), os.Remove(t.file.Name()) // it holds nothing that is still needed
	}
	*t = table{}
}
