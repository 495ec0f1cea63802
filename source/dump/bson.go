package dump

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/textfile"
)

const (
	lengthSize = 4
	emptySize  = 5
	// keptSize is how much of an oversized document is read in search of its _id.
	keptSize = 64 << 10
)

var errNoDocument = errors.New("no BSON document starts here")

// bsonReader reads documents that follow one another.
type bsonReader struct {
	content io.Reader
	offset  int64
	total   int64
	// locate turns an offset in the content into one in the file.
	locate func(int64) int64
	// file is nil if others share it.
	file io.Closer
}

func openBSON(path string, at place) (reader, error) {
	f, total, err := openAt(textfile.OpenBinary, path, at)
	if err != nil {
		return nil, err
	}
	return &bsonReader{content: f, offset: at.Offset, total: total, locate: func(n int64) int64 { return n }, file: f}, nil
}

// openAt opens a file at a place, and returns the size of its content if that is known.
func openAt(open func(string) (*textfile.File, error), path string, at place) (f *textfile.File, size int64, err error) {
	if f, err = open(path); err != nil {
		return nil, 0, err
	}
	if err := f.SkipTo(at.Offset); err != nil {
		f.Close()
		return nil, 0, damaged(path, cutOr(err))
	}
	if info, err := f.Stat(); err == nil && f.Seekable() {
		size = info.Size()
	}
	return f, size, nil
}

func (r *bsonReader) place() place { return place{Offset: r.offset} }
func (r *bsonReader) size() int64  { return r.total }

func (r *bsonReader) close() {
	if r.file != nil {
		r.file.Close()
	}
}

func (r *bsonReader) next(dst []byte) (document.Document, error) {
	start := r.offset
	d, size, err := readFrame(r.content, dst)
	if err == io.EOF { //nolint:errorlint // only this one is a clean end
		return nil, err
	}
	if err == nil {
		r.offset += size
		err = d.ValidateStructure() // a string that is not UTF-8 passes, as it does a server
	}
	switch {
	case err == nil:
		return d, nil
	case size > document.MaxSize && len(d) > 0:
		return nil, reject(d, r.locate(start), document.ErrTooLarge)
	case errors.Is(err, document.ErrTooDeep):
		return nil, reject(d, r.locate(start), fmt.Errorf("%w; mend the document where it came from", err))
	}
	return nil, flaw{r.locate(start), err}
}

// readFrame reads one document, unchecked, and returns it with the size that it states, even if that is an error.
// Of one larger than document.MaxSize, it returns only the start.
func readFrame(r io.Reader, dst []byte) (document.Document, int64, error) {
	dst = slices.Grow(dst, lengthSize)[:lengthSize]
	if n, err := io.ReadFull(r, dst); err != nil {
		if n == 0 && err == io.EOF {
			return nil, 0, err
		}
		return nil, 0, cutOr(err)
	}
	size := int64(int32(binary.LittleEndian.Uint32(dst)))
	if size < emptySize {
		return nil, size, errNoDocument
	}
	kept := size
	if size > document.MaxSize {
		kept = keptSize
	}
	dst = slices.Grow(dst, int(kept)-lengthSize)[:kept]
	_, err := io.ReadFull(r, dst[lengthSize:])
	if err == nil && kept < size {
		_, err = io.CopyN(io.Discard, r, size-kept)
	}
	if err != nil {
		return nil, size, cutOr(err)
	}
	return dst, size, nil
}
