package row

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// Kind says how the bytes of a cell are read. The cell of an array is a Row of its items.
type Kind uint8

// The kinds of cell.
const (
	Text    Kind = iota // UTF-8 without NUL
	Int                 // big-endian int64
	Float               // big-endian IEEE 754 double
	Decimal             // digits, with a sign and a point if need be
	Bool                // one byte
	Time                // big-endian int64 of microseconds since 2000
	Date                // big-endian int32 of days since 2000
	UUID                // 16 bytes
	Bytes
	JSON // text
)

var kinds = map[mapping.Type]Kind{
	mapping.Text: Text, mapping.ObjectID: Text, mapping.Bigint: Int, mapping.Double: Float, mapping.Decimal: Decimal, mapping.Boolean: Bool,
	mapping.Timestamp: Time, mapping.Date: Date, mapping.UUID: UUID, mapping.Bytes: Bytes, mapping.JSON: JSON,
}

// KindOf returns the kind of the cells of a type.
func KindOf(t mapping.Type) Kind { return kinds[t] }

const (
	// Day is a day in microseconds.
	Day = 86400e6
	// epoch is 2000-01-01 in microseconds since 1970.
	epoch = 10957 * Day
)

// AppendInt appends the bytes of an Int.
func AppendInt(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

// AppendFloat appends the bytes of a Float.
func AppendFloat(dst []byte, f float64) []byte {
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f))
}

// AppendBool appends the byte of a Bool.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// AppendTime appends the bytes of a Time or Date, given in microseconds since 1970.
func AppendTime(dst []byte, kind Kind, micros int64) []byte {
	if kind == Date {
		return binary.BigEndian.AppendUint32(dst, uint32((micros-epoch)/Day))
	}
	return AppendInt(dst, micros-epoch)
}

// IntOf reads an Int.
func IntOf(cell []byte) int64 { return int64(binary.BigEndian.Uint64(cell)) }

// FloatOf reads a Float.
func FloatOf(cell []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(cell)) }

// MicrosOf reads a Time or Date as microseconds since 1970.
func MicrosOf(cell []byte) int64 {
	if len(cell) == 4 {
		return int64(int32(binary.BigEndian.Uint32(cell)))*Day + epoch
	}
	return IntOf(cell) + epoch
}

// AppendText appends a cell as text. A Time is ISO 8601 in UTC with six decimals, so that it sorts. Bytes are base64.
func AppendText(dst []byte, kind Kind, cell []byte) []byte {
	switch kind {
	case Int:
		return strconv.AppendInt(dst, IntOf(cell), 10)
	case Float:
		if f := math.Abs(FloatOf(cell)); f >= 1e21 || f > 0 && f < 1e-7 {
			return strconv.AppendFloat(dst, FloatOf(cell), 'e', -1, 64)
		}
		return strconv.AppendFloat(dst, FloatOf(cell), 'f', -1, 64)
	case Bool:
		return strconv.AppendBool(dst, cell[0] != 0)
	case Time:
		return appendTimeText(dst, time.UnixMicro(MicrosOf(cell)).UTC())
	case Date:
		return time.UnixMicro(MicrosOf(cell)).UTC().AppendFormat(dst, time.DateOnly)
	case UUID:
		return document.AppendUUID(dst, cell)
	case Bytes:
		return base64.StdEncoding.AppendEncode(dst, cell)
	}
	return append(dst, cell...)
}

// appendTimeText builds on the one layout that package time has a fast path for.
func appendTimeText(dst []byte, t time.Time) []byte {
	dst = t.AppendFormat(dst, time.RFC3339)
	point := len(dst) - 1
	dst = strconv.AppendInt(dst[:point], int64(1e6+t.Nanosecond()/1e3), 10)
	dst[point] = '.'
	return append(dst, 'Z')
}

// ParseText appends the bytes of the Time, Date or UUID that AppendText writes as text, and text itself for
// any other kind. Text that it cannot read becomes an alien.
func ParseText(dst []byte, kind Kind, text []byte) []byte {
	switch kind {
	case Time, Date:
		layout := time.RFC3339
		if kind == Date {
			layout = time.DateOnly
		}
		if t, err := time.Parse(layout, string(text)); err == nil && t.Nanosecond()%1e3 == 0 {
			return AppendTime(dst, kind, t.UnixMicro())
		}
	case UUID:
		if v, ok := document.ParseUUID(string(text)); ok {
			id, _ := v.UUID()
			return append(dst, id...)
		}
	default:
		return append(dst, text...)
	}
	return AppendAlien(dst, text)
}

// alienMark is invalid UTF-8 and longer than any cell of fixed size, so no real cell but Bytes can start with it.
const alienMark = "\xFF not of its kind "

// AppendAlien appends the bytes of a cell that is not of its column's kind, as a hand edit can leave in SQLite.
func AppendAlien(dst, text []byte) []byte { return append(append(dst, alienMark...), text...) }

// Alien returns the text of a cell made by AppendAlien.
func Alien(cell []byte) (text []byte, ok bool) { return bytes.CutPrefix(cell, []byte(alienMark)) }
