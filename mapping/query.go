package mapping

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

// query is Extended JSON, written as YAML or as a string of JSON.
type query struct{ value *document.Document }

var (
	// textWrappers take text, even where it looks like a number.
	textWrappers = []string{"$oid", "$uuid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$regex", "subType"}
	shellValue   = regexp.MustCompile(`^((new )?(ObjectId|ISODate|Date|UUID|Number(Int|Long|Decimal))\(|/.+/[imsx]*$)`)
)

func (q query) read(n node) (err error) {
	text := []byte(n.Value)
	if n.Kind != yaml.ScalarNode {
		if text, err = n.appendJSON(nil, ""); err != nil {
			return err
		}
	}
	v, err := document.ParseJSON(text)
	if err == nil && v.Type == document.Object {
		*q.value = v.Data
		return nil
	}
	if err != nil && len(text) > 0 {
		return n.errorf("the query is not valid Extended JSON: %w", err)
	}
	return n.errorf("a query is an object, such as {closed: {$ne: true}}")
}

// appendJSON appends the value that stands under key.
func (n node) appendJSON(dst []byte, key string) (_ []byte, err error) {
	switch n.Kind {
	case yaml.ScalarNode:
		return n.appendScalar(dst, key)
	case yaml.SequenceNode:
		dst = append(dst, '[')
		for i := 0; i < len(n.Content) && err == nil; i++ {
			dst, err = n.child(i).appendJSON(dst, "")
			dst = append(dst, ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']'), err
	}
	members, err := n.members()
	dst = append(dst, '{')
	for i := 0; i < len(members) && err == nil; i++ {
		m := members[i]
		if m.value.Value == "" && isNull(m.value.Node) {
			return nil, m.key.errorf("%q has no value; put a space after each colon, or write null", m.key.Value)
		}
		dst, _ = jsontext.AppendQuote(dst, m.key.Value) // YAML is valid UTF-8
		dst, err = m.value.appendJSON(append(dst, ':'), m.key.Value)
		dst = append(dst, ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), err
}

// appendScalar refuses what YAML and its writer may read differently, since a wrong filter fails silently.
func (n node) appendScalar(dst []byte, key string) ([]byte, error) {
	text, err := n.text()
	switch tag := n.ShortTag(); {
	case err != nil:
		return nil, err
	case n.Style == 0 && key != "$regex" && shellValue.MatchString(text):
		return nil, n.errorf("%s is the syntax of MongoDB's shell; write Extended JSON, such as {$oid: ...}, {$date: ...} or {$regex: ...}", text)
	case tag == "!!str", slices.Contains(textWrappers, key), tag == "!!timestamp" && key == "$date":
		return jsontext.AppendQuote(dst, text)
	case tag == "!!timestamp":
		return nil, n.errorf("write {$date: %s} for a time, or %[1]q for text", text)
	case tag == "!!null":
		return append(dst, "null"...), nil
	case tag == "!!bool":
		return append(dst, strings.ToLower(text)...), nil
	case !jsontext.Value(text).IsValid():
		return nil, n.errorf("write %s as a plain decimal number, or as %[1]q for text", text)
	}
	return append(dst, text...), nil
}

func (q query) write() *yaml.Node {
	if *q.value == nil {
		return nil
	}
	text := document.AppendJSON(nil, q.value.Value(), document.Relaxed)
	if again, err := document.ParseJSON(text); err != nil || !again.Equal(q.value.Value()) {
		text = document.AppendJSON(nil, q.value.Value(), document.Exact)
	}
	return jsonNode(jsontext.NewDecoder(bytes.NewBuffer(text)))
}

// jsonNode reads one value of JSON that is known to be valid.
func jsonNode(decoder *jsontext.Decoder) *yaml.Node {
	token, _ := decoder.ReadToken()
	n := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	switch token.Kind() {
	case '"':
		return textNode(token.String())
	case '{':
		n.Kind = yaml.MappingNode
	case '[':
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: token.String()}
	}
	for !strings.ContainsRune("}]\x00", rune(decoder.PeekKind())) {
		n.Content = append(n.Content, jsonNode(decoder))
	}
	_, _ = decoder.ReadToken()
	return n
}

func (query) schema(schema) schema { return schema{"type": []string{"object", "string"}} }
