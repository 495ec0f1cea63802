package purrito

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// filter reads a MongoDB filter as Ruby writes one in YAML.
func (r *reader) filter(n *yaml.Node) (document.Document, error) {
	if isNull(n) {
		return nil, nil
	}
	extended, err := r.extendedJSON(n)
	if err != nil {
		return nil, err
	}
	return mapping.ParseQuery(r.file, extended)
}

// extendedJSON returns n with Ruby's symbols, times, patterns and ObjectIds spelled as in Extended JSON.
func (r *reader) extendedJSON(n *yaml.Node) (*yaml.Node, error) {
	switch tag := n.ShortTag(); {
	case tag == "!ruby/object:BSON::ObjectId":
		return r.objectID(n)
	case tag == "!ruby/regexp":
		return r.pattern(n)
	case !strings.HasPrefix(tag, "!!"):
		return nil, r.at(n).Errorf("the tag %s is not supported; write the value as Extended JSON, such as {$oid: ...} or {$date: ...}", tag)
	case n.Kind == yaml.ScalarNode:
		return rubyScalar(n), nil
	}
	out := *n
	out.Content = slices.Clone(n.Content)
	for i, child := range n.Content {
		var err error
		switch member := n.Kind == yaml.MappingNode; {
		case member && i%2 == 0:
			out.Content[i] = withoutColon(child)
		case !member || n.Content[i-1].Value != "$date":
			out.Content[i], err = r.extendedJSON(child)
		}
		if err != nil {
			return nil, err
		}
	}
	return &out, nil
}

// withoutColon turns a Ruby symbol into its text.
func withoutColon(n *yaml.Node) *yaml.Node {
	if name, symbol := strings.CutPrefix(n.Value, ":"); symbol && n.Style == 0 {
		return textNode(n, strings.Trim(name, `"'`))
	}
	return n
}

// Ruby puts a space before a time's zone, and reads the booleans of YAML 1.1.
const rubyTime = "2006-01-02 15:04:05 Z07:00"

var rubyBooleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

func rubyScalar(n *yaml.Node) *yaml.Node {
	if n.Style != 0 {
		return n
	}
	if t, err := time.Parse(rubyTime, n.Value); err == nil || n.ShortTag() == "!!timestamp" && n.Decode(&t) == nil {
		return objectNode(n, textNode(n, "$date"), textNode(n, t.UTC().Format(time.RFC3339Nano)))
	}
	if value := rubyBooleans[strings.ToLower(n.Value)]; value != "" {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: value, Line: n.Line}
	}
	return withoutColon(n)
}

func (r *reader) objectID(n *yaml.Node) (*yaml.Node, error) {
	var id struct{ Data [12]byte }
	if err := objectNode(n, n.Content...).Decode(&id); err != nil || id.Data == [12]byte{} {
		return nil, r.at(n).Errorf("an ObjectId needs data, a list of 12 bytes; or write {$oid: HEX}")
	}
	return objectNode(n, textNode(n, "$oid"), textNode(n, hex.EncodeToString(id.Data[:]))), nil
}

var rubyPattern = regexp.MustCompile(`(?s)^/(.*)/([imx]*)$`)

func (r *reader) pattern(n *yaml.Node) (*yaml.Node, error) {
	parts := rubyPattern.FindStringSubmatch(n.Value)
	if parts == nil {
		return nil, r.at(n).Errorf("write a pattern as /text/ and any of the options i, m and x")
	}
	// In Ruby, ^ and $ always match at each line, and m lets a dot match a line's end.
	options := []byte("m" + strings.ReplaceAll(parts[2], "m", "s"))
	slices.Sort(options)
	pattern := objectNode(n, textNode(n, "pattern"), textNode(n, parts[1]), textNode(n, "options"), textNode(n, string(options)))
	return objectNode(n, textNode(n, "$regularExpression"), pattern), nil
}

func textNode(at *yaml.Node, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text, Line: at.Line}
}

func objectNode(at *yaml.Node, content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content, Line: at.Line}
}
