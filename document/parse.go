package document

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrTooLarge reports a value of more than MaxSize bytes.
var ErrTooLarge = errors.New("a document is larger than 64 MB; split it into smaller ones")

// maxWrappedDepth is the depth of MaxDepth objects as Extended JSON, which takes up to three levels for one.
const maxWrappedDepth = 3*MaxDepth + 3

// JSONReader turns a stream of JSON values into BSON.
type JSONReader struct {
	// Decoder is the stream. Callers may read tokens from it between values.
	*jsontext.Decoder
	// Plain keeps objects such as {"$oid": ...} as they are instead of reading them as Extended JSON.
	Plain bool

	limit int
	// deep says that the value may have come out deeper than MaxDepth.
	deep    bool
	scratch []byte
}

// NewJSONReader reads canonical, relaxed and legacy Extended JSON from r.
func NewJSONReader(r io.Reader) *JSONReader {
	return &JSONReader{Decoder: jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true))}
}

// ParseJSON reads one value of Extended JSON.
func ParseJSON(text []byte) (Value, error) {
	r := NewJSONReader(bytes.NewBuffer(text))
	data, t, err := r.Append(nil)
	if err != nil {
		return Value{}, err
	}
	if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("more text follows the JSON value")
	}
	return Value{t, data}, nil
}

// Append reads the next value and appends its BSON bytes to dst. It returns io.EOF at the end of the stream.
// With ErrTooLarge and ErrTooDeep, it appends the fields of the value that it has read so far.
func (r *JSONReader) Append(dst []byte) ([]byte, Type, error) {
	r.limit, r.deep = len(dst)+MaxSize, false
	out, t, err := r.value(dst, 1)
	if err == nil && r.deep {
		err = new(validator).value(Value{t, out[len(dst):]}, 0)
	}
	return out, t, err
}

func (r *JSONReader) value(dst []byte, depth int) ([]byte, Type, error) {
	kind := r.PeekKind()
	if kind == '{' || kind == '[' {
		return r.nested(dst, kind, depth)
	}
	raw, err := r.ReadValue()
	if err != nil {
		return dst, Absent, err
	}
	switch kind {
	case '"':
		return appendString(dst, r.unquote(raw)), String, nil
	case 't':
		return append(dst, 1), Bool, nil
	case 'f':
		return append(dst, 0), Bool, nil
	case 'n':
		return dst, Null, nil
	}
	dst, t := AppendNumber(dst, raw)
	return dst, t, nil
}

// unquote returns the text of a string that the decoder has checked. It is valid until the next read.
func (r *JSONReader) unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	r.scratch = AppendUnquote(r.scratch[:0], raw)
	return r.scratch
}

func (r *JSONReader) nested(dst []byte, kind jsontext.Kind, depth int) ([]byte, Type, error) {
	if r.deep = r.deep || depth >= MaxDepth; depth > maxWrappedDepth || r.Plain && depth > MaxDepth {
		return dst, Absent, ErrTooDeep
	}
	if _, err := r.ReadToken(); err != nil {
		return dst, Absent, err
	}
	dst, start := Begin(dst)
	for i := int64(0); r.PeekKind() != '}' && r.PeekKind() != ']'; i++ {
		header := len(dst)
		if kind == '[' {
			dst = append(strconv.AppendInt(append(dst, 0), i, 10), 0)
		} else {
			name, err := r.ReadValue()
			if err != nil {
				return dst, Absent, err
			}
			dst = AppendHeader(dst, Absent, r.unquote(name))
		}
		out, t, err := r.value(dst, depth+1)
		if err != nil {
			return dst, Absent, err
		}
		if dst = out; len(dst) > r.limit {
			return dst, Absent, ErrTooLarge
		}
		dst[header] = byte(t)
	}
	if _, err := r.ReadToken(); err != nil {
		return dst, Absent, err
	}
	dst = End(dst, start)
	switch {
	case kind == '[':
		return dst, Array, nil
	case r.Plain || len(dst)-start == 5 || dst[start+5] != '$':
		return dst, Object, nil
	}
	v, err := unwrap(dst[start:])
	return append(dst[:start], v.Data...), v.Type, err
}

// AppendNumber appends a JSON number as the first of Int32, Int64, Double and Decimal that keeps every digit.
// If none does, it appends the object {"$number": text}.
func AppendNumber(dst, text []byte) ([]byte, Type) {
	if !bytes.ContainsAny(text, ".eE") && string(text) != "-0" {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			if n == int64(int32(n)) {
				return append(dst, byte(n), byte(n>>8), byte(n>>16), byte(n>>24)), Int32
			}
			return append(dst, NewInt(n).Data...), Int64
		}
	}
	if f, ok := ParseFloat(text); ok {
		return append(dst, NewFloat(f).Data...), Double
	}
	if d, ok := readDecimal(string(text)); ok {
		return append(dst, d.Data...), Decimal
	}
	return append(dst, New(Field{"$number", NewString(text)})...), Object
}

// ParseFloat returns the double for a decimal number, and whether it gives back every significant digit.
func ParseFloat(text []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, false
	}
	var given, kept [48]byte
	digits := significantDigits(given[:0], text)
	if len(digits) == 0 || len(digits) <= 15 && math.Abs(f) >= 0x1p-1022 {
		return f, true
	}
	for _, precision := range [...]int{-1, len(digits) - 1} {
		if bytes.Equal(digits, significantDigits(kept[:0], strconv.AppendFloat(kept[:0], f, 'e', precision, 64))) {
			return f, true
		}
	}
	return f, false
}

// significantDigits appends the digits of a number's mantissa, less the zeros at both ends. dst may share text's memory.
func significantDigits(dst, text []byte) []byte {
	for _, c := range text {
		if c == 'e' || c == 'E' {
			break
		}
		if c > '0' && c <= '9' || c == '0' && len(dst) > 0 {
			dst = append(dst, c)
		}
	}
	return bytes.TrimRight(dst, "0")
}
