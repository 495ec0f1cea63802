package airbyte

import (
	"bytes"
	"math"
	"strconv"

	"github.com/decant/decant/document"
)

// appendPythonJSON rewrites valid JSON as Python's json.dumps writes it, which is what the original connector's
// destinations hold.
func appendPythonJSON(dst, text []byte) []byte {
	var unquoted []byte
	for len(text) > 0 {
		size := 1
		switch c := text[0]; {
		case c == '"':
			size = stringSize(text)
			unquoted = document.AppendUnquote(unquoted[:0], text[:size])
			dst = document.AppendASCIIQuote(dst, unquoted)
		case c == '-' || c >= '0' && c <= '9':
			size = len(text) - len(bytes.TrimLeft(text, "+-.0123456789Ee"))
			dst = appendPythonNumber(dst, text[:size])
		case c == ',' || c == ':':
			dst = append(dst, c, ' ')
		case c > ' ':
			dst = append(dst, c)
		}
		text = text[size:]
	}
	return dst
}

func stringSize(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// appendPythonNumber keeps the spelling of an integer, and of a number that a double would round.
func appendPythonNumber(dst, text []byte) []byte {
	if string(text) == "-0" {
		return append(dst, '0')
	}
	if !bytes.ContainsAny(text, ".eE") {
		return append(dst, text...)
	}
	f, exact := document.ParseFloat(text)
	switch size := math.Abs(f); {
	case !exact:
		return append(dst, text...)
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.AppendFloat(dst, f, 'f', 1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}
