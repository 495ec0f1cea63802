package mask_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
)

// masks reads "path:method" pairs.
func masks(t require.TestingT, text string) (list []mapping.Mask) {
	for pair := range strings.FieldsSeq(text) {
		name, method, _ := strings.Cut(pair, ":")
		path, err := document.ParsePath(name)
		require.NoError(t, err)
		list = append(list, mapping.Mask{Path: path, Method: mapping.MaskMethod(method)})
	}
	return list
}

func masker(t require.TestingT, text string) *mask.Masker {
	m, err := mask.New(masks(t, text), []byte("key"))
	require.NoError(t, err)
	return m
}

func parse(t require.TestingT, text string) document.Document {
	v, err := document.ParseJSON([]byte(text))
	require.NoError(t, err)
	return v.Document()
}

func TestAppend(t *testing.T) {
	for _, c := range [][3]string{
		{"a:drop", `{"x":1,"a":"s","ab":2,"a":3,"y":4}`, `{"x":1,"ab":2,"y":4}`},
		{"a.*:redact", `{"a":{"s":"s","o":{"k":1},"l":[1],"n":1,"z":null,"r":{"$ref":"s"}}}`, `{"a":{"s":"***","o":{},"l":[]}}`},
		{"a.*:redact", `{"a":["s",1,true]}`, `{"a":["***",null,null]}`},
		{"a.*:stars", `{"a":[1,{"k":1},[2],null]}`, `{"a":["***","***","***",null]}`},
		{"a.1:redact", `{"a":[["s","t"],"u","v"]}`, `{"a":[["s","t"],"***","v"]}`},
		{"a.b:redact", `{"a":[{"b":"s","c":1},[{"b":"s"}],7]}`, `{"a":[{"b":"***","c":1},[{"b":"***"}],7]}`},
		{"a.*.b:redact", `{"a":{"b":"s","k":{"b":"s","c":1}}}`, `{"a":{"b":"***","k":{"b":"***","c":1}}}`},
		{"a.*:redact", `{"a":"s"}`, `{"a":"***"}`},
		{"a.b:redact", `{"a.b":"s","a.b.c":"s","a.bc":"t"}`, `{"a.b":"***","a.b.c":"***","a.bc":"t"}`},
		{"a.*.b:redact", `{"a.0.b":"s","a":{"x@y.z":{"b":"s"}}}`, `{"a.0.b":"***","a":{"x@y.z":{"b":"***"}}}`},
		{`a\.b:redact`, `{"a.b":"s","a":{"b":"t"}}`, `{"a.b":"***","a":{"b":"t"}}`},
		{"a:partial a:drop b:partial b.0:drop", `{"a":"12345678","b":["12345678","12345678"]}`, `{"b":[null,"***5678"]}`},
		{
			"a:partial", `{"a":["ann@example.com","1234567","żółćżółć",4111111111111111,1.5,{"k":"s"},"a@b.c and more text",null]}`,
			`{"a":["***@example.com","***","***żółć","***1111","***","***","***text",null]}`,
		},
	} {
		out := masker(t, c[0]).Append([]byte("kept"), parse(t, c[1]))
		require.Equal(t, "kept", string(out[:4]))
		require.NoError(t, document.Document(out[4:]).Validate())
		require.Equal(t, c[2], string(document.AppendJSON(nil, document.Document(out[4:]).Value(), document.Relaxed)), c[0])
	}
}

func TestHash(t *testing.T) {
	hash := func(m *mask.Masker, value string, path ...string) string {
		masked := document.Document(m.Append(nil, parse(t, `{"a":`+value+`}`)))
		return string(masked.Field("a").Lookup(path).Text())
	}
	m := masker(t, "a:hash")
	// printf '\x02\x02\0\0\0x\0' | openssl dgst -sha256 -hmac key
	require.Equal(t, "92ec9584268747e5fe343af9a082bb7d", hash(m, `"x"`))
	require.Equal(t, hash(m, `"x"`), hash(m, `["y","x"]`, "1"))
	require.Equal(t, hash(m, `1`), hash(m, `1.0`))
	require.Equal(t, hash(m, `{"k":1}`), hash(m, `{"k":{"$numberDecimal":"1.00"}}`))
	require.NotEqual(t, hash(m, `1`), hash(m, `"1"`))

	other, err := mask.New(masks(t, "a:hash"), []byte("other"))
	require.NoError(t, err)
	require.NotEqual(t, hash(m, `"x"`), hash(other, `"x"`))
	require.NotEqual(t, mask.Fingerprint([]byte("key")), mask.Fingerprint([]byte("other")))

	_, err = mask.New(masks(t, "a:hash"), nil)
	require.ErrorIs(t, err, fault.ErrUsage)
	require.ErrorContains(t, err, mask.KeyVariable)
}

func TestCheckKey(t *testing.T) {
	for _, text := range []string{"_id:hash", "_id.email:drop", "*:redact", "*.email:redact"} {
		require.ErrorIs(t, masker(t, text).CheckKey([]string{"zone", "_id"}), fault.ErrUsage, text)
	}
	require.NoError(t, masker(t, "owner._id:hash _idea:drop").CheckKey([]string{"_id"}))
}

func TestCoverage(t *testing.T) {
	list := masks(t, "name:drop rooms.*.doorcode:redact later:drop")
	list[1].Place, list[2].Optional = mapping.Place{File: "m.yaml", Line: 7}, true
	m, err := mask.New(list, nil)
	require.NoError(t, err)
	c := m.Coverage()
	require.NoError(t, c.Err("offices"), "an empty collection")
	c.Observe(parse(t, `{"name":"n","rooms":[{"doorCode":1,"floor":2}]}`))
	require.False(t, c.Complete())
	require.ErrorContains(t, c.Err("offices"),
		"m.yaml:7: the mask on rooms.*.doorcode matches nothing in offices; the nearest field is rooms.*.doorCode.")
	c.Observe(parse(t, `{"rooms":{"doorcode":null}}`))
	require.True(t, c.Complete())
	require.NoError(t, c.Err("offices"))
}

func TestAnnotate(t *testing.T) {
	column := func(path ...string) mapping.Column { return mapping.Column{From: mapping.Ref{Path: path}} }
	c := mapping.Collection{Name: "users", Masks: masks(t, "contacts.email:hash"), Table: mapping.Table{
		Columns: []mapping.Column{column("name"), column("workEmail"), column("emailCount"), column("ship"), column("address", "city")},
		Children: []mapping.Table{
			{From: document.Path{"phones"}, Columns: []mapping.Column{column()}},
			{From: document.Path{"contacts"}, Columns: []mapping.Column{column("email"), column("date_of_birth")}},
		},
	}}
	mask.Annotate(&c)
	var marked []string
	for _, table := range append([]mapping.Table{c.Table}, c.Table.Children...) {
		for _, column := range table.Columns {
			if _, path, ok := strings.Cut(column.Comment, "a mask on "); ok {
				marked = append(marked, path)
			}
		}
	}
	require.Equal(t, []string{"name", "workEmail", "phones.*", "contacts.*.date_of_birth"}, marked)
}

// plant puts a marker at path, with arrays, lone values, dotted names and repeats along the way.
func plant(t *rapid.T, path document.Path) document.Value {
	var v document.Value
	switch {
	case len(path) == 0:
		v = document.NewString("MARKER and some more")
		if rapid.Bool().Draw(t, "as a name") {
			v = document.New(document.Field{Name: "MARKER", Value: v}).Value()
		}
	case len(path) == 1 && path[0] == document.Any: // the names that a last * matches stay
		return document.NewArray(document.NewString("MARKER and some more"))
	case path[0] == document.Any && rapid.Bool().Draw(t, "lone"):
		return plant(t, path[1:])
	case path[0] == document.Any:
		return document.NewArray(plant(t, path[1:]), plant(t, path[1:]))
	default:
		steps := rapid.IntRange(1, len(path)).Draw(t, "steps in one name")
		name := strings.ReplaceAll(strings.Join(path[:steps], "."), document.Any, "3")
		v = document.New(
			document.Field{Name: name, Value: plant(t, path[steps:])},
			document.Field{Name: "other", Value: document.NewString("KEPT")},
			document.Field{Name: name, Value: plant(t, path[steps:])},
		).Value()
	}
	if rapid.Bool().Draw(t, "in an array") {
		return document.NewArray(v)
	}
	return v
}

func TestNoMarkerSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", document.Any}), 0, 4).Draw(t, "path")
		method := rapid.SampledFrom([]string{"hash", "redact", "partial", "drop", "stars"}).Draw(t, "method")
		d := document.New(document.Field{Name: "top", Value: plant(t, path)}, document.Field{Name: "last", Value: document.NewInt(1)})
		m := masker(t, append(document.Path{"top"}, path...).String()+":"+method)
		out := document.Document(m.Append(nil, d))
		require.NoError(t, out.Validate())
		require.False(t, bytes.Contains(out, []byte("MARKER")), "%s", document.AppendJSON(nil, out.Value(), document.Relaxed))
		require.Equal(t, document.NewInt(1), out.Field("last"))
	})
}

func BenchmarkAppend(b *testing.B) {
	m := masker(b, "customer.email:hash items.*.title:redact")
	d := parse(b, `{"_id":1,"status":"new","customer":{"name":"A B","email":"user1@example.com","address":{"city":"C"}},
		"items":[{"sku":"1","title":"a b c","quantity":1},{"sku":"2","title":"d e f","quantity":2}],"tags":["a","b"]}`)
	var out []byte
	for b.Loop() {
		out = m.Append(out[:0], d)
	}
}
