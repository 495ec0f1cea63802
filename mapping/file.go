package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
)

// Format is the value of a mapping file's format key.
const Format = "decant/v1"

const (
	// MaxFileSize is the size in bytes of the largest mapping file, also once its aliases are written out.
	MaxFileSize = 16 << 20
	// maxNesting has room for two levels to each child table of the deepest document.
	maxNesting = 2*document.MaxDepth + 10
)

// Load reads a mapping file. See Parse.
func Load(path string) (*Mapping, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// ReadFile returns the bytes of a mapping file in any format, and refuses one past MaxFileSize.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Usage("read the mapping: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if err != nil {
		return nil, fault.Usage("read the mapping: %w", err)
	}
	return data, checkSize(path, data)
}

func checkSize(file string, data []byte) error {
	if len(data) > MaxFileSize {
		return fault.Usage("%s: a mapping may have at most %d MB", file, MaxFileSize>>20)
	}
	return nil
}

// Parse reads and validates the text of a decant.yaml. Errors are of the class fault.ErrUsage, and start with
// file and the line.
func Parse(file string, data []byte) (*Mapping, error) {
	root, err := ParseYAML(file, data)
	if err != nil {
		return nil, err
	}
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

// ParseYAML reads a file of one YAML document, within the limits of a mapping file. It replaces each alias by
// the node that it names.
func ParseYAML(file string, data []byte) (*yaml.Node, error) {
	if err := checkSize(file, data); err != nil {
		return nil, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Place{file, 1}.errorf("the file is empty; `decant infer SOURCE` writes one to start from")
		case errors.Is(err, io.EOF):
			budget := 2 * MaxFileSize
			return root, node{root, file}.expand(&budget, 0)
		case err != nil:
			return nil, syntaxError(file, err)
		case isNull(next.Content[0]):
		case root != nil:
			return nil, Place{file, next.Line}.errorf("a second YAML document starts here; remove the ---")
		default:
			root = next.Content[0]
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(file string, err error) error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	return Place{file, max(line, 1)}.errorf("not valid YAML, at or below this line: %s. Save it as UTF-8, indent with ordinary spaces, "+
		"and put quotes around text that has one of * : # , { } [ ] !", parts[2])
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
