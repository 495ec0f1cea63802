// Package expression evaluates the expressions of a mapping, in the language of expr-lang, over raw documents.
//
// Null spreads as in SQL: an operation on a null or absent value gives null, and the logic has three values.
// The operators == and != are the exception, and treat null as a value like any other.
package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
)

const (
	// maxLength is the size in bytes of the longest expression.
	maxLength = 16 << 10
	// maxQuoted is the length at which messages cut an expression, since they may be stored in every row.
	maxQuoted = 200
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	// name is how messages call it.
	name  string
	code  *vm.Program
	reads []mapping.Ref
	// bare is set where the expression is one field, whose value then keeps its exact type.
	bare bool
}

// Compile checks and compiles an expression. Its errors are of the class fault.ErrUsage.
func Compile(text string, functions mapping.Functions) (*Program, error) {
	if len(text) > maxLength {
		return nil, fault.Usage("%s is longer than %d bytes", nameOf(text), maxLength)
	}
	p, err := compile(text, newConfig(functions))
	if located := (*file.Error)(nil); errors.As(err, &located) {
		return nil, fault.Usage("%s, at character %d: %s", nameOf(text), located.From+1, located.Message)
	} else if err != nil {
		return nil, fault.Usage("%s: %w", nameOf(text), err)
	}
	return p, nil
}

func nameOf(text string) string {
	if utf8.RuneCountInString(text) > maxQuoted {
		return fmt.Sprintf("expression %.*q...", maxQuoted, text)
	}
	return fmt.Sprintf("expression %q", text)
}

func compile(text string, config *conf.Config) (*Program, error) {
	checked, _, err := parse(text, config)
	if err != nil {
		return nil, err
	}
	if _, err := checker.Check(checked, config); err != nil {
		return nil, err
	}
	// The checker leaves types on its tree that would rule out null, so the code comes from a fresh one.
	tree, fields, err := parse(text, config)
	if err != nil {
		return nil, err
	}
	p := &Program{name: nameOf(text), reads: fields.reads(), bare: fields.refs[tree.Node] != nil}
	ast.Walk(&tree.Node, new(nullSpreader))
	p.code, err = compiler.Compile(tree, config)
	return p, err
}

func parse(text string, config *conf.Config) (*parser.Tree, *fieldBinder, error) {
	tree, err := parser.ParseWithConfig(text, config)
	if located, ok := errors.AsType[*file.Error](err); ok && len(text) <= maxQuoted { // most often a habit from SQL
		located.Message += `; the syntax is that of a == "x" && (b != null || !c), with straight quotes`
	}
	if err != nil {
		return nil, nil, err
	}
	if !unshare(&tree.Node) {
		return nil, nil, errors.New("it has too many parts")
	}
	fields, err := bindFields(&tree.Node, config)
	return tree, fields, err
}

func newConfig(functions mapping.Functions) *conf.Config {
	config := conf.CreateNew()
	for name, call := range helpers {
		config.Functions[name] = &builtin.Function{Name: name, Func: call}
	}
	for name, call := range functions {
		config.Functions[name] = &builtin.Function{Name: name, Func: userFunction(name, call)}
	}
	return config
}

// Reads lists the values that the expression may read.
func (p *Program) Reads() []mapping.Ref { return slices.Clone(p.reads) }

// Eval computes the expression. Scope holds the document first and the row's own item last.
// The result is never Absent, and may point into the scope. The text of an error holds no value of the document.
func (p *Program) Eval(scope []document.Value) (document.Value, error) {
	if p.bare {
		v := p.reads[0].Lookup(scope)
		if v.Missing() {
			v.Type = document.Null
		}
		return v, nil
	}
	result, err := p.run(scope)
	if err != nil {
		return document.Value{}, err
	}
	v, err := encode(result, 1)
	if err != nil {
		return document.Value{}, fmt.Errorf("%s: %w", p.name, err)
	}
	return v, nil
}

// Test reports whether the expression is true. Null is not.
func (p *Program) Test(scope []document.Value) (bool, error) {
	result, err := p.run(scope)
	truth, ok := result.(bool)
	if result != nil && !ok {
		return false, fmt.Errorf("%s gives %s, not true or false", p.name, typeName(result))
	}
	return truth, err
}

// machine is the state of one evaluation.
type machine struct {
	vm    vm.VM
	scope []document.Value
}

var machines = sync.Pool{New: func() any { return new(machine) }}

func (p *Program) run(scope []document.Value) (any, error) {
	m := machines.Get().(*machine)
	m.scope = append(m.scope[:0], scope...)
	result, err := m.vm.Run(p.code, m)
	clear(m.scope)
	machines.Put(m)
	if err != nil {
		return nil, p.explain(err, scope)
	}
	return result, nil
}

// explain replaces the library's message, which may quote values, by the place and the types of the inputs.
// It returns nil for a failure on a null item inside an array.
func (p *Program) explain(err error, scope []document.Value) error {
	if failed := (*functionError)(nil); errors.As(err, &failed) {
		return fmt.Errorf("%s: %w", p.name, failed)
	}
	if errors.Is(err, errTooLarge) {
		return fmt.Errorf("%s: %w", p.name, errTooLarge)
	}
	located := new(file.Error)
	errors.As(err, &located)
	// The library reports such a failure only in words.
	if strings.Contains(located.Message, "<nil>") || strings.Contains(located.Message, "interface {} is nil") {
		return nil
	}
	var inputs strings.Builder
	for _, ref := range p.reads {
		fmt.Fprintf(&inputs, "; %s is %s", ref, typeName(decode(ref.Lookup(scope))))
	}
	return fmt.Errorf("%s fails at character %d%s", p.name, located.From+1, &inputs)
}

// functionError keeps the text of a registered function's error, which may quote its arguments, out of reports.
type functionError struct {
	name  string
	cause error
}

func (e *functionError) Error() string { return "the function " + e.name + " returned an error" }
func (e *functionError) Unwrap() error { return e.cause }

func userFunction(name string, call function) function {
	return func(arguments ...any) (result any, err error) {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("panic: %v", r)
			}
			if err != nil && slices.Contains(arguments, nil) {
				result, err = nil, nil
			} else if err != nil {
				err = &functionError{name, err}
			}
		}()
		return call(arguments...)
	}
}
