package rtdb

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/decant/decant/document"
)

// One node can arrive as an array or as an object, with its members in any order, depending on whether it comes
// from a query, a backup or the console. Its normal form is the same for all: members in byte order, an array
// wherever Firebase's rule gives one, and holes that are marked as such.

// isNormal is a quick test, which may refuse a value that is normal.
func isNormal(v document.Value) bool {
	var previous []byte
	c := v.Document().Cursor()
	for c.Next() {
		if c.Value.Type == document.Null || c.Value.Nested() && !isNormal(c.Value) {
			return false
		}
		if v.Type == document.Object && (bytes.Compare(previous, c.Name) > 0 || previous == nil && allDigits(c.Name)) {
			return false
		}
		previous = c.Name
	}
	return true
}

type member struct {
	name  []byte
	value document.Value
}

// normalizer keeps one stack of members for all depths and documents.
type normalizer struct{ stack []member }

func (n *normalizer) append(dst []byte, v document.Value) ([]byte, document.Type) {
	if !v.Nested() || len(v.Data) == 5 {
		return append(dst, v.Data...), v.Type
	}
	base := len(n.stack)
	c := v.Document().Cursor()
	for c.Next() {
		if c.Value.Type != document.Null {
			n.stack = append(n.stack, member{c.Name, c.Value})
		}
	}
	members := n.stack[base:]
	kind := arrange(members)
	dst, start := document.Begin(dst)
	next := 0
	for _, m := range members {
		if kind == document.Array {
			dst, next = appendHoles(dst, next, m.name)
		}
		header := len(dst)
		out, t := n.append(document.AppendHeader(dst, document.Absent, m.name), m.value)
		dst, out[header] = out, byte(t)
	}
	n.stack = n.stack[:base]
	return document.End(dst, start), kind
}

// arrange sorts members, and says whether they are an array or an object.
func arrange(members []member) document.Type {
	greatest := 0
	for _, m := range members {
		index, ok := arrayIndex(m.name)
		if greatest = max(greatest, index); !ok || !servedAsArray(len(members), greatest) {
			slices.SortStableFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
			return document.Object
		}
	}
	slices.SortStableFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), bytes.Compare(a.name, b.name))
	})
	return document.Array
}

// appendHoles fills an array from index next up to the item called name, and returns the index after that.
// A hole is a null with no name: it keeps the later items in their places, and gives no row.
func appendHoles(dst []byte, next int, name []byte) ([]byte, int) {
	index, _ := strconv.Atoi(string(name))
	for ; next < index; next++ {
		dst = document.AppendHeader(dst, document.Null, "")
	}
	return dst, index + 1
}
