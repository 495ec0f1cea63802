package rtdb_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/rtdb"
	"github.com/decant/decant/source/sourcetest"
)

func TestExportAsUsersSaveIt(t *testing.T) {
	const text = "\n{\n  \"users\" : {\n    \"a\" : 1 ,\n\n    \"\\u00e9\" : \"ö\"\n  }\n}\n\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	for _, content := range []string{text, "\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), wide, pack(text), pack(wide)} {
		expect(t, readAll(t, openExport(t, save(t, content)), 1), smallLine, `users {"_id":"é","value":"ö"}`)
	}
}

// scanFile returns the first error of opening and reading an export, and else the number of documents.
func scanFile(t *testing.T, address string) (documents int, err error) {
	export, err := rtdb.OpenExport(t.Context(), address)
	if err != nil {
		return 0, err
	}
	defer export.Close()
	catalog, err := export.Catalog(t.Context())
	must(t, err)
	for _, c := range catalog.Collections {
		batches, err := sourcetest.Read(t.Context(), export, source.Scan{Selection: source.Selection{Collection: c}, BatchBytes: 1})
		if err != nil {
			return 0, err
		}
		for _, d := range sourcetest.Documents(batches) {
			documents++
			must(t, d.ValidateStructure())
		}
	}
	return documents, nil
}

func TestDamagedExportNamesThePlace(t *testing.T) {
	whole := pack(`{"c": ` + members(500, `"k%d": 1`) + `}`)
	for content, want := range map[string]string{
		"":                                ":1 (byte 0): the JSON ends early",
		"{\"c\": {\n\"a\": {\"n\": 1":     ":2 (byte 20): the JSON ends early",
		"{\"c\": {\"a\": 1,\n}}":          ":1 (byte 13): JSON allows no comma",
		"{\"c\": {\"a\": 1}}\n{\"c\": 2}": ":2 (byte 16): expected the end",
		"{\"c\": {\"a\": 1,\n\n\"b\": {\"n\": x}}}":  ":3 (byte 27): expected a JSON value",
		`{"` + strings.Repeat("k", 64<<10) + `": 1}`: "a key of under 64 KB",
		`{"c": 1, "c": 2}`:                           "repeated",
		"name,age\nAda,36\n":                         "export.json:1",
		whole[:len(whole)/2]:                         "ends early",
		whole[:len(whole)-8] + "12345678":            "checksum",
	} {
		if _, err := scanFile(t, save(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
	_, err := scanFile(t, save(t, small)+"#userz")
	expectError(t, err, fault.ErrUsage, `["orders" "users"]`)
	_, err = scanFile(t, t.TempDir())
	expectError(t, err, fault.ErrUnavailable, "not a regular file")
	_, err = scanFile(t, save(t, small)+".absent")
	expectError(t, err, fault.ErrUnavailable, "check the path")
}

func TestLargeExportIsSplit(t *testing.T) {
	const children = 2500
	padding := strings.Repeat(`\"}`, 1500)
	for _, node := range []string{
		members(children, `"%d" : {"n": %[1]d, "s": "`+padding+`"} `),
		"[" + strings.Join(numbered(children, `{"n": %d, "s": "`+padding+`"}`), " ,\n") + "]",
	} {
		export := openExport(t, save(t, `{"c": `+node+`}`))
		catalog, err := export.Catalog(t.Context())
		must(t, err)
		chunks, err := export.Split(t.Context(), source.Selection{Collection: catalog.Collections[0]}, 2)
		if err != nil || len(chunks) < 2 || !catalog.Collections[0].Unique {
			t.Fatalf("got %d chunks of %+v: %v", len(chunks), catalog.Collections, err)
		}
		expect(t, readAll(t, export, 2), numbered(children, `c {"_id":"%d","n":%[1]d,"s":"`+padding+`"}`)...)
	}
}

func TestRepeatedKeysAreNotCalledUnique(t *testing.T) {
	catalog, err := openExport(t, save(t, `{"c": {"a": 1, "b": 2, "\u0061": 3}}`)).Catalog(t.Context())
	if err != nil || catalog.Collections[0].Unique {
		t.Errorf("got %+v, %v", catalog, err)
	}
}

func TestDeepChildIsRejected(t *testing.T) {
	for _, depth := range []int{document.MaxDepth, 3 * document.MaxDepth, 100_000} {
		deep := strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth)
		expect(t, readAll(t, openExport(t, save(t, `{"users": {"deep": `+deep+`, "a": 1}}`)), 1),
			smallLine, `users rejected "deep": `+document.ErrTooDeep.Error())
	}
}

func TestRejectsFillABatch(t *testing.T) {
	deep := strings.Repeat("[", document.MaxDepth+1) + strings.Repeat("]", document.MaxDepth+1)
	export := openExport(t, save(t, `{"c": `+members(3, `"k%d": `+deep)+`}`))
	catalog, err := export.Catalog(t.Context())
	must(t, err)
	batches, err := sourcetest.Read(t.Context(), export, source.Scan{Selection: source.Selection{Collection: catalog.Collections[0]}, BatchBytes: 1})
	if err != nil || len(batches) != 3 {
		t.Errorf("got %d batches: %v", len(batches), err)
	}
}

func TestReplacedExport(t *testing.T) {
	file := save(t, small)
	export := openExport(t, file+"#users")
	before, err := export.Catalog(t.Context())
	must(t, err)
	must(t, os.WriteFile(file, []byte(`{"users": {"new": 1}}`), 0o600))
	scan := source.Scan{Selection: source.Selection{Collection: before.Collections[0]}}
	if _, err := sourcetest.Read(t.Context(), export, scan); err == nil || !strings.Contains(err.Error(), "changed") {
		t.Errorf("a scan with the old offsets gave %v", err)
	}
	expect(t, readAll(t, export, 1), `users {"_id":"new","value":1}`)
}

func FuzzExport(f *testing.F) {
	f.Add(conformanceData)
	f.Add(`{"a\"": [{"1": "\\"}, null, -1e3], "b": {".value": 1}}`)
	f.Fuzz(func(t *testing.T, content string) {
		_, err := scanFile(t, save(t, `{"c": [1, `+content+`]}`))
		if valid := json.Valid([]byte(content)); valid && err != nil && len(content) < 5000 {
			t.Errorf("valid JSON gave %v", err)
		}
		if err == nil && !strings.Contains(content, "]") && !json.Valid([]byte("[1, "+content+"]")) {
			t.Error("invalid JSON was accepted")
		}
	})
}
