package rtdb

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
)

// lenient lets through half surrogate pairs, which Firebase stores, and saves the search for repeated names.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// errMalformed is transient because a reply with no stated length shows no other sign of being cut short.
var errMalformed = fault.Mark(errors.New("the database's reply is not complete JSON"), fault.ErrTransient)

// Child is a node with its key.
type Child struct {
	Key string
	// JSON is the node's value. It is nil if Err says why that is too large to read.
	JSON []byte
	Err  error
}

// node is a reply, taken apart.
type node struct {
	// children are in Firebase's order, and point into the reply.
	children []Child
	scalar   bool
}

func (n node) exists() bool { return n.scalar || len(n.children) > 0 }

func (n node) keys() []string {
	keys := make([]string, len(n.children))
	for i, child := range n.children {
		keys[i] = child.Key
	}
	return keys
}

// parseNode makes room for the children that the caller expects.
func parseNode(reply []byte, expected int) (node, error) {
	n := node{children: make([]Child, 0, min(expected, len(reply)))}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(reply), lenient...)
	first, err := decoder.ReadToken()
	kind := first.Kind()
	n.scalar = kind != '{' && kind != '[' && kind != 'n'
	for i := 0; err == nil && decoder.StackDepth() > 0; i++ {
		err = n.read(decoder, kind, i, reply)
	}
	if _, end := decoder.ReadToken(); err != nil || !errors.Is(end, io.EOF) {
		return node{}, errMalformed
	}
	slices.SortFunc(n.children, func(a, b Child) int { return compareKeys(a.Key, b.Key) })
	return n, nil
}

// read takes the next member or item, or the closing bracket.
func (n *node) read(decoder *jsontext.Decoder, kind jsontext.Kind, index int, reply []byte) error {
	if next := decoder.PeekKind(); next == '}' || next == ']' {
		_, err := decoder.ReadToken()
		return err
	}
	key, err := readKey(decoder, kind, index, make([]byte, 0, 64))
	if err != nil {
		return err
	}
	value, err := decoder.ReadValue()
	n.scalar = n.scalar || string(key) == valueKey
	if err == nil && isChild(key, value[0]) {
		end := int(decoder.InputOffset())
		n.children = append(n.children, Child{Key: string(key), JSON: reply[end-len(value) : end]})
	}
	return err
}

// readKey appends the key of the next child, which in an array is its index.
func readKey(decoder *jsontext.Decoder, kind jsontext.Kind, index int, dst []byte) ([]byte, error) {
	if kind == '[' {
		return strconv.AppendInt(dst, int64(index), 10), nil
	}
	name, err := decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	return document.AppendUnquote(dst, name), nil
}

// isChild is given the first byte of a value. It is false for the holes of an array and for the parent's own priority.
func isChild(key []byte, first byte) bool {
	return first != 'n' && string(key) != priorityKey && string(key) != valueKey
}

func isNull(value []byte) bool { return jsontext.Value(value).Kind() == 'n' }

// join writes sorted children as the reply that Firebase would give for their parent.
func join(children []Child) []byte {
	indexed := !slices.ContainsFunc(children, func(c Child) bool { _, ok := arrayIndex(c.Key); return !ok })
	if greatest, _ := arrayIndex(children[len(children)-1].Key); indexed && servedAsArray(len(children), greatest) {
		items := slices.Repeat([][]byte{[]byte("null")}, greatest+1)
		for _, child := range children {
			index, _ := arrayIndex(child.Key)
			items[index] = child.JSON
		}
		return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
	}
	out := []byte{'{'}
	for _, child := range children {
		out = append(document.AppendASCIIQuote(out, []byte(child.Key)), ':')
		out = append(append(out, child.JSON...), ',')
	}
	return append(out[:len(out)-1], '}')
}
