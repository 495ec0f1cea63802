package e2e

import (
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// storedLayout is what the target has on record about where its columns come from.
type storedLayout struct {
	Mapping struct{ Name string }
	Key     []struct{ Usual string }
	Root    storedTable
}

type storedTable struct {
	Name, From string
	Columns    []storedColumn
	Children   []storedTable
}

type storedColumn struct{ Name, From, Type, Role string }

func (m mirror) layout(collection string) storedLayout {
	m.t.Helper()
	for _, r := range m.records(`SELECT value FROM _decant_layouts WHERE name LIKE 'layout/%'`) {
		if stored := decode[struct{ Layout storedLayout }](m.t, r["value"]); stored.Layout.Mapping.Name == collection {
			return stored.Layout
		}
	}
	m.t.Fatalf("no layout is stored for %s", collection)
	return storedLayout{}
}

// place is where a row belongs: in which document, and at which path.
type place struct {
	document facts
	path     string
}

// rebuild reads the documents of an inferred collection back from its tables.
func (m mirror) rebuild(collection string) (documents []facts) {
	m.t.Helper()
	layout, places := m.layout(collection), map[string]place{}
	for _, r := range m.records("SELECT * FROM " + quote(layout.Root.Name)) {
		at, extra := place{document: facts{}}, m.extra(r)
		if _, shortened := extra["_id"]; !shortened {
			m.addKey(at.document, layout.Key[0].Usual, r["_id"])
		}
		m.addRow(at, layout.Root, r, extra)
		documents, places[strconv.Quote(r["_id"])] = append(documents, at.document), at
	}
	for _, child := range layout.Root.Children {
		m.addChildRows(child, places)
	}
	return documents
}

// addChildRows is given the places of the parent's rows, by the cells that locate them.
func (m mirror) addChildRows(table storedTable, parents map[string]place) {
	places := map[string]place{}
	for _, r := range m.records("SELECT * FROM " + quote(table.Name)) {
		var parent, last string
		for i, c := range table.Columns {
			if c.Role == "doc" || c.Role == "index" || c.Role == "member" {
				if i > 0 {
					parent += strconv.Quote(last)
				}
				last = r[c.Name]
			}
		}
		at, found := parents[parent]
		if !found {
			m.t.Fatalf("%s has a row with no parent: %.300v", table.Name, r)
		}
		extra := m.extra(r)
		at.path = m.descend(at, table.From, last, extra)
		m.addRow(at, table, r, extra)
		places[parent+strconv.Quote(last)] = at
	}
	for _, child := range table.Children {
		m.addChildRows(child, places)
	}
}

// descend returns the path of the item or member that a cell locates.
func (m mirror) descend(parent place, from, cell string, extra map[string]any) string {
	container, members := strings.CutSuffix("."+from, ".*")
	path := follow(parent.path, strings.TrimPrefix(container, "."))
	if !members {
		return parent.document.item(path, cell)
	}
	if whole, shortened := extra["$key"]; shortened {
		delete(extra, "$key")
		cell = unwrapText(m.t, whole).(string)
	} else if spellsJSON(cell) {
		cell = unwrapText(m.t, parseJSON(m.t, cell)).(string)
	}
	return field(path, cell, 1)
}

func (m mirror) extra(r record) map[string]any {
	if r["_extra"] == "" {
		return nil
	}
	return parseJSON(m.t, r["_extra"]).(map[string]any)
}

func (m mirror) addRow(at place, table storedTable, r record, extra map[string]any) {
	for _, c := range table.Columns {
		if cell, set := r[c.Name]; set && c.Role == "" {
			m.addCell(at.document, follow(at.path, c.From), c.Type, cell)
		}
	}
	for path, v := range extra {
		at.document.addJSON(m.t, follow(at.path, path), v)
	}
}

func spellsJSON(cell string) bool {
	return strings.IndexAny(cell, `"{[`) == 0 && json.Valid([]byte(cell))
}

func (m mirror) addKey(f facts, usual, cell string) {
	path := field("", "_id", 1)
	if !spellsJSON(cell) {
		m.addCell(f, path, usual, cell)
		return
	}
	v := parseJSON(m.t, cell)
	if object, ok := v.(map[string]any); ok {
		if literal, wrapped := object["$literal"]; wrapped {
			v = literal
		}
	}
	f.addJSON(m.t, path, v)
}

func (m mirror) addCell(f facts, path, columnType, cell string) {
	var (
		v   any
		err error
	)
	switch columnType {
	case "json":
		f.addJSON(m.t, path, parseJSON(m.t, cell))
		return
	case "decimal":
		f.add(path, number(cell))
		return
	case "text":
		v = cell
	case "bigint":
		v, err = strconv.ParseInt(cell, 10, 64)
	case "double":
		v, err = strconv.ParseFloat(cell, 64)
	case "boolean":
		v, err = strconv.ParseBool(cell)
	case "timestamp":
		v, err = time.Parse(time.RFC3339, cell)
	case "objectid":
		v, err = bson.ObjectIDFromHex(cell)
	case "bytes":
		v = []byte(cell)
	case "uuid":
		id := bson.Binary{Subtype: bson.TypeBinaryUUID}
		id.Data, err = hex.DecodeString(strings.ReplaceAll(cell, "-", ""))
		v = id
	}
	must(m.t, err)
	kind, data, err := bson.MarshalValue(v)
	must(m.t, err)
	f.addBSON(m.t, path, bson.RawValue{Type: kind, Value: data})
}

var pathToken = regexp.MustCompile(`(?s)\\x..|\\#\d+|\\.|.`)

// follow adds the steps of a dotted source path to a path of facts.
func follow(path, dotted string) string {
	if dotted == "" || dotted == "$value" {
		return path
	}
	name, occurrence := "", 1
	for _, token := range append(pathToken.FindAllString(dotted, -1), ".") {
		switch {
		case token == ".":
			path, name, occurrence = field(path, name, occurrence), "", 1
		case strings.HasPrefix(token, `\x`):
			b, _ := hex.DecodeString(token[2:])
			name += string(b)
		case strings.HasPrefix(token, `\#`):
			occurrence, _ = strconv.Atoi(token[2:])
		case token != `\e`:
			name += strings.TrimPrefix(token, `\`)
		}
	}
	return path
}

// objection is a test that notes its first failure instead of reporting it.
type objection struct {
	*testing.T
	raised bool
}

func (o *objection) Fatalf(string, ...any) { o.raised = true }

// TestRebuildingSeesDamage shows that the check which the other tests rely on can fail.
func TestRebuildingSeesDamage(t *testing.T) {
	t.Parallel()
	documents := parse(t, `{"_id": 1, "f": 0.1, "s": "a\u0000", "list": [1, null], "seen": {"17": true}}`, `{"_id": 2, "s": "b"}`)
	for _, damage := range []string{
		`UPDATE c SET f = 0.10000000000000002 WHERE _id = 1`, `UPDATE c SET f = 0 WHERE _id = 2`, `UPDATE c SET _extra = NULL`,
		`UPDATE c SET _id = 3 WHERE _id = 2`, `DELETE FROM c__list WHERE value IS NULL`, `UPDATE c__seen SET _key = '18'`,
	} {
		m := newSQLite(t)
		m.sync(dumpFile(t, "c", documents))
		m.holds("c", documents)
		m.Exec(t, damage)
		o := &objection{T: t}
		mirror{m.SQL, o}.holds("c", documents)
		equal(t, "objection to "+damage, o.raised, true)
	}
}
