package ingitdb

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
)

// A record is what one file, or one entry of a file, holds. It is kept as a document with only the types of JSON,
// whose names are in byte order and whose integers are Int32 where they fit, so equal records have equal bytes.
type record = document.Document

const timeLayout = "2006-01-02T15:04:05.000000Z"

type field struct {
	name  []byte
	value document.Value
}

func fieldsOf(dst []field, d document.Document) []field {
	c := d.Cursor()
	for c.Next() {
		dst = append(dst, field{c.Name, c.Value})
	}
	return dst
}

// recorder turns documents into records.
type recorder struct {
	// tagged says that an object which looks like a tag is one, as in Firestore's documents and in records.
	tagged bool
	out    []byte
	stack  []field
}

// record returns the record of some fields, which it sorts. Times in a column for which bare is true are plain text.
func (r *recorder) record(fields []field, bare func(column []byte) bool) record {
	r.out = r.out[:0]
	if !sortFields(fields) {
		r.extended(object(fields))
		return bytes.Clone(r.out)
	}
	r.out, _ = document.Begin(r.out)
	for _, f := range fields {
		r.field(f.name, f.value, bare != nil && bare(f.name))
	}
	r.out = document.End(r.out, 0)
	return bytes.Clone(r.out)
}

// sortFields reports whether JSON can hold the names.
func sortFields(fields []field) bool {
	slices.SortStableFunc(fields, func(a, b field) int { return bytes.Compare(a.name, b.name) })
	for i, f := range fields {
		if !utf8.Valid(f.name) || i > 0 && bytes.Equal(f.name, fields[i-1].name) {
			return false
		}
	}
	return true
}

func object(fields []field) document.Value {
	dst, start := document.Begin(nil)
	for _, f := range fields {
		dst = document.AppendField(dst, f.name, f.value)
	}
	return document.Document(document.End(dst, start)).Value()
}

func (r *recorder) field(name []byte, v document.Value, bare bool) {
	header := len(r.out)
	r.out = document.AppendHeader(r.out, document.Absent, name)
	t := r.value(v, bare)
	r.out[header] = byte(t)
}

func (r *recorder) copy(v document.Value) document.Type {
	r.out = append(r.out, v.Data...)
	return v.Type
}

func (r *recorder) tag(name, text string) document.Type {
	return r.copy(tagged(name, document.NewString(text)))
}

func tagged(name string, v document.Value) document.Value {
	return document.New(document.Field{Name: name, Value: v}).Value()
}

func (r *recorder) value(v document.Value, bare bool) document.Type {
	switch v.Type {
	case document.Null, document.Bool, document.Int32:
		return r.copy(v)
	case document.String:
		if utf8.Valid(v.Text()) {
			return r.copy(v)
		}
	case document.Int64:
		if n := v.Int(); n == int64(int32(n)) {
			v = document.Value{Type: document.Int32, Data: v.Data[:4]}
		}
		return r.copy(v)
	case document.Double:
		if f := v.Float(); !finite(f) {
			return r.tag(firedoc.FloatTag, strings.NewReplacer("+", "", "Inf", "Infinity").Replace(strconv.FormatFloat(f, 'g', -1, 64)))
		}
		return r.copy(v)
	case document.Array:
		return r.array(v.Data, bare)
	case document.Object:
		return r.object(v)
	default:
	}
	return r.rare(v, bare)
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func (r *recorder) rare(v document.Value, bare bool) document.Type {
	if t, ok := timeOf(v); ok && bare {
		return r.copy(document.NewString(t.Format(timeLayout)))
	} else if ok {
		return r.tag(firedoc.TimeTag, t.Format(timeLayout))
	}
	if v.Type == document.Binary {
		if subtype, payload := v.Binary(); subtype == document.SubtypeGeneric {
			return r.tag(firedoc.BytesTag, base64.StdEncoding.EncodeToString(payload))
		}
	}
	return r.extended(v)
}

// timeOf returns v if it is a time that RFC 3339 can spell.
func timeOf(v document.Value) (time.Time, bool) {
	micros, ok := v.Micros()
	if !ok {
		return time.Time{}, false
	}
	t := time.UnixMicro(micros).UTC()
	return t, t.Year() >= 0 && t.Year() <= 9999
}

// extended appends a value that has no tag as the object that Extended JSON writes for it.
func (r *recorder) extended(v document.Value) document.Type {
	if v.Type == document.ObjectID { // the common case, without the detour
		return r.tag("$oid", plainID(v))
	}
	plain, err := new(parser).json(document.AppendJSON(nil, v, document.Exact))
	if err != nil { // only for nesting past all limits, which the read-back of this value then reports
		return r.copy(v)
	}
	defer func(was bool) { r.tagged = was }(r.tagged)
	r.tagged = true
	return r.object(plain)
}

func (r *recorder) array(items document.Document, bare bool) document.Type {
	var start int
	r.out, start = document.Begin(r.out)
	var index [20]byte
	c := items.Cursor()
	for i := int64(0); c.Next(); i++ {
		r.field(strconv.AppendInt(index[:0], i, 10), c.Value, bare)
	}
	r.out = document.End(r.out, start)
	return document.Array
}

func (r *recorder) object(v document.Value) document.Type {
	from := len(r.stack)
	r.stack = fieldsOf(r.stack, v.Data)
	defer func() { r.stack = r.stack[:from] }()
	fields := r.stack[from:]
	if !sortFields(fields) {
		return r.extended(v)
	}
	var outer, inner int
	lookalike := !r.tagged && len(fields) > 0 && bytes.HasPrefix(fields[0].name, []byte("$")) && (len(fields) == 1 || string(fields[0].name) == "$code")
	if lookalike {
		r.out, outer = document.Begin(r.out)
		r.out = document.AppendHeader(r.out, document.Object, firedoc.MapTag)
	}
	r.out, inner = document.Begin(r.out)
	for _, f := range fields {
		r.field(f.name, f.value, false)
	}
	if r.out = document.End(r.out, inner); lookalike {
		r.out = document.End(r.out, outer)
	}
	return document.Object
}

// tidy returns the record of fields that were read from a file.
func tidy(fields []field) record { return (&recorder{tagged: true}).record(fields, nil) }
