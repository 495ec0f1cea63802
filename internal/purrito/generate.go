package purrito

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
)

const (
	generatedFile = "collections.yml"
	sampleSize    = 100
)

// generate writes the map that Purrito's -m would.
func generate(ctx context.Context, app *cli.App, s *settings) error {
	from, err := s.openSource(ctx)
	if err != nil {
		return err
	}
	defer from.Close()
	catalog, err := from.Catalog(ctx)
	if err != nil {
		return err
	}
	var collections []collection
	for _, c := range catalog.Collections {
		var seen census
		if err := from.Latest(ctx, c, sampleSize, seen.observe); err != nil {
			return err
		}
		collections = append(collections, collection{Name: c.Name, Table: snakeCase(c.Name), Columns: seen.columns(c.Name, noter(app))})
	}
	collections = slices.DeleteFunc(collections, func(c collection) bool { return c.Columns == nil })
	if len(collections) == 0 {
		return fault.Usage("the database %s has no documents; check -mdb and -n", s.Mongo.Database)
	}
	text, err := marshalMap(s.Mongo.Database, collections, noter(app))
	if err != nil {
		return err
	}
	return writeMap(app, text)
}

var capitals = regexp.MustCompile(`[A-Z]+`)

// snakeCase gives Purrito's names, which are not always decant's.
func snakeCase(name string) string {
	return strings.Trim(strings.ToLower(capitals.ReplaceAllString(name, "_$0")), "_")
}

// census lists the types that top-level fields have, in the order seen.
type census struct {
	fields []string
	types  map[string][]string
}

var generatedTypes = map[document.Type]string{
	document.Bool: "BOOLEAN", document.Int32: "DOUBLE PRECISION", document.Double: "DOUBLE PRECISION",
	document.String: "TEXT", document.ObjectID: "TEXT", document.DateTime: "TIMESTAMP",
}

func (c *census) observe(d document.Document) {
	if c.types == nil {
		c.types = map[string][]string{}
	}
	for name, v := range d.Fields() {
		field := string(name)
		if c.types[field] == nil {
			c.fields = append(c.fields, field)
		}
		c.types[field] = append(c.types[field], cmp.Or(generatedTypes[v.Type], "JSONB"))
	}
}

func (c *census) columns(collection string, warn func(string, ...any)) (columns []column) {
	taken := map[string]bool{"": true}
	for _, field := range c.fields {
		name := snakeCase(field)
		if folded := identifier(name); taken[folded] || strings.HasPrefix(name, ":") {
			warn("the field %q of %s is left out, since it cannot have the column name %q; add it under another", field, collection, name)
		} else {
			taken[folded] = true
			columns = append(columns, column{Name: name, Source: document.Path{field}.String(), Type: commonest(c.types[field])})
		}
	}
	return columns
}

// commonest returns the most frequent item, and of equals the first.
func commonest(items []string) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[item]++
	}
	return slices.MaxFunc(items, func(a, b string) int { return counts[a] - counts[b] })
}

// entry returns the long form of a column, for YAML and JSON alike.
func (c column) entry() map[string]any {
	return map[string]any{c.Name: nil, sourceKey: c.Source, typeKey: c.Type}
}

func marshalMap(database string, collections []collection, warn func(string, ...any)) ([]byte, error) {
	entries, taken := map[string]any{}, map[string]bool{"": true}
	for _, c := range collections {
		if taken[identifier(c.Table)] {
			warn("the collection %s is left out, since it cannot have the table name %q; add it under another", c.Name, c.Table)
			continue
		}
		var columns []any
		for _, column := range c.Columns {
			columns = append(columns, column.entry())
		}
		taken[identifier(c.Table)] = true
		entries[c.Name] = map[string]any{columnsKey: columns, metaKey: map[string]string{tableKey: c.Table, extraKey: "JSONB"}}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(map[string]any{database: entries}), encoder.Close())
	return text.Bytes(), err
}

// writeMap first moves aside a map that says something else, since it may have been edited.
func writeMap(app *cli.App, text []byte) error {
	if old, err := os.ReadFile(generatedFile); err == nil && !bytes.Equal(old, text) {
		backup := freeBackupName()
		if err := os.Rename(generatedFile, backup); err != nil {
			return fmt.Errorf("keep the earlier map: %w", err)
		}
		app.Logf("The earlier map is now %s.", backup)
	}
	if err := os.WriteFile(generatedFile, text, 0o666); err != nil {
		return fmt.Errorf("write the map: %w", err)
	}
	app.Logf("Wrote %s.", generatedFile)
	return nil
}

func freeBackupName() string {
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.%d", generatedFile, n)
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}
