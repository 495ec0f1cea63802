package expression

import (
	"reflect"

	"github.com/expr-lang/expr/ast"
)

// maxNodes is the size of the largest syntax tree.
const maxNodes = 20000

var nodeType = reflect.TypeFor[ast.Node]()

// unshare replaces a node by a deep copy, and reports whether that fits maxNodes. The parser puts one node in two
// places for a < b < c and for a ?: b, where it would be rewritten twice.
func unshare(root *ast.Node) bool {
	budget := maxNodes
	copyNodes(reflect.ValueOf(root).Elem(), &budget)
	return budget >= 0
}

// copyNodes replaces the node or the list of nodes in place.
func copyNodes(place reflect.Value, budget *int) {
	switch t := place.Type(); {
	case t == reflect.SliceOf(nodeType):
		place.Set(reflect.AppendSlice(reflect.Zero(t), place))
		for _, item := range place.Seq2() {
			copyNodes(item, budget)
		}
	case t == nodeType && !place.IsNil() && *budget >= 0:
		*budget--
		original := place.Elem().Elem()
		clone := reflect.New(original.Type())
		clone.Elem().Set(original)
		place.Set(clone)
		for i := range original.NumField() {
			copyNodes(clone.Elem().Field(i), budget)
		}
	}
}
