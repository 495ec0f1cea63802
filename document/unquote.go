package document

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The letters that may follow a backslash, and what they stand for.
const (
	escapes = `"\/bfnrt`
	escaped = "\"\\/\b\f\n\r\t"
)

// AppendUnquote appends the text of a JSON string that a decoder has checked. It alters nothing: invalid bytes
// stay, and half a surrogate pair, which JavaScript allows, is written as UTF-8 would write its number.
func AppendUnquote(dst, quoted []byte) []byte {
	for rest := quoted[1 : len(quoted)-1]; ; {
		plain, escape, found := bytes.Cut(rest, []byte{'\\'})
		if dst = append(dst, plain...); !found {
			return dst
		}
		if escape[0] == 'u' {
			dst, rest = appendCodePoint(dst, escape[1:])
		} else {
			dst, rest = append(dst, escaped[strings.IndexByte(escapes, escape[0])]), escape[1:]
		}
	}
}

// appendCodePoint decodes the four hex digits that start text, and the escape after them if the two are a pair.
func appendCodePoint(dst, text []byte) (out, rest []byte) {
	r, rest := hexUnit(text), text[4:]
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(dst, r), rest
	}
	if bytes.HasPrefix(rest, []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, hexUnit(rest[2:])); pair != utf8.RuneError {
			return utf8.AppendRune(dst, pair), rest[6:]
		}
	}
	return append(dst, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F), rest
}

func hexUnit(text []byte) rune {
	n, _ := strconv.ParseUint(string(text[:4]), 16, 16)
	return rune(n)
}

// AppendASCIIQuote appends text as a JSON string of printable ASCII. It undoes AppendUnquote, half pairs included.
func AppendASCIIQuote(dst, text []byte) []byte {
	dst = append(dst, '"')
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if size == 1 && len(text) >= 3 && text[0] == 0xED {
			r, size = 0xD000|rune(text[1]&0x3F)<<6|rune(text[2]&0x3F), 3
		}
		dst, text = appendASCII(dst, r), text[size:]
	}
	return append(dst, '"')
}

func appendASCII(dst []byte, r rune) []byte {
	if r >= ' ' && r <= '~' && r != '"' && r != '\\' {
		return append(dst, byte(r))
	}
	if i := strings.IndexRune(escaped, r); i >= 0 {
		return append(dst, '\\', escapes[i])
	}
	if r > 0xFFFF {
		high, low := utf16.EncodeRune(r)
		return appendASCII(appendASCII(dst, high), low)
	}
	return hex.AppendEncode(append(dst, `\u`...), []byte{byte(r >> 8), byte(r)})
}
