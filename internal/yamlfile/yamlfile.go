// Package yamlfile reads a YAML file that a user wrote into a struct, and refuses what the struct has no place for.
package yamlfile

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/spelling"
	"github.com/decant/decant/mapping"
)

// maxKeys bounds the time of the YAML library, which compares each key with every other.
const maxKeys = 20_000

// Read fills out, a pointer, from a file of one YAML document, and returns the file's bytes. Errors are of the
// class fault.ErrUsage, and name the file and line.
func Read(file string, out any) ([]byte, error) {
	data, err := mapping.ReadFile(file)
	if err != nil {
		return nil, err
	}
	root, err := mapping.ParseYAML(file, data)
	if err != nil {
		return nil, err
	}
	if err := check(file, root, reflect.TypeOf(out)); err != nil {
		return nil, err
	}
	if err := root.Decode(out); err != nil {
		return nil, fault.Usage("%s: %w", file, err)
	}
	return data, nil
}

func check(file string, n *yaml.Node, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	place := mapping.Place{File: file, Line: n.Line}
	keyed := t.Kind() == reflect.Struct || t.Kind() == reflect.Map
	switch {
	case t == reflect.TypeFor[yaml.Node]() || n.ShortTag() == "!!null":
	case keyed && n.Kind != yaml.MappingNode:
		return place.Errorf("expected lines of the form `name: value` here, with a space after the colon")
	case n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys:
		return place.Errorf("at most %d keys may stand together", maxKeys)
	case keyed:
		return checkMembers(file, n, t)
	case t.Kind() == reflect.Slice && n.Kind != yaml.SequenceNode:
		return place.Errorf("expected a list here, such as [a, b]")
	case t.Kind() != reflect.Slice && n.Kind != yaml.ScalarNode:
		return place.Errorf("expected one value here; text that starts with [ or { needs quotes")
	case t.Kind() == reflect.Slice:
		for _, item := range n.Content {
			if err := check(file, item, t.Elem()); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkMembers(file string, n *yaml.Node, t reflect.Type) error {
	for member := range slices.Chunk(n.Content, 2) {
		want, err := memberType(file, member[0], member[1], t)
		if err == nil {
			err = check(file, member[1], want)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func memberType(file string, key, value *yaml.Node, t reflect.Type) (reflect.Type, error) {
	switch {
	case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
		return reflect.SliceOf(t), nil
	case key.Tag == "!!merge":
		return t, nil
	case t.Kind() == reflect.Map:
		return t.Elem(), nil
	}
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			known[name] = field.Type
		}
	}
	if known[key.Value] == nil {
		return nil, mapping.Place{File: file, Line: key.Line}.Errorf("unknown key %q; did you mean %q?",
			key.Value, spelling.Nearest(key.Value, slices.Sorted(maps.Keys(known))))
	}
	return known[key.Value], nil
}
