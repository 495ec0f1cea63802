package firestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

var (
	errUnknownType = errors.New("it holds a type of value that this version of decant does not know")
	errMalformed   = errors.New("the server's reply is malformed")
)

// encoder turns the documents of one collection into BSON, with the fields of every map in byte order.
type encoder struct {
	root     string
	envelope firedoc.Envelope
	out      []byte
	// stack holds the members of the maps that are open.
	stack []member
	depth int
	err   error
}

type member struct{ name, value googlerpc.Message }

func (s *Source) newEncoder(collection string) encoder {
	return encoder{root: s.root + "/", envelope: firedoc.NewEnvelope(collection)}
}

func (e *encoder) encode(d stored) (document.Document, error) {
	e.out, _ = document.Begin(e.out[:0])
	e.err, e.depth, e.stack = nil, 1, e.stack[:0]
	e.out = appendText(e.out, firedoc.PathField, d.text)
	for i, name := range e.envelope.IDs {
		e.out = appendText(e.out, name, d.path[2*i+1])
	}
	e.time([]byte(firedoc.CreatedField), d.message.At(createTimeField))
	e.time([]byte(firedoc.UpdatedField), d.message.At(updateTimeField))
	for _, m := range e.push(d.message, fieldsField) {
		if bytes.HasPrefix(m.name, []byte("_")) {
			m.name = []byte(e.envelope.Escape(string(m.name)))
		}
		e.value(m.name, m.value)
	}
	e.out = document.End(e.out, 0)
	return bytes.Clone(e.out), e.err
}

// push puts the entries of a map on the stack, and returns them in order.
func (e *encoder) push(m googlerpc.Message, number protowire.Number) []member {
	from := len(e.stack)
	e.each(m, number, func(entry googlerpc.Message) {
		e.stack = append(e.stack, member{e.text(entry.At(keyField)), entry.At(valueField)})
	})
	members := e.stack[from:]
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
	return members
}

// each visits the messages of a repeated field.
func (e *encoder) each(m googlerpc.Message, number protowire.Number, visit func(googlerpc.Message)) {
	var f googlerpc.Field
	for m.Next(&f) {
		if f.Number == number {
			visit(m.Bytes(f))
		}
	}
	if !m.Ended(f) {
		e.err = errMalformed
	}
}

func (e *encoder) value(name []byte, value googlerpc.Message) {
	var f googlerpc.Field
	for value.Next(&f) {
		if e.typed(name, f, value.Bytes(f)) {
			return
		}
	}
	e.err = errUnknownType
}

// typed appends a field of a Value, and reports whether it knows the type.
func (e *encoder) typed(name []byte, f googlerpc.Field, content googlerpc.Message) bool {
	switch f.Number {
	case stringValue:
		e.out = appendText(e.out, name, e.text(content))
	case integerValue:
		e.word(document.Int64, name, f.Word)
	case doubleValue:
		e.word(document.Double, name, f.Word)
	case booleanValue:
		e.out = document.AppendField(e.out, name, document.NewBool(f.Word != 0))
	case nullValue:
		e.out = document.AppendHeader(e.out, document.Null, name)
	case timestampValue:
		e.time(name, content)
	case bytesValue:
		e.out = document.AppendField(e.out, name, document.NewBinary(document.SubtypeGeneric, content))
	case referenceValue:
		e.nest(document.Object, name, func() { e.out = appendText(e.out, firedoc.RefTag, e.relative(e.text(content))) })
	case geoPointValue:
		e.tagged(name, firedoc.GeoTag, func() {
			e.word(document.Double, []byte("latitude"), content.Find(latitudeField).Word)
			e.word(document.Double, []byte("longitude"), content.Find(longitudeField).Word)
		})
	case arrayValue:
		e.nest(document.Array, name, func() { e.items(content) })
	case mapValue:
		e.object(name, content)
	default:
		return false
	}
	return true
}

// text returns the content of a string, which must be UTF-8.
func (e *encoder) text(content []byte) []byte {
	if !utf8.Valid(content) {
		e.err = errMalformed
	}
	return content
}

// relative gives the path of a reference, or a slash and its whole name if it leads into another database.
func (e *encoder) relative(reference []byte) []byte {
	if path, ok := bytes.CutPrefix(reference, []byte(e.root)); ok {
		return path
	}
	return append([]byte("/"), reference...)
}

func (e *encoder) items(array googlerpc.Message) {
	var index [20]byte
	var i int64
	e.each(array, itemsField, func(item googlerpc.Message) {
		e.value(strconv.AppendInt(index[:0], i, 10), item)
		i++
	})
}

func (e *encoder) object(name []byte, m googlerpc.Message) {
	members := e.push(m, itemsField)
	fill := func() {
		for _, m := range members {
			e.value(m.name, m.value)
		}
	}
	switch {
	case isVector(members):
		e.nest(document.Object, name, func() { e.value([]byte(firedoc.VectorTag), members[1].value) })
	case len(members) == 1 && firedoc.IsTag(string(members[0].name)):
		e.tagged(name, firedoc.MapTag, fill)
	default:
		e.nest(document.Object, name, fill)
	}
	e.stack = e.stack[:len(e.stack)-len(members)]
}

func isVector(m []member) bool {
	return len(m) == 2 && string(m[0].name) == "__type__" && string(m[0].value.At(stringValue)) == "__vector__" &&
		string(m[1].name) == "value" && m[1].value.Find(arrayValue).Number != 0
}

func (e *encoder) tagged(name []byte, tag string, fill func()) {
	e.nest(document.Object, name, func() { e.nest(document.Object, []byte(tag), fill) })
}

func (e *encoder) nest(t document.Type, name []byte, fill func()) {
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

func appendText[N string | []byte, T string | ~[]byte](dst []byte, name N, text T) []byte {
	dst = binary.LittleEndian.AppendUint32(document.AppendHeader(dst, document.String, name), uint32(len(text)+1))
	return append(append(dst, text...), 0)
}

func (e *encoder) word(t document.Type, name []byte, bits uint64) {
	e.out = binary.LittleEndian.AppendUint64(document.AppendHeader(e.out, t, name), bits)
}

// time loses nothing: Firestore keeps microseconds.
func (e *encoder) time(name []byte, timestamp googlerpc.Message) {
	e.out = document.AppendField(e.out, name, document.NewTime(timeOf(timestamp).UnixMicro()))
}
