package mapping

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Format is the value of a mapping file's format key.
const Format = "decant/v1"

// Load reads a mapping file. See Parse.
func Load(path string) (*Mapping, error) {
	root, err := LoadYAML(path)
	if err != nil {
		return nil, err
	}
	return FromYAML(path, root)
}

// Parse reads and validates the text of a decant.yaml. Errors are of the class fault.ErrUsage, and start with
// file and the line.
func Parse(file string, data []byte) (*Mapping, error) {
	root, err := ParseYAML(file, data)
	if err != nil {
		return nil, err
	}
	return FromYAML(file, root)
}

// FromYAML is Parse for the result of ParseYAML.
func FromYAML(file string, root *yaml.Node) (*Mapping, error) {
	n, contents := node{root, file}, new(fileContents)
	if err := fileSettings(contents).read(n); err != nil {
		return nil, err
	}
	switch {
	case contents.format == "":
		return nil, n.errorf("start the file with the line `format: %s`", Format)
	case contents.Collections == nil:
		return nil, n.errorf("list what to copy under `collections:`")
	}
	if err := contents.Validate(); err != nil {
		return nil, err
	}
	return &contents.Mapping, nil
}

// Marshal writes m as a decant.yaml that Parse reads back equal. Every child table needs a name.
func Marshal(m *Mapping) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	contents := &fileContents{Format, Mapping{append([]Collection{}, m.Collections...)}}
	if err := errors.Join(encoder.Encode(fileSettings(contents).write()), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write the mapping: %w", err)
	}
	if _, err := Parse("decant.yaml", out.Bytes()); err != nil {
		return nil, fmt.Errorf("write the mapping: %w", err)
	}
	return out.Bytes(), nil
}
