package dump

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

const (
	// blockSize is the memory that documents are read into together.
	blockSize = 256 << 10
	// maxBatchDocuments bounds a batch of empty documents, or of rejects.
	maxBatchDocuments = 1 << 17
)

// reader gives the documents of one collection.
type reader interface {
	// next reads a document into the spare capacity of dst, which is empty, or into new memory. It returns io.EOF
	// at the end, and a rejection for a document that it has stepped over.
	next(dst []byte) (document.Document, error)
	// place says where the last document ended.
	place() place
	// size is the offset that the reader will reach, or zero if that is unknown.
	size() int64
	close()
}

// place is a cursor.
type place struct {
	// Offset counts the collection's bytes, once unpacked and decoded.
	Offset  int64 `json:"offset"`
	InArray bool  `json:"inArray,omitempty"`
	// Taken counts the measurements already read of the bucket at Offset.
	Taken int `json:"taken,omitempty"`
}

// rejection is the error for a document that is sound enough to go on after.
type rejection struct{ source.Reject }

func (r rejection) Error() string { return r.Cause }

// reject names a document by the _id among as much of it as was read, or else by its offset.
func reject(start document.Document, offset int64, cause error) rejection {
	id := start.Field(document.IDField)
	if id.Type == document.Absent || errors.Is(document.New(document.Field{Value: id}).Validate(), document.ErrTooDeep) {
		id = document.NewString(fmt.Sprintf("(the document at byte %d)", offset))
	}
	return rejection{source.Reject{Key: document.NewKey(id), Cause: fmt.Sprintf("%v (at byte %d of the file)", cause, offset)}}
}

// flaw is what is wrong with a file, and where.
type flaw struct {
	offset int64
	cause  error
}

func (f flaw) Error() string { return fmt.Sprintf("byte %d: %v", f.offset, f.cause) }
func (f flaw) Unwrap() error { return f.cause }

var errCut = errors.New("the file ends inside a document")

// cutOr gives a plain name to an end that came too soon.
func cutOr(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return err
}

func damaged(path string, err error) error {
	return fmt.Errorf("read %q: %w; mend the file, or export it again", path, err)
}

// batches gathers what a reader gives.
type batches struct {
	collection
	reader reader
	free   []byte
	ended  bool
}

func (s *Source) batches(ctx context.Context, selection source.Selection, cursor []byte) (*batches, error) {
	c, err := s.find(ctx, selection)
	if err != nil {
		return nil, err
	}
	var at place
	if cursor != nil && json.Unmarshal(cursor, &at) != nil {
		return nil, source.ErrCursorLost
	}
	r, err := c.open(at)
	if err != nil {
		return nil, unavailable(err)
	}
	return &batches{collection: c, reader: r}, nil
}

func (b *batches) close() { b.reader.close() }

// next reads until the batch has so many bytes or documents, or the collection ends.
func (b *batches) next(ctx context.Context, bytes, count int) (batch source.Batch, err error) {
	if err := ctx.Err(); err != nil {
		return batch, err
	}
	start := b.reader.place().Offset
	for size := 0; !b.ended && size < max(bytes, 1) && len(batch.Documents)+len(batch.Rejects) < count; {
		d, err := b.read()
		if err == nil {
			batch.Documents, size = append(batch.Documents, d), size+len(d)
		} else if r, ok := errors.AsType[rejection](err); ok {
			batch.Rejects, size = append(batch.Rejects, r.Reject), size+len(r.Key)+len(r.Cause)
		} else if b.ended = errors.Is(err, io.EOF); !b.ended {
			return source.Batch{}, cmp.Or(b.unchanged(), damaged(b.path, err))
		}
	}
	if err := b.unchanged(); err != nil {
		return source.Batch{}, err
	}
	at := b.reader.place()
	batch.Progress = at.Offset - start
	batch.Cursor, err = json.Marshal(at)
	return batch, err
}

func (b *batches) read() (document.Document, error) {
	d, err := b.reader.next(b.free)
	if err != nil {
		return nil, err
	}
	if b.free = d[len(d):]; cap(b.free) < len(d) && len(d) < blockSize/4 {
		b.free = make([]byte, 0, blockSize)
	}
	return slices.Clip(d), nil
}
