package rtdb_test

import (
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

var conformanceData = `{
  "list": [null, "a", {"n": 2}, null, 4.5],
  "numbered": ` + members(30, `"%d0": {"n": %[1]d}`) + `,
  "users": ` + members(30, `"u+%d & \"é\"": {"tags": ["x", "y"], "age": %[1]d}`) + `,
  "version": 3
}`

func conformanceFixture(t *testing.T, open func(*testing.T) source.Source) sourcetest.Fixture {
	t.Helper()
	want := map[string][]document.Document{}
	for name, texts := range map[string][]string{
		"list":     {`{"_id": "1", "value": "a"}`, `{"_id": "2", "n": 2}`, `{"_id": "4", "value": 4.5}`},
		"numbered": numbered(30, `{"_id": "%d0", "n": %[1]d}`),
		"users":    numbered(30, `{"_id": "u+%d & \"é\"", "age": %[1]d, "tags": ["x", "y"]}`),
		"version":  {`{"_id": "version", "value": 3}`},
	} {
		for _, text := range texts {
			v, err := document.ParseJSON([]byte(text))
			must(t, err)
			want[name] = append(want[name], v.Document())
		}
	}
	return sourcetest.Fixture{Open: open, Want: want, Missing: map[string]document.Key{
		"list":  document.NewKey(document.NewString("3")),
		"users": document.NewKey(document.NewString(`u+1 & "é"/age`)),
	}}
}

func TestDatabaseConforms(t *testing.T) {
	for name, options := range map[string]testserver.RTDBOptions{
		"plain":      {},
		"no queries": {MaxQueried: 1, StrictShallow: true},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.StartRTDB(t, conformanceData, options)
			sourcetest.Run(t, conformanceFixture(t, func(t *testing.T) source.Source { return open(t, server, "", 4) }))
		})
	}
}

func TestExportConforms(t *testing.T) {
	for name, content := range map[string]string{"plain": conformanceData, "gzipped": pack(conformanceData)} {
		t.Run(name, func(t *testing.T) {
			file := save(t, content)
			sourcetest.Run(t, conformanceFixture(t, func(t *testing.T) source.Source { return openExport(t, file) }))
		})
	}
}
