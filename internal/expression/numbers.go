package expression

import (
	"errors"
	"math"
	"math/big"
	"strconv"

	"github.com/expr-lang/expr/vm/runtime"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
)

// decimalDigits is the precision of a Decimal128.
const decimalDigits = 34

// arithmetic is an operator that is exact on decimals, and on integers past 64 bits.
type arithmetic struct {
	plain func(a, b any) any
	exact func(z, a, b *big.Rat) *big.Rat
}

var (
	add      = arithmetic{runtime.Add, (*big.Rat).Add}
	subtract = arithmetic{runtime.Subtract, (*big.Rat).Sub}
	multiply = arithmetic{runtime.Multiply, (*big.Rat).Mul}
	divide   = arithmetic{func(a, b any) any { return runtime.Divide(a, b) }, (*big.Rat).Quo}
)

func (op arithmetic) apply(operands ...any) (any, error) {
	a, b := operands[0], operands[1]
	if a == nil || b == nil {
		return nil, nil
	}
	if x, y := decimalOperands(a, b); x != nil {
		return toDecimal(op.exact(x, x, y))
	}
	result := op.plain(toFloat(a), toFloat(b))
	if text, _ := result.(string); len(text) > document.MaxSize {
		return nil, errTooLarge
	}
	if _, whole := result.(int); whole && (large(a) || large(b)) {
		x := toRat(a)
		if op.exact(x, x, toRat(b)); !x.Num().IsInt64() {
			return toDecimal(x)
		}
	}
	return result, nil
}

// large reports whether v is an integer that an operation may take past 64 bits.
func large(v any) bool {
	n, _ := v.(int)
	return n > math.MaxInt32 || n < math.MinInt32
}

func comparison(holds func(a, b any) bool) function {
	return func(operands ...any) (any, error) {
		if operands[0] == nil || operands[1] == nil {
			return nil, nil
		}
		return holds(ordered(operands[0], operands[1])), nil
	}
}

// ordered returns two values that the library can compare, in the same order as a and b.
func ordered(a, b any) (any, any) {
	if x, y := decimalOperands(a, b); x != nil {
		return x.Cmp(y), 0
	}
	return toFloat(a), toFloat(b)
}

// decimalOperands returns two finite numbers of which at least one is a decimal, or else nil.
func decimalOperands(a, b any) (x, y *big.Rat) {
	_, first := a.(bson.Decimal128)
	_, second := b.(bson.Decimal128)
	if first || second {
		if x, y = toRat(a), toRat(b); x != nil && y != nil {
			return x, y
		}
	}
	return nil, nil
}

// toRat returns a finite number, or nil. A double counts as the digits that it is written with.
func toRat(v any) (r *big.Rat) {
	switch n := v.(type) {
	case bson.Decimal128:
		r, _ = new(big.Rat).SetString(n.String())
	case float64:
		r, _ = new(big.Rat).SetString(strconv.FormatFloat(n, 'g', -1, 64))
	case int, int32, int64:
		r = new(big.Rat).SetInt64(runtime.ToInt64(n))
	}
	return r
}

func toDecimal(r *big.Rat) (any, error) {
	if places, exact := r.FloatPrec(); exact {
		if d, err := bson.ParseDecimal128(r.FloatString(places)); err == nil {
			return d, nil
		}
	}
	d, err := bson.ParseDecimal128(new(big.Float).SetPrec(256).SetRat(r).Text('e', decimalDigits-1))
	if err != nil {
		return nil, errors.New("out of the range of a decimal")
	}
	return d, nil
}

// toFloat turns a decimal into the nearest double, and leaves anything else.
func toFloat(v any) any {
	if d, ok := v.(bson.Decimal128); ok {
		f, _ := strconv.ParseFloat(d.String(), 64) // out of range gives an infinity
		return f
	}
	return v
}

func withoutDecimals(v any) any {
	items, ok := v.([]any)
	if !ok {
		return toFloat(v)
	}
	floats := make([]any, len(items))
	for i, item := range items {
		floats[i] = toFloat(item)
	}
	return floats
}
