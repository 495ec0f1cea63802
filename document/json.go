package document

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Style is a dialect of Extended JSON.
type Style int

const (
	// Exact is canonical Extended JSON: every value keeps its BSON type.
	Exact Style = iota
	// Relaxed writes numbers as plain JSON numbers wherever a SQL database gives them back unchanged.
	Relaxed
)

// AppendJSON appends v as Extended JSON that every target can hold. It adds three wrappers to MongoDB's:
// {"$text": base64} for text with NUL or invalid UTF-8; {"$micros": "N"} for a time finer than a
// millisecond; and {"$fields": [[name, value], ...]} for an object whose names repeat, are such text,
// or would be read as a wrapper.
func AppendJSON(dst []byte, v Value, style Style) []byte {
	switch v.Type {
	case String:
		return appendText(dst, v.Text())
	case Object:
		return appendObject(dst, v.Data, style)
	case Array:
		dst = append(dst, '[')
		for _, item := range v.Document().Fields() {
			dst = append(AppendJSON(dst, item, style), ',')
		}
		return closeList(dst, ']')
	case Bool:
		return strconv.AppendBool(dst, v.Bool())
	case Int32, Int64:
		return appendInt(dst, v, style)
	case Double:
		return appendDouble(dst, v.Float(), style)
	case Null, Absent:
		return append(dst, "null"...)
	}
	return append(appendWrapped(append(dst, '{'), v), '}')
}

// PlainText reports whether every target can hold text as it is.
func PlainText(text []byte) bool {
	// Most text is short and ASCII. In a word of that, no byte has its high bit set, nor gets it when one is taken off.
	var bits uint64
	if len(text) >= 8 {
		for rest := text; len(rest) > 8; rest = rest[8:] {
			word := binary.LittleEndian.Uint64(rest)
			bits |= word | (word - lowBits)
		}
		word := binary.LittleEndian.Uint64(text[len(text)-8:])
		bits |= word | (word - lowBits)
	} else {
		for _, c := range text {
			bits |= uint64(c | (c - 1))
		}
	}
	return bits&highBits == 0 || bytes.IndexByte(text, 0) < 0 && utf8.Valid(text)
}

func appendText(dst, text []byte) []byte {
	if !PlainText(text) {
		return append(base64.StdEncoding.AppendEncode(append(dst, `{"$text":"`...), text), `"}`...)
	}
	dst, _ = jsontext.AppendQuote(dst, text) // fails only on invalid UTF-8
	return dst
}

// closeList replaces the comma after the last item, if there was one.
func closeList(dst []byte, closer byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closer)
}

func appendObject(dst []byte, d Document, style Style) []byte {
	if plainNames(d) {
		dst = append(dst, '{')
		for name, v := range d.Fields() {
			dst = append(AppendJSON(append(appendText(dst, name), ':'), v, style), ',')
		}
		return closeList(dst, '}')
	}
	dst = append(dst, `{"$fields":[`...)
	for name, v := range d.Fields() {
		dst = append(appendText(append(dst, '['), name), ',')
		dst = append(AppendJSON(dst, v, style), "],"...)
	}
	return append(closeList(dst, ']'), '}')
}

func plainNames(d Document) bool {
	var seen NameSet
	for name := range d.Fields() {
		if !utf8.Valid(name) || isWrapperName(name) || seen.Add(name) > 1 {
			return false
		}
	}
	return true
}

func appendInt(dst []byte, v Value, style Style) []byte {
	switch {
	case style == Relaxed:
		return strconv.AppendInt(dst, v.Int(), 10)
	case v.Type == Int32:
		dst = append(dst, `{"$numberInt":"`...)
	default:
		dst = append(dst, `{"$numberLong":"`...)
	}
	return append(strconv.AppendInt(dst, v.Int(), 10), `"}`...)
}

func appendDouble(dst []byte, f float64, style Style) []byte {
	// Outside this range, jsonb or MySQL would give back another spelling, type or sign.
	size := math.Abs(f)
	ordinary := size >= 1e-15 && size < 1e15 || math.Float64bits(f) == 0
	if style == Relaxed && ordinary {
		return appendWithPoint(dst, f, 'f')
	}
	dst = append(dst, `{"$numberDouble":"`...)
	switch {
	case math.IsInf(f, 1):
		dst = append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		dst = append(dst, "-Infinity"...)
	case ordinary:
		dst = appendWithPoint(dst, f, 'f')
	default:
		dst = appendWithPoint(dst, f, 'G')
	}
	return append(dst, `"}`...)
}

func appendWithPoint(dst []byte, f float64, format byte) []byte {
	out := strconv.AppendFloat(dst, f, format, -1, 64)
	if !bytes.ContainsAny(out[len(dst):], ".EN") {
		out = append(out, ".0"...)
	}
	return out
}

// appendWrapped appends what stands between the braces of a value that JSON has no form for.
func appendWrapped(dst []byte, v Value) []byte {
	switch v.Type {
	case ObjectID:
		return append(hex.AppendEncode(append(dst, `"$oid":"`...), v.Data), '"')
	case DateTime:
		return appendInt(append(dst, `"$date":`...), v, Exact)
	case Decimal:
		return fmt.Appendf(dst, `"$numberDecimal":"%s"`, v.Decimal())
	case Binary:
		if micros, ok := v.Micros(); ok {
			return fmt.Appendf(dst, `"$micros":"%d"`, micros)
		}
		subtype, payload := v.Binary()
		dst = base64.StdEncoding.AppendEncode(append(dst, `"$binary":{"base64":"`...), payload)
		return fmt.Appendf(dst, `","subType":"%02x"}`, subtype)
	case Regex:
		pattern, options, _ := bytes.Cut(v.Data[:len(v.Data)-1], []byte{0})
		dst = appendText(append(dst, `"$regularExpression":{"pattern":`...), pattern)
		return append(appendText(append(dst, `,"options":`...), options), '}')
	case Timestamp:
		return fmt.Appendf(dst, `"$timestamp":{"t":%d,"i":%d}`, binary.LittleEndian.Uint32(v.Data[4:]), binary.LittleEndian.Uint32(v.Data))
	case Code:
		return appendText(append(dst, `"$code":`...), v.Text())
	case Symbol:
		return appendText(append(dst, `"$symbol":`...), v.Text())
	case CodeWithScope:
		code, scope, _ := v.codeAndScope()
		dst = appendText(append(dst, `"$code":`...), code.Text())
		return appendObject(append(dst, `,"$scope":`...), scope, Exact)
	case DBPointer:
		id := len(v.Data) - 12
		dst = appendText(append(dst, `"$dbPointer":{"$ref":`...), v.Data[4:id-1])
		return fmt.Appendf(dst, `,"$id":{"$oid":"%x"}}`, v.Data[id:])
	case MinKey:
		return append(dst, `"$minKey":1`...)
	case MaxKey:
		return append(dst, `"$maxKey":1`...)
	}
	return append(dst, `"$undefined":true`...)
}
