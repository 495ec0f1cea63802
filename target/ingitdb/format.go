package ingitdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

// format is the language of a file. Both are written with two spaces of indent and one item a line.
type format bool

const (
	yamlFormat format = false
	jsonFormat format = true
	// maxSimpleKey is the longest key that YAML takes without a question mark before it.
	maxSimpleKey = 1000
)

func (f format) String() string {
	if f == jsonFormat {
		return "JSON"
	}
	return "YAML"
}

// file appends the text of a file that holds one record.
func (f format) file(dst []byte, r record) []byte {
	if f == jsonFormat || len(r) == emptySize {
		return append(appendJSON(dst, r.Value(), 0), '\n')
	}
	return appendYAML(dst, r.Value(), 0, false)
}

// emptySize is that of an object or array with nothing in it.
const emptySize = 5

// entry appends the text that a record has in a file of many.
func (f format) entry(dst []byte, id string, r record) []byte {
	if f == jsonFormat {
		return appendJSONMember(dst, []byte(id), r.Value(), 1)
	}
	return appendYAMLMember(dst, []byte(id), r.Value(), 0)
}

// bundle returns the text of a file of entries, which are keyed by id.
func (f format) bundle(entries map[string][]byte) []byte {
	texts := make([][]byte, 0, len(entries))
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		texts = append(texts, entries[id])
	}
	if f == jsonFormat {
		return slices.Concat([]byte("{\n  "), bytes.Join(texts, []byte(",\n  ")), []byte("\n}\n"))
	}
	return slices.Concat(texts...)
}

func indent(dst []byte, depth int) []byte {
	for range depth {
		dst = append(dst, ' ', ' ')
	}
	return dst
}

func appendJSON(dst []byte, v document.Value, depth int) []byte {
	if !v.Nested() || len(v.Data) == emptySize {
		return appendScalar(dst, v, jsonFormat)
	}
	separator, closer := byte('{'), byte('}')
	if v.Type == document.Array {
		separator, closer = '[', ']'
	}
	c := v.Document().Cursor()
	for ; c.Next(); separator = ',' {
		if dst = indent(append(dst, separator, '\n'), depth+1); v.Type == document.Array {
			dst = appendJSON(dst, c.Value, depth+1)
		} else {
			dst = appendJSONMember(dst, c.Name, c.Value, depth+1)
		}
	}
	return append(indent(append(dst, '\n'), depth), closer)
}

func appendJSONMember(dst, name []byte, v document.Value, depth int) []byte {
	return appendJSON(append(quote(dst, name, jsonFormat), ':', ' '), v, depth)
}

// appendYAML appends the lines of a value. With begun, the first of them continues the last line of dst.
func appendYAML(dst []byte, v document.Value, depth int, begun bool) []byte {
	if !v.Nested() || len(v.Data) == emptySize {
		return append(appendScalar(dst, v, yamlFormat), '\n')
	}
	c := v.Document().Cursor()
	for ; c.Next(); begun = false {
		if !begun {
			dst = indent(dst, depth)
		}
		if v.Type == document.Array {
			dst = appendYAML(append(dst, '-', ' '), c.Value, depth+1, true)
		} else {
			dst = appendYAMLMember(dst, c.Name, c.Value, depth)
		}
	}
	return dst
}

func appendYAMLMember(dst, name []byte, v document.Value, depth int) []byte {
	start := len(dst)
	if dst = quote(dst, name, yamlFormat); len(dst)-start > maxSimpleKey {
		dst = indent(append(slices.Insert(dst, start, '?', ' '), '\n'), depth)
	}
	if v.Nested() && len(v.Data) > emptySize {
		return appendYAML(append(dst, ':', '\n'), v, depth+1, false)
	}
	return appendYAML(append(dst, ':', ' '), v, depth+1, true)
}

func quote(dst, text []byte, f format) []byte {
	if f == yamlFormat {
		return strconv.AppendQuote(dst, string(text)) // YAML has every escape that Go uses for UTF-8
	}
	dst, _ = jsontext.AppendQuote(dst, text) // a record's text is UTF-8
	return dst
}

func appendScalar(dst []byte, v document.Value, f format) []byte {
	switch v.Type {
	case document.String:
		return quote(dst, v.Text(), f)
	case document.Int32, document.Int64:
		return strconv.AppendInt(dst, v.Int(), 10)
	case document.Double:
		return appendDouble(dst, v.Float(), f)
	case document.Bool:
		return strconv.AppendBool(dst, v.Bool())
	case document.Object:
		return append(dst, "{}"...)
	case document.Array:
		return append(dst, "[]"...)
	default:
		return append(dst, "null"...)
	}
}

// appendDouble writes the shortest digits that give n back, in a form that no reader takes for an integer.
func appendDouble(dst []byte, n float64, f format) []byte {
	notation := byte('f')
	if size := math.Abs(n); size != 0 && (size < 1e-6 || size >= 1e21) {
		notation = 'e'
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, n, notation, -1, 64)
	switch exponent := bytes.IndexByte(dst[start:], 'e'); {
	case bytes.IndexByte(dst[start:], '.') >= 0:
	case exponent < 0:
		return append(dst, ".0"...)
	case f == yamlFormat:
		return slices.Insert(dst, start+exponent, '.', '0')
	}
	return dst
}

// parser reads files. What it returns is valid until its next call.
type parser struct {
	reader document.JSONReader
	out    []byte
}

var errNotRecord = errors.New("it is not a map")

// file returns the map that a file holds, with its names in the file's order.
func (p *parser) file(f format, text []byte) (document.Document, error) {
	parse := parseYAML
	if f == jsonFormat {
		parse = p.json
	}
	v, err := parse(text)
	if err == nil && v.Type != document.Object {
		err = errNotRecord
	}
	return v.Data, err
}

// entry returns the record in the text of one entry.
func (p *parser) entry(f format, id string, text []byte) (record, error) {
	d, err := p.file(f, f.bundle(map[string][]byte{id: text}))
	if c := d.Cursor(); c.Next() && textOf(c.Name) == id {
		return c.Value.Document(), err
	}
	return nil, cmp.Or(err, errNotRecord)
}

// textOf returns the text of a field's name, in which BSON has NUL escaped.
func textOf(name []byte) string {
	nul := document.AppendHeader(nil, document.Absent, "\x00")
	return strings.ReplaceAll(string(name), string(nul[1:len(nul)-1]), "\x00")
}

func (p *parser) json(text []byte) (v document.Value, err error) {
	p.reader.Plain = true
	p.out, v.Type, err = p.reader.Parse(p.out[:0], text)
	v.Data = p.out
	return v, err
}

func parseYAML(text []byte) (document.Value, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return document.Value{}, err
	}
	if len(root.Content) == 0 {
		return document.New().Value(), nil
	}
	return fromYAML(root.Content[0])
}

func fromYAML(n *yaml.Node) (document.Value, error) {
	data, t, err := appendNode(nil, n, 1)
	return document.Value{Type: t, Data: data}, err
}

func appendNode(dst []byte, n *yaml.Node, depth int) ([]byte, document.Type, error) {
	switch {
	case n.Kind == yaml.ScalarNode:
		v, err := scalarOf(n)
		return append(dst, v.Data...), v.Type, err
	case n.Kind == yaml.AliasNode:
		return dst, document.Absent, fmt.Errorf("line %d has an alias", n.Line)
	case depth > document.MaxDepth:
		return dst, document.Absent, document.ErrTooDeep
	}
	dst, start := document.Begin(dst)
	for i := 0; i < len(n.Content); i++ {
		name := strconv.Itoa(i)
		if n.Kind == yaml.MappingNode {
			name, i = n.Content[i].Value, i+1
		}
		header := len(dst)
		out, t, err := appendNode(document.AppendHeader(dst, document.Absent, name), n.Content[i], depth+1)
		if err != nil {
			return dst, document.Absent, err
		}
		dst = out
		dst[header] = byte(t)
	}
	if n.Kind == yaml.MappingNode {
		return document.End(dst, start), document.Object, nil
	}
	return document.End(dst, start), document.Array, nil
}

func scalarOf(n *yaml.Node) (document.Value, error) {
	var value any
	if tag := n.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return document.NewString(n.Value), nil
	}
	if n.Decode(&value) == nil {
		switch v := value.(type) {
		case nil:
			return document.Value{Type: document.Null}, nil
		case bool:
			return document.NewBool(v), nil
		case float64:
			return document.NewFloat(v), nil
		case int, int64:
			data, t := document.AppendNumber(nil, fmt.Append(nil, v))
			return document.Value{Type: t, Data: data}, nil
		}
	}
	return document.Value{}, fmt.Errorf("line %d has a value that JSON lacks", n.Line)
}
