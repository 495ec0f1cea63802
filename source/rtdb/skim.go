package rtdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decant/decant/document"
)

const (
	skimBytes = 256 << 10
	// maxKeyBytes is well above Firebase's 768 bytes, written with escapes.
	maxKeyBytes = 64 << 10
)

// skimmer finds where the values of a JSON text begin and end, several times as fast as a tokenizer. It follows
// only strings and brackets: the values themselves are checked when they are read.
type skimmer struct {
	from io.Reader
	// rest is the unread part of buffer, and end the offset just past it.
	buffer, rest []byte
	end          int64
	err          error
	key          []byte
}

// syntaxError is a fault in a file's text.
type syntaxError struct {
	offset int64
	cause  error
}

func (e syntaxError) Error() string { return e.cause.Error() }

var errCutShort = errors.New("the JSON ends early")

func newSkimmer(from io.Reader) *skimmer {
	return &skimmer{from: from, buffer: make([]byte, skimBytes)}
}

func (s *skimmer) offset() int64 { return s.end - int64(len(s.rest)) }

// fill reports whether there is a byte to read.
func (s *skimmer) fill() bool {
	for len(s.rest) == 0 && s.err == nil {
		var n int
		n, s.err = s.from.Read(s.buffer)
		s.rest, s.end = s.buffer[:n], s.end+int64(n)
	}
	return len(s.rest) > 0
}

// unexpected describes what stands in the place of something else.
func (s *skimmer) unexpected(wanted string) error {
	switch {
	case s.fill():
		return syntaxError{s.offset(), fmt.Errorf("expected %s", wanted)}
	case errors.Is(s.err, io.EOF), errors.Is(s.err, io.ErrUnexpectedEOF):
		return syntaxError{s.offset(), errCutShort}
	}
	return s.err
}

// peek returns the next byte that is not white space, or zero at the end.
func (s *skimmer) peek() byte {
	for ; s.fill(); s.rest = s.rest[1:] {
		if c := s.rest[0]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *skimmer) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// finish checks that nothing follows the value.
func (s *skimmer) finish() error {
	if s.peek(); len(s.rest) > 0 || !errors.Is(s.err, io.EOF) {
		return s.unexpected("the end of the file, since an export is one JSON value")
	}
	return nil
}

// children calls visit, which must consume the value, for each member or item of the object or array that comes next.
// The key is valid until then.
func (s *skimmer) children(visit func(key []byte) error) error {
	opener := s.peek()
	s.take(opener)
	closer := closerOf(opener)
	if s.take(closer) {
		return nil
	}
	for index := 0; ; index++ {
		if err := s.readKey(opener, index); err != nil {
			return err
		}
		if err := visit(s.key); err != nil || s.take(closer) {
			return err
		}
		if !s.take(',') {
			return s.unexpected(fmt.Sprintf("a comma or %c", closer))
		}
	}
}

func closerOf(opener byte) byte {
	if opener == '[' {
		return ']'
	}
	return '}'
}

func (s *skimmer) readKey(opener byte, index int) error {
	if opener == '[' {
		s.key = strconv.AppendInt(s.key[:0], int64(index), 10)
		return nil
	}
	if !s.take('"') {
		return s.unexpected("a key in double quotes")
	}
	s.key = s.key[:0]
	for escaped := false; s.fill() && len(s.key) < maxKeyBytes && (escaped || s.rest[0] != '"'); s.rest = s.rest[1:] {
		s.key, escaped = append(s.key, s.rest[0]), !escaped && s.rest[0] == '\\'
	}
	if len(s.key) == maxKeyBytes {
		return s.unexpected("a key of under 64 KB")
	}
	if bytes.IndexByte(s.key, '\\') >= 0 {
		quoted := slices.Concat([]byte{'"'}, s.key, []byte{'"'})
		if !jsontext.Value(quoted).IsValid(lenient...) {
			return s.unexpected("a key with valid escapes")
		}
		s.key = document.AppendUnquote(s.key[:0], quoted)
	}
	if !s.take('"') || !s.take(':') {
		return s.unexpected("a colon")
	}
	return nil
}

// skip consumes one value.
func (s *skimmer) skip() error {
	if c := s.peek(); c == '{' || c == '[' || c == '"' {
		return s.skipEnclosed()
	}
	start := s.offset()
	for s.fill() && strings.IndexByte("+-.0123456789Eaeflnrstu", s.rest[0]) >= 0 {
		s.rest = s.rest[1:]
	}
	if s.offset() == start {
		return s.unexpected("a JSON value")
	}
	return nil
}

// significant marks the bytes that skipEnclosed acts on.
var significant = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true}

func (s *skimmer) skipEnclosed() error {
	depth, quoted := 0, false
	for i := 0; s.fill(); {
		text := s.rest
		for ; i < len(text); i++ {
			c := text[i]
			switch {
			case !significant[c]:
				continue
			case c == '\\':
				i++
			case c == '"':
				quoted = !quoted
			case quoted:
			case c == '{' || c == '[':
				depth++
			default:
				depth--
			}
			if depth == 0 && !quoted {
				s.rest = text[i+1:]
				return nil
			}
		}
		s.rest, i = nil, i-len(text) // an escape may straddle two buffers
	}
	return s.unexpected("")
}
