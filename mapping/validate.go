package mapping

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/spelling"
)

const (
	ownTablePrefix = "_decant_"
	// maxWildcards bounds the ways in which a mask's path can match a name with dots.
	maxWildcards = 8
	// maxColumns is above what any target holds in a table.
	maxColumns = 20_000
)

// Validate finds the first fault that shows without a source or a target, but for those inside expressions.
// Its error is of the class fault.ErrUsage.
func (m Mapping) Validate() error {
	names, tables := map[string]bool{}, map[string]bool{}
	for _, c := range m.Collections {
		switch at := c.Table.Place; {
		case c.Name == "":
			return at.Errorf("a collection needs a name")
		case names[c.Name]:
			return at.Errorf("the collection %q is mapped twice; give one entry another name, and set its from", c.Name)
		}
		names[c.Name] = true
		if err := c.validate(tables); err != nil {
			return err
		}
	}
	return nil
}

func (c Collection) validate(tables map[string]bool) error {
	at := c.Table.Place
	if err := checkWord("deletes", c.Deletes, deletes); err != nil {
		return at.Errorf("%w", err)
	}
	if len(c.Table.From) > 0 {
		return at.Errorf("the root table of %q cannot come from a path; make it a child", c.Name)
	}
	if c.Query != nil {
		if err := c.Query.Validate(); err != nil {
			return at.Errorf("the query of %q is not a BSON document: %w", c.Name, err)
		}
	}
	paths := map[string]bool{}
	for _, mask := range c.Masks {
		if err := mask.validate(paths); err != nil {
			return mask.Place.Errorf("the mask on %.200s: %w", mask.Path, err)
		}
	}
	return c.Table.validate(0, tables)
}

func (m Mask) validate(paths map[string]bool) error {
	path := m.Path.String()
	switch {
	case len(m.Path) == 0:
		return errors.New("a whole document cannot be masked; name a field")
	case len(m.Path) > document.MaxDepth || strings.Count(strings.Join(m.Path, ""), document.Any) > maxWildcards:
		return fmt.Errorf("a path may have %d steps, of which %d may be *", document.MaxDepth, maxWildcards)
	case m.Method == "":
		return fmt.Errorf("it needs a method, one of %s", listed(maskMethods))
	case paths[path]:
		return errors.New("that path has a mask already")
	}
	paths[path] = true
	return checkWord("method", m.Method, maskMethods)
}

func (t Table) validate(depth int, tables map[string]bool) error {
	if err := t.validateSettings(depth, tables); err != nil {
		return t.Place.Errorf("%w", err)
	}
	names := map[string]bool{}
	for _, c := range t.Columns {
		if names[c.Name] {
			return c.Place.Errorf("there are two columns called %q", c.Name)
		}
		names[c.Name] = true
		if err := c.validate(depth); err != nil {
			return c.Place.Errorf("column %q: %w", c.Name, err)
		}
	}
	for _, child := range t.Children {
		if err := child.validate(depth+1, tables); err != nil {
			return err
		}
	}
	return nil
}

func (t Table) validateSettings(depth int, tables map[string]bool) error {
	switch wildcard := slices.Index(t.From, document.Any); {
	case depth > document.MaxDepth:
		return fmt.Errorf("child tables are nested more than %d deep", document.MaxDepth)
	case len(t.From) > document.MaxDepth:
		return errLongPath
	case len(t.Columns) > maxColumns:
		return fmt.Errorf("a table may have %d columns; map fewer, and keep the rest with new_fields: keep", maxColumns)
	case !document.PlainText([]byte(t.Name)):
		return fmt.Errorf("the table name %q has NUL or is not UTF-8", t.Name)
	case strings.HasPrefix(strings.ToLower(t.Name), ownTablePrefix):
		return fmt.Errorf("table names that start with %s are decant's own; rename %q", ownTablePrefix, t.Name)
	case tables[t.Name]:
		return fmt.Errorf("there are two tables called %q", t.Name)
	case wildcard >= 0 && wildcard < len(t.From)-1:
		return fmt.Errorf("from %s has * before its end; make a child table for each level", t.From)
	}
	tables[t.Name] = t.Name != ""
	return checkWord("new_fields", t.NewFields, newFields)
}

func (c Column) validate(depth int) error {
	if err := c.validateSource(depth); err != nil {
		return err
	}
	switch {
	case c.Name == "" || !document.PlainText([]byte(c.Name)):
		return errors.New("a name must be UTF-8, not empty, and without NUL")
	case c.Type == "":
		return fmt.Errorf("it needs a type, one of %s", listed(types))
	case c.Separator != "" && c.Array != Joined:
		return fmt.Errorf("separator needs array: %s", Joined)
	case c.Key && (c.Array != "" || c.Type == JSON && c.SQLType == "" || c.From.Rest):
		return errors.New("an array or JSON cannot be a key")
	case c.SQLType != "" && (!sqlTypeName.MatchString(c.SQLType) || sqlClause.MatchString(c.SQLType)):
		return fmt.Errorf("sql_type %q is not a type name such as VARCHAR(20); add constraints and defaults in SQL", c.SQLType)
	}
	if err := checkWord("type", c.Type, types); err != nil {
		return err
	}
	return checkWord("array", c.Array, arrayForms)
}

func (c Column) validateSource(depth int) error {
	switch from := c.From; {
	case c.Expr != "" && (!from.Local() || len(from.Path) > 0):
		return errFromAndExpr
	case len(from.Path)+from.Up > document.MaxDepth:
		return errLongPath
	case from.Up < 0 || from.Up > depth:
		return fmt.Errorf("from %s leads above the root table", from)
	case slices.Contains(from.Path, document.Any):
		return fmt.Errorf("from %s names many values; make a child table, or a json column of the whole", from)
	case from.Rest && c.Type != JSON && c.Type != Text:
		return fmt.Errorf("%s needs the type %s", restText, JSON)
	}
	return nil
}

var (
	errFromAndExpr = errors.New("give either from or expr, not both")
	errLongPath    = fmt.Errorf("a path may have %d steps, as a document may have that many levels", document.MaxDepth)

	sqlTypeName = regexp.MustCompile(`(?i)^[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)?` +
		`( *\( *\d+ *(, *-?\d+ *)?\)| *\[\d*\]| +(varying|precision|char|character|unsigned|signed|array|with(out)? +time +zone))*$`)
	// SQLite needs no type, so there one of these words alone would be a clause.
	sqlClause = regexp.MustCompile(`(?i)^(as|check|collate|constraint|default|deferrable|not|null|primary|references|unique)\b`)
)

// checkWord accepts one of the choices, or nothing.
func checkWord[T ~string](what string, word T, choices []T) error {
	if word == "" || slices.Contains(choices, word) {
		return nil
	}
	return fmt.Errorf("unknown %s %q; did you mean %q? The choices are %s", what, word, spelling.Nearest(string(word), choices), listed(choices))
}

func listed[T ~string](words []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(words), "[]"), " ", ", ")
}
