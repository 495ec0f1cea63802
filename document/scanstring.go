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
	dst, _, err := s.appendName(dst)
	return dst, err
}

func (s *JSONScanner) appendName(dst []byte) (out []byte, escaped bool, err error) {
	if !s.isAt('"') && s.Peek() != '"' {
		return dst, false, s.Unexpected("a key in double quotes")
	}
	if out, escaped, err = s.appendString(dst); err != nil {
		return dst, false, err
	}
	if !s.isAt(':') && s.Peek() != ':' {
		return dst, false, s.Unexpected("a colon")
	}
	s.at++
	return out, escaped, nil
}

// isAt saves the call of Peek where no white space comes first.
func (s *JSONScanner) isAt(c byte) bool { return s.at < len(s.text) && s.text[s.at] == c }

// appendString consumes the string that comes next. It copies a word at a time while it looks for the end, and
// leaves all that is unusual to appendEscaped.
func (s *JSONScanner) appendString(dst []byte) (out []byte, escaped bool, err error) {
	text, room := s.text[s.at+1:], dst[len(dst):cap(dst)]
	var seen uint64
	for i, last := 0, min(len(text), len(room))-8; i <= last; i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		binary.LittleEndian.PutUint64(room[i:], word)
		stops := stringStops(word)
		if stops == 0 {
			seen |= word
			continue
		}
		seen |= word & (stops ^ (stops - 1))
		i += bits.TrailingZeros64(stops) / 8
		if text[i] != '"' || seen&highBits != 0 && s.Strings != ByteStrings && !utf8.Valid(text[:i]) {
			break
		}
		s.at += i + 2
		return dst[:len(dst)+i], false, nil
	}
	return s.appendEscaped(dst)
}

// stringStops sets the high bit of the first quote, backslash or control character in a word, and of no byte before it.
func stringStops(word uint64) uint64 {
	// Swapping one bit brings the quote next to the control characters.
	return (((word ^ 2*lowBits) - 0x21*lowBits) | ((word ^ '\\'*lowBits) - lowBits)) &^ word & highBits
}

func (s *JSONScanner) appendEscaped(dst []byte) (out []byte, escaped bool, err error) {
	quoted, escaped, err := s.quoted()
	if err != nil {
		return dst, false, err
	}
	if s.Strings != ByteStrings && !utf8.Valid(quoted) {
		return dst, false, JSONError{s.Offset(), errors.New("a string is not valid UTF-8, which JSON must be saved as")}
	}
	if out = AppendUnquote(dst, quoted); escaped && s.Strings == UnicodeStrings && !utf8.Valid(out[len(dst):]) {
		return dst, false, JSONError{s.Offset(), errors.New("a string holds half a surrogate pair")}
	}
	s.at += len(quoted)
	return out, escaped, nil
}

// quoted returns the string that comes next, with its quotes, and does not consume it.
func (s *JSONScanner) quoted() (quoted []byte, escaped bool, err error) {
	const longestEscape = len(`\u0000`)
	// saved is the most by which the escapes so far shrink.
	for i, saved := 1, 0; ; {
		text := s.ahead(i + longestEscape)
		for i+8+longestEscape <= len(text) && stringStops(binary.LittleEndian.Uint64(text[i:])) == 0 {
			i += 8
		}
		for end := min(i+8, len(text)); i < end && text[i] >= ' ' && text[i] != '"' && text[i] != '\\'; {
			i++
		}
		switch text = s.ahead(i + longestEscape); {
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
