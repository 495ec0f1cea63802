package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/spelling"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target/ingitdb"
)

// maskOf translates one path. With a definition, the path is checked here; without, the engine wants it to match.
func maskOf(collection, text string, definition *ingitdb.Definition) (mapping.Mask, error) {
	path, err := document.ParsePath(text)
	if err != nil || len(path) == 0 {
		return mapping.Mask{}, errors.New("it is not a path of fields, such as members.*.phone")
	}
	mask := mapping.Mask{Path: path, Method: mapping.Redact, Optional: definition != nil}
	if definition != nil {
		if mask.Method, err = methodFor(path, definition.Columns); err != nil {
			return mask, err
		}
	}
	mask.Path[0] = firedoc.NewEnvelope(collection).Escape(path[0])
	return mask, nil
}

// methodFor returns the mask that leaves a record valid, or says why there is none.
func methodFor(path document.Path, columns map[string]ingitdb.Column) (mapping.MaskMethod, error) {
	column, declared := columns[path[0]]
	switch {
	case path[0] == "$ID":
		return "", errors.New("ids cannot be masked")
	case !declared:
		return "", fmt.Errorf("%q is not a column; did you mean %q?", path[:1], spelling.Nearest(path[0], slices.Sorted(maps.Keys(columns))))
	}
	masked, err := typeAt(path, column.Type)
	if err != nil {
		return "", err
	}
	if why := breaks(column, masked, len(path)); why != "" {
		return "", fmt.Errorf("every masked record would be rejected, since %s; exclude the collection, or leave the column unmasked", why)
	}
	// In these columns a record shows text even for a value that is none.
	if len(path) == 1 && masked == "any" || masked == "datetime" && !strings.HasPrefix(column.Type, "map[") {
		return mapping.Stars, nil
	}
	return mapping.Redact, nil
}

// typeAt returns the type of the values that a path leads to, in a column of the given type.
func typeAt(path document.Path, t string) (string, error) {
	for i := 1; i < len(path); i++ {
		item, isList := strings.CutPrefix(t, "[]")
		_, notIndex := strconv.ParseUint(path[i], 10, 32)
		switch {
		case isList && path[i] != document.Any && notIndex != nil:
			return "", fmt.Errorf("%q is a list; name its items by * or by an index", path[:i])
		case isList:
			t = item
		case strings.HasPrefix(t, "map["):
			_, t, _ = strings.Cut(t, "]")
		case t == "any":
			return "", fmt.Errorf("%q is untyped, so a mistake below it would leave data in clear; mask it as a whole", path[:i])
		default:
			return "", fmt.Errorf("%q is of the type %s, which has no fields", path[:i], t)
		}
	}
	return t, nil
}

// breaks says why a column would refuse a record once values of a type, so many steps inside it, are masked.
func breaks(c ingitdb.Column, masked string, steps int) string {
	removed := masked == "int" || masked == "float" || masked == "bool"
	isList := strings.HasPrefix(c.Type, "[]")
	length := len("***")
	if isList || strings.HasPrefix(c.Type, "map[") {
		length = 0
	}
	switch {
	case removed && steps == 1 && (c.Required || c.RequiredWhen != ""):
		return "a masked " + masked + " is removed, and the column is required"
	case removed && steps == 1:
		return ""
	case removed && isList:
		return "masked items become null, which a " + c.Type + " cannot hold"
	case len(c.Enum) > 0:
		return "the column has an enum"
	case c.Format != "" || c.ForeignKey != "":
		return "the column has a format or a foreign key"
	case steps == 1 && !c.AllowsLength(length), steps == 2 && !isList && masked != "string" && (c.Length != nil || c.MinLength != nil):
		return "the column asks for a length that the masked value lacks"
	}
	return ""
}
