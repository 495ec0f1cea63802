package expression

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

type function = func(arguments ...any) (any, error)

// Helpers are called by rewritten expressions only. The library's machine turns their panics into errors.
const (
	readHelper   = "$read"
	existsHelper = "$exists"
	memberHelper = "$member"
	logicHelper  = "$logic"
	floatHelper  = "$float"
)

func operatorHelper(operator string) string { return "$" + operator }
func builtinHelper(name string) string      { return "$" + name + "()" }

var helpers = map[string]function{
	readHelper:   func(a ...any) (any, error) { return decode(lookup(a)), nil },
	existsHelper: func(a ...any) (any, error) { return lookup(a).Type != document.Absent, nil },
	floatHelper:  func(a ...any) (any, error) { return withoutDecimals(a[0]), nil },
	memberHelper: member,
	logicHelper:  logic,

	operatorHelper("+"):  add.apply,
	operatorHelper("-"):  subtract.apply,
	operatorHelper("*"):  multiply.apply,
	operatorHelper("/"):  divide.apply,
	operatorHelper("<"):  comparison(runtime.Less),
	operatorHelper("<="): comparison(runtime.LessOrEqual),
	operatorHelper(">"):  comparison(runtime.More),
	operatorHelper(">="): comparison(runtime.MoreOrEqual),
	operatorHelper("=="): func(a ...any) (any, error) { return runtime.Equal(ordered(a[0], a[1])), nil },
	operatorHelper("!="): func(a ...any) (any, error) { return !runtime.Equal(ordered(a[0], a[1])), nil },

	builtinHelper("sum"):      sum,
	builtinHelper("date"):     date,
	builtinHelper("timezone"): timezone,
	builtinHelper("keys"):     inKeyOrder(func(key, _ any) any { return key }),
	builtinHelper("values"):   inKeyOrder(func(_, value any) any { return value }),
	builtinHelper("toPairs"):  inKeyOrder(func(key, value any) any { return []any{key, value} }),
}

func lookup(arguments []any) document.Value {
	return arguments[1].(*mapping.Ref).Lookup(arguments[0].(*machine).scope)
}

// member gives null for what is not there, as a path does.
func member(arguments ...any) (any, error) {
	from, key := arguments[0], arguments[1]
	kind := reflect.ValueOf(from).Kind()
	_, named := key.(string)
	if key == nil || kind != reflect.Map && (kind != reflect.Slice || named) {
		return nil, nil
	}
	return library("get")(from, key)
}

// logic takes the decisive value, a left operand that is not it, and the right operand.
func logic(arguments ...any) (any, error) {
	decisive, left, right := arguments[0].(bool), arguments[1], arguments[2]
	if left != nil && left != !decisive {
		return nil, errors.New("not a boolean")
	}
	if right == nil || right.(bool) == decisive {
		return right, nil
	}
	return left, nil
}

// sum skips null items, as SQL's does.
func sum(arguments ...any) (total any, err error) {
	if arguments[0] == nil {
		return nil, nil
	}
	total = 0
	for _, item := range reflect.ValueOf(arguments[0]).Seq2() {
		if value := item.Interface(); value != nil && err == nil {
			total, err = add.apply(total, value)
		}
	}
	return total, err
}

var errLocalZone = errors.New("the machine's time zone is not available")

// date reads text with no zone as UTC, and lets a time pass.
func date(arguments ...any) (any, error) {
	if t, ok := arguments[0].(time.Time); ok {
		return t, nil
	}
	if len(arguments) == 3 && arguments[2] == "Local" {
		return nil, errLocalZone
	}
	if len(arguments) < 3 {
		arguments = append([]any{time.UTC}, arguments...)
	}
	return library("date")(arguments...)
}

func timezone(arguments ...any) (any, error) {
	if arguments[0] == "Local" {
		return nil, errLocalZone
	}
	return library("timezone")(arguments...)
}

func library(name string) function { return builtin.Builtins[builtin.Index[name]].Func }

// inKeyOrder lists an object's members in a fixed order, where the library's is random.
func inKeyOrder(pick func(key, value any) any) function {
	return func(arguments ...any) (any, error) {
		members := membersOf(reflect.ValueOf(arguments[0]))
		list := make([]any, 0, len(members))
		for _, name := range slices.Sorted(maps.Keys(members)) {
			list = append(list, pick(members[name].key, members[name].value))
		}
		return list, nil
	}
}
