package document

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// wrapper is one form of Extended JSON. Its first name identifies it; with is the other name that may stand beside it.
type wrapper struct {
	with string
	read func(v, with Value) (Value, bool)
}

var wrappers = map[string]wrapper{
	"$oid":               {read: fromText(readObjectID)},
	"$numberInt":         {read: fromText(readInt32)},
	"$numberLong":        {read: fromText(readInt64(NewInt))},
	"$micros":            {read: own(readInt64(NewTime))},
	"$numberDouble":      {read: fromText(readDouble)},
	"$numberDecimal":     {read: fromText(readDecimal)},
	"$uuid":              {read: fromText(ParseUUID)},
	"$text":              {read: own(readText)},
	"$symbol":            {read: fromText(func(s string) (Value, bool) { return Value{Symbol, NewString(s).Data}, true })},
	"$date":              {read: readDate},
	"$binary":            {read: readBinary, with: "$type"},
	"$code":              {read: readCode, with: "$scope"},
	"$regex":             {read: readLegacyRegex, with: "$options"},
	"$regularExpression": {read: readRegex},
	"$timestamp":         {read: readTimestamp},
	"$dbPointer":         {read: readPointer},
	"$minKey":            {read: constant(MinKey)},
	"$maxKey":            {read: constant(MaxKey)},
	"$undefined":         {read: constant(Undefined)},
}

// fieldsWrapper stands outside the table, since reading it consults the table.
const fieldsWrapper = "$fields"

func isWrapperName(name []byte) bool {
	if len(name) == 0 || name[0] != '$' {
		return false
	}
	_, ok := wrappers[string(name)]
	return ok || string(name) == fieldsWrapper
}

// unwrapLast replaces the object at the end of dst by the value that it stands for.
func unwrapLast(dst []byte, start int) ([]byte, Type, error) {
	c := Document(dst[start:]).Cursor()
	if c.Next() && len(c.rest) == 0 {
		if out, t := appendUsual(dst[:start], c.Name, c.Value); t != Absent {
			return out, t, nil
		}
	}
	v, err := unwrap(dst[start:])
	return append(dst[:start], v.Data...), v.Type, err
}

// appendUsual reads, without allocating, the forms that fill most files. For any other it returns Absent,
// and has written nothing.
func appendUsual(dst, name []byte, v Value) ([]byte, Type) {
	if v.Type == Int64 && string(name) == "$date" {
		return append(dst, v.Data...), DateTime
	}
	if v.Type != String {
		return dst, Absent
	}
	switch text := v.Text(); string(name) {
	case "$oid":
		var id [12]byte
		if len(text) != 2*len(id) {
			break
		}
		if _, err := hex.Decode(id[:], text); err == nil {
			return append(dst, id[:]...), ObjectID
		}
	case "$date":
		var t time.Time
		if t.UnmarshalText(text) == nil && t.Nanosecond()%1e6 == 0 {
			return binary.LittleEndian.AppendUint64(dst, uint64(t.UnixMilli())), DateTime
		}
	case "$numberInt":
		if n, err := strconv.ParseInt(string(text), 10, 32); err == nil {
			return appendInteger(dst, n)
		}
	case "$numberLong":
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return binary.LittleEndian.AppendUint64(dst, uint64(n)), Int64
		}
	case "$numberDouble":
		if f, err := strconv.ParseFloat(string(text), 64); err == nil {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), Double
		}
	}
	return dst, Absent
}

// unwrap returns the value that d stands for. An object with other fields than a wrapper's stays as it is,
// and so does one that a reader answers with an Absent value.
func unwrap(d Document) (Value, error) {
	if pairs := d.Field(fieldsWrapper); pairs.Type == Array && d.Len() == 1 {
		if fields, ok := readFields(pairs.Data); ok {
			return fields.Value(), nil
		}
	}
	for name, v := range d.Fields() {
		w, ok := wrappers[string(name)]
		if !ok {
			continue
		}
		with, fields := Value{}, d.Len()
		if w.with != "" {
			with = d.Field(w.with)
		}
		if fields > 2 || fields == 2 && with.Type == Absent {
			break
		}
		out, ok := w.read(v, with)
		if !ok {
			return Value{}, fmt.Errorf("the value of %s is not valid Extended JSON", name)
		}
		if out.Type != Absent {
			return out, nil
		}
	}
	return d.Value(), nil
}

func fromText(read func(string) (Value, bool)) func(v, _ Value) (Value, bool) {
	return func(v, _ Value) (Value, bool) {
		switch v.Type {
		case String:
			return read(string(v.Text()))
		case Int32, Int64: // old tools leave the quotes off
			return read(strconv.FormatInt(v.Int(), 10))
		}
		return Value{}, false
	}
}

// own reads one of decant's wrappers. Anything else of that name is data, or MongoDB's query operator, and stays.
func own(read func(string) (Value, bool)) func(v, _ Value) (Value, bool) {
	return func(v, _ Value) (Value, bool) {
		if v.Type == String {
			if out, ok := read(string(v.Text())); ok {
				return out, true
			}
		}
		return Value{}, true
	}
}

func constant(t Type) func(_, _ Value) (Value, bool) {
	return func(v, _ Value) (Value, bool) {
		return Value{Type: t}, v.Type == Bool && v.Bool() || v.Type == Int32 && v.Int() == 1
	}
}

func readObjectID(s string) (Value, bool) {
	id, err := hex.DecodeString(s)
	return Value{ObjectID, id}, err == nil && len(id) == 12
}

// ParseUUID reads a UUID in its usual form, with four hyphens.
func ParseUUID(s string) (Value, bool) {
	if len(s) != 36 || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return Value{}, false
	}
	id, err := hex.DecodeString(strings.ReplaceAll(s, "-", ""))
	return NewBinary(SubtypeUUID, id), err == nil && len(id) == 16
}

// AppendUUID appends 16 bytes in the usual form of a UUID.
func AppendUUID(dst, id []byte) []byte {
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, part), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}

func readInt32(s string) (Value, bool) {
	n, err := strconv.ParseInt(s, 10, 32)
	return Value{Int32, NewInt(n).Data[:4]}, err == nil
}

func readInt64(value func(int64) Value) func(string) (Value, bool) {
	return func(s string) (Value, bool) {
		n, err := strconv.ParseInt(s, 10, 64)
		return value(n), err == nil
	}
}

func readDouble(s string) (Value, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return NewFloat(f), err == nil
}

func readDecimal(s string) (Value, bool) {
	const longest = 6300 // a decimal written out in full; the parser's time grows with the square of the length
	if len(s) > longest {
		return Value{}, false
	}
	d, err := bson.ParseDecimal128(s)
	return NewDecimal(d), err == nil
}

func readText(s string) (Value, bool) {
	text, err := base64.StdEncoding.DecodeString(s)
	return NewString(text), err == nil && !PlainText(text)
}

func readDate(v, _ Value) (Value, bool) {
	if v.Type != String {
		ms, ok := v.WholeNumber()
		return Value{DateTime, NewInt(ms).Data}, ok
	}
	text := strings.Replace(string(v.Text()), " ", "T", 1) // RFC 3339 allows a space between date and time
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			if t.Nanosecond()%1000 != 0 {
				return Value{}, true // finer than any column: keep the text
			}
			return NewTime(t.UnixMicro()), true
		}
	}
	return Value{}, false
}

func readBinary(v, subtype Value) (Value, bool) {
	if v.Type == Object && v.Document().Len() == 2 && subtype.Type == Absent {
		v, subtype = v.Document().Field("base64"), v.Document().Field("subType")
	}
	if v.Type != String || subtype.Type != String {
		return Value{}, false
	}
	payload, err := base64.StdEncoding.AppendDecode(nil, v.Text())
	code, codeErr := strconv.ParseUint(string(subtype.Text()), 16, 8)
	return NewBinary(byte(code), payload), err == nil && codeErr == nil
}

func readCode(code, scope Value) (Value, bool) {
	if scope.Type == Absent {
		return Value{Code, bytes.Clone(code.Data)}, code.Type == String
	}
	data := binary.LittleEndian.AppendUint32(nil, uint32(4+len(code.Data)+len(scope.Data)))
	return Value{CodeWithScope, append(append(data, code.Data...), scope.Data...)}, code.Type == String && scope.Type == Object
}

func readLegacyRegex(pattern, options Value) (Value, bool) {
	if pattern.Type != String || options.Type != String {
		return Value{}, true // MongoDB's query operator of the same name
	}
	data := fmt.Appendf(nil, "%s\x00%s\x00", pattern.Text(), options.Text())
	return Value{Regex, data}, bytes.Count(data, []byte{0}) == 2
}

func readRegex(v, _ Value) (Value, bool) {
	d := v.Document()
	out, ok := readLegacyRegex(d.Field("pattern"), d.Field("options"))
	return out, ok && out.Type == Regex && d.Len() == 2
}

func readTimestamp(v, _ Value) (Value, bool) {
	var data []byte
	for _, name := range [...]string{"i", "t"} {
		n, ok := v.Document().Field(name).WholeNumber()
		if !ok || n < 0 || n > math.MaxUint32 {
			return Value{}, false
		}
		data = binary.LittleEndian.AppendUint32(data, uint32(n))
	}
	return Value{Timestamp, data}, v.Document().Len() == 2
}

func readPointer(v, _ Value) (Value, bool) {
	ref, id := v.Document().Field("$ref"), v.Document().Field("$id")
	return Value{DBPointer, append(bytes.Clone(ref.Data), id.Data...)}, ref.Type == String && id.Type == ObjectID && v.Document().Len() == 2
}

func readFields(pairs Document) (Document, bool) {
	dst, start := Begin(nil)
	for _, pair := range pairs.Fields() {
		name := pair.Document().Field("0")
		if pair.Type != Array || name.Type != String || pair.Document().Len() != 2 {
			return nil, false
		}
		dst = AppendField(dst, name.Text(), pair.Document().Field("1"))
	}
	d := Document(End(dst, start))
	return d, !plainNames(d)
}
