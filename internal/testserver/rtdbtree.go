package testserver

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
)

// treeNode is a node of a Realtime Database. Nil is an absent one. It shares no code with the source that it tests.
type treeNode struct {
	key      treeKey
	scalar   []byte
	priority []byte
	children []*treeNode
	// rendered keeps the node's text in both formats, so that a benchmark measures the client.
	rendered [2]atomic.Pointer[[]byte]
}

type treeKey struct {
	text    string
	integer bool
	number  int64
}

var integerPattern = regexp.MustCompile(`^-?0*[0-9]{1,10}$`)

func newTreeKey(text string) treeKey {
	if text == "" || text[len(text)-1] > '9' || !integerPattern.MatchString(text) {
		return treeKey{text: text}
	}
	number, _ := strconv.ParseInt(text, 10, 64)
	return treeKey{text, number == int64(int32(number)), number}
}

func (k treeKey) compare(other treeKey) int {
	switch {
	case k.integer && other.integer:
		return cmp.Or(cmp.Compare(k.number, other.number), cmp.Compare(len(k.text), len(other.text)), cmp.Compare(k.text, other.text))
	case k.integer:
		return -1
	case other.integer:
		return 1
	}
	return slices.Compare(utf16.Encode([]rune(k.text)), utf16.Encode([]rune(other.text)))
}

// parseTree stores a value as Firebase does: an array as an object, and null or an empty one not at all.
func parseTree(decoder *jsontext.Decoder) (*treeNode, error) {
	kind := decoder.PeekKind()
	if kind != '{' && kind != '[' {
		value, err := decoder.ReadValue()
		if err != nil || kind == 'n' {
			return nil, err
		}
		return &treeNode{scalar: value.Clone()}, nil
	}
	n := new(treeNode)
	_, err := decoder.ReadToken()
	for i := 0; err == nil && decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; i++ {
		err = n.parseChild(decoder, kind, strconv.Itoa(i))
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	if err != nil || n.scalar == nil && n.children == nil {
		return nil, err
	}
	slices.SortFunc(n.children, func(a, b *treeNode) int { return a.key.compare(b.key) })
	return n, nil
}

func (n *treeNode) parseChild(decoder *jsontext.Decoder, kind jsontext.Kind, key string) error {
	if kind == '{' {
		name, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		key = name.String()
	}
	child, err := parseTree(decoder)
	switch {
	case child == nil:
	case key == ".priority":
		n.priority = child.scalar
	case key == ".value":
		n.scalar = child.scalar
	default:
		child.key, n.children = newTreeKey(key), append(n.children, child)
	}
	return err
}

func (n *treeNode) search(key string) (int, bool) {
	return slices.BinarySearchFunc(n.children, newTreeKey(key), func(child *treeNode, key treeKey) int { return child.key.compare(key) })
}

func (n *treeNode) child(key string) *treeNode {
	if n == nil {
		return nil
	}
	if key == ".priority" && n.priority != nil {
		return &treeNode{scalar: n.priority}
	}
	if i, found := n.search(key); found {
		return n.children[i]
	}
	return nil
}

// render writes n with only some of its children, in random order, or as an array where Firebase would.
func (n *treeNode) render(children []*treeNode, export bool, value func(*treeNode) []byte) []byte {
	withPriority := export && n.priority != nil
	switch {
	case n.scalar != nil && withPriority:
		return slices.Concat([]byte(`{".value":`), n.scalar, []byte(`,".priority":`), n.priority, []byte("}"))
	case n.scalar != nil:
		return n.scalar
	case len(children) == 0:
		return []byte("null")
	case !withPriority && arrayLike(children):
		items := slices.Repeat([][]byte{[]byte("null")}, int(children[len(children)-1].key.number)+1)
		for _, child := range children {
			items[child.key.number] = value(child)
		}
		return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
	}
	out := append(make([]byte, 0, len(children)*(len(value(children[0]))+32)), '{')
	for _, i := range rand.Perm(len(children)) {
		out, _ = jsontext.AppendQuote(out, children[i].key.text)
		out = append(append(append(out, ':'), value(children[i])...), ',')
	}
	if withPriority {
		out = append(append(append(out, `".priority":`...), n.priority...), ',')
	}
	return append(out[:len(out)-1], '}')
}

func arrayLike(children []*treeNode) bool {
	return children[len(children)-1].key.number < int64(2*len(children)) && !slices.ContainsFunc(children, func(child *treeNode) bool {
		return !child.key.integer || child.key.number < 0 || strconv.FormatInt(child.key.number, 10) != child.key.text
	})
}

func (n *treeNode) text(export bool) []byte {
	return n.render(n.children, export, func(child *treeNode) []byte { return child.text(export) })
}

func (n *treeNode) cachedText(export bool) []byte {
	slot := &n.rendered[0]
	if export {
		slot = &n.rendered[1]
	}
	if slot.Load() == nil {
		slot.Store(new(n.text(export)))
	}
	return *slot.Load()
}
