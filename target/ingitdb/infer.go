package ingitdb

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/decant/decant/document"
)

const (
	// maxColumns bounds an inferred definition, whose collection may name its fields by data.
	maxColumns = 10_000
	// The types of a column that has held only null, or only empty lists.
	unknownType, unknownList = "", "[]"
)

// inferred is a definition that grows with the records. Its types do not depend on their order.
type inferred struct {
	// ID is inGitDB's name for a root collection.
	ID     string            `json:"id,omitempty"`
	Folder string            `json:"folder"`
	Types  map[string]string `json:"types"`
}

var notInRootID = regexp.MustCompile(`[^\w.]+`)

// plainNames returns the id and folder that a collection has unless another is in the way.
func plainNames(name string) (id, dir string) {
	id = strings.Trim(notInRootID.ReplaceAllString(name, "_"), "_.")
	return id[:min(len(id), 100)], encodeName(name)
}

// newInferred names a collection apart from the others below its parent. Those that come later in byte order, and
// are not named yet, give way to it.
func newInferred(name string, root bool, named []*inferred, siblings []string) *inferred {
	id, dir := plainNames(name)
	clashes := func(otherID, otherDir string) bool {
		return strings.EqualFold(dir, otherDir) || root && id == otherID
	}
	if id == "" && root || dir == "" || len(dir) > 100 ||
		slices.ContainsFunc(named, func(other *inferred) bool { return clashes(other.ID, other.Folder) }) ||
		slices.ContainsFunc(siblings, func(other string) bool { return other < name && clashes(plainNames(other)) }) {
		sum := sha256.Sum256([]byte(name))
		suffix := "_" + hex.EncodeToString(sum[:4])
		id, dir = strings.TrimLeft(id+suffix, "_"), dir[:min(len(dir), 100)]+suffix
	}
	if !root {
		id = ""
	}
	return &inferred{ID: id, Folder: dir, Types: map[string]string{}}
}

// infer names the collection with an ID and its ancestors, unless they are named. Siblings are all the IDs there are.
func (st *state) infer(id string, siblings []string) {
	parent, name := path.Split(id)
	if st.Inferred[id] != nil {
		return
	}
	if parent != "" {
		st.infer(strings.TrimSuffix(parent, "/"), siblings)
	}
	var named []*inferred
	for other, definition := range st.Inferred {
		if dir, _ := path.Split(other); dir == parent {
			named = append(named, definition)
		}
	}
	var beside []string
	for _, other := range siblings {
		if rest, ok := strings.CutPrefix(other, parent); ok {
			beside = append(beside, strings.Split(rest, "/")[0])
		}
	}
	st.Inferred[id] = newInferred(name, parent == "", named, beside)
}

// definition returns an inferred definition as far as it decides where records go.
func (st *state) definition(id string) *Definition {
	d := &Definition{ID: id, folder: st.Inferred[id].Folder, file: recordFile{Name: keyPlaceholder + ".json", Type: filePerRecord, Format: "json"}}
	if parent, _ := path.Split(id); parent != "" {
		d.parent = st.definition(strings.TrimSuffix(parent, "/"))
	}
	return d
}

func (d *Definition) schema() string {
	if d.parent == nil {
		return path.Join(d.folder, schemaDir)
	}
	return path.Join(d.parent.schema(), subSchemaDir, d.folder)
}

// writeRootList writes the list of the inferred root collections.
func (tx *transaction) writeRootList() {
	var roots []field
	for _, c := range tx.state.Inferred {
		if c.ID != "" {
			roots = append(roots, field{[]byte(c.ID), document.NewString(c.Folder)})
		}
	}
	tx.write(rootListFile, yamlFormat.file(nil, tidy(roots)))
}

// writeDefinition writes an inferred definition, and those above it.
func (tx *transaction) writeDefinition(d *Definition) {
	text := func(name, text string) field { return field{[]byte(name), document.NewString(text)} }
	types := tx.state.Inferred[d.ID].Types
	if len(types) == 0 {
		types = map[string]string{idColumn: "string"} // inGitDB wants a column
	}
	var columns []field
	for _, name := range slices.Sorted(maps.Keys(types)) {
		columns = append(columns, field{[]byte(name), object([]field{text("type", declaredType(types[name]))})})
	}
	tx.write(path.Join(d.schema(), definitionFile), yamlFormat.file(nil, tidy([]field{
		{[]byte("record_file"), object([]field{text("name", d.file.Name), text("type", d.file.Type), text("format", d.file.Format)})},
		{[]byte("columns"), object(columns)},
	})))
	if d.parent != nil {
		tx.writeDefinition(d.parent)
	}
}

func declaredType(t string) string {
	if t == unknownType || t == unknownList {
		return t + "any"
	}
	return t
}

// widen makes room for fields. It reports whether any type changed.
func (c *inferred) widen(fields []field) (changed bool) {
	for _, f := range fields {
		was, known := c.Types[string(f.name)]
		if !known && (len(c.Types) == maxColumns || !utf8.Valid(f.name) || strings.HasPrefix(string(f.name), "$")) {
			continue
		}
		if now := wider(was, typeOf(f.value)); now != was || !known {
			c.Types[string(f.name)], changed = now, true
		}
	}
	return changed
}

// typeOf returns the narrowest type of column that holds a document's value.
func typeOf(v document.Value) string {
	if _, ok := timeOf(v); ok {
		return "datetime"
	}
	switch {
	case v.Missing():
		return unknownType
	case v.Type == document.String && utf8.Valid(v.Text()):
		return "string"
	case v.Type == document.Int32, v.Type == document.Int64:
		return "int"
	case v.Type == document.Double && finite(v.Float()):
		return "float"
	case v.Type == document.Bool:
		return "bool"
	case v.Type == document.Object:
		return "map[string]any"
	case v.Type == document.Array:
		return listType(v.Data)
	}
	return "any"
}

func listType(items document.Document) string {
	t := unknownType
	for _, item := range items.Fields() {
		if item.Missing() || item.Nested() {
			return "[]any"
		}
		t = wider(t, typeOf(item))
	}
	return "[]" + t
}

// wider returns the narrowest type that holds what both do.
func wider(a, b string) string {
	switch {
	case a == b || b == unknownType:
		return a
	case a == unknownType:
		return b
	case a == "int" && b == "float", a == "float" && b == "int":
		return "float"
	case strings.HasPrefix(a, "[]") && strings.HasPrefix(b, "[]"):
		return "[]" + wider(a[2:], b[2:])
	}
	return "any"
}

// holdsTimes reports whether a type of column has its times as plain text.
func holdsTimes(t string) bool { return t == "datetime" || t == "[]datetime" }
