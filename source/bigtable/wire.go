package bigtable

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// The responses of ReadRows are read in place. The generated code would allocate several times for each cell,
// which costs more than all the rest of reading it.

// undecoded makes a stream receive its messages into a *[]byte.
var undecoded = grpc.ForceCodecV2(rawCodec{encoding.GetCodecV2(proto.Name)})

type rawCodec struct{ encoding.CodecV2 }

func (c rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	raw, ok := into.(*[]byte)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	*raw = data.Materialize()
	return nil
}

// The numbers of the fields of google.bigtable.v2.ReadRowsResponse, of its CellChunk, and of the wrappers of
// its optional names.
const (
	chunksField = 1

	rowKeyField    = 1
	familyField    = 2
	qualifierField = 3
	timeField      = 4
	valueField     = 6
	valueSizeField = 7
	resetField     = 8
	commitField    = 9

	wrappedField = 1
)

// piece is a CellChunk: a cell, or a part of one.
type piece struct {
	rowKey, family, qualifier, value []byte
	micros                           int64
	// named says that the qualifier is given, and split that the value goes on in the next piece.
	named, split  bool
	reset, commit bool
}

// eachPiece visits the pieces of a response.
func eachPiece(response []byte, visit func(*piece) error) error {
	var p piece
	f := wireFields{rest: response}
	for f.next() {
		if f.number != chunksField {
			continue
		}
		if !p.parse(f.bytes) {
			return errBrokenStream
		}
		if err := visit(&p); err != nil {
			return err
		}
	}
	if len(f.rest) > 0 {
		return errBrokenStream
	}
	return nil
}

func (p *piece) parse(message []byte) bool {
	*p = piece{}
	f := wireFields{rest: message}
	for f.next() {
		switch f.number {
		case rowKeyField:
			p.rowKey = f.bytes
		case qualifierField:
			p.qualifier, p.named = unwrap(f.bytes), true
		case familyField:
			p.family = unwrap(f.bytes)
		case timeField:
			p.micros = int64(f.varint)
		case valueField:
			p.value = f.bytes
		case valueSizeField:
			p.split = f.varint != 0
		case resetField:
			p.reset = f.varint != 0
		case commitField:
			p.commit = f.varint != 0
		}
	}
	return len(f.rest) == 0
}

func unwrap(wrapper []byte) []byte {
	if f := (wireFields{rest: wrapper}); f.next() && f.number == wrappedField {
		return f.bytes
	}
	return nil
}

// wireFields walks a protocol buffer. It stops at a malformed field, which stays in rest.
type wireFields struct {
	rest   []byte
	number protowire.Number
	bytes  []byte
	varint uint64
}

func (f *wireFields) next() bool {
	number, kind, tagSize := protowire.ConsumeTag(f.rest)
	if tagSize < 0 {
		return false
	}
	f.number, f.bytes, f.varint = number, nil, 0
	var size int
	switch value := f.rest[tagSize:]; kind {
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(value)
	case protowire.VarintType:
		f.varint, size = protowire.ConsumeVarint(value)
	default:
		size = protowire.ConsumeFieldValue(number, kind, value)
	}
	if size < 0 {
		return false
	}
	f.rest = f.rest[tagSize+size:]
	return true
}
