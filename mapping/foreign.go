package mapping

import (
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

// These functions let the reader of another tool's mapping file treat YAML as Parse does. Nodes come from ParseYAML.

// Members returns the keys of n, each with its value, merges included. It refuses a key that occurs twice.
func Members(file string, n *yaml.Node) ([][2]*yaml.Node, error) {
	members, err := node{n, file}.members()
	pairs := make([][2]*yaml.Node, len(members))
	for i, m := range members {
		pairs[i] = [2]*yaml.Node{m.key.Node, m.value.Node}
	}
	return pairs, err
}

// ParseQuery reads a MongoDB filter in the form of a collection's query.
func ParseQuery(file string, n *yaml.Node) (filter document.Document, err error) {
	err = query{&filter}.read(node{n, file})
	return filter, err
}
