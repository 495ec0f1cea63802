package document

import (
	"bytes"
	"math"
	"math/big"
	"strings"

	"github.com/zeebo/xxh3"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// IDField is the key field of every collection that names no other.
const IDField = "_id"

// Key identifies a document in its collection: a document that holds only the key fields, in order.
// Two keys that the source holds equal, such as 1 and 1.0, have the same bytes.
type Key []byte

// AppendKey appends the key of d to dst. It returns false, and dst as it was, if d lacks one of the fields.
func AppendKey(dst []byte, d Document, fields []string) (Key, bool) {
	out, start := Begin(dst)
	for _, name := range fields {
		v := d.Field(name)
		if v.Type == Absent {
			return dst, false
		}
		out = AppendField(out, name, Canonical(v))
	}
	return End(out, start), true
}

// NewKey returns the key of the document whose _id is id.
func NewKey(id Value) Key { return Key(New(Field{IDField, Canonical(id)})) }

// Hash returns a hash of the key that is the same in every run.
func (k Key) Hash() uint64 { return xxh3.Hash(k) }

// String gives the key as Extended JSON: the value alone where there is one field.
func (k Key) String() string {
	v := Document(k).Value()
	if c := Document(k).Cursor(); Document(k).Len() == 1 && c.Next() {
		v = c.Value
	}
	if text, ok := v.Verbatim(); ok {
		v = NewString(text)
	}
	return string(AppendJSON(nil, v, Relaxed))
}

// Canonical returns the one form of all the values that compare equal to v as keys.
func Canonical(v Value) Value {
	switch v.Type {
	case Int32, Double, Decimal:
		return canonicalNumber(v)
	case Symbol:
		return Value{String, v.Data}
	case Object, Array:
		dst, start := Begin(nil)
		for name, field := range v.Document().Fields() {
			dst = AppendField(dst, name, Canonical(field))
		}
		return Value{v.Type, End(dst, start)}
	}
	return v
}

func canonicalNumber(v Value) Value {
	if n, ok := v.WholeNumber(); ok {
		return NewInt(n)
	}
	if v.Type == Double {
		if math.IsNaN(v.Float()) {
			return NewFloat(math.NaN())
		}
		return v
	}
	d := v.Decimal()
	r, finite := decimalRat(d)
	switch {
	case d.IsNaN():
		return NewFloat(math.NaN())
	case !finite:
		return NewFloat(math.Inf(d.IsInf()))
	}
	if f, exact := r.Float64(); exact {
		return NewFloat(f)
	}
	digits, exponent, _ := d.BigInt()
	text := digits.String()
	trimmed := strings.TrimRight(text, "0")
	digits.SetString(trimmed, 10)
	if shortest, ok := bson.ParseDecimal128FromBigInt(digits, exponent+len(text)-len(trimmed)); ok {
		return NewDecimal(shortest)
	}
	return v
}

// decimalRat returns the value of a finite decimal.
func decimalRat(d bson.Decimal128) (*big.Rat, bool) {
	if d.IsNaN() || d.IsInf() != 0 {
		return nil, false
	}
	return new(big.Rat).SetString(d.String())
}

// Clone returns a key that owns its bytes.
func (k Key) Clone() Key { return bytes.Clone(k) }
