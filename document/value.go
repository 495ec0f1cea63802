package document

import (
	"bytes"
	"encoding/binary"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Type is a BSON element type.
type Type byte

// The BSON types, and Absent for a field that is not there.
const (
	Absent        Type = 0x00
	Double        Type = 0x01
	String        Type = 0x02
	Object        Type = 0x03
	Array         Type = 0x04
	Binary        Type = 0x05
	Undefined     Type = 0x06
	ObjectID      Type = 0x07
	Bool          Type = 0x08
	DateTime      Type = 0x09
	Null          Type = 0x0A
	Regex         Type = 0x0B
	DBPointer     Type = 0x0C
	Code          Type = 0x0D
	Symbol        Type = 0x0E
	CodeWithScope Type = 0x0F
	Int32         Type = 0x10
	Timestamp     Type = 0x11
	Int64         Type = 0x12
	Decimal       Type = 0x13
	MaxKey        Type = 0x7F
	MinKey        Type = 0xFF
)

// Subtypes of Binary.
const (
	SubtypeGeneric byte = 0x00
	SubtypeUUID    byte = 0x04
	subtypeOld     byte = 0x02
	// subtypeTagged carries values that BSON lacks. The payload starts with one of the tags below,
	// which keeps it apart from an application's own use of this subtype.
	subtypeTagged byte = 0xFD
)

const (
	tagMicros   = "\x00decant:micros\x00"
	tagVerbatim = "\x00decant:verbatim\x00"
)

// Value is one BSON value: its type and its encoded bytes. Each accessor names the types that it serves.
type Value struct {
	Type Type
	Data []byte
}

// Missing reports whether v is null or absent.
func (v Value) Missing() bool { return v.Type == Absent || v.Type == Null }

// Nested reports whether v is an object or an array.
func (v Value) Nested() bool { return v.Type == Object || v.Type == Array }

// Equal reports whether v and w have the same type and bytes.
func (v Value) Equal(w Value) bool { return v.Type == w.Type && bytes.Equal(v.Data, w.Data) }

// Document returns the fields of an Object or Array, and nil for any other type.
func (v Value) Document() Document {
	if !v.Nested() {
		return nil
	}
	return v.Data
}

// Text returns the bytes of a String, Code or Symbol. They may be invalid UTF-8.
func (v Value) Text() []byte { return v.Data[4 : len(v.Data)-1] }

// Int returns an Int32, an Int64, or the milliseconds of a DateTime.
func (v Value) Int() int64 {
	if v.Type == Int32 {
		return int64(int32(binary.LittleEndian.Uint32(v.Data)))
	}
	return int64(binary.LittleEndian.Uint64(v.Data))
}

// Float returns a Double.
func (v Value) Float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(v.Data)) }

// Bool returns a Bool.
func (v Value) Bool() bool { return v.Data[0] != 0 }

// Decimal returns a Decimal.
func (v Value) Decimal() bson.Decimal128 {
	return bson.NewDecimal128(binary.LittleEndian.Uint64(v.Data[8:]), binary.LittleEndian.Uint64(v.Data))
}

// Binary returns the subtype and payload of a Binary.
func (v Value) Binary() (subtype byte, payload []byte) {
	subtype, payload = v.Data[4], v.Data[5:]
	if subtype == subtypeOld && len(payload) >= 4 {
		payload = payload[4:]
	}
	return subtype, payload
}

// UUID returns the 16 bytes of v if it is a standard UUID.
func (v Value) UUID() ([]byte, bool) {
	if v.Type != Binary || len(v.Data) != 21 || v.Data[4] != SubtypeUUID {
		return nil, false
	}
	return v.Data[5:], true
}

// Micros returns the microseconds since 1970 if v is a time and they fit an int64.
func (v Value) Micros() (int64, bool) {
	if v.Type == DateTime {
		ms := v.Int()
		return ms * 1000, ms >= math.MinInt64/1000 && ms <= math.MaxInt64/1000
	}
	if payload, ok := v.tagged(tagMicros); ok && len(payload) == 8 {
		micros := int64(binary.LittleEndian.Uint64(payload))
		return micros, micros%1000 != 0 // NewTime tags no other
	}
	return 0, false
}

// OrdinaryTime reports whether microseconds since 1970 fall in the years 1 to 9999, which SQL clients and ISO 8601 agree on.
func OrdinaryTime(micros int64) bool { return micros >= -62135596800e6 && micros < 253402300800e6 }

// Verbatim returns the text of a value made by NewVerbatim.
func (v Value) Verbatim() ([]byte, bool) { return v.tagged(tagVerbatim) }

func (v Value) tagged(tag string) ([]byte, bool) {
	if v.Type != Binary || v.Data[4] != subtypeTagged {
		return nil, false
	}
	return bytes.CutPrefix(v.Data[5:], []byte(tag))
}

// WholeNumber returns v as an int64 if it is a number of any type with exactly that value.
func (v Value) WholeNumber() (int64, bool) {
	switch v.Type {
	case Int32, Int64:
		return v.Int(), true
	case Double:
		f := v.Float()
		return int64(f), f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63
	case Decimal:
		r, ok := decimalRat(v.Decimal())
		if ok && r.IsInt() && r.Num().IsInt64() {
			return r.Num().Int64(), true
		}
	}
	return 0, false
}

// ExactFloat returns n as a float64, and whether that is exact.
func ExactFloat(n int64) (float64, bool) {
	f := float64(n)
	return f, f < 1<<63 && int64(f) == n
}

// NewString returns a String.
func NewString[T string | []byte](s T) Value {
	return Value{String, appendString(make([]byte, 0, len(s)+5), s)}
}

// NewInt returns an Int64.
func NewInt(n int64) Value { return Value{Int64, binary.LittleEndian.AppendUint64(nil, uint64(n))} }

// NewFloat returns a Double.
func NewFloat(f float64) Value {
	return Value{Double, binary.LittleEndian.AppendUint64(nil, math.Float64bits(f))}
}

// NewBool returns a Bool.
func NewBool(b bool) Value {
	if b {
		return Value{Bool, []byte{1}}
	}
	return Value{Bool, []byte{0}}
}

// NewDecimal returns a Decimal.
func NewDecimal(d bson.Decimal128) Value {
	high, low := d.GetBytes()
	return Value{Decimal, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, low), high)}
}

// NewBinary returns a Binary.
func NewBinary(subtype byte, payload []byte) Value {
	if subtype == subtypeOld {
		payload = append(binary.LittleEndian.AppendUint32(nil, uint32(len(payload))), payload...)
	}
	data := binary.LittleEndian.AppendUint32(make([]byte, 0, len(payload)+5), uint32(len(payload)))
	return Value{Binary, append(append(data, subtype), payload...)}
}

// NewTime returns the time that lies micros after 1970: a DateTime where that is exact, else a tagged value.
func NewTime(micros int64) Value {
	if micros%1000 == 0 {
		return Value{DateTime, NewInt(micros / 1000).Data}
	}
	return NewBinary(subtypeTagged, binary.LittleEndian.AppendUint64([]byte(tagMicros), uint64(micros)))
}

// NewVerbatim stands for a key found in a target that no source key would give. Targets write it as it is.
func NewVerbatim(text []byte) Value {
	return NewBinary(subtypeTagged, append([]byte(tagVerbatim), text...))
}

func appendString[T string | []byte](dst []byte, s T) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(s)+1))
	return append(append(dst, s...), 0)
}
