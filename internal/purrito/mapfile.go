package purrito

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// collection is one entry of a collection map.
type collection struct {
	Name    string   `json:"name"`
	Table   string   `json:"table"`
	Columns []column `json:"columns"`

	// id is its row in purr_collection_map.
	id    int
	place mapping.Place
	meta
}

// meta is what only a file can say of a collection.
type meta struct {
	// extraProps is the SQL type of _extra_props, or empty for no such column.
	extraProps   string
	compositeKey []string
	filter       document.Document
}

// column is one column of a collection map, as it is written there.
type column struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Type   string `json:"type"`

	place mapping.Place
}

const (
	columnsKey = ":columns"
	metaKey    = ":meta"
	sourceKey  = ":source"
	typeKey    = ":type"
	tableKey   = ":table"
	extraKey   = ":extra_props"
)

// reader reads the YAML of a collection map, and collects notes on what it ignores.
type reader struct {
	file  string
	notes []string
}

func (r *reader) at(n *yaml.Node) mapping.Place { return mapping.Place{File: r.file, Line: n.Line} }

// ignore passes over a key that neither tool reads, as they do.
func (r *reader) ignore(key *yaml.Node) {
	r.notes = append(r.notes, fmt.Sprintf("%s%q means nothing here, and is ignored", r.at(key).Prefix(), key.Value))
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func (r *reader) text(n *yaml.Node, what string) (string, error) {
	if n.Kind != yaml.ScalarNode || isNull(n) || strings.TrimSpace(n.Value) == "" {
		return "", r.at(n).Errorf("%s needs one value", what)
	}
	return n.Value, nil
}

// isCollectionMap reports whether a YAML document has the keys of a collection map at their depth.
func isCollectionMap(n *yaml.Node, depth int) bool {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		key := n.Content[i].Value
		if key == columnsKey || key == metaKey || depth > 0 && isCollectionMap(n.Content[i+1], depth-1) {
			return true
		}
	}
	return false
}

// read returns the collections of the database called name. The only database of a map serves under any name;
// with orFirst, so does the first of several.
func (r *reader) read(root *yaml.Node, name string, orFirst bool) ([]collection, error) {
	databases, err := mapping.Members(r.file, root)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, database := range databases {
		names = append(names, database[0].Value)
	}
	switch at := slices.Index(names, name); {
	case at >= 0:
		return r.database(databases[at][0], databases[at][1])
	case len(names) == 1 || len(names) > 1 && orFirst:
		return r.database(databases[0][0], databases[0][1])
	}
	return nil, r.at(root).Errorf("the map has the databases %s; name one of them in SOURCE, or with --%s", strings.Join(names, ", "), databaseFlag)
}

func (r *reader) database(name, body *yaml.Node) (collections []collection, err error) {
	members, err := mapping.Members(r.file, body)
	for i := 0; i < len(members) && err == nil; i++ {
		switch key, value := members[i][0], members[i][1]; key.Value {
		case metaKey:
			err = r.databaseMeta(value)
		case columnsKey:
			err = r.at(key).Errorf("a level is missing: a map has the database's name, then each collection's, then %s", columnsKey)
		default:
			c := collection{Name: key.Value, id: len(collections), place: r.at(key)}
			err = r.collection(&c, value)
			collections = append(collections, c)
		}
	}
	if err == nil && collections == nil {
		err = r.at(name).Errorf("the database %q has no collections; indent them below it", name.Value)
	}
	return collections, err
}

func (r *reader) databaseMeta(n *yaml.Node) error {
	members, err := mapping.Members(r.file, n)
	for _, m := range members {
		if m[0].Value == ":alias" {
			return r.at(m[0]).Errorf(":alias is not supported: it feeds one table from several databases, whose documents could " +
				"overwrite and delete each other's rows. Remove it, sync each database with its own --schema, and join them in a view")
		}
		r.ignore(m[0])
	}
	return err
}

func (r *reader) collection(c *collection, body *yaml.Node) error {
	members, err := mapping.Members(r.file, body)
	for i := 0; i < len(members) && err == nil; i++ {
		switch key, value := members[i][0], members[i][1]; key.Value {
		case columnsKey:
			c.Columns, err = r.columns(value)
		case metaKey:
			err = r.meta(c, value)
		default:
			r.ignore(key)
		}
	}
	return err
}

func (r *reader) meta(c *collection, n *yaml.Node) error {
	members, err := mapping.Members(r.file, n)
	for i := 0; i < len(members) && err == nil; i++ {
		switch key, value := members[i][0], members[i][1]; key.Value {
		case tableKey:
			c.Table, err = r.text(value, tableKey)
		case extraKey:
			c.extraProps = extraPropsType(value)
		case ":composite_key":
			if value.Decode(&c.compositeKey) != nil {
				err = r.at(value).Errorf(":composite_key is a list of column names, such as [store, sku]")
			}
		case ":filter":
			c.filter, err = r.filter(value)
		default:
			r.ignore(key)
		}
	}
	return err
}

func extraPropsType(n *yaml.Node) string {
	var wanted bool
	switch name := strings.ToUpper(n.Value); {
	case name == "JSON" || name == "JSONB":
		return name
	case n.Decode(&wanted) == nil && !wanted:
		return ""
	}
	return "TEXT"
}

func (r *reader) columns(list *yaml.Node) (columns []column, err error) {
	if list.Kind != yaml.SequenceNode {
		return nil, r.at(list).Errorf("%s is a list; start each column with a dash", columnsKey)
	}
	columns = make([]column, len(list.Content))
	for i := 0; i < len(columns) && err == nil; i++ {
		columns[i].place = r.at(list.Content[i])
		err = r.column(&columns[i], list.Content[i])
	}
	return columns, err
}

// column reads `name: TYPE`, or a name with :source and :type beside or below it.
func (r *reader) column(c *column, n *yaml.Node) error {
	members, err := mapping.Members(r.file, n)
	for i := 0; i < len(members) && err == nil; i++ {
		switch key, value := members[i][0], members[i][1]; {
		case key.Value == sourceKey:
			c.Source, err = r.text(value, sourceKey)
		case key.Value == typeKey:
			c.Type, err = r.text(value, typeKey)
		case key.Value == ":array_type": // a fork of MoSQL wrote the type twice
		case strings.HasPrefix(key.Value, ":"):
			r.ignore(key)
		case c.Name != "":
			err = r.at(key).Errorf("the column %q has a second name, %q; start each column with a dash, and %s and %s with a colon",
				c.Name, key.Value, sourceKey, typeKey)
		case value.Kind == yaml.MappingNode:
			c.Name = key.Value
			err = r.column(c, value)
		case len(members) == 1 && !isNull(value):
			c.Name, c.Source = key.Value, key.Value
			c.Type, err = r.text(value, "the type")
		default:
			c.Name = key.Value
		}
	}
	if err == nil && (c.Name == "" || c.Source == "" || c.Type == "") {
		err = c.place.Errorf("a column needs its name, %s and %s, or the short form `name: TYPE`", sourceKey, typeKey)
	}
	return err
}
