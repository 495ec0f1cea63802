package dump

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/textfile"
)

// maxToken bounds the memory for one string, which the tokenizer holds whole.
const maxToken = 4 * document.MaxSize

var (
	errNotObject = errors.New("a document must be a JSON object")
	errLongToken = fmt.Errorf("one value takes more than %d MB", maxToken>>20)
)

// jsonReader reads objects that follow one another, and the objects of arrays that do.
type jsonReader struct {
	values  *document.JSONReader
	content io.Reader
	// base is the offset at which the tokenizer's input begins, and taken is how much it has read.
	base, taken int64
}

func newJSONReader(content io.Reader, at place) *jsonReader {
	const opening = "[0" // puts the tokenizer after an item of an array
	r := &jsonReader{content: content, base: at.Offset}
	r.values = document.NewJSONReader(r)
	if at.InArray {
		r.content, r.base = io.MultiReader(strings.NewReader(opening+" "), content), at.Offset-int64(len(opening)+1)
		_, _ = r.values.ReadToken()
		_, _ = r.values.ReadToken()
	}
	return r
}

// Read feeds the tokenizer.
func (r *jsonReader) Read(p []byte) (int, error) {
	if r.taken-r.values.InputOffset() > maxToken {
		return 0, errLongToken
	}
	n, err := r.content.Read(p)
	r.taken += int64(n)
	return n, err
}

func (r *jsonReader) place() place {
	return place{Offset: r.base + r.values.InputOffset(), InArray: r.values.StackDepth() > 0}
}

func (r *jsonReader) next(dst []byte) (document.Document, error) {
	for kind := r.values.PeekKind(); kind == ']' || kind == '[' && r.values.StackDepth() == 0; kind = r.values.PeekKind() {
		if _, err := r.values.ReadToken(); err != nil {
			return nil, r.flaw(err)
		}
	}
	start, depth := r.place().Offset, r.values.StackDepth()
	d, t, err := r.values.Append(dst)
	switch {
	case err == nil && t == document.Object:
		return d, nil
	case err == nil:
		return nil, r.flaw(errNotObject)
	case err == io.EOF: //nolint:errorlint // only this one is a clean end
		return nil, err
	case !errors.Is(err, document.ErrTooLarge) && !errors.Is(err, document.ErrTooDeep):
		return nil, r.flaw(err)
	}
	for r.values.StackDepth() > depth {
		if _, err := r.values.ReadToken(); err != nil {
			return nil, r.flaw(err)
		}
	}
	return nil, reject(append(d, 0), start, err)
}

// flaw leaves out the path that the tokenizer reports, since names can be data.
func (r *jsonReader) flaw(err error) flaw {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return flaw{r.base + syntax.ByteOffset, r.cause(syntax)}
	}
	return flaw{r.place().Offset, cutOr(err)}
}

// habits are what other tools and people write as if it were JSON.
var habits = []struct {
	start *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^\+?(NaN|Infinity)`), `JSON has no NaN or Infinity, which Extended JSON writes as {"$numberDouble": "NaN"}`},
	{regexp.MustCompile(`^[A-Z]\w+\(`), `JSON has none of the shell's calls, such as ObjectId(...), which Extended JSON writes as {"$oid": ...}`},
	{regexp.MustCompile(`^(//|/\*|#)`), "JSON has no comments"},
	{regexp.MustCompile(`^,\s*[]}]`), "JSON allows no comma after the last item"},
}

func (r *jsonReader) cause(syntax *jsontext.SyntacticError) error {
	unread := r.values.UnreadBuffer()
	rest := unread[min(max(syntax.ByteOffset-r.values.InputOffset(), 0), int64(len(unread))):]
	for _, habit := range habits {
		if habit.start.Match(rest) {
			return errors.New(habit.cause)
		}
	}
	return cutOr(syntax.Err)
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
