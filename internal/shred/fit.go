package shred

import (
	"bytes"
	"encoding/hex"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
)

// fitter appends the cell for a value that is not missing, if its type holds the value exactly.
// With convert, text counts as the value that it spells.
type fitter func(dst []byte, v document.Value, convert bool) ([]byte, bool)

var fitters = map[mapping.Type]fitter{
	mapping.Text: fitText, mapping.ObjectID: fitObjectID, mapping.Bigint: fitInt, mapping.Double: fitFloat, mapping.Decimal: fitDecimal,
	mapping.Boolean: fitBool, mapping.Timestamp: fitTime, mapping.Date: fitDate, mapping.UUID: fitUUID, mapping.Bytes: fitBytes, mapping.JSON: fitJSON,
}

func fitText(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	switch {
	case v.Type == document.String:
		text := v.Text()
		return append(dst, text...), document.PlainText(text)
	case !convert:
		return dst, false
	case v.Type == document.ObjectID:
		return hex.AppendEncode(dst, v.Data), true
	}
	if id, ok := v.UUID(); ok {
		return document.AppendUUID(dst, id), true
	}
	return dst, false
}

func fitObjectID(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	if convert && v.Type == document.String {
		id, err := hex.AppendDecode(nil, v.Text())
		return hex.AppendEncode(dst, id), err == nil && len(id) == 12
	}
	if v.Type != document.ObjectID {
		return dst, false
	}
	return hex.AppendEncode(dst, v.Data), true
}

// spelledNumber reads text that is a JSON number, which rules out the likes of "00501" and "+1".
func spelledNumber(v document.Value, convert bool) document.Value {
	if !convert || v.Type != document.String {
		return v
	}
	text := v.Text()
	digit := func(c byte) bool { return c >= '0' && c <= '9' }
	if len(text) == 0 || text[0] != '-' && !digit(text[0]) || !digit(text[len(text)-1]) {
		return v
	}
	if number, err := document.ParseJSON(text); err == nil {
		return number
	}
	return v
}

func fitInt(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	if v.Type == document.Int32 || v.Type == document.Int64 {
		return row.AppendInt(dst, v.Int()), true
	}
	v = spelledNumber(v, convert)
	n, ok := v.WholeNumber()
	return row.AppendInt(dst, n), ok && (v.Type != document.Double || !negativeZero(v.Float()))
}

func negativeZero(f float64) bool { return f == 0 && math.Signbit(f) }

func fitFloat(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	var f float64
	var ok bool
	switch v = spelledNumber(v, convert); v.Type {
	case document.Double:
		f, ok = v.Float(), true
	case document.Int32, document.Int64:
		f, ok = document.ExactFloat(v.Int())
	case document.Decimal:
		f, ok = document.ParseFloat([]byte(v.Decimal().String()))
	}
	return row.AppendFloat(dst, f), ok
}

func fitDecimal(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	number := spelledNumber(v, convert)
	if v.Type == document.String && number.Type != document.String && !bytes.ContainsAny(v.Text(), "eE") {
		return append(dst, v.Text()...), number.Type != document.Double || !negativeZero(number.Float())
	}
	switch number.Type {
	case document.Int32, document.Int64:
		return strconv.AppendInt(dst, number.Int(), 10), true
	case document.Double:
		f := number.Float()
		return strconv.AppendFloat(dst, f, 'f', -1, 64), !math.IsNaN(f) && !math.IsInf(f, 0) && !negativeZero(f)
	case document.Decimal:
		return appendDecimal(dst, number)
	}
	return dst, false
}

// appendDecimal writes a Decimal128 out in full, keeping the zeros that end its fraction.
func appendDecimal(dst []byte, v document.Value) ([]byte, bool) {
	n, exponent, err := v.Decimal().BigInt()
	if err != nil {
		return dst, false
	}
	if negative := v.Data[15]&0x80 != 0; negative {
		if dst = append(dst, '-'); n.Sign() == 0 {
			return dst, false
		}
	}
	var scratch [40]byte
	digits := n.Abs(n).Append(scratch[:0], 10)
	whole := len(digits) + exponent
	switch {
	case exponent >= 0 && n.Sign() == 0:
		return append(dst, '0'), true
	case exponent >= 0:
		return append(append(dst, digits...), bytes.Repeat([]byte{'0'}, exponent)...), true
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...), true
	}
	return append(append(append(dst, "0."...), bytes.Repeat([]byte{'0'}, -whole)...), digits...), true
}

func fitBool(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	if convert && v.Type == document.String {
		yes := bytes.EqualFold(v.Text(), []byte("true"))
		return row.AppendBool(dst, yes), yes || bytes.EqualFold(v.Text(), []byte("false"))
	}
	return row.AppendBool(dst, v.Type == document.Bool && v.Bool()), v.Type == document.Bool
}

func microsOf(v document.Value, convert bool, layouts ...string) (int64, bool) {
	micros, ok := v.Micros()
	for i := 0; convert && v.Type == document.String && !ok && i < len(layouts); i++ {
		t, err := time.Parse(layouts[i], string(v.Text()))
		micros, ok = t.UnixMicro(), err == nil && t.Nanosecond()%1e3 == 0
	}
	return micros, ok && document.OrdinaryTime(micros)
}

func fitTime(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	micros, ok := microsOf(v, convert, time.RFC3339, "2006-01-02 15:04:05Z07:00")
	return row.AppendTime(dst, row.Time, micros), ok
}

func fitDate(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	micros, ok := microsOf(v, convert, time.DateOnly, time.RFC3339)
	return row.AppendTime(dst, row.Date, micros), ok && micros%row.Day == 0
}

func fitUUID(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	if convert && v.Type == document.String {
		parsed, ok := document.ParseUUID(string(v.Text()))
		if !ok {
			return dst, false
		}
		v = parsed
	}
	id, ok := v.UUID()
	return append(dst, id...), ok
}

func fitBytes(dst []byte, v document.Value, convert bool) ([]byte, bool) {
	if convert && v.Type == document.String {
		return append(dst, v.Text()...), true
	}
	if v.Type != document.Binary {
		return dst, false
	}
	subtype, payload := v.Binary()
	return append(dst, payload...), subtype == document.SubtypeGeneric
}

func fitJSON(dst []byte, v document.Value, _ bool) ([]byte, bool) {
	return document.AppendJSON(dst, v, document.Relaxed), true
}

func fitLooseJSON(dst []byte, v document.Value, _ bool) ([]byte, bool) {
	return document.AppendJSON(dst, plainForm(v), document.Relaxed), true
}

// plainForm turns the ids and times in v into strings.
func plainForm(v document.Value) document.Value {
	if v.Nested() {
		dst, start := document.Begin(nil)
		for name, field := range v.Document().Fields() {
			dst = document.AppendField(dst, name, plainForm(field))
		}
		return document.Value{Type: v.Type, Data: document.End(dst, start)}
	}
	if cell, ok := fitTime(nil, v, false); ok {
		return document.NewString(row.AppendText(nil, row.Time, cell))
	}
	if text, ok := fitText(nil, v, true); ok && v.Type != document.String {
		return document.NewString(text)
	}
	return v
}

// appendLooseText shows any value as text.
func appendLooseText(dst []byte, v document.Value) []byte {
	switch v = plainForm(v); v.Type {
	case document.String:
		return append(dst, bytes.ToValidUTF8(bytes.ReplaceAll(v.Text(), []byte{0}, []byte("\uFFFD")), []byte("\uFFFD"))...)
	case document.Decimal:
		return append(dst, v.Decimal().String()...)
	}
	return document.AppendJSON(dst, v, document.Relaxed)
}

// Bounds narrow what a column holds. The zero value does not.
type Bounds struct {
	// Min and Max, unless both are zero, bound an integer, or a time in microseconds since 1970.
	Min, Max int64
	// Step is the finest difference between two times, in microseconds.
	Step int64
	// Chars bounds the characters of text. Bytes bounds the bytes of text or binary data, and Exact fixes them.
	Chars, Bytes int
	Exact        bool
	// Trimmed says that spaces at the end of text are lost.
	Trimmed bool
	// Digits, unless zero, bounds the digits of a decimal, of which Scale follow the point.
	Digits, Scale int
	// Single says that a double is stored in 32 bits.
	Single bool
	// NoNaN rules out NaN and negative zero, and NoInfinity the infinities.
	NoNaN, NoInfinity bool
}

func (b *Bounds) hold(kind row.Kind, cell []byte) bool {
	switch kind {
	case row.Int:
		return b.between(row.IntOf(cell))
	case row.Time, row.Date:
		return b.between(row.MicrosOf(cell)) && row.MicrosOf(cell)%max(b.Step, 1) == 0
	case row.Bool, row.UUID:
		return true
	case row.Float:
		return b.holdFloat(row.FloatOf(cell))
	case row.Decimal:
		whole, fraction, _ := bytes.Cut(bytes.TrimLeft(cell, "-0"), []byte{'.'})
		return b.Digits == 0 || len(whole) <= b.Digits-b.Scale && len(bytes.TrimRight(fraction, "0")) <= b.Scale
	}
	return (b.Bytes == 0 || len(cell) == b.Bytes || len(cell) < b.Bytes && !b.Exact) &&
		(b.Chars == 0 || len(cell) <= b.Chars || utf8.RuneCount(cell) <= b.Chars) &&
		(!b.Trimmed || !bytes.HasSuffix(cell, []byte{' '}))
}

func (b *Bounds) between(n int64) bool { return b.Min == 0 && b.Max == 0 || n >= b.Min && n <= b.Max }

func (b *Bounds) holdFloat(f float64) bool {
	switch {
	case math.IsNaN(f) || negativeZero(f):
		return !b.NoNaN
	case math.IsInf(f, 0):
		return !b.NoInfinity
	}
	return !b.Single || Widen32(float32(f)) == f
}

// Widen32 returns the double that is written with the same digits as f.
func Widen32(f float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'e', -1, 32), 64) // the text is a float
	return wide
}
