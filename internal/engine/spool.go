package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

const (
	partitions = 256
	// spoolMemory is what a spool holds before it moves to a temporary file.
	spoolMemory = 4 << 20
)

// spool gathers any number of records in bounded memory, and gives them back partition by partition.
// It is not safe for concurrent use.
type spool struct {
	buffers [partitions][]byte
	held    int

	file    *os.File
	size    int64
	extents [partitions][]extent
}

type extent struct{ offset, length int64 }

// partitionOf spreads hashes evenly.
func partitionOf(hash uint64) int { return int(hash >> 56) }

func (s *spool) add(partition int, record []byte) error {
	s.buffers[partition] = appendRecord(s.buffers[partition], record)
	if s.held += len(record) + 1; s.held < spoolMemory {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("write a temporary file (TMPDIR chooses its folder): %w", err)
	}
	return nil
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "decant-keys-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where an open file can be removed, a kill leaves nothing behind
	}
	for p, buffer := range s.buffers {
		if len(buffer) == 0 {
			continue
		}
		if _, err := s.file.Write(buffer); err != nil {
			return err
		}
		s.extents[p] = append(s.extents[p], extent{s.size, int64(len(buffer))})
		s.size += int64(len(buffer))
		s.buffers[p] = nil
	}
	s.held = 0
	return nil
}

// read visits the records of a partition in the order of their adding. They stay valid.
func (s *spool) read(partition int, visit func(record []byte) error) error {
	for _, e := range s.extents[partition] {
		block := make([]byte, e.length)
		if _, err := s.file.ReadAt(block, e.offset); err != nil {
			return fmt.Errorf("read a temporary file: %w", err)
		}
		if err := eachRecord(block, visit); err != nil {
			return err
		}
	}
	return eachRecord(s.buffers[partition], visit)
}

// readAll visits the records of every partition.
func (s *spool) readAll(visit func(record []byte) error) error {
	for p := range partitions {
		if err := s.read(p, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
		_ = os.Remove(s.file.Name())
	}
}

func appendRecord(block, record []byte) []byte {
	return append(binary.AppendUvarint(block, uint64(len(record))), record...)
}

// eachRecord visits what appendRecord put in a block.
func eachRecord(block []byte, visit func(record []byte) error) error {
	for len(block) > 0 {
		length, n := binary.Uvarint(block)
		if n <= 0 || length > uint64(len(block)-n) {
			return errors.New("a list of keys is damaged")
		}
		end := n + int(length)
		if err := visit(block[n:end:end]); err != nil {
			return err
		}
		block = block[end:]
	}
	return nil
}
