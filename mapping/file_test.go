package mapping_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/golden"
	"github.com/decant/decant/mapping"
)

const tidy = `format: decant/v1
collections:
  offices:
    table: office
    query: {closed: {$ne: true}, zip: {$in: ['0150', 7]}}
    deletes: mark
    mask:
      manager.email: hash
      rooms.*.doorCode: {method: redact, optional: true}
    where: 'country != "XX"'
    new_fields: keep
    columns:
      id: {from: _id, type: objectid, key: true} # the key
      name: text # looks personal
      label: {expr: 'upper(name)', type: text, sql_type: 'VARCHAR(20)'}
      tags: {type: text, array: join, separator: '; '}
    children:
      room:
        from: rooms
        columns:
          office: {from: $root.name, type: text}
      seen:
        from: seen.*
  archive:
    from: offices
    bare: true
  users: {}
`

func parse(t require.TestingT, text string) *mapping.Mapping {
	m, err := mapping.Parse("m.yaml", []byte(text))
	require.NoError(t, err, text)
	return m
}

func requireSame(t require.TestingT, want, got *mapping.Mapping, options ...cmp.Option) {
	require.Empty(t, cmp.Diff(want, got, append(options, cmpopts.IgnoreTypes(mapping.Place{}), cmpopts.EquateEmpty())...))
}

func TestParse(t *testing.T) {
	query, err := document.ParseJSON([]byte(`{"closed": {"$ne": true}, "zip": {"$in": ["0150", 7]}}`))
	require.NoError(t, err)
	field := func(name string) mapping.Ref { return mapping.Ref{Path: document.Path{name}} }
	got := parse(t, tidy)
	requireSame(t, &mapping.Mapping{Collections: []mapping.Collection{
		{
			Name: "offices", Query: query.Data, Deletes: mapping.MarkDeleted,
			Masks: []mapping.Mask{
				{Path: document.Path{"manager", "email"}, Method: mapping.Hash},
				{Path: document.Path{"rooms", document.Any, "doorCode"}, Method: mapping.Redact, Optional: true},
			},
			Table: mapping.Table{
				Name: "office", Where: `country != "XX"`, NewFields: mapping.KeepFields,
				Columns: []mapping.Column{
					{Name: "id", From: field("_id"), Type: mapping.ObjectID, Key: true, Comment: "the key"},
					{Name: "name", From: field("name"), Type: mapping.Text, Comment: "looks personal"},
					{Name: "label", Expr: "upper(name)", Type: mapping.Text, SQLType: "VARCHAR(20)"},
					{Name: "tags", From: field("tags"), Type: mapping.Text, Array: mapping.Joined, Separator: "; "},
				},
				Children: []mapping.Table{
					{Name: "room", From: document.Path{"rooms"}, Columns: []mapping.Column{
						{Name: "office", From: mapping.Ref{Root: true, Path: document.Path{"name"}}, Type: mapping.Text},
					}},
					{Name: "seen", From: document.Path{"seen", document.Any}},
				},
			},
		},
		{Name: "archive", Source: "offices", Bare: true},
		{Name: "users"},
	}}, got)
	require.Equal(t, mapping.Place{File: "m.yaml", Line: 14}, got.Collections[0].Table.Columns[1].Place)

	written, err := mapping.Marshal(got)
	require.NoError(t, err)
	require.Equal(t, tidy, string(written))
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tidy)
	require.NoError(t, err)
	for _, text := range []string{
		"\uFEFF" + strings.ReplaceAll(tidy, "\n", "\r\n"),
		utf16,
		"---\n" + strings.ReplaceAll(tidy, "\n", "\n\n") + "---\n",
		strings.NewReplacer("type: text", "type: TEXT", "bare: true", "bare: yes", "users: {}", "users:").Replace(tidy),
		strings.Replace(tidy, `{closed: {$ne: true}, zip: {$in: ['0150', 7]}}`, `'{"closed": {"$ne": true}, "zip": {"$in": ["0150", 7]}}'`, 1),
		strings.NewReplacer("tags: {", "tags: {<<: &t {type: text, array: native}, ", "name, type: text", "name, <<: {type: text}").Replace(tidy),
	} {
		requireSame(t, parse(t, tidy), parse(t, text))
	}
}

// collection returns a file whose line 4 is body.
func collection(body string) string {
	return "format: decant/v1\ncollections:\n  c:\n    " + body + "\n"
}

func TestQueryKeepsTypes(t *testing.T) {
	m := parse(t, collection(`query: {a: {$oid: 650000000000000000000001}, b: {$date: 2024-01-01}, c: 9007199254740993, d: no, e: ~}`))
	require.JSONEq(t,
		`{"a":{"$oid":"650000000000000000000001"},"b":{"$date":{"$numberLong":"1704067200000"}},"c":{"$numberLong":"9007199254740993"},"d":"no","e":null}`,
		string(document.AppendJSON(nil, m.Collections[0].Query.Value(), document.Exact)))
}

func TestParseRefuses(t *testing.T) {
	bomb := []string{"a0: &a0 [x, x, x, x, x, x, x, x]"}
	for i := range 20 {
		bomb = append(bomb, fmt.Sprintf("a%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8)))
	}
	var wide strings.Builder
	for i := range 20_001 {
		fmt.Fprintf(&wide, "a%d: text, ", i)
	}
	for _, c := range [][2]string{
		{"# nothing", "m.yaml:1: the file is empty"},
		{"collections: {c: {}}", "m.yaml:1: start the file with"},
		{"format: decant/v2", `m.yaml:1: unknown format "decant/v2"`},
		{"format: decant/v1\ncollections:", "list what to copy"},
		{"format: decant/v1\ncollections: [a]", "m.yaml:2: expected lines of the form"},
		{tidy + "---\na: 1", "m.yaml:28: a second YAML document"},
		{strings.Join(bomb, "\n"), "aliases make the file larger"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 40) + "]", "aliases make the file larger"},
		{"a: [" + strings.Repeat("1,", 1_000_000) + "]", "at most 1000000 lines and items"},
		{strings.Repeat("[", 500) + strings.Repeat("]", 500), "nested more than 410 deep"},
		{collection("columns: {a: {type: text, from: " + strings.Repeat("a.", 200) + "a}}"), "a path may have 200 steps"},
		{collection("children: {k: {from: " + strings.Repeat("a.", 200) + "a}}"), "a path may have 200 steps"},
		{collection("mask: {" + strings.Repeat("a.", 200) + "a: drop}"), "a path may have 200 steps"},
		{collection("mask: {a" + strings.Repeat(".*", 9) + ": drop}"), "of which 8 may be *"},
		{collection("columns: {" + wide.String() + "}"), "a table may have 20000 columns"},
		{"a: &a [*a]", "an alias holds itself"},
		{strings.Repeat(" ", mapping.MaxFileSize+1), "at most 16 MB"},
		{collection("\ttable: t"), "m.yaml:4: not valid YAML"},
		{collection("colums: {a: text}"), `m.yaml:4: unknown key "colums"; did you mean "columns"?`},
		{collection("table: a\n    table: b"), `m.yaml:5: "table" is on line 4 already`},
		{collection("table: _decant_x"), "m.yaml:3: table names that start with _decant_"},
		{collection("where: !closed"), "m.yaml:4: text that starts with !"},
		{collection("where:"), "m.yaml:4: a value is missing"},
		{collection("bare: maybe"), "m.yaml:4: expected true or false"},
		{collection("columns:"), "m.yaml:3: the columns of \"c\" are empty"},
		{collection("columns: {a: txet}"), `m.yaml:4: unknown type "txet"; did you mean "text"?`},
		{collection("columns: {a: {from: b}}"), `m.yaml:4: column "a": it needs a type`},
		{collection("columns: {a.b: text}"), "could be a name or a path"},
		{collection("columns: {a: {from: $value, expr: b, type: text}}"), "either from or expr"},
		{collection("columns: {a: {expr: f(b, c), type: text}}"), "quotes around text that has a comma"},
		{collection("columns: {a: {from: $parent.b, type: text}}"), "above the root table"},
		{collection("columns: {a: {from: $rot.b, type: text}}"), "cannot start this path"},
		{collection("columns: {a: {from: b.*, type: text}}"), "names many values"},
		{collection("columns: {a: {type: json, key: true}}"), "cannot be a key"},
		{collection("columns: {a: {type: text, separator: x}}"), "separator needs array: join"},
		{collection("children: {k: {from: a.*.b}}"), "has * before its end"},
		{collection("children: {k: {children: {k: {}}}}"), `two tables called "k"`},
		{collection("children: {k: {query: {}}}"), `unknown key "query"`},
		{collection("mask: {a..b: drop}"), "m.yaml:4: path \"a..b\": a step is empty"},
		{collection("mask: {a: }"), "m.yaml:4: method is missing"},
		{collection("mask: {$root.a: drop}"), "start this path with a field"},
		{collection("query: {zip: 0150}"), "m.yaml:4: write 0150 as a plain decimal number"},
		{collection("query: {at: 2024-01-01}"), "{$date: 2024-01-01} for a time"},
		{collection(`query: {at: ISODate("2024")}`), "MongoDB's shell"},
		{collection("query: {closed:true}"), "put a space after each colon"},
		{collection("query: {a: {$oid: x}}"), "m.yaml:4: the query is not valid Extended JSON"},
		{collection("query: [1]"), "a query is an object"},
	} {
		_, err := mapping.Parse("m.yaml", []byte(c[0]))
		require.ErrorIs(t, err, fault.ErrUsage, c[1])
		require.ErrorContains(t, err, c[1])
	}
}

func TestSQLTypeIsOnlyATypeName(t *testing.T) {
	validate := func(sqlType string) error {
		table := mapping.Table{Columns: []mapping.Column{{Name: "a", Type: mapping.Text, SQLType: sqlType}}}
		return mapping.Mapping{Collections: []mapping.Collection{{Name: "c", Table: table}}}.Validate()
	}
	for _, name := range []string{
		"CHAR(24)", "numeric(10, 2)", "DOUBLE PRECISION", "CHARACTER VARYING(9) ARRAY", "timestamp(3) without time zone",
		"int[]", "BIGINT UNSIGNED", "public.citext",
	} {
		require.NoError(t, validate(name))
	}
	for _, sql := range []string{
		"TEXT); DROP TABLE t; --", "TEXT, b TEXT", "INT NOT NULL", "INT REFERENCES t", "UNIQUE", "CHECK(0)", "TEXT\n", "INT DEFAULT (1)", "TEXT/**/",
	} {
		require.ErrorIs(t, validate(sql), fault.ErrUsage, sql)
	}
}

func TestAnyNameReadsBack(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"null", "~", "<<", "no", "007", "1e3", "2024-01-01", "*", "$value", "a.b", "a: b", "# x", " ", "/a/"})
	text := rapid.OneOf(awkward, rapid.StringN(1, 8, -1)).Filter(func(s string) bool { return !strings.Contains(s, "\x00") })
	rapid.Check(t, func(t *rapid.T) {
		path := document.Path(rapid.SliceOfN(text, 1, 3).Draw(t, "path"))
		name := text.Draw(t, "name")
		want := &mapping.Mapping{Collections: []mapping.Collection{{
			Name: name, Query: document.New(document.Field{Name: name, Value: document.NewArray(document.NewString(name), document.NewInt(1))}),
			Masks: []mapping.Mask{{Path: path, Method: mapping.Drop}},
			Table: mapping.Table{Where: text.Draw(t, "where"), Children: []mapping.Table{{Name: name, From: path, Columns: []mapping.Column{
				{Name: name, From: mapping.Ref{Path: document.Path{name}}, Type: mapping.Text, Comment: "a # b"},
				{Name: name + "2", From: mapping.Ref{Up: 1, Path: path}, Type: mapping.JSON, Comment: "c"},
			}}}},
		}}}
		written, err := mapping.Marshal(want)
		require.NoError(t, err)
		requireSame(t, want, parse(t, string(written)))
	})
}

func FuzzParse(f *testing.F) {
	f.Add(tidy)
	f.Add(collection("columns: &c {a: text}\n    children: {k: {columns: {<<: [*c]}}}\n    query: {a: {$date: 2024-01-01}}"))
	f.Fuzz(func(t *testing.T, text string) {
		m, err := mapping.Parse("m.yaml", []byte(text))
		if err != nil {
			require.ErrorIs(t, err, fault.ErrUsage)
			return
		}
		written, err := mapping.Marshal(m)
		require.NoError(t, err)
		requireSame(t, m, parse(t, string(written)), cmpopts.IgnoreFields(mapping.Column{}, "Comment"))
	})
}

func TestSchemaIsCurrent(t *testing.T) {
	golden.Check(t, "../docs/decant.schema.json", mapping.JSONSchema())
}
