package ingitdb

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/decant/decant/document"
)

const (
	// maskText is what a mask leaves of text.
	maskText = "***"
	// oddNamesField holds all the fields of a document whose names JSON cannot, and so hides them from a definition.
	oddNamesField = "$fields"
)

// Rejection is a document that was read and not written. It holds no value, and no name that a definition lacks.
type Rejection struct {
	Reasons []string `json:"reasons"`
	// Fields names the declared fields concerned.
	Fields []string `json:"fields,omitempty"`
	// TooLong says that the document's file cannot be named.
	TooLong bool `json:"too_long,omitempty"`
}

func rejection(reason string) *Rejection { return &Rejection{Reasons: []string{reason}} }

// validator checks records against one definition.
type validator struct {
	columns map[string]Column
	names   []string
	// masked holds the columns in which a time may have been masked.
	masked map[string]bool
	// secret keys the fingerprints of undeclared names, which may be data.
	secret []byte
}

func newValidator(d *Definition, masked map[string]bool, secret []byte) *validator {
	return &validator{d.Columns, slices.Sorted(maps.Keys(d.Columns)), masked, secret}
}

// check returns nil for a record that fits.
func (v *validator) check(r record) *Rejection {
	var out Rejection
	var undeclared []string
	next := 0
	judge := func(value document.Value) {
		name := v.names[next]
		if fault := v.columns[name].fault(value, v.masked[name]); fault != "" && name != idColumn {
			out.Reasons, out.Fields = append(out.Reasons, fmt.Sprintf("%q %s", name, fault)), append(out.Fields, name)
		}
		next++
	}
	c := r.Cursor()
	for c.Next() {
		for next < len(v.names) && v.names[next] < string(c.Name) {
			judge(document.Value{})
		}
		if next < len(v.names) && v.names[next] == string(c.Name) {
			judge(c.Value)
		} else if len(c.Name) == 0 || c.Name[0] != '$' || string(c.Name) == oddNamesField {
			undeclared = append(undeclared, string(c.Name))
		}
	}
	for next < len(v.names) {
		judge(document.Value{})
	}
	if undeclared != nil {
		mac := hmac.New(sha256.New, v.secret)
		fmt.Fprintf(mac, "%q", undeclared)
		out.Reasons = append(out.Reasons, fmt.Sprintf("undeclared fields: %d (fingerprint %x)", len(undeclared), mac.Sum(nil)[:4]))
	}
	if out.Reasons == nil {
		return nil
	}
	return &out
}

// fault says how a record's value breaks the column, or nothing.
func (c Column) fault(v document.Value, masked bool) string {
	switch {
	case v.Missing() && c.Required && c.Formula == "":
		return "is required"
	case v.Missing():
		return ""
	case c.Formula != "":
		return "is computed, and must not be stored"
	case !fits(c.Type, v, masked):
		return "is not of the type " + c.Type
	case c.allowed != nil && !slices.ContainsFunc(c.allowed, func(w document.Value) bool { return document.Canonical(v).Equal(document.Canonical(w)) }):
		return "is none of the values of its enum"
	}
	if n, ok := number(v); ok && (c.MinValue != nil && n < *c.MinValue || c.MaxValue != nil && n > *c.MaxValue) {
		return "lies outside its min_value and max_value"
	}
	if n, ok := length(v); ok && !c.AllowsLength(n) {
		return "has a length that its column does not allow"
	}
	return ""
}

// AllowsLength reports whether a value may have n characters, items or entries.
func (c Column) AllowsLength(n int) bool {
	return (c.Length == nil || n == *c.Length) && (c.MinLength == nil || n >= *c.MinLength) && (c.MaxLength == nil || n <= *c.MaxLength)
}

func number(v document.Value) (float64, bool) {
	switch v.Type {
	case document.Int32, document.Int64:
		return float64(v.Int()), true
	case document.Double:
		return v.Float(), true
	default:
		return 0, false
	}
}

func length(v document.Value) (int, bool) {
	if v.Type == document.String {
		return utf8.RuneCount(v.Text()), true
	}
	return v.Document().Len(), v.Nested()
}

var timeLayouts = map[string][]string{"datetime": {time.RFC3339}, "date": {time.DateOnly}, "time": {time.TimeOnly, "15:04"}}

func fits(columnType string, v document.Value, masked bool) bool {
	n, isNumber := number(v)
	switch columnType {
	case "any":
		return true
	case "string":
		return v.Type == document.String
	case "bool":
		return v.Type == document.Bool
	case "int":
		return isNumber && n == math.Trunc(n)
	case "float":
		return isNumber
	case "date", "time", "datetime":
		return v.Type == document.String && (masked && string(v.Text()) == maskText || spellsTime(string(v.Text()), timeLayouts[columnType]))
	case "map[locale]string":
		return v.Type == document.Object && allFit("string", v, masked)
	}
	if item, isList := strings.CutPrefix(columnType, "[]"); isList {
		return v.Type == document.Array && allFit(item, v, masked)
	}
	return v.Type == document.Object
}

func allFit(itemType string, v document.Value, masked bool) bool {
	for _, item := range v.Document().Fields() {
		if !fits(itemType, item, masked) {
			return false
		}
	}
	return true
}

func spellsTime(text string, layouts []string) bool {
	return slices.ContainsFunc(layouts, func(layout string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	})
}
