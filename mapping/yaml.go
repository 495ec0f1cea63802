package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
)

// These limits hold for every YAML file that decant reads, also once its aliases are written out.
const (
	// MaxFileSize is in bytes.
	MaxFileSize = 16 << 20
	// maxItems bounds memory, since a parsed value takes a hundred times the two bytes in which it can be written.
	maxItems = 1_000_000
	// maxNesting has room for two levels to each child table of the deepest document.
	maxNesting = 2*document.MaxDepth + 10
)

// ReadFile returns the bytes of a file of settings in any format, and refuses one past MaxFileSize.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Mark(err, fault.ErrUsage)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if err != nil {
		return nil, fault.Mark(err, fault.ErrUsage)
	}
	return data, checkSize(path, data)
}

func checkSize(file string, data []byte) error {
	if len(data) > MaxFileSize {
		return fault.Usage("%s: a file of settings may have at most %d MB; check its name", file, MaxFileSize>>20)
	}
	return nil
}

// checkItems counts the marks that start an item, since the parser cannot be stopped on its way.
func checkItems(file string, data []byte) error {
	items := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- "} {
		items += bytes.Count(data, []byte(mark))
	}
	if items > maxItems {
		return fault.Usage("%s: a file of settings may have at most %d lines and items; check its name", file, maxItems)
	}
	return nil
}

// LoadYAML is ReadFile and then ParseYAML.
func LoadYAML(path string) (*yaml.Node, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseYAML(path, data)
}

// ParseYAML reads a file of one YAML document, within the limits of a mapping file. It replaces each alias by
// the node that it names.
func ParseYAML(file string, data []byte) (*yaml.Node, error) {
	if err := cmp.Or(checkSize(file, data), checkItems(file, data)); err != nil {
		return nil, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Place{file, 1}.Errorf("the file is empty; check its name")
		case errors.Is(err, io.EOF):
			return root, node{root, file}.expand(new(extent), 0)
		case err != nil:
			return nil, syntaxError(file, err)
		case isNull(next.Content[0]):
		case root != nil:
			return nil, Place{file, next.Line}.Errorf("a second YAML document starts here; remove the ---")
		default:
			root = next.Content[0]
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(file string, err error) error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	return Place{file, max(line, 1)}.Errorf("not valid YAML, at or below this line: %s. Save it as UTF-8, indent with ordinary spaces, "+
		"and put quotes around text that has one of * : # , { } [ ] !", parts[2])
}

// extent measures what has been expanded so far.
type extent struct{ nodes, bytes int }

// expand replaces the aliases below n. Its bounds are twice the file's, since an item is a key and a value, and an escape may grow.
func (n node) expand(total *extent, depth int) error {
	switch total.nodes, total.bytes = total.nodes+1, total.bytes+len(n.Value); {
	case total.nodes > 2*maxItems || total.bytes > 2*MaxFileSize:
		return n.errorf("aliases make the file larger than %d MB or %d items", MaxFileSize>>20, maxItems)
	case depth > maxNesting:
		return n.errorf("the file is nested more than %d deep, or an alias holds itself", maxNesting)
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		if err := n.child(i).expand(total, depth+1); err != nil {
			return err
		}
	}
	return nil
}
