package expression_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/expression"
	"github.com/decant/decant/mapping"
)

const sample = `{"_id": {"$oid": "65a000000000000000000001"}, "name": "Oslo", "n": 3, "none": null, "yes": true,
	"type": "a", "count": 2, "unit price": 1.5, "a.b": 7, "price": {"$numberDecimal": "0.10"}, "big": 9223372036854775807,
	"at": {"$date": "2024-03-01T23:30:00Z"}, "address": {"zip": "0150", "city": "Bergen"}, "holes": ["a", null],
	"pattern": {"$regex": "x", "$options": ""},
	"items": [{"q": 2, "p": {"$numberDecimal": "1.10"}, "parts": [{"w": 5}]}, {"q": 1}]}`

var errRefused = errors.New("cannot take Oslo")

var functions = mapping.Functions{
	"twice":  func(a ...any) (any, error) { return a[0].(int) * 2, nil },
	"refuse": func(...any) (any, error) { return nil, errRefused },
	"lower":  func(...any) (any, error) { return "overridden", nil },
}

func scope(t testing.TB, paths ...document.Path) []document.Value {
	root, err := document.ParseJSON([]byte(sample))
	require.NoError(t, err)
	values := []document.Value{root}
	for _, path := range paths {
		values = append(values, root.Lookup(path))
	}
	return values
}

func compile(t testing.TB, text string) *expression.Program {
	p, err := expression.Compile(text, functions)
	require.NoError(t, err)
	return p
}

func eval(t *testing.T, text string, scope []document.Value) string {
	v, err := compile(t, text).Eval(scope)
	require.NoError(t, err, text)
	return string(document.AppendJSON(nil, v, document.Relaxed))
}

func TestEval(t *testing.T) {
	for _, c := range [][2]string{
		{`upper(name) + " / " + address.city`, `"OSLO / Bergen"`},
		{`_id`, `{"$oid":"65a000000000000000000001"}`},
		{`_id == "65a000000000000000000001"`, `true`},
		{`type + string(count)`, `"a2"`},
		{`field("unit price") * -n`, `-4.5`},
		{`$value["a.b"] + field('a\\.b')`, `14`},
		{`[exists(none), exists(gone), exists(address.zip), exists(name.x)]`, `[true,false,true,false]`},
		{`let n = n + 1; n * 2`, `8`},
		{`[items[0].q, items[-1].q, items[9].q, items[n].q, address?.zip]`, `[2,1,null,null,"0150"]`},
		{`price * 3`, `{"$numberDecimal":"0.3"}`},
		{`price / 3`, `{"$numberDecimal":"0.03333333333333333333333333333333333"}`},
		{`[price == 0.1, price < 1, price in [0.1], round(price), string(price)]`, `[true,true,true,0.0,"0.10"]`},
		{`[big + 1, big - 1]`, `[{"$numberDecimal":"9223372036854775808"},9223372036854775806]`},
		{`sum(items, .q * .p)`, `{"$numberDecimal":"2.2"}`},
		{`items | map(.q) | sum()`, `3`},
		{`count(items, .p > 1)`, `1`},
		{`[keys(address), values(address)]`, `[["city","zip"],["Bergen","0150"]]`},
		{`{b: 1, a: pattern}`, `{"a":{"$regularExpression":{"pattern":"x","options":""}},"b":1}`},
		{`[at.Year(), at.In(timezone("Europe/Oslo")).Day(), at > date("2024-01-01")]`, `[2024,2,true]`},
		{`at - date("2024-03-01 23:00:00")`, `1800.0`},
		{`[1 < len(address.zip) + 1 < 6, 0 < items[0].q < 2, !yes ?: n]`, `[true,false,3]`},
		{`[twice(n), lower(name)]`, `[6,"overridden"]`},
		{`[name[1:3], name matches "^O", name not in ["x"], 1 < n < 4]`, `["sl",true,true,true]`},
	} {
		require.Equal(t, c[1], eval(t, c[0], scope(t)), c[0])
	}
}

func TestNullSpreads(t *testing.T) {
	for _, text := range []string{
		`gone`, `gone.deeper`, `upper(gone)`, `name + none`, `-gone`, `!gone`, `gone > 1`, `len(gone)`, `string(gone)`,
		`gone.Year()`, `gone[1:]`, `name[gone:]`, `map(gone, # + 1)`, `sum(gone, .q)`, `twice(gone)`, `gone contains "x"`,
		`1 in gone`, `gone % 2`, `gone && yes`, `!yes || gone`, `join(holes, ",")`, `date(gone)`, `keys(gone)`,
		`mean(map(items, .p))`, `median([1, gone])`, `max(map(items, .p))`, `min([gone, 1])`, `sort(holes)`, `sortBy(items, .gone)`,
		`reduce(items, #acc + .p, 0)`,
	} {
		require.Equal(t, "null", eval(t, text, scope(t)), text)
		truth, err := compile(t, text).Test(scope(t))
		require.NoError(t, err, text)
		require.False(t, truth, text)
	}
	for _, text := range []string{
		`gone > 1 || yes`, `upper(gone) == "X" or yes`, `!(gone > 1 && !yes)`, `(gone + 1) ?? yes`, `gone != "XX"`,
		`gone == null`, `none == nil`, `gone > 1 ? false : true`, `gone not in ["a"]`,
	} {
		truth, err := compile(t, text).Test(scope(t))
		require.NoError(t, err, text)
		require.True(t, truth, text)
	}
}

func TestScope(t *testing.T) {
	nested := scope(t, document.Path{"items", "0"}, document.Path{"items", "0", "parts", "0"})
	const text = `[w, $value.w, $parent.q, $parent.$parent.n, $root.address.city]`
	require.Equal(t, `[5,5,2,3,"Bergen"]`, eval(t, text, nested))
	require.Equal(t, "[w $parent.q $parent.$parent.n $root.address.city]", fmt.Sprint(compile(t, text).Reads()))
}

func TestCompileRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		`name +`:                         "unexpected token",
		`name = "a" AND b`:               `the syntax is that of a == "x"`,
		strings.Repeat("a+", 8000) + "a": "exceeds maximum allowed nodes",
		`now()`:                          "now() is not available",
		`at.Local()`:                     "time zone",
		`uper(name)`:                     "no function called uper",
		`upper()`:                        "not enough arguments",
		`1 + "a"`:                        "invalid operation",
		`$env`:                           "is not $root",
		`$read(1, 2)`:                    "no function called",
		`exists(1)`:                      "exists takes one field",
		`field(name)`:                    "in quotes",
		`field("items.*")`:               "does not name one value",
		`name matches "("`:               "missing closing )",
		strings.Repeat("(", 20000):       "longer than",
		strings.Repeat("(", 40) + "a" + strings.Repeat(" ?: b)", 40): "too many parts",
	} {
		_, err := expression.Compile(text, nil)
		require.ErrorIs(t, err, fault.ErrUsage, cause)
		require.ErrorContains(t, err, cause)
		require.Less(t, len(err.Error()), 400, cause)
	}
}

func TestWorkIsBounded(t *testing.T) {
	for _, step := range []string{`#acc + #acc`, `[#acc, #acc]`, `({a: #acc, b: #acc})`} {
		_, err := compile(t, `reduce(1..40, `+step+`, repeat(name, 100000))`).Eval(scope(t))
		require.ErrorContains(t, err, "a result is larger than 64 MB", step)
	}
	for _, text := range []string{`len(1..1000001)`, `repeat(name, 250001)`, `map(1..600000, #)`} {
		_, err := compile(t, text).Eval(scope(t))
		require.ErrorContains(t, err, "fails at character", text)
	}
}

func TestErrorsHoldNoValues(t *testing.T) {
	for _, text := range []string{
		`int(name)`, `date(name)`, `name + 1`, `timezone(name)`, `duration(name)`, `refuse(name)`, `twice(name)`, `name || yes`,
		`(gone ?? name) * 2`, `timezone("Local")`, `date("2024", "2006", "Local")`, `price / 0`,
	} {
		_, err := compile(t, text).Eval(scope(t))
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "Oslo")
	}
	_, err := compile(t, `name + 1`).Eval(scope(t))
	require.EqualError(t, err, `expression "name + 1" fails at character 6; name is text`)
	_, err = compile(t, `refuse(name)`).Eval(scope(t))
	require.ErrorIs(t, err, errRefused)
	_, err = compile(t, `name`).Test(scope(t))
	require.ErrorContains(t, err, "gives text, not true or false")
}

func TestMachineZoneHasNoEffect(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("JST", 9*3600)
	require.Equal(t, `[23,0]`, eval(t, `[at.Hour(), date("01 Jan 24 00:00 JST").UTC().Hour()]`, scope(t)))
}

func TestConcurrentUse(t *testing.T) {
	p := compile(t, `$value * 2`)
	var group errgroup.Group
	for n := range int64(200) {
		group.Go(func() error {
			v, err := p.Eval([]document.Value{document.NewInt(n)})
			if err == nil && v.Int() != 2*n {
				err = fmt.Errorf("twice %d is %d", n, v.Int())
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{`sum(items, .q * .p) > 1 || exists(a.b)`, `let x = at?.Year(); x in 1..3 ? name[1:] : {a: $root}`} {
		f.Add(seed)
	}
	values := scope(f)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := expression.Compile(text, functions)
		if err != nil {
			return
		}
		if v, err := p.Eval(values); err == nil {
			if err := document.New(document.Field{Name: "v", Value: v}).Validate(); !errors.Is(err, document.ErrInvalidText) {
				require.NoError(t, err)
			}
		}
	})
}

func BenchmarkEval(b *testing.B) {
	p, values := compile(b, `upper(name) + " / " + address.city`), scope(b)
	for b.Loop() {
		if _, err := p.Eval(values); err != nil {
			b.Fatal(err)
		}
	}
}
