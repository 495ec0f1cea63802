package rtdb

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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
		return e.locate(s.explain(err))
	}
	return nil
}

// stretch reads the children between two places.
type stretch struct {
	*batcher
	at            place
	end, reported int64
	// shift turns the decoder's offsets into the file's.
	shift int64
}

func (s *stretch) stamp(batch source.Batch) source.Batch {
	batch.Cursor, _ = json.Marshal(s.at)
	batch.Progress, s.reported = s.at.Offset-s.reported, s.at.Offset
	return batch
}

func (s *stretch) read(file io.Reader, found extent, name string) error {
	text := io.LimitReader(file, s.end-s.at.Offset)
	if found.scalar {
		s.reader.Reset(text, lenient...)
		s.shift, s.at.Offset = s.at.Offset, s.end
		if err := s.add([]byte(name)); err != nil {
			return err
		}
		return s.flush()
	}
	if err := s.enter(text, found.opener); err != nil {
		return err
	}
	for key := []byte{}; s.at.Offset < s.end; {
		var err error
		if key, err = readKey(s.reader.Decoder, jsontext.Kind(found.opener), s.at.Index, key[:0]); err != nil {
			return err
		}
		if err := s.child(key); err != nil {
			return err
		}
	}
	return s.flush()
}

// enter makes the text a JSON value of its own. Past the first child it starts with a comma, so a null goes before it.
func (s *stretch) enter(text io.Reader, opener byte) error {
	prefix := string(opener)
	if s.at.Index > 0 {
		prefix += map[byte]string{'{': `"":null`, '[': "null"}[opener]
	}
	s.reader.Reset(io.MultiReader(strings.NewReader(prefix), text, strings.NewReader(string(closerOf(opener)))), lenient...)
	s.shift = s.at.Offset - int64(len(prefix))
	for s.reader.InputOffset() < int64(len(prefix)) {
		if _, err := s.reader.ReadToken(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stretch) child(key []byte) (err error) {
	if isChild(key, s.reader.PeekKind()) {
		err = s.add(key)
	} else {
		err = s.reader.SkipValue()
	}
	if err != nil {
		return err
	}
	s.at = place{s.reader.InputOffset() + s.shift, s.at.Index + 1}
	return s.flushIfFull()
}

// explain places a decoder's error in the file, and drops the keys that it quotes.
func (s *stretch) explain(err error) error {
	if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return syntaxError{fault.ByteOffset + s.shift, fault.Err}
	}
	return err
}
