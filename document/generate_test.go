package document_test

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t fataler, text string) document.Value {
	t.Helper()
	v, err := document.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(text, ": ", err)
	}
	return v
}

func exact(v document.Value) string { return string(document.AppendJSON(nil, v, document.Exact)) }

var (
	texts = rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	names = rapid.OneOf(texts, rapid.SampledFrom([]string{
		"", "a", "a", "*", "a.b", `\e`, "\x00", "$value", "$oid", "$date", "$fields", "$text", "$micros", "$number", "$numberLong",
		"$binary", "$type", "$code", "$scope", "$regex", "$options", "$ref", "$id", "0", "1",
	}))
	floats = rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{
		math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e15, 1e-15, 1 << 63, -(1 << 63), math.MaxFloat64, 5e-324,
	}))
	decimals = rapid.Map(rapid.StringMatching(`-?[0-9]{1,34}(E-?[0-9]{1,3})?|NaN|-?Infinity|1E-6176|9E6111`), func(s string) document.Value {
		d, _ := bson.ParseDecimal128(s)
		return document.NewDecimal(d)
	})
)

func fixed(t document.Type, size int) *rapid.Generator[document.Value] {
	return rapid.Map(rapid.SliceOfN(rapid.Byte(), size, size), func(b []byte) document.Value { return document.Value{Type: t, Data: b} })
}

func textual(t document.Type, suffix int) *rapid.Generator[document.Value] {
	return rapid.Map(texts, func(s string) document.Value {
		return document.Value{Type: t, Data: append(document.NewString(s).Data, make([]byte, suffix)...)}
	})
}

var scalars = rapid.OneOf(
	textual(document.String, 0), textual(document.Code, 0), textual(document.Symbol, 0), textual(document.DBPointer, 12),
	fixed(document.Int32, 4), fixed(document.Int64, 8), fixed(document.DateTime, 8), fixed(document.Timestamp, 8),
	fixed(document.ObjectID, 12), fixed(document.Null, 0), fixed(document.Undefined, 0), fixed(document.MinKey, 0), fixed(document.MaxKey, 0),
	rapid.Map(floats, document.NewFloat), decimals, rapid.Map(rapid.Bool(), document.NewBool), rapid.Map(rapid.Int64(), document.NewTime),
	rapid.Map(texts, func(s string) document.Value { return document.NewBinary(byte(len(s)), []byte(s)) }),
	rapid.Map(texts, func(s string) document.Value {
		return document.Value{Type: document.Regex, Data: []byte(strings.ReplaceAll(s, "\x00", "") + "\x00im\x00")}
	}),
)

// values generates values of every type, nested up to a depth.
func values(depth int) *rapid.Generator[document.Value] {
	if depth == 0 {
		return scalars
	}
	inner := values(depth - 1)
	field := rapid.Custom(func(t *rapid.T) document.Field {
		return document.Field{Name: names.Draw(t, "name"), Value: inner.Draw(t, "value")}
	})
	objects := rapid.Map(rapid.SliceOfN(field, 0, 4), func(f []document.Field) document.Value { return document.New(f...).Value() })
	arrays := rapid.Map(rapid.SliceOfN(inner, 0, 4), func(v []document.Value) document.Value { return document.NewArray(v...) })
	scoped := rapid.Map(objects, func(scope document.Value) document.Value {
		code := document.NewString("f()").Data
		size := binary.LittleEndian.AppendUint32(nil, uint32(4+len(code)+len(scope.Data)))
		return document.Value{Type: document.CodeWithScope, Data: slices.Concat(size, code, scope.Data)}
	})
	return rapid.OneOf(objects, objects, scalars, arrays, scoped)
}
