package document

import (
	"bytes"
	"encoding/binary"
	"strconv"
)

// escapedNUL stands for NUL in a field name. It is invalid UTF-8, so no name read from text contains it.
const escapedNUL = "\xC0\x80"

// Begin starts a document or array at the end of dst. Pass start to End after appending the fields.
func Begin(dst []byte) (out []byte, start int) { return append(dst, 0, 0, 0, 0), len(dst) }

// End closes the document that began at start.
func End(dst []byte, start int) []byte {
	dst = append(dst, 0)
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// AppendHeader appends a field's type and name; its value must follow. NUL in the name is escaped.
func AppendHeader[T string | []byte](dst []byte, t Type, name T) []byte {
	dst = append(dst, byte(t))
	at := len(dst)
	dst = append(dst, name...)
	if bytes.IndexByte(dst[at:], 0) >= 0 {
		dst = append(dst[:at], bytes.ReplaceAll(dst[at:], []byte{0}, []byte(escapedNUL))...)
	}
	return append(dst, 0)
}

// AppendField appends one field.
func AppendField[T string | []byte](dst []byte, name T, v Value) []byte {
	return append(AppendHeader(dst, v.Type, name), v.Data...)
}

// Field is a name with its value.
type Field struct {
	Name  string
	Value Value
}

// New builds a document.
func New(fields ...Field) Document {
	dst, start := Begin(nil)
	for _, f := range fields {
		dst = AppendField(dst, f.Name, f.Value)
	}
	return End(dst, start)
}

// NewArray builds an Array.
func NewArray(items ...Value) Value {
	dst, start := Begin(nil)
	for i, item := range items {
		dst = AppendField(dst, strconv.Itoa(i), item)
	}
	return Value{Array, End(dst, start)}
}

// Prepend returns a copy of d that starts with one more field.
func (d Document) Prepend(name string, v Value) Document {
	dst, start := Begin(make([]byte, 0, len(d)+len(name)+len(v.Data)+2))
	return End(append(AppendField(dst, name, v), d[4:len(d)-1]...), start)
}
