package document

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"strings"
	"unicode/utf8"
)

// StringRule says what the strings of a JSON text may hold. Whatever passes is kept as AppendUnquote keeps it.
type StringRule uint8

const (
	// UnicodeStrings hold whole characters.
	UnicodeStrings StringRule = iota
	// JavaScriptStrings may also hold the escape of half a surrogate pair.
	JavaScriptStrings
	// ByteStrings may also hold bytes that are not UTF-8.
	ByteStrings
)

// AppendName consumes the name of a member and its colon, and appends the name's text.
func (s *JSONScanner) AppendName(dst []byte) ([]byte, error) {
	if s.Peek() != '"' {
		return dst, s.Unexpected("a key in double quotes")
	}
	dst, err := s.appendString(dst)
	if err == nil && !s.Take(':') {
		err = s.Unexpected("a colon")
	}
	return dst, err
}

// appendUsualName is a short cut for a name of under 16 ASCII characters with no escape, and a colon right after it.
// It appends the header of a field that has no type yet.
func (s *JSONScanner) appendUsualName(dst []byte) (out []byte, ok bool) {
	const size = 18
	if s.at+size > len(s.text) || len(dst)+size > cap(dst) {
		return dst, false
	}
	text, header := (*[size]byte)(s.text[s.at:s.at+size]), (*[size]byte)(dst[len(dst):len(dst)+size])
	first, second := binary.LittleEndian.Uint64(text[1:]), binary.LittleEndian.Uint64(text[9:])
	n := uint(bits.TrailingZeros64(stringStops(first)|first&highBits)) / 8
	if n == 8 {
		n += uint(bits.TrailingZeros64(stringStops(second)|second&highBits)) / 8
	}
	if n > 15 || text[0] != '"' || text[n+1] != '"' || text[n+2] != ':' {
		return dst, false
	}
	binary.LittleEndian.PutUint64(header[1:], first)
	binary.LittleEndian.PutUint64(header[9:], second)
	header[0], header[n+1] = 0, 0
	s.at += int(n) + 3
	return dst[:len(dst)+int(n)+2], true
}

// appendString consumes the string that comes next.
func (s *JSONScanner) appendString(dst []byte) ([]byte, error) {
	text, start := s.text, s.at+1
	end, ascii := plainRun(text, start)
	if end == len(text) || text[end] != '"' || !ascii && s.Strings != ByteStrings && !utf8.Valid(text[start:end]) {
		return s.appendEscaped(dst)
	}
	s.at = end + 1
	return append(dst, text[start:end]...), nil
}

// plainRun returns the index of the next quote, backslash or control character, and whether only ASCII comes before it.
func plainRun(text []byte, i int) (end int, ascii bool) {
	var seen uint64
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i : i+8])
		if stops := stringStops(word); stops != 0 {
			return i + bits.TrailingZeros64(stops)/8, (seen|word&(stops-1)&^stops)&highBits == 0
		}
		seen |= word
	}
	for ; i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\'; i++ {
		seen |= uint64(text[i])
	}
	return i, seen&highBits == 0
}

// stringStops sets the high bit of the first quote, backslash or control character in a word, and of no byte before it.
func stringStops(word uint64) uint64 {
	// Swapping one bit brings the quote next to the control characters.
	return (((word ^ 2*lowBits) - 0x21*lowBits) | ((word ^ '\\'*lowBits) - lowBits)) &^ word & highBits
}

func (s *JSONScanner) appendEscaped(dst []byte) (out []byte, err error) {
	quoted, escaped, err := s.quoted()
	if err != nil {
		return dst, err
	}
	if s.Strings != ByteStrings && !utf8.Valid(quoted) {
		return dst, JSONError{s.Offset(), errors.New("a string is not valid UTF-8, which JSON must be saved as")}
	}
	if out = AppendUnquote(dst, quoted); escaped && s.Strings == UnicodeStrings && !utf8.Valid(out[len(dst):]) {
		return dst, JSONError{s.Offset(), errors.New("a string holds half a surrogate pair")}
	}
	s.at += len(quoted)
	return out, nil
}

// quoted returns the string that comes next, with its quotes, and does not consume it.
func (s *JSONScanner) quoted() (quoted []byte, escaped bool, err error) {
	const longestEscape = len(`\u0000`)
	// saved is the most by which the escapes so far shrink.
	for i, saved := 1, 0; ; {
		i, _ = plainRun(s.text[s.at:], i)
		switch text := s.ahead(i + longestEscape); {
		case i-saved > MaxSize:
			return nil, false, ErrTooLarge
		case i == len(text) || text[i] < ' ':
			return nil, false, s.malformed(i, `a closing quote, since a line break or tab in a string is written \n or \t`)
		case text[i] == '"':
			return text[:i+1], saved > 0, nil
		case text[i] == '\\':
			size, valid := escapeSize(text[i:])
			if !valid {
				return nil, false, s.malformed(i+size, `an escape such as \n, \\ or \u00e9`)
			}
			i, saved = i+size, saved+size-1
		}
	}
}

// escapeSize returns the length of the escape that starts text, or of the part of it that is right.
func escapeSize(text []byte) (size int, valid bool) {
	if len(text) > 1 && text[1] == 'u' {
		size = 2
		for size < min(len(text), 6) && (text[size]-'0' <= 9 || text[size]|0x20-'a' < 6) {
			size++
		}
		return size, size == 6
	}
	if len(text) > 1 && strings.IndexByte(escapes, text[1]) >= 0 {
		return 2, true
	}
	return 1, false
}
