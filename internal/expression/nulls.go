package expression

import (
	"slices"
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// nullSpreader rewrites each operation so that a null operand gives null, and so that it takes decimals.
type nullSpreader struct{ variables int }

var (
	// testingBuiltins take a predicate that must give true or false.
	testingBuiltins = []string{"all", "none", "any", "one", "filter", "find", "findIndex", "findLast", "findLastIndex", "count"}
	// floatBuiltins know no decimals.
	floatBuiltins = []string{"abs", "ceil", "floor", "round", "int", "float", "log2", "max", "min", "mean", "median", "sort"}
)

// Visit implements ast.Visitor.
func (s *nullSpreader) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.UnaryNode:
		if n.Operator == "-" {
			ast.Patch(node, call(operatorHelper("*"), &ast.IntegerNode{Value: -1}, n.Node))
		} else {
			s.guard(node, &n.Node)
		}
	case *ast.BinaryNode:
		s.binary(node, n)
	case *ast.ConditionalNode:
		n.Cond = orFalse(n.Cond)
	case *ast.SliceNode:
		n.Optional = false
		s.guard(node, &n.Node, &n.From, &n.To)
	case *ast.MemberNode:
		if n.Optional = false; !n.Method {
			ast.Patch(node, call(memberHelper, n.Node, n.Property))
		}
	case *ast.CallNode:
		if method, ok := n.Callee.(*ast.MemberNode); ok {
			s.guard(node, append(operands(n.Arguments), &method.Node)...)
		}
	case *ast.BuiltinNode:
		s.builtin(node, n)
	}
}

func (s *nullSpreader) binary(node *ast.Node, n *ast.BinaryNode) {
	switch n.Operator {
	case "??":
	case "||", "or":
		s.logic(node, n, true)
	case "&&", "and":
		s.logic(node, n, false)
	case "in":
		n.Left, n.Right = call(floatHelper, n.Left), call(floatHelper, n.Right)
		s.guard(node, &n.Right)
	case "**", "^":
		n.Left, n.Right = call(floatHelper, n.Left), call(floatHelper, n.Right)
		s.guard(node, &n.Left, &n.Right)
	default:
		if name := operatorHelper(n.Operator); helpers[name] != nil {
			ast.Patch(node, call(name, n.Left, n.Right))
		} else {
			s.guard(node, &n.Left, &n.Right)
		}
	}
}

// logic writes an operator whose result is decisive as soon as one operand is.
func (s *nullSpreader) logic(node *ast.Node, n *ast.BinaryNode, decisive bool) {
	left, result := s.variable(), &ast.BoolNode{Value: decisive}
	rest := call(logicHelper, result, left, n.Right)
	rest.SetLocation(n.Location())
	*node = letUnless(left, n.Left, result, rest)
}

func (s *nullSpreader) builtin(node *ast.Node, n *ast.BuiltinNode) {
	last := len(n.Arguments) - 1
	predicate, _ := n.Arguments[last].(*ast.PredicateNode)
	switch {
	case n.Name == "type" || n.Name == "toJSON":
		return
	case n.Name == "sum" && predicate != nil:
		n.Name = "map"
		s.guard(node, &n.Arguments[0])
		ast.Patch(node, call(builtinHelper("sum"), *node))
		return
	case predicate != nil && slices.Contains(testingBuiltins, n.Name):
		predicate.Node = orFalse(predicate.Node)
	case slices.Contains(floatBuiltins, n.Name):
		for i, argument := range n.Arguments {
			n.Arguments[i] = call(floatHelper, argument)
		}
	case helpers[builtinHelper(n.Name)] != nil:
		ast.Patch(node, call(builtinHelper(n.Name), n.Arguments...))
	}
	s.guard(node, operands(n.Arguments)...)
}

func operands(arguments []ast.Node) (pointers []*ast.Node) {
	for i := range arguments {
		pointers = append(pointers, &arguments[i])
	}
	return pointers
}

// guard makes node give null if one of its operands does.
func (s *nullSpreader) guard(node *ast.Node, operands ...*ast.Node) {
	for _, operand := range operands {
		switch value := (*operand).(type) {
		case nil, *ast.PredicateNode, *ast.StringNode, *ast.IntegerNode:
		default:
			name := s.variable()
			*operand = name
			*node = letUnless(name, value, &ast.NilNode{}, *node)
		}
	}
}

func (s *nullSpreader) variable() *ast.IdentifierNode {
	s.variables++
	return &ast.IdentifierNode{Value: "$" + strconv.Itoa(s.variables)}
}

// letUnless builds "let name = value; name == stop ? stop : rest".
func letUnless(name *ast.IdentifierNode, value, stop, rest ast.Node) ast.Node {
	stopped := &ast.BinaryNode{Operator: "==", Left: name, Right: stop}
	let := &ast.VariableDeclaratorNode{Name: name.Value, Value: value, Expr: &ast.ConditionalNode{Cond: stopped, Exp1: stop, Exp2: rest}}
	let.SetLocation(rest.Location())
	return let
}

func orFalse(node ast.Node) ast.Node {
	return &ast.BinaryNode{Operator: "??", Left: node, Right: &ast.BoolNode{}}
}
