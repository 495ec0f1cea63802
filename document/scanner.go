package document

import (
	"errors"
	"fmt"
	"io"
	"regexp"
)

// windowSize is how much of a stream is held, unless one string or number needs more.
const windowSize = 128 << 10

// JSONError is a fault in a JSON text. It quotes none of the text.
type JSONError struct {
	// Offset is where the fault lies.
	Offset int64
	Cause  error
}

func (e JSONError) Error() string { return e.Cause.Error() }
func (e JSONError) Unwrap() error { return e.Cause }

var errCutShort = errors.New("the JSON ends early")

// JSONScanner steps through JSON text. It keeps no account of where in the structure it is, so it can start anywhere.
type JSONScanner struct {
	// Strings says what a string may hold.
	Strings StringRule

	from io.Reader
	// err is what ended the stream.
	err error
	// text lies in buffer, if there is a stream. It starts at the offset base, and is read up to at.
	text, buffer []byte
	base         int64
	at           int
}

// Reset starts on a stream, whose first byte has the given offset.
func (s *JSONScanner) Reset(from io.Reader, offset int64) {
	s.from, s.err, s.text, s.base, s.at = from, nil, nil, offset, 0
}

func (s *JSONScanner) resetText(text []byte) {
	s.from, s.err, s.text, s.base, s.at = nil, io.EOF, text, 0, 0
}

// Offset returns the position of the first byte that has not been consumed.
func (s *JSONScanner) Offset() int64 { return s.base + int64(s.at) }

// fill reports whether it could add to the unread text. It adds much to a long token, which may be scanned anew.
func (s *JSONScanner) fill() bool {
	if s.err != nil {
		return false
	}
	unread := s.text[s.at:]
	wanted := len(unread) + min(max(len(unread), 1), MaxSize/4)
	if size := max(windowSize, wanted); len(s.buffer) < size || len(s.buffer) > 16*size {
		s.buffer = make([]byte, size)
	}
	size := copy(s.buffer, unread)
	for size < wanted && s.err == nil {
		var n int
		n, s.err = s.from.Read(s.buffer[size:])
		size += n
	}
	s.text, s.base, s.at = s.buffer[:size], s.Offset(), 0
	return size > len(unread)
}

// ahead returns the unread text, with at least n bytes if there are so many.
func (s *JSONScanner) ahead(n int) []byte {
	for len(s.text)-s.at < n {
		if !s.fill() {
			break
		}
	}
	return s.text[s.at:]
}

// Peek consumes white space and returns the next byte, or zero at the end.
func (s *JSONScanner) Peek() byte {
	for {
		text := s.text
		for i := s.at; i < len(text); i++ {
			if c := text[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
				s.at = i
				return c
			}
		}
		if s.at = len(text); !s.fill() {
			return 0
		}
	}
}

// Take consumes the next byte after white space, if it is c.
func (s *JSONScanner) Take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *JSONScanner) takeWord(word string) bool {
	if text := s.ahead(len(word)); len(text) < len(word) || string(text[:len(word)]) != word {
		return false
	}
	s.at += len(word)
	return true
}

// Ended reports whether only white space is left, and the stream ended well.
func (s *JSONScanner) Ended() bool {
	s.Peek()
	return s.at == len(s.text) && errors.Is(s.err, io.EOF)
}

// More consumes what follows an item: a comma, or the bracket that closes its object or array.
func (s *JSONScanner) More(closer byte) (bool, error) {
	switch c := s.Peek(); c {
	case closer:
		s.at++
		return false, nil
	case ',':
		comma := s.Offset()
		if s.at++; s.Peek() == closer {
			return false, JSONError{comma, errors.New("JSON allows no comma after the last item")}
		}
		return true, nil
	}
	return false, s.Unexpected(fmt.Sprintf("a comma or %c", closer))
}

// habits are what other tools and people write as if it were JSON.
var habits = []struct {
	start *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^[+-]?(NaN|Infinity)`), `JSON has no NaN or Infinity, which Extended JSON writes as {"$numberDouble": "NaN"}`},
	{regexp.MustCompile(`^[A-Z]\w+\(`), `JSON has none of the shell's calls, such as ObjectId(...), which Extended JSON writes as {"$oid": ...}`},
	{regexp.MustCompile(`^(//|/\*|#)`), "JSON has no comments"},
}

// Unexpected returns the error for what stands in the place of something else: a JSONError, or the stream's own.
func (s *JSONScanner) Unexpected(wanted string) error { return s.malformed(0, wanted) }

// malformed is Unexpected for a token that begins well, with so many bytes.
func (s *JSONScanner) malformed(size int, wanted string) error {
	const longestHabit = 32
	text := s.ahead(size + longestHabit)
	if len(text) <= size {
		return s.cutShort()
	}
	for _, habit := range habits {
		if habit.start.Match(text[:min(len(text), longestHabit)]) {
			return JSONError{s.Offset(), errors.New(habit.cause)}
		}
	}
	return JSONError{s.Offset() + int64(size), errors.New("expected " + wanted)}
}

func (s *JSONScanner) cutShort() error {
	if errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
		return JSONError{s.base + int64(len(s.text)), errCutShort}
	}
	return s.err
}
