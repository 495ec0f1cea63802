package shred

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

var limits = layout.Limits{Columns: 800, KeyColumns: 32, KeyBytes: 100, MemberBytes: 60, Arrays: true, NaN: true, Infinity: true}

func parse(t testing.TB, text string) document.Value {
	t.Helper()
	v, err := document.ParseJSON([]byte(text))
	require.NoError(t, err)
	return v
}

func compile(t testing.TB, m mapping.Collection, documents ...document.Document) *Plan {
	t.Helper()
	seen := new(shape.Shape)
	for _, d := range documents {
		seen.Observe(d, []string{document.IDField})
	}
	l, err := layout.Planner{Limits: limits, Names: layout.NewNamespace()}.Plan(target.Spec{Name: "c", Mapping: m, Sample: seen}, nil)
	require.NoError(t, err)
	storage := map[*layout.Table][]Storage{}
	for _, table := range l.Tables() {
		storage[table] = make([]Storage, len(table.Columns))
	}
	p, err := Compile(l, Options{Limits: limits, Storage: storage})
	require.NoError(t, err)
	return p
}

const misfit = "(misfit)"

func TestDeclaredTypesTakeWhatIsExact(t *testing.T) {
	for to, cases := range map[mapping.Type]map[string]string{
		mapping.Bigint: {`"501"`: "501", `"00501"`: misfit, `" 1"`: misfit, `2.0`: "2", `2.5`: misfit, `-0.0`: misfit, `"9223372036854775808"`: misfit, `true`: misfit},
		mapping.Double: {`"1.5"`: "1.5", `9007199254740993`: misfit, `{"$numberDecimal":"0.1"}`: "0.1", `"0.10000000000000000001"`: misfit, `"NaN"`: misfit},
		mapping.Decimal: {
			`"1.10"`: "1.10", `0.1`: "0.1", `"1e3"`: "1000", `{"$numberDecimal":"-1.5E-3"}`: "-0.0015", `{"$numberDecimal":"12E+2"}`: "1200",
			`{"$numberDecimal":"0E+3"}`: "0", `{"$numberDecimal":"-0"}`: misfit, `{"$numberDecimal":"NaN"}`: misfit,
		},
		mapping.Boolean:   {`"TRUE"`: "true", `"false"`: "false", `"yes"`: misfit, `1`: misfit},
		mapping.Timestamp: {`"2024-05-01T12:00:00+02:00"`: "2024-05-01T10:00:00.000000Z", `"2024-05-01T10:00:00"`: misfit, `"2024-05-01T10:00:00.0000001Z"`: misfit},
		mapping.Date:      {`"1969-12-31"`: "1969-12-31", `{"$date":"2024-05-01T00:00:00Z"}`: "2024-05-01", `{"$date":"2024-05-01T00:00:01Z"}`: misfit},
		mapping.Text:      {`{"$oid":"0123456789abcdef01234567"}`: "0123456789abcdef01234567", `1`: misfit, `"a\u0000"`: misfit, `["a"]`: misfit},
		mapping.ObjectID:  {`"0123456789abcdef01234567"`: "0123456789abcdef01234567", `"0123"`: misfit},
		mapping.JSON:      {`null`: "null", `[]`: "[]", `"1"`: `"1"`},
	} {
		c, err := newColumn("c", &layout.Column{Column: mapping.Column{Type: to}}, Storage{}, Options{Limits: limits})
		require.NoError(t, err)
		for value, want := range cases {
			got := misfit
			if r, exact := c.append(nil, parse(t, value)); exact {
				got = string(row.AppendText(nil, c.Kind, row.Row(r).Cell(0)))
			}
			require.Equal(t, want, got, "%s as %s", value, to)
		}
	}
}

func TestJoinedTextMustSplitAgain(t *testing.T) {
	for _, c := range []struct {
		separator, array string
		fits             bool
	}{{",", `["a","","b"]`, true}, {",", `[]`, true}, {",", `["a,b"]`, false}, {",", `[""]`, false}, {",", `["a",null]`, false}, {"||", `["a|","b"]`, false}} {
		column, err := newColumn("c", &layout.Column{Column: mapping.Column{Type: mapping.Text, Array: mapping.Joined, Separator: c.separator}}, Storage{}, Options{})
		require.NoError(t, err)
		r, exact := column.append(nil, parse(t, c.array))
		require.Equal(t, c.fits, exact, c.array)
		if exact {
			require.Equal(t, parse(t, c.array), column.value(row.Row(r).Cell(0)))
		}
	}
}

func TestKeysStayApartAndComeBack(t *testing.T) {
	long := strings.Repeat("é", 60)
	texts := []string{
		`7`, `"7"`, `"\"7\""`, `7.5`, `true`, `"true"`, `null`, `""`, `"{\"$literal\":true}"`, `{"$literal":true}`, `{"k":7}`, `"{\"k\":7}"`, `"{"`, `"a\u0000"`,
		`{"$oid":"0123456789abcdef01234567"}`, `"0123456789abcdef01234567"`, `{"$date":"2024-05-01T10:00:00Z"}`, `"2024-05-01T10:00:00.000000Z"`,
		`{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}`, `"00112233-4455-6677-8899-aabbccddeeff"`, `"` + long + `a"`, `"` + long + `b"`, `{"k":"` + long + `"}`,
	}
	var documents []document.Document
	for _, text := range texts {
		documents = append(documents, parse(t, `{"_id":`+text+`}`).Document())
	}
	for _, usual := range documents {
		sample := documents
		for range 2 * len(documents) {
			sample = append(sample, usual) //nolint:makezero // it outnumbers the others
		}
		p, cells := compile(t, mapping.Collection{}, sample...), map[string]bool{}
		s := p.Shredder()
		for i, d := range documents {
			require.NoError(t, s.Add(d))
			r := s.Rows[0].Row(i)
			require.False(t, cells[string(r.Cell(0))] || len(r.Cell(0)) > limits.KeyBytes, texts[i])
			cells[string(r.Cell(0))] = true
			require.Equal(t, document.NewKey(d.Field("_id")), p.Key(nil, r, r.Cell(1)), texts[i])
		}
	}
}

func TestAllowListLetsNothingInAsAMisfit(t *testing.T) {
	m, err := mapping.Parse("m", []byte("format: decant/v1\ncollections:\n  c: {columns: {city: {from: address.city, type: text}}, children: {r: {from: rooms, columns: {n: bigint}}}}"))
	require.NoError(t, err)
	s := compile(t, m.Collections[0]).Shredder()
	require.NoError(t, s.Add(parse(t, `{"_id":1,"address":"secret","address":{"x":"secret"},"rooms":{"code":"secret"}}`).Document()))
	require.NoError(t, s.Add(parse(t, `{"_id":2,"rooms":["secret",{"code":"secret"}]}`).Document()))
	require.NotContains(t, string(s.Rows[0].Data)+string(s.Rows[1].Data), "secret")
	var result target.Result
	s.Count(&result)
	require.Equal(t, map[string]int64{"address": 2, "rooms": 1}, result.Tables["c"].Ignored)
	require.Equal(t, map[string]int64{"$value": 1, "code": 1}, result.Tables["r"].Ignored)
}

// FuzzShred checks that any document fits the layout inferred from it, with a distinct locator for each row.
func FuzzShred(f *testing.F) {
	f.Add(`{"_id":1,"a":[{"b":[1,null]},2],"a":{"1":1,"1":2,"2":{}},"":{"$value":[[]]}}`)
	f.Add(`{"_id":{"k":[1]},"x":{"$numberDecimal":"1E-20"},"y":"\u0000","*":{"*":[1]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		v, err := document.ParseJSON([]byte(text))
		if err != nil || v.Type != document.Object || v.Document().Field("_id").Type == document.Absent {
			return
		}
		p := compile(t, mapping.Collection{}, v.Document())
		s := p.Shredder()
		require.NoError(t, s.Add(v.Document()))
		for i, table := range p.Tables {
			seen := map[string]bool{}
			for r := range s.Rows[i].All() {
				require.Len(t, r.Split(nil), len(table.Columns))
				require.False(t, seen[string(r.Prefix(table.Locator))])
				seen[string(r.Prefix(table.Locator))] = true
				if extra := r.Cell(table.Extra()); extra != nil {
					require.True(t, document.PlainText(extra) && bytes.HasPrefix(canonicalJSON(extra), []byte("{")))
				}
			}
		}
	})
}

func BenchmarkShred(b *testing.B) {
	d := parse(b, `{"_id":{"$oid":"0123456789abcdef01234567"},"number":7,"placedAt":{"$date":"2024-05-01T10:00:00Z"},"total":12.5,
		"customer":{"name":"amber basalt","address":{"city":"Québec"}},"items":[{"sku":"SKU-1","quantity":2},{"sku":"SKU-2","quantity":1}],"tags":["a"]}`).Document()
	s := compile(b, mapping.Collection{}, d).Shredder()
	b.ReportAllocs()
	b.SetBytes(int64(len(d)))
	for b.Loop() {
		if err := s.Add(d); err != nil {
			b.Fatal(err)
		}
		for i := range s.Rows {
			s.Rows[i].Truncate(0)
		}
	}
}
