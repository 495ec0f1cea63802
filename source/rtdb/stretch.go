package rtdb

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

const (
	// minChunkCuts keeps the chunks of a file large enough for several batches each.
	minChunkCuts     = 8
	sampleBatchBytes = 16 << 10
)

var errEnough = errors.New("the sample is complete")

// Split implements source.Splitter. A gzipped file has one chunk, since it can only be read from its start.
func (e *Export) Split(_ context.Context, selection source.Selection, readers int) ([]source.Chunk, error) {
	found, seekable, err := e.extent(selection)
	if err != nil || !seekable || readers < 2 {
		return []source.Chunk{nil}, err
	}
	var chunks []source.Chunk
	last := len(found.cuts) - 1
	step := max(last/(readers*chunksPerReader)+1, minChunkCuts)
	for i := 0; i < last; i += step {
		chunk, _ := json.Marshal([2]place{found.cuts[i], found.cuts[min(i+step, last)]})
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

// Sample implements source.Sampler. Its unit of size is the byte.
func (e *Export) Sample(ctx context.Context, selection source.Selection, limit int, visit func(document.Document)) (source.Sample, error) {
	const spread = 4
	chunks, err := e.Split(ctx, selection, spread)
	if err != nil {
		return source.Sample{}, err
	}
	for _, chunk := range chunks {
		wanted := limit/len(chunks) + 1
		err := e.Scan(ctx, source.Scan{Selection: selection, Chunk: chunk, BatchBytes: sampleBatchBytes}, func(b source.Batch) error {
			for _, d := range b.Documents[:min(wanted, len(b.Documents))] {
				visit(d)
			}
			if wanted -= len(b.Documents); wanted <= 0 {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return source.Sample{}, err
		}
	}
	found, _, err := e.extent(selection)
	if err != nil {
		return source.Sample{}, err
	}
	return source.Sample{Size: found.whole()[1].Offset - found.whole()[0].Offset}, nil
}

// Scan implements source.Source. A cursor is the place after the last child read.
func (e *Export) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	found, _, err := e.extent(scan.Selection)
	if err != nil {
		return err
	}
	bounds := found.whole()
	if scan.Chunk != nil && json.Unmarshal(scan.Chunk, &bounds) != nil || scan.Cursor != nil && json.Unmarshal(scan.Cursor, &bounds[0]) != nil {
		return source.ErrCursorLost
	}
	if bounds[0].Offset >= bounds[1].Offset {
		return ctx.Err()
	}
	file, err := e.openAt(bounds[0].Offset, scan.Collection.Version)
	if err != nil {
		return err
	}
	defer e.release(file, scan.Collection.Version)
	s := stretch{at: bounds[0], end: bounds[1].Offset, reported: bounds[0].Offset}
	s.batcher = newBatcher(ctx, scan.BatchBytes, func(batch source.Batch) error { return visit(s.stamp(batch)) })
	switch err := s.read(file, found, scan.Collection.Name); {
	case s.failed:
		return err
	case versionOf(file) != scan.Collection.Version:
		return e.errReplaced()
	case err != nil:
		return e.locate(err)
	}
	return nil
}

// stretch reads the children between two places.
type stretch struct {
	*batcher
	at            place
	end, reported int64
	key           []byte
}

func (s *stretch) stamp(batch source.Batch) source.Batch {
	batch.Cursor, _ = json.Marshal(s.at)
	batch.Progress, s.reported = s.at.Offset-s.reported, s.at.Offset
	return batch
}

func (s *stretch) read(file io.Reader, found extent, name string) error {
	s.reader.Reset(io.LimitReader(file, s.end-s.at.Offset), s.at.Offset)
	if found.scalar {
		s.at.Offset = s.end
		if err := s.add([]byte(name)); err != nil {
			return err
		}
	}
	for s.at.Offset < s.end {
		if err := s.child(found.opener); err != nil {
			return err
		}
	}
	return s.flush()
}

func (s *stretch) child(opener byte) (err error) {
	if s.at.Index > 0 && !s.reader.Take(',') {
		return s.reader.Unexpected("a comma")
	}
	if s.key, err = appendKey(s.key[:0], &s.reader.JSONScanner, opener, s.at.Index); err != nil {
		return err
	}
	if isChild(s.key, s.reader.Peek()) {
		err = s.add(s.key)
	} else {
		_, _, err = s.reader.Append(s.raw[:0])
	}
	if err != nil {
		return err
	}
	s.at = place{s.reader.Offset(), s.at.Index + 1}
	return s.flushIfFull()
}

// add reads the next value as the child with this key.
func (s *stretch) add(key []byte) error {
	raw, kind, err := s.reader.Append(s.raw[:0])
	return s.addValue(key, document.Value{Type: kind, Data: raw}, err)
}
