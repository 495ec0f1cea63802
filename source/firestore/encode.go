package firestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
)

var errUnknownType = errors.New("it holds a type of value that this version of decant does not know")

// encoder turns the documents of one collection into BSON, with the fields of every map in byte order.
type encoder struct {
	root     string
	envelope firedoc.Envelope
	out      []byte
	depth    int
	err      error
}

func (s *Source) newEncoder(collection string) encoder {
	return encoder{root: s.root + "/", envelope: firedoc.NewEnvelope(collection)}
}

func (e *encoder) encode(d *pb.Document, path firedoc.Path) (document.Document, error) {
	e.out, _ = document.Begin(e.out[:0])
	e.err, e.depth = nil, 1
	e.text(firedoc.PathField, strings.TrimPrefix(d.GetName(), e.root))
	for i, name := range e.envelope.IDs {
		e.text(name, path[2*i+1])
	}
	e.time(firedoc.CreatedField, d.GetCreateTime())
	e.time(firedoc.UpdatedField, d.GetUpdateTime())
	for _, name := range sortedNames(d.GetFields()) {
		e.value(e.envelope.Escape(name), d.GetFields()[name])
	}
	e.out = document.End(e.out, 0)
	return bytes.Clone(e.out), e.err
}

func sortedNames(fields map[string]*pb.Value) []string {
	names := make([]string, 0, len(fields))
	for name := range fields {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (e *encoder) value(name string, value *pb.Value) {
	switch v := value.GetValueType().(type) {
	case *pb.Value_StringValue:
		e.text(name, v.StringValue)
	case *pb.Value_IntegerValue:
		e.word(document.Int64, name, uint64(v.IntegerValue))
	case *pb.Value_DoubleValue:
		e.double(name, v.DoubleValue)
	case *pb.Value_BooleanValue:
		e.out = document.AppendField(e.out, name, document.NewBool(v.BooleanValue))
	case *pb.Value_NullValue:
		e.out = document.AppendHeader(e.out, document.Null, name)
	case *pb.Value_TimestampValue:
		e.time(name, v.TimestampValue)
	case *pb.Value_BytesValue:
		e.out = document.AppendField(e.out, name, document.NewBinary(document.SubtypeGeneric, v.BytesValue))
	case *pb.Value_ReferenceValue:
		e.nest(document.Object, name, func() { e.text(firedoc.RefTag, e.relative(v.ReferenceValue)) })
	case *pb.Value_GeoPointValue:
		e.tagged(name, firedoc.GeoTag, func() {
			e.double("latitude", v.GeoPointValue.GetLatitude())
			e.double("longitude", v.GeoPointValue.GetLongitude())
		})
	case *pb.Value_ArrayValue:
		e.nest(document.Array, name, func() {
			for i, item := range v.ArrayValue.GetValues() {
				e.value(strconv.Itoa(i), item)
			}
		})
	case *pb.Value_MapValue:
		e.object(name, v.MapValue.GetFields())
	default:
		e.err = errUnknownType
	}
}

// relative gives the path of a reference, or a slash and its whole name if it leads into another database.
func (e *encoder) relative(reference string) string {
	if path, ok := strings.CutPrefix(reference, e.root); ok {
		return path
	}
	return "/" + reference
}

func (e *encoder) object(name string, fields map[string]*pb.Value) {
	names := sortedNames(fields)
	members := func() {
		for _, name := range names {
			e.value(name, fields[name])
		}
	}
	switch {
	case len(names) == 2 && fields["__type__"].GetStringValue() == "__vector__" && fields["value"].GetArrayValue() != nil:
		e.nest(document.Object, name, func() { e.value(firedoc.VectorTag, fields["value"]) })
	case len(names) == 1 && firedoc.IsTag(names[0]):
		e.tagged(name, firedoc.MapTag, members)
	default:
		e.nest(document.Object, name, members)
	}
}

func (e *encoder) tagged(name, tag string, members func()) {
	e.nest(document.Object, name, func() { e.nest(document.Object, tag, members) })
}

func (e *encoder) nest(t document.Type, name string, fill func()) {
	if e.depth == document.MaxDepth {
		e.err = document.ErrTooDeep
		return
	}
	var start int
	e.out, start = document.Begin(document.AppendHeader(e.out, t, name))
	e.depth++
	fill()
	e.depth--
	e.out = document.End(e.out, start)
}

func (e *encoder) text(name, text string) {
	e.out = binary.LittleEndian.AppendUint32(document.AppendHeader(e.out, document.String, name), uint32(len(text)+1))
	e.out = append(append(e.out, text...), 0)
}

func (e *encoder) word(t document.Type, name string, bits uint64) {
	e.out = binary.LittleEndian.AppendUint64(document.AppendHeader(e.out, t, name), bits)
}

func (e *encoder) double(name string, f float64) { e.word(document.Double, name, math.Float64bits(f)) }

// time loses nothing: Firestore keeps microseconds.
func (e *encoder) time(name string, t *timestamppb.Timestamp) {
	e.out = document.AppendField(e.out, name, document.NewTime(t.AsTime().UnixMicro()))
}
