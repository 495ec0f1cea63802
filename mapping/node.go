package mapping

import (
	"regexp"
	"sync"

	"go.yaml.in/yaml/v3"
)

// node is a part of a mapping file.
type node struct {
	*yaml.Node
	file string
}

func (n node) place() Place { return Place{n.file, n.Line} }

func (n node) errorf(format string, args ...any) error { return n.place().Errorf(format, args...) }

func (n node) child(i int) node { return node{n.Content[i], n.file} }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// text returns a scalar as it was typed, so that a name such as 007 or no stays a name.
func (n node) text() (string, error) {
	switch {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" || n.Anchor != "" && isNull(n.Node):
		return "", n.errorf("text that starts with ! or & needs quotes")
	case n.Kind != yaml.ScalarNode:
		return "", n.errorf("expected one value here, not a list or keys; text that starts with [ or { needs quotes")
	}
	return n.Value, nil
}

type member struct{ key, value node }

// members lists the keys and values of n, with those that it merges by <<. Null has none.
func (n node) members() ([]member, error) {
	if isNull(n.Node) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, n.errorf("expected lines of the form `name: value` here, with a space after the colon and no dash before")
	}
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.child(i)
		name, err := key.text()
		if err != nil {
			return nil, err
		}
		if lines[name] > 0 {
			return nil, key.errorf("%q is on line %d already", name, lines[name])
		}
		lines[name] = key.Line
	}
	return n.flatten(lines)
}

// flatten puts merged members where << stands, but for those whose names are taken.
func (n node) flatten(taken map[string]int) (members []member, err error) {
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Tag != "!!merge" {
			members = append(members, member{n.child(i), n.child(i + 1)})
			continue
		}
		sources := n.Content[i+1 : i+2]
		if sources[0].Kind == yaml.SequenceNode {
			sources = sources[0].Content
		}
		for _, source := range sources {
			merged, err := node{source, n.file}.members()
			if err != nil {
				return nil, err
			}
			for _, m := range merged {
				if taken[m.key.Value] == 0 {
					taken[m.key.Value], members = m.key.Line, append(members, m)
				}
			}
		}
	}
	return members, nil
}

// Compiling these would slow the start of every run, and few write a mapping.
var (
	plainText  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL_$][\pL\pN_$.*/\\-]*$`) })
	singleLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN -~]*$`) })
)

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if !singleLine().MatchString(text) {
		n.Style = yaml.DoubleQuotedStyle
	} else if !plainText().MatchString(text) {
		n.Style = yaml.SingleQuotedStyle
	}
	return n
}
