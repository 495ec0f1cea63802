package dump

import (
	"errors"
	"fmt"
	"io"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/textfile"
)

var errNotObject = errors.New("a document must be a JSON object")

// jsonReader reads objects that follow one another, and the objects of arrays that do.
type jsonReader struct {
	values document.JSONReader
	// inArray says that the last thing read was an item of an array.
	inArray bool
}

func newJSONReader(content io.Reader, at place) *jsonReader {
	r := &jsonReader{inArray: at.InArray}
	r.values.Strings = document.JavaScriptStrings
	r.values.Reset(content, at.Offset)
	return r
}

func (r *jsonReader) place() place { return place{Offset: r.values.Offset(), InArray: r.inArray} }

// advance moves to the next document, or returns io.EOF.
func (r *jsonReader) advance() (err error) {
	if r.inArray {
		if r.inArray, err = r.values.More(']'); err != nil {
			return r.flaw(err)
		}
	}
	for !r.inArray && r.values.Take('[') {
		r.inArray = !r.values.Take(']')
	}
	if !r.inArray && r.values.Ended() {
		return io.EOF
	}
	return nil
}

func (r *jsonReader) next(dst []byte) (document.Document, error) {
	if err := r.advance(); err != nil {
		return nil, err
	}
	start := r.values.Offset()
	d, t, err := r.values.Append(dst)
	switch {
	case err == nil && t == document.Object:
		return d, nil
	case err == nil:
		return nil, flaw{start, errNotObject}
	case errors.Is(err, document.ErrTooLarge), errors.Is(err, document.ErrTooDeep):
		return nil, reject(append(d, 0), start, err)
	}
	return nil, r.flaw(err)
}

func (r *jsonReader) flaw(err error) flaw {
	if syntax, ok := errors.AsType[document.JSONError](err); ok {
		return flaw{syntax.Offset, syntax.Cause}
	}
	return flaw{r.values.Offset(), err}
}

// jsonFile is a jsonReader that tells flaws by line.
type jsonFile struct {
	*jsonReader
	path  string
	file  *textfile.File
	total int64
}

func openJSON(path string, at place) (reader, error) {
	f, total, err := openAt(textfile.Open, path, at)
	if err != nil {
		return nil, err
	}
	return jsonFile{newJSONReader(f, at), path, f, total}, nil
}

func (f jsonFile) size() int64 { return f.total }
func (f jsonFile) close()      { f.file.Close() }

func (f jsonFile) next(dst []byte) (document.Document, error) {
	d, err := f.jsonReader.next(dst)
	if found, ok := errors.AsType[flaw](err); ok {
		err = fmt.Errorf("line %d, %w", textfile.Line(f.path, found.offset), found)
	}
	return d, err
}
