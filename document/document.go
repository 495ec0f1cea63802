// Package document is the form in which data travels from every source to every target: raw BSON,
// read in place.
package document

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
)

const (
	// MaxSize is the size in bytes of the largest document that decant stores.
	MaxSize = 64 << 20
	// MaxDepth is the deepest nesting of objects and arrays that decant stores.
	MaxDepth = 200
)

// Document is one BSON document or array. Reading a malformed one never panics, but stops at the
// fault: bytes from outside must pass Validate first.
type Document []byte

// Value returns d as an object value.
func (d Document) Value() Value { return Value{Object, d} }

// Cursor returns a cursor placed before the first field.
func (d Document) Cursor() Cursor {
	if len(d) < 5 {
		return Cursor{}
	}
	return Cursor{rest: d[4 : len(d)-1]}
}

// Fields yields each field's name and value in stored order.
func (d Document) Fields() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		c := d.Cursor()
		for c.Next() {
			if !yield(c.Name, c.Value) {
				return
			}
		}
	}
}

// Field returns the first field called name, or a value of type Absent.
func (d Document) Field(name string) Value {
	c := d.Cursor()
	for c.Next() {
		if string(c.Name) == name {
			return c.Value
		}
	}
	return Value{}
}

// Len counts the fields.
func (d Document) Len() int {
	n := 0
	c := d.Cursor()
	for c.Next() {
		n++
	}
	return n
}

// Cursor walks the fields of a document without allocating. Name and Value point into the document.
// Declare it before the loop: a loop's own variable is copied each time round, which doubles the cost of a field.
type Cursor struct {
	Name  []byte
	Value Value
	rest  []byte
}

// Next moves to the next field. It returns false at the end, and at a field that overruns the document.
func (c *Cursor) Next() bool {
	rest := c.rest
	if len(rest) < 2 {
		return false
	}
	end := shortNameLength(rest)
	if end < 0 {
		if end = bytes.IndexByte(rest[1:], 0); end < 0 {
			return false
		}
	}
	t, data := Type(rest[0]), rest[end+2:]
	size := int(fixedSizes[t]) - 1
	if t == String && len(data) >= 4 {
		if size = int(int32(binary.LittleEndian.Uint32(data))) + 4; size <= 4 {
			return false
		}
	} else if size < 0 {
		size = variableSize(t, data)
	}
	if size < 0 || size > len(data) {
		return false
	}
	c.Name, c.Value.Type, c.Value.Data, c.rest = rest[1:end+1], t, data[:size:size], data[size:]
	return true
}

// lowBits and highBits are those of each byte of a word.
const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// shortNameLength returns the length of the name in a field, if that is under 16 bytes and a look at two words can tell,
// or else -1. This takes half the time of a search.
func shortNameLength(field []byte) int {
	if len(field) < 17 {
		return -1
	}
	if word := binary.LittleEndian.Uint64(field[1:]); (word-lowBits)&^word&highBits != 0 {
		return bits.TrailingZeros64((word-lowBits)&^word&highBits) / 8
	}
	if word := binary.LittleEndian.Uint64(field[9:]); (word-lowBits)&^word&highBits != 0 {
		return 8 + bits.TrailingZeros64((word-lowBits)&^word&highBits)/8
	}
	return -1
}

// fixedSizes holds one more than the size of each fixed-size type, so that zero means "not fixed".
var fixedSizes = [256]uint8{
	Double: 9, Undefined: 1, ObjectID: 13, Bool: 2, DateTime: 9, Null: 1, Int32: 5,
	Timestamp: 9, Int64: 9, Decimal: 17, MinKey: 1, MaxKey: 1,
}

// variableSize returns the size of the value that starts data, or -1.
func variableSize(t Type, data []byte) int {
	if t == Regex {
		pattern := bytes.IndexByte(data, 0)
		options := bytes.IndexByte(data[pattern+1:], 0)
		if pattern < 0 || options < 0 {
			return -1
		}
		return pattern + options + 2
	}
	if len(data) < 4 {
		return -1
	}
	n := int(int32(binary.LittleEndian.Uint32(data)))
	switch {
	case (t == String || t == Code || t == Symbol) && n >= 1:
		return 4 + n
	case (t == Object || t == Array) && n >= 5, t == CodeWithScope && n >= 14:
		return n
	case t == Binary && n >= 0:
		return 5 + n
	case t == DBPointer && n >= 1:
		return 16 + n
	}
	return -1
}
