package ingitdb

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/decant/decant/fault"
)

const (
	perRecord  = `record_file: {name: "{key}.json", type: "map[string]any", format: json}` + "\n"
	allInOne   = `record_file: {name: all.yaml, type: "map[$record_id]map[$field_name]any", format: yml}` + "\n"
	oneColumn  = "columns: {n: {type: any}}\n"
	definedAtA = "a/.collection/definition.yaml"
	definedAtB = "a/.collection/subcollections/b/definition.yaml"
)

func load(t *testing.T, files map[string]string) (*Definitions, error) {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{rootListFile: "a: a"})
	writeFiles(t, dir, files)
	return LoadDefinitions(dir)
}

func define(t *testing.T, files map[string]string) *Definitions {
	t.Helper()
	definitions, err := load(t, files)
	must(t, err)
	return definitions
}

func TestFaultyDefinitions(t *testing.T) {
	changed := func(old, with string) map[string]string {
		return map[string]string{definedAtA: strings.Replace(perRecord+oneColumn, old, with, 1)}
	}
	for want, files := range map[string]map[string]string{
		`definition.yaml:2: unknown key "colums"; did you mean "columns"?`: changed("columns", "colums"),
		`unknown key "requird"`:   changed("type: any", "type: any, requird: true"),
		"at least one of columns": changed(oneColumn, ""),
		`"integer" is unknown`:    changed("type: any", "type: integer"),
		`"[][]int" is unknown`:    changed("type: any", `type: "[][]int"`),
		"no root collection":      changed("type: any", "type: any, foreign_key: z"),
		"both required and":       changed("type: any", "type: any, required: true, required_when: x"),
		"type must be":            changed(`"map[string]any"`, "map"),
		`"xml" is unknown`:        changed("format: json", "format: xml"),
		"records_dir must":        changed("format: json", "format: json, records_dir: ../up"),
		"key_encoding must":       changed("format: json", "format: json, key_encoding: base64"),
		"data_dir must":           changed("columns", "data_dir: ../..\ncolumns"),
		"in a circle":             changed("columns", "inherits: definition.yaml\ncolumns"),
		"inside the database":     {rootListFile: "a: ../a"},
		"must lie inside":         {rootListFile: "a: .git/hooks"},
		"ASCII letters":           {rootListFile: "wild-flowers: a"},
		"definition.yaml":         {},
		"in the same files":       {rootListFile: "a: a\nb: a", definedAtA: perRecord + oneColumn},
	} {
		_, err := load(t, files)
		fails(t, err, fault.ErrUsage, want)
	}
}

func TestLayouts(t *testing.T) {
	flat := strings.Replace(perRecord, "format", "records_dir: ., key_encoding: tilde-v1, format", 1)
	for _, c := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{definedAtA: perRecord + oneColumn, definedAtB: allInOne + oneColumn}, "a/$records/x~20y/b/all.yaml"},
		{map[string]string{definedAtA: flat + oneColumn, definedAtB: flat + oneColumn}, "a/x~20y/b/~2Ez.json"},
		{map[string]string{"base.yaml": flat + oneColumn, definedAtA: "inherits: ../../base.yaml", definedAtB: perRecord + oneColumn}, "a/x~20y/b/$records/~2Ez.json"},
		{map[string]string{
			rootListFile: "a: db/.collections/a", "db/.collections/a/definition.yaml": "data_dir: as\n" + perRecord + oneColumn,
			"db/.collections/a/b/definition.yaml": strings.Replace(perRecord, "{key}", "r-{key}", 1) + oneColumn, "db/.collections/a/$views/v.yaml": "",
		}, "db/as/$records/x~20y/b/$records/r-~2Ez.json"},
	} {
		definitions, dir := define(t, c.files), t.TempDir()
		s := open(t, New(dir, Options{Definitions: definitions}))
		stored := prepare(t, s, "a/b", "_path")
		put(t, s, stored, `{"_path": "a/x y/b/.z", "n": 1}`)
		want := slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(c.files)), c.want, rootListFile)))
		equal(t, "files", slices.Sorted(maps.Keys(readFiles(t, dir))), slices.Compact(want))
		equal(t, "keys", keys(t, stored), []string{`"a/x y/b/.z"`})
	}
}

func TestUnsupportedLayouts(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(perRecord, "format: json", "format: toml", 1): "toml",
		strings.Replace(perRecord, `"map[`, `"[]map[`, 1):             "a list",
		strings.Replace(perRecord, "{key}", "{key}/{key}", 1):         "a slash",
		strings.Replace(perRecord, "{key}", "{key}-{n}", 1):           "a placeholder",
		strings.Replace(perRecord, "{key}", "one", 1):                 "needs {key}",
		allInOne: "",
	} {
		definitions := define(t, map[string]string{definedAtA: text + oneColumn, definedAtB: perRecord + oneColumn})
		if got := definitions.Find("a").Unsupported; !strings.Contains(got, want) || want == "" && got != "" || definitions.Find("a/b").Unsupported == "" {
			t.Errorf("%s is unsupported for %q", text, got)
		}
	}
}

func TestValidation(t *testing.T) {
	for _, c := range []struct{ column, good, bad string }{
		{"type: string", `"" null`, `1 {"$micros":"1"}`},
		{"type: bool, required: true", `false`, `null 0`},
		{"type: int, min_value: 0, max_value: 2", `0 2.0`, `-1 3 0.5 "1"`},
		{"type: float", `1 0.5`, `{"$numberDouble":"NaN"}`},
		{"type: datetime", `{"$micros":"1"} "2024-01-01T10:00:00+02:00"`, `"soon" "***" {}`},
		{"type: date", `"2024-02-29"`, `"2023-02-29" {"$micros":"1"}`},
		{"type: time", `"10:00" "10:00:59"`, `"25:00"`},
		{`type: "[]datetime", max_length: 1`, `[] [{"$micros":"1"}]`, `[null] "x" [{"$micros":"1"},{"$micros":"1"}]`},
		{`type: "[]any"`, `[null,{}]`, `{}`},
		{`type: "map[string]int", min_length: 1`, `{"a":"unchecked"}`, `{} []`},
		{`type: "map[locale]string"`, `{"en":"a"}`, `{"en":1}`},
		{"type: string, length: 2", `"éé"`, `"é" "abc"`},
		{"type: any, enum: [a, 1]", `"a" 1 1.0`, `"1" "A"`},
		{"type: int, formula: x", `null`, `1`},
	} {
		d := define(t, map[string]string{definedAtA: perRecord + "columns: {$ID: {type: string, required: true}, v: {" + c.column + "}}"}).Find("a")
		check := func(value string) *Rejection {
			fields := fieldsOf(nil, parse(t, `{"$free": 1, "v": `+value+`}`))
			return newValidator(d, nil, nil).check(new(recorder).record(fields, func([]byte) bool { return holdsTimes(d.Columns["v"].Type) }))
		}
		for value := range strings.FieldsSeq(c.good) {
			equal(t, c.column+" with "+value, check(value), nil)
		}
		for value := range strings.FieldsSeq(c.bad) {
			if got := check(value); got == nil || !slices.Equal(got.Fields, []string{"v"}) {
				t.Errorf("%s with %s gave %v", c.column, value, got)
			}
		}
		if check(`null, "x": 1, "x": 2`) == nil {
			t.Error("repeated names slip past the definition")
		}
	}
}
