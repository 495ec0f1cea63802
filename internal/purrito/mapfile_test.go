package purrito

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/mapping"
)

func readText(text string) (*mapping.Mapping, error) {
	job := cli.New("", nil).NewJob(cli.Sync)
	job.MapFile, job.TargetAddress = "m.yml", "out.db"
	root, err := mapping.ParseYAML(job.MapFile, []byte(text))
	if err != nil {
		return nil, err
	}
	return readMapping(job, root)
}

func withFilter(filter string) string { return idsOnly + "      :filter:\n        " + filter + "\n" }

func TestFaultyMapsAreRefusedWithTheirPlace(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(idsOnly, old, replacement, 1) }
	for want, text := range map[string]string{
		"m.yml:4: $timestamp is not supported":        edit("_id", "$timestamp"),
		`m.yml:4: the source "$now" is unknown`:       edit("_id", "$now"),
		"m.yml:10: :alias is not supported":           idsOnly + "  :meta:\n    :alias: pets_[0-9]+\n",
		"m.yml:4: a column needs its name":            edit(":type: TEXT", ""),
		`m.yml:5: the column "id" has a second name`:  edit(":source", "source"),
		`m.yml:4: column "id": sql_type`:              edit("TEXT", "TEXT); DROP TABLE x; --"),
		`sql_type "INTEGER NOT NULL" is not a type`:   edit("TEXT", "INTEGER NOT NULL"),
		`m.yml:2: the collection "Cat" needs a :tabl`: edit(":table: cat", ""),
		`m.yml:2: the collection "Cat" needs a list`:  "pets:\n  Cat:\n    :columns: []\n",
		"m.yml:2: a level is missing":                 "Cat:\n  :columns:\n  - a: TEXT\n",
		"m.yml:4: :columns is a list":                 edit("- id:", "  id:"),
		`names "sku", which is none of its columns`:   idsOnly + "      :composite_key: [id, sku]\n",
		`m.yml:9: "Cat" is on line 2 already`:         idsOnly + "  Cat:\n",
		"m.yml:10: the tag !ruby/range":               withFilter("a: !ruby/range 1..2"),
		"m.yml:10: an ObjectId needs data":            withFilter("a: !ruby/object:BSON::ObjectId {data: [1]}"),
	} {
		if _, err := readText(text); !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOtherFilesAreLeftToTheirReader(t *testing.T) {
	if m, err := readText("format: decant/v1\ncollections:\n  a: {table: b}\n"); m != nil || err != nil {
		t.Errorf("got %v, %v", m, err)
	}
}

func TestFiltersAreReadAsRubyReadsThem(t *testing.T) {
	for filter, want := range map[string]string{
		":_id: !ruby/object:BSON::ObjectId {data: [0,1,2,3,4,5,6,7,8,9,10,255]}": `{"_id":{"$oid":"000102030405060708090aff"}}`,
		":a:\n          :$gte: 2020-01-02 03:04:05.000000000 +01:00":             `{"a":{"$gte":{"$date":"2020-01-02T02:04:05Z"}}}`,
		"a: {$lt: 2020-01-02, $gt: {$date: 2019-01-01T00:00:00Z}}":               `{"a":{"$lt":{"$date":"2020-01-02T00:00:00Z"},"$gt":{"$date":"2019-01-01T00:00:00Z"}}}`,
		"a: {$in: [no, 'no', 7, ':b']}":                                          `{"a":{"$in":[false,"no",7,":b"]}}`,
		"a: :open":                                                               `{"a":"open"}`,
		"a: !ruby/regexp /^x/i":                                                  `{"a":{"$regularExpression":{"pattern":"^x","options":"im"}}}`,
	} {
		m, err := readText(withFilter(filter))
		check(t, err)
		parsed, err := document.ParseJSON([]byte(want))
		check(t, err)
		if got := m.Collections[0].Query.Value(); !got.Equal(parsed) {
			t.Errorf("%s gives %s", filter, document.AppendJSON(nil, got, document.Relaxed))
		}
	}
}

func TestTypes(t *testing.T) {
	for sqlType, want := range map[string]mapping.Column{
		"Double  Precision":           {Type: mapping.Double},
		"jsonb":                       {Type: mapping.JSON, Loose: true},
		"TIMESTAMP":                   {Type: mapping.Timestamp, SQLType: "TIMESTAMP"},
		"timestamp(3) with time zone": {Type: mapping.Timestamp, SQLType: "TIMESTAMP(3) WITH TIME ZONE"},
		"NUMERIC (8, 2)":              {Type: mapping.Decimal, SQLType: "NUMERIC (8, 2)"},
		"uuid[]":                      {Type: mapping.UUID, Array: mapping.Native},
		"int array":                   {Type: mapping.Bigint, Array: mapping.Native, SQLType: "INT ARRAY"},
		"inet":                        {Type: mapping.Text, SQLType: "INET", Loose: true},
	} {
		if got := typed(sqlType); got.Type != want.Type || got.Array != want.Array || got.SQLType != want.SQLType || got.Loose != want.Loose {
			t.Errorf("%s gives %+v", sqlType, got)
		}
	}
}

func TestSnakeCaseIsPurritos(t *testing.T) {
	for name, want := range map[string]string{
		"shelfCount": "shelf_count", "userID": "user_id", "HTTPStatus": "httpstatus", "Order_Line": "order__line", "__v": "v", "a-b c": "a-b c",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s gives %s", name, got)
		}
	}
}

func TestMergeTakesTheSideThatWasEdited(t *testing.T) {
	columns := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) column {
		return column{Name: rapid.StringMatching("[a-d]").Draw(t, "name"), Type: rapid.StringMatching("[xy]").Draw(t, "type")}
	}), 1, 4, column.name)
	maps := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) collection {
		return collection{Name: rapid.StringMatching("[A-C]").Draw(t, "name"), Table: rapid.StringMatching("[tu]").Draw(t, "table"), Columns: columns.Draw(t, "columns")}
	}), 1, 3, collection.name)
	facts := func(collections []collection) (lines []string) {
		for _, c := range collections {
			for _, column := range c.Columns {
				lines = append(lines, c.Name+c.Table+column.Name+column.Type)
			}
		}
		return slices.Sorted(slices.Values(lines))
	}
	rapid.Check(t, func(t *rapid.T) {
		base, edited := maps.Draw(t, "base"), maps.Draw(t, "edited")
		for _, merged := range [][]collection{mergeMaps(base, edited, base), mergeMaps(base, base, edited), mergeMaps(base, edited, edited)} {
			if !slices.Equal(facts(merged), facts(edited)) {
				t.Fatalf("got %v, want %v", facts(merged), facts(edited))
			}
		}
	})
}

func FuzzMap(f *testing.F) {
	f.Add(idsOnly)
	f.Add(withFilter(":a: !ruby/regexp /x/\n        b: [2020-01-01, :c]\n      :extra_props: yes\n      :composite_key: [id]"))
	f.Fuzz(func(t *testing.T, text string) {
		m, err := readText(text)
		if err != nil && !errors.Is(err, fault.ErrUsage) {
			t.Fatal(err)
		}
		if err == nil && m != nil {
			_, err = mapping.Marshal(m)
			check(t, err)
		}
	})
}
