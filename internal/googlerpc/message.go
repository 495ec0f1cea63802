package googlerpc

import (
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Message is a protocol buffer that is read in place. The generated code would allocate several times for each value,
// which costs more than all the rest of reading it.
type Message []byte

// Undecoded lets a stream receive into a *Message, whose memory is used again.
var Undecoded = grpc.ForceCodecV2(rawCodec{encoding.GetCodecV2(proto.Name)})

type rawCodec struct{ encoding.CodecV2 }

func (c rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	m, ok := into.(*Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	*m = slices.Grow((*m)[:0], data.Len())[:data.Len()]
	data.CopyTo(*m)
	return nil
}

// Field is one field of a message. It holds no pointer, which makes a walk much cheaper.
type Field struct {
	Number protowire.Number
	// Word is the value of a number, or the bits of a double.
	Word uint64
	// The bytes of a text or message lie from start to end, where the next field begins.
	start, end int
}

// Next moves f, which starts as the zero value, to the next field. It returns false at the end, and at a malformed field.
func (m Message) Next(f *Field) bool {
	const oneByte = 0x80
	at := f.end
	if at+1 >= len(m) {
		return false
	}
	// Most fields are short texts or messages, with one byte each for the tag and the length.
	if tag, size := m[at], int(m[at+1]); tag&(oneByte|7) == byte(protowire.BytesType) && size < oneByte && at+2+size <= len(m) {
		f.Number, f.Word, f.start, f.end = protowire.Number(tag>>3), 0, at+2, at+2+size
		return true
	}
	return m.nextOfAnyKind(f)
}

func (m Message) nextOfAnyKind(f *Field) bool {
	number, kind, tagSize := protowire.ConsumeTag(m[f.end:])
	if tagSize < 0 {
		return false
	}
	var word uint64
	var content []byte
	var size int
	switch value := m[f.end+tagSize:]; kind {
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(value)
	case protowire.VarintType:
		word, size = protowire.ConsumeVarint(value)
	case protowire.Fixed64Type:
		word, size = protowire.ConsumeFixed64(value)
	default:
		size = protowire.ConsumeFieldValue(number, kind, value)
	}
	if size < 0 {
		return false
	}
	end := f.end + tagSize + size
	f.Number, f.Word, f.start, f.end = number, word, end-len(content), end
	return true
}

// Ended reports whether f is the last field. If not, a walk that stopped there met a malformed one.
func (m Message) Ended(f Field) bool { return f.end == len(m) }

// Bytes returns the text or message in f.
func (m Message) Bytes(f Field) Message { return m[f.start:f.end:f.end] }

// Find returns the first field with a number, or the zero value, which reads as zero or as no bytes.
func (m Message) Find(number protowire.Number) Field {
	var f Field
	for m.Next(&f) {
		if f.Number == number {
			return f
		}
	}
	return Field{}
}

// At returns the text or message in the first field with a number.
func (m Message) At(number protowire.Number) Message { return m.Bytes(m.Find(number)) }
