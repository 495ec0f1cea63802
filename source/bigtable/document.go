package bigtable

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/decant/decant/document"
)

// appendEvent appends the document of an event. A name repeats in it where several cells map to that name.
// It returns false, and dst as it was, if the document would be too large.
func (r reader) appendEvent(dst []byte, e event) ([]byte, bool) {
	out, start := document.Begin(dst)
	out = appendValue(out, RowKeyField, e.row.key)
	out = document.AppendField(out, EventTimeField, document.NewTime(e.micros))
	for _, c := range e.cells {
		name, value := r.mapper.Decode(string(e.row.bytes(c.qualifier)), e.row.bytes(c.value))
		if name == RowKeyField || name == EventTimeField {
			name = r.family + ":" + name
		}
		out = appendValue(out, name, value)
	}
	if out = document.End(out, start); e.cells == nil || len(out)-start > document.MaxSize {
		return dst, false
	}
	return out, true
}

func (r reader) key(e event) document.Key {
	key, start := document.Begin(nil)
	if key = appendValue(key, RowKeyField, e.row.key); !r.latest {
		key = document.AppendField(key, EventTimeField, document.NewTime(e.micros))
	}
	return document.End(key, start)
}

// appendValue appends text where value is UTF-8, and bytes elsewhere.
func appendValue(dst []byte, name string, value []byte) []byte {
	if !utf8.Valid(value) {
		return document.AppendField(dst, name, document.NewBinary(document.SubtypeGeneric, value))
	}
	dst = binary.LittleEndian.AppendUint32(document.AppendHeader(dst, document.String, name), uint32(len(value)+1))
	return append(append(dst, value...), 0)
}
