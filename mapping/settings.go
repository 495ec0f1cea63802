package mapping

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

// The tables in this file bind the keys of decant.yaml to the model. Reading, writing and the JSON Schema all follow them.

type fileContents struct {
	format string
	Mapping
}

func fileSettings(f *fileContents) settings {
	return settings{
		{"format", "The version of this file's format.", word[string]{&f.format, "format", []string{Format}}},
		{"collections", "The collections to copy, by name. No others are copied.", entries[Collection]{&f.Collections, collectionEntry}},
	}
}

func collectionSettings(c *Collection) settings {
	return slices.Concat(settings{
		{"from", "The collection to read, if it is not this entry's name.", text{&c.Source}},
		{"table", "The root table's name. By default, the entry's name in snake_case.", text{&c.Table.Name}},
		{"query", "A MongoDB filter in Extended JSON, run by the server.", query{&c.Query}},
		{"deletes", "What becomes of the rows of a deleted document.", word[Deletes]{&c.Deletes, "deletes", deletes}},
		{"bare", "Keep decant's own columns in side tables.", flag{&c.Bare}},
		{"mask", "Values to hide, by path. A * stands for every item or member.", entries[Mask]{&c.Masks, maskEntry}},
	}, tableSettings(&c.Table))
}

func tableSettings(t *Table) settings {
	return settings{
		{"where", "An expression that a row must satisfy.", text{&t.Where}},
		{"new_fields", "What becomes of fields that are not named.", word[NewFields]{&t.NewFields, "new_fields", newFields}},
		{"columns", "The columns, by name. Without this key they are inferred.", entries[Column]{&t.Columns, columnEntry}},
		{"children", "The child tables, by name.", entries[Table]{&t.Children, childEntry}},
	}
}

func childSettings(t *Table) settings {
	const doc = "The path of the array, or of an object followed by .* for a key/value table. By default, the table's name."
	return append(settings{{"from", doc, path{&t.From}}}, tableSettings(t)...)
}

func columnSettings(c *Column) settings {
	return settings{
		{"from", "The path of the value. It may start with $root or $parent, or be $value or $rest. By default, the column's name.", ref{c}},
		{"expr", "An expression that computes the value.", text{&c.Expr}},
		{"type", "The type of the value, or of the items where array is set.", word[Type]{&c.Type, "type", types}},
		{"key", "Make the column a part of the primary key.", flag{&c.Key}},
		{"array", "Hold a whole array, as joined text or as the target's own array.", word[ArrayForm]{&c.Array, "array", arrayForms}},
		{"separator", "What stands between joined items. By default, a comma.", text{&c.Separator}},
		{"sql_type", "The SQL type to create the column with, such as VARCHAR(20).", text{&c.SQLType}},
		{"loose", "Show values of other types in a text column, and ids and times as bare strings in a json column.", flag{&c.Loose}},
	}
}

func maskSettings(m *Mask) settings {
	return settings{
		{"method", "How the value is hidden.", word[MaskMethod]{&m.Method, "method", maskMethods}},
		{"optional", "Allow the path to match nothing.", flag{&m.Optional}},
	}
}

// entry is the form of one named member of a list in the model.
type entry[T any] struct {
	kind     string
	settings func(*T) settings
	// short is the key whose value may stand for the whole entry. Such entries are written on one line.
	short string
	// name returns the entry's key in the file.
	name func(*T) string
	// finish fills in what comes from the key and from defaults, once the settings are read.
	finish func(item *T, m member, given map[string]bool) error
	// comment, if not nil, leads to the comment beside the entry.
	comment func(*T) *string
}

func collectionEntry() entry[Collection] {
	return entry[Collection]{
		kind: "collection", settings: collectionSettings,
		name: func(c *Collection) string { return c.Name },
		finish: func(c *Collection, m member, given map[string]bool) error {
			c.Name = m.key.Value
			return finishTable(&c.Table, m, given)
		},
	}
}

func childEntry() entry[Table] {
	return entry[Table]{
		kind: "child", settings: childSettings,
		name: func(t *Table) string { return t.Name },
		finish: func(t *Table, m member, given map[string]bool) (err error) {
			if t.Name = m.key.Value; t.Name == "" {
				return m.key.errorf("a child table needs a name")
			}
			if !given["from"] {
				if t.From, err = fieldOfName(m.key); err != nil {
					return err
				}
			}
			return finishTable(t, m, given)
		},
	}
}

func finishTable(t *Table, m member, given map[string]bool) error {
	t.Place = m.key.place()
	if given["columns"] && len(t.Columns) == 0 {
		return m.key.errorf("the columns of %q are empty; list some, or remove the key to copy every field", m.key.Value)
	}
	return nil
}

func columnEntry() entry[Column] {
	return entry[Column]{
		kind: "column", settings: columnSettings, short: "type",
		name:    func(c *Column) string { return c.Name },
		comment: func(c *Column) *string { return &c.Comment },
		finish: func(c *Column, m member, given map[string]bool) (err error) {
			c.Name, c.Place = m.key.Value, m.key.place()
			if given["from"] && given["expr"] {
				return m.key.errorf("column %q: %w", c.Name, errFromAndExpr)
			}
			if !given["from"] && !given["expr"] {
				c.From.Path, err = fieldOfName(m.key)
			}
			return err
		},
	}
}

func maskEntry() entry[Mask] {
	return entry[Mask]{
		kind: "mask", settings: maskSettings, short: "method",
		name: func(m *Mask) string { return m.Path.String() },
		finish: func(mask *Mask, m member, _ map[string]bool) error {
			mask.Place = m.key.place()
			return path{&mask.Path}.read(m.key)
		},
	}
}

// fieldOfName is the source of a column or child table with no from.
func fieldOfName(key node) (document.Path, error) {
	if !namesField(key.Value) {
		return nil, key.errorf("%q could be a name or a path; use a plain name, and give the path as from", key.Value)
	}
	return document.Path{key.Value}, nil
}

func namesField(name string) bool {
	return !strings.ContainsAny(name, `.*\`) && !strings.HasPrefix(name, "$") && name == strings.TrimSpace(name)
}

func (e entry[T]) read(m member) (item T, err error) {
	s, given := e.settings(&item), map[string]bool{}
	if e.short != "" && m.value.Kind == yaml.ScalarNode {
		err = s.find(e.short).read(m.value)
	} else {
		given, err = s.readGiven(m.value)
	}
	if err != nil {
		return item, err
	}
	if e.comment != nil {
		*e.comment(&item) = strings.TrimSpace(strings.TrimPrefix(m.value.LineComment+m.key.LineComment, "#"))
	}
	return item, e.finish(&item, m, given)
}

func (e entry[T]) write(item *T) *yaml.Node {
	n := e.settings(item).write()
	if len(n.Content) == 2 && n.Content[0].Value == e.short {
		n = n.Content[1]
	} else if e.short != "" {
		n.Style = yaml.FlowStyle
	}
	if e.comment != nil {
		n.LineComment = commentText(*e.comment(item))
	}
	return n
}

func (e entry[T]) schema(definitions schema) schema {
	if definitions[e.kind] == nil {
		definitions[e.kind] = schema{} // a child's definition refers to itself
		s := e.settings(new(T))
		long, other := s.schema(definitions), schema{"type": "null"}
		if e.short != "" {
			long["required"], other = []string{e.short}, s.find(e.short).schema(definitions)
		}
		definitions[e.kind] = schema{"anyOf": []schema{other, long}}
	}
	return schema{"$ref": "#/definitions/" + e.kind}
}
