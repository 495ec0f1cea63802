package document

import (
	"encoding/binary"
	"strings"
)

// Skip consumes one value, several times as fast as reading it. It follows only strings and brackets, and checks
// nothing else.
func (s *JSONScanner) Skip() error { return s.skip(0) }

// skip consumes the rest of so many objects and arrays or, if none is open, one value.
func (s *JSONScanner) skip(open int) error {
	if c := s.Peek(); open == 0 && c != '{' && c != '[' && c != '"' {
		return s.skipScalar()
	}
	for n := (nesting{depth: open}); ; {
		size, closed := n.follow(s.text[s.at:])
		if s.at += size; closed {
			return nil
		}
		if !s.fill() {
			return s.cutShort()
		}
	}
}

func (s *JSONScanner) skipScalar() error {
	start := s.Offset()
	for len(s.ahead(1)) > 0 && strings.IndexByte("+-.0123456789Eaeflnrstu", s.text[s.at]) >= 0 {
		s.at++
	}
	if s.Offset() == start {
		return s.Unexpected("a JSON value")
	}
	return nil
}

// nesting is how deep in brackets a place lies, and whether in a string or right after a backslash.
type nesting struct {
	depth           int
	quoted, escaped bool
}

// follow returns how much of text it takes to close everything, or all of it.
func (n *nesting) follow(text []byte) (size int, closed bool) {
	for i := 0; i < len(text); {
		if n.depth > 0 && !n.escaped {
			i += n.followWords(text[i:])
		}
		for end := min(i+8, len(text)); i < end; i++ {
			if n.step(text[i]); n.depth == 0 && !n.quoted {
				return i + 1, true
			}
		}
	}
	return len(text), false
}

func (n *nesting) step(c byte) {
	switch {
	case n.escaped || c == '\\':
		n.escaped = !n.escaped
	case c == '"':
		n.quoted = !n.quoted
	case n.quoted:
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}

// followWords takes eight bytes at a time, with no branch on what they are. It stops before a word that holds
// a backslash or a bar, or may close everything. Its masks mark a byte by the lowest bit.
func (n *nesting) followWords(text []byte) (size int) {
	depth, quoted := uint64(n.depth), uint64(0)
	if n.quoted {
		quoted = 1
	}
	for ; size+8 <= len(text); size += 8 {
		word := binary.LittleEndian.Uint64(text[size : size+8])
		// Without the bit 0x20, { | } are [ \ ]. The brackets are odd, and only an opening one has the bit 2.
		marks := between(word&^(0x20*lowBits), '[', ']')
		// Multiplying by lowBits gives each byte the sum of those up to it.
		inside := (between(word, '"', '"') + quoted) * lowBits
		brackets := marks &^ inside
		opened, closed := brackets&(word>>1)*lowBits>>56, brackets&^(word>>1)*lowBits>>56
		if marks&^word != 0 || closed >= depth {
			break
		}
		depth, quoted = depth+opened-closed, inside>>56&1
	}
	n.depth, n.quoted = int(depth), quoted == 1
	return size
}

// between marks the bytes of a word that lie in a range of ASCII.
func between(word, first, last uint64) uint64 {
	ascii := word &^ highBits
	return (ascii + (0x80-first)*lowBits) &^ ((ascii + (0x7F-last)*lowBits) | word) >> 7 & lowBits
}
