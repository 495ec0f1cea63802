package expression

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// fieldBinder turns each name, with the constant steps that follow it, into one read of the raw document.
type fieldBinder struct {
	config *conf.Config
	// reserved holds the names that stand for functions and variables.
	reserved map[ast.Node]bool
	// refs holds the calls that read a field.
	refs map[ast.Node]*mapping.Ref
	all  []*mapping.Ref
	err  error
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

func bindFields(root *ast.Node, config *conf.Config) (*fieldBinder, error) {
	b := &fieldBinder{config: config, reserved: map[ast.Node]bool{}, refs: map[ast.Node]*mapping.Ref{}}
	ast.Walk(root, visitor(b.reserve))
	ast.Walk(root, visitor(b.bind))
	return b, b.err
}

func (b *fieldBinder) reads() (reads []mapping.Ref) {
	seen := map[string]bool{}
	for _, ref := range b.all {
		if text := ref.String(); !seen[text] {
			seen[text], reads = true, append(reads, *ref)
		}
	}
	return reads
}

func (b *fieldBinder) fail(at ast.Node, format string, args ...any) {
	if b.err == nil {
		b.err = &file.Error{Location: at.Location(), Message: fmt.Sprintf(format, args...)}
	}
}

func (b *fieldBinder) reserve(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.CallNode:
		b.reserved[n.Callee] = true
	case *ast.VariableDeclaratorNode:
		ast.Walk(&n.Expr, visitor(func(inner *ast.Node) {
			if name, ok := (*inner).(*ast.IdentifierNode); ok && name.Value == n.Name {
				b.reserved[name] = true
			}
		}))
	}
}

func (b *fieldBinder) bind(node *ast.Node) {
	if b.reserved[*node] {
		return
	}
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		b.bindName(node, n.Value)
	case *ast.ChainNode:
		*node = n.Node
	case *ast.MemberNode:
		if ref := b.refs[n.Node]; ref != nil && extend(ref, n.Property) {
			*node = n.Node
		}
	case *ast.CallNode:
		b.bindCall(node, n)
	case *ast.BuiltinNode:
		if n.Name == "now" {
			b.fail(n, "now() is not available, since the same document must always give the same row")
		}
	}
}

func (b *fieldBinder) bindName(node *ast.Node, name string) {
	switch {
	case name == "null":
		ast.Patch(node, &ast.NilNode{})
	case name[0] == '$' && !slices.Contains([]string{"$root", "$parent", "$value"}, name):
		b.fail(*node, "%s is not $root, $parent or $value; for a field of that name, write $value[%q]", name, name)
	default:
		b.read(node, name)
	}
}

func (b *fieldBinder) read(node *ast.Node, path string) {
	ref, err := mapping.ParseRef(path)
	switch {
	case err != nil:
		b.fail(*node, "%v", err)
	case ref.Rest || slices.Contains(ref.Path, document.Any):
		b.fail(*node, "%q does not name one value", path)
	}
	ast.Patch(node, call(readHelper, &ast.IdentifierNode{Value: "$env"}, &ast.ConstantNode{Value: &ref}))
	b.refs[*node], b.all = &ref, append(b.all, &ref)
}

// extend adds a constant step to ref.
func extend(ref *mapping.Ref, property ast.Node) bool {
	switch step := property.(type) {
	case *ast.IntegerNode:
		ref.Path = ref.Path.Child(strconv.Itoa(step.Value))
	case *ast.StringNode:
		if step.Value == "$parent" && ref.Up > 0 && len(ref.Path) == 0 {
			ref.Up++
		} else {
			ref.Path = ref.Path.Child(step.Value)
		}
	default:
		return false
	}
	return true
}

func (b *fieldBinder) bindCall(node *ast.Node, n *ast.CallNode) {
	name, named := n.Callee.(*ast.IdentifierNode)
	var only ast.Node
	if len(n.Arguments) == 1 {
		only = n.Arguments[0]
	}
	switch {
	case !named:
		b.checkMethod(n.Callee)
	case b.config.Functions[name.Value] != nil && !strings.HasPrefix(name.Value, "$"):
	case name.Value == "exists" && b.refs[only] != nil:
		only.(*ast.CallNode).Callee = &ast.IdentifierNode{Value: existsHelper}
		delete(b.refs, only)
		*node = only
	case name.Value == "exists":
		b.fail(name, "exists takes one field, as in exists(address.city)")
	case name.Value == "field":
		if path, ok := only.(*ast.StringNode); ok {
			b.read(node, path.Value)
		} else {
			b.fail(name, `field takes one path in quotes, as in field("unit price")`)
		}
	default:
		b.fail(name, "there is no function called %s", name.Value)
	}
}

func (b *fieldBinder) checkMethod(callee ast.Node) {
	var name *ast.StringNode
	if member, ok := callee.(*ast.MemberNode); ok {
		name, _ = member.Property.(*ast.StringNode)
	}
	if name == nil {
		b.fail(callee, "only functions and methods can be called")
	} else if name.Value == "Local" {
		b.fail(callee, `the machine's time zone is not available; name one, as in .In(timezone("Europe/Oslo"))`)
	}
}

func call(name string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}
