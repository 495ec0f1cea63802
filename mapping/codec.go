package mapping

import (
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

// codec ties one field of the model to its form in the file.
type codec interface {
	read(n node) error
	// write returns nil for a value that goes without saying.
	write() *yaml.Node
	// schema describes the form, and adds what it refers to to definitions.
	schema(definitions schema) schema
}

type schema = map[string]any

// JSONSchema describes decant.yaml, for editors.
func JSONSchema() []byte {
	definitions := schema{}
	root := fileSettings(new(fileContents)).schema(definitions)
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "decant.yaml"
	root["required"], root["definitions"] = []string{"format", "collections"}, definitions
	data, _ := json.Marshal(root, json.Deterministic(true), jsontext.WithIndent("  ")) // maps of strings cannot fail
	return append(data, '\n')
}

type setting struct {
	key, doc string
	codec
}

// settings are the keys that may stand together, in the order in which they are written.
type settings []setting

func (s settings) find(key string) codec {
	if i := slices.IndexFunc(s, func(s setting) bool { return s.key == key }); i >= 0 {
		return s[i].codec
	}
	return nil
}

func (s settings) read(n node) error {
	_, err := s.readGiven(n)
	return err
}

func (s settings) readGiven(n node) (given map[string]bool, err error) {
	members, err := n.members()
	if err != nil {
		return nil, err
	}
	given = map[string]bool{}
	for _, m := range members {
		c := s.find(m.key.Value)
		if c == nil {
			return nil, s.unknown(m)
		}
		if err := c.read(m.value); err != nil {
			return nil, err
		}
		given[m.key.Value] = true
	}
	return given, nil
}

func (s settings) unknown(m member) error {
	var keys []string
	for _, setting := range s {
		keys = append(keys, setting.key)
	}
	if m.key.Value == "" || m.value.Value == "" && isNull(m.value.Node) && strings.ContainsAny(m.key.Value, ` :)"`) {
		return m.key.errorf("%q is not a key; put a space after each colon, and quotes around text that has a comma", m.key.Value)
	}
	return m.key.errorf("%w", checkWord("key", m.key.Value, keys))
}

func (s settings) write() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, setting := range s {
		if value := setting.write(); value != nil {
			n.Content = append(n.Content, textNode(setting.key), value)
		}
	}
	return n
}

func (s settings) schema(definitions schema) schema {
	properties := schema{}
	for _, setting := range s {
		property := setting.schema(definitions)
		property["description"] = setting.doc
		properties[setting.key] = property
	}
	return schema{"type": "object", "properties": properties, "additionalProperties": false}
}

type entries[T any] struct {
	list *[]T
	form func() entry[T]
}

func (e entries[T]) read(n node) error {
	members, err := n.members()
	if err != nil || isNull(n.Node) {
		return err
	}
	form := e.form()
	*e.list = make([]T, len(members))
	for i, m := range members {
		if (*e.list)[i], err = form.read(m); err != nil {
			return err
		}
	}
	return nil
}

func (e entries[T]) write() *yaml.Node {
	n, form := &yaml.Node{Kind: yaml.MappingNode}, e.form()
	for _, item := range *e.list {
		n.Content = append(n.Content, textNode(form.name(&item)), form.write(&item))
	}
	if _, required := any(e.list).(*[]Collection); len(n.Content) == 0 && !required {
		return nil
	}
	return n
}

func (e entries[T]) schema(definitions schema) schema {
	return schema{"type": "object", "additionalProperties": e.form().schema(definitions)}
}

type text struct{ value *string }

func (t text) read(n node) (err error) {
	if *t.value, err = n.text(); err == nil && (*t.value == "" || isNull(n.Node)) {
		return n.errorf("a value is missing here; text that starts with # or spells null needs quotes")
	}
	return err
}

func (t text) write() *yaml.Node {
	if *t.value == "" {
		return nil
	}
	return textNode(*t.value)
}

func (text) schema(schema) schema { return schema{"type": "string"} }

type word[T ~string] struct {
	value   *T
	what    string
	choices []T
}

func (w word[T]) read(n node) error {
	if n.Kind == yaml.ScalarNode && n.Value == "" {
		return n.errorf("%s is missing here; the choices are %s", w.what, listed(w.choices))
	}
	typed, err := n.text()
	if err != nil {
		return err
	}
	*w.value = T(strings.ToLower(typed))
	if err := checkWord(w.what, *w.value, w.choices); err != nil {
		return n.errorf("%w", err)
	}
	return nil
}

func (w word[T]) write() *yaml.Node    { return text{new(string(*w.value))}.write() }
func (w word[T]) schema(schema) schema { return schema{"enum": w.choices} }

type flag struct{ value *bool }

func (f flag) read(n node) error {
	if isNull(n.Node) || n.Decode(f.value) != nil {
		return n.errorf("expected true or false here")
	}
	return nil
}

func (f flag) write() *yaml.Node {
	if !*f.value {
		return nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
}

func (flag) schema(schema) schema { return schema{"type": "boolean"} }

type path struct{ value *document.Path }

func (p path) read(n node) error {
	from, err := readRef(n)
	if err == nil && !from.Local() {
		return n.errorf("only a column can come from %s; start this path with a field", from)
	}
	*p.value = from.Path
	return err
}

func (p path) write() *yaml.Node  { return textNode(p.value.String()) }
func (path) schema(schema) schema { return text{}.schema(nil) }

type ref struct{ column *Column }

func (r ref) read(n node) (err error) {
	r.column.From, err = readRef(n)
	return err
}

func (r ref) write() *yaml.Node {
	c := r.column
	if c.Expr != "" || c.From.Local() && namesField(c.Name) && slices.Equal(c.From.Path, document.Path{c.Name}) {
		return nil
	}
	return textNode(c.From.String())
}

func (ref) schema(schema) schema { return text{}.schema(nil) }

func readRef(n node) (Ref, error) {
	typed, err := n.text()
	if err != nil {
		return Ref{}, err
	}
	from, err := ParseRef(typed)
	if err != nil {
		return Ref{}, n.errorf("%w", err)
	}
	if len(from.Path) > 0 && strings.HasPrefix(from.Path[0], "$") && !strings.Contains(typed, `\`) {
		return Ref{}, n.errorf(`%q cannot start this path; use $root, $parent or $value, or \%s for a field of that name`, from.Path[0], from.Path[0])
	}
	return from, nil
}

// commentText keeps a comment on its line.
func commentText(comment string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(comment, " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(words) == 0 {
		return ""
	}
	return "# " + strings.Join(words, " ")
}
