package document_test

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

func TestKeysAreEqualExactlyWhenMongoDBHoldsThemSo(t *testing.T) {
	decimal := func(s string) string { return `{"$numberDecimal": "` + s + `"}` }
	classes := [][]string{
		{`1`, `1.0`, `{"$numberLong": "1"}`, decimal("1.00"), decimal("10E-1")},
		{`0`, `-0`, decimal("-0"), decimal("0E+6000")},
		{`0.5`, decimal("0.50")}, {`0.1`}, {decimal("0.1"), decimal("0.100")},
		{`9007199254740993`, decimal("9007199254740993.0")}, {`9007199254740992`, `9007199254740992.0`},
		{`9223372036854775807`}, {`9223372036854775808.0`, decimal("9223372036854775808")},
		{`{"$numberDouble": "NaN"}`, decimal("NaN")}, {`{"$numberDouble": "-Infinity"}`, decimal("-Infinity")},
		{`{"$numberDouble": "Infinity"}`}, {decimal("1E+6144"), decimal("10E+6143")}, {decimal("1E-6000"), decimal("10E-6001")},
		{`"1"`, `{"$symbol": "1"}`}, {`"a"`}, {`"A"`}, {`"a "`}, {`true`}, {`null`}, {`{"$date": 1}`},
		{`{"$oid": "65a000000000000000000001"}`}, {`"65a000000000000000000001"`},
		{`{"a": 1, "b": [2]}`, `{"a": 1.0, "b": [2.0]}`}, {`{"b": [2], "a": 1}`}, {`{"0": 2}`}, {`[2]`},
	}
	seen := map[string]int{}
	for class, texts := range classes {
		for _, text := range texts {
			key := document.NewKey(parse(t, text))
			if other, ok := seen[string(key)]; ok && other != class || !ok && text != texts[0] {
				t.Errorf("%s has the key %s", text, key)
			}
			seen[string(key)] = class
		}
	}
}

func TestCanonicalNumbersKeepTheirValue(t *testing.T) {
	value := func(v document.Value) *big.Rat {
		switch v.Type {
		case document.Double:
			return new(big.Rat).SetFloat64(v.Float())
		case document.Decimal:
			r, _ := new(big.Rat).SetString(v.Decimal().String())
			return r
		}
		return big.NewRat(v.Int(), 1)
	}
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.OneOf(decimals, rapid.Map(floats, document.NewFloat), fixed(document.Int32, 4)).Draw(t, "number")
		if before, after := value(v), value(document.Canonical(v)); fmt.Sprint(before) != fmt.Sprint(after) {
			t.Fatalf("%s became %s", exact(v), exact(document.Canonical(v)))
		}
	})
}

func TestAKeyIsItsOwnKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := document.NewKey(values(2).Draw(t, "id"))
		again, ok := document.AppendKey([]byte("before"), document.Document(key), []string{document.IDField})
		if !ok || !bytes.Equal(again, append([]byte("before"), key...)) {
			t.Fatalf("%s became %q", key, []byte(again))
		}
	})
}

func TestKeyOfSeveralFields(t *testing.T) {
	d := parse(t, `{"b": 2.0, "other": 0, "a": "x"}`).Document()
	if key, ok := document.AppendKey(nil, d, []string{"a", "b"}); !ok || key.String() != `{"a":"x","b":2}` {
		t.Errorf("got %s", key)
	}
	if key, ok := document.AppendKey([]byte("kept"), d, []string{"a", "c"}); ok || string(key) != "kept" {
		t.Errorf("a missing field gives %q", []byte(key))
	}
	if got := document.NewKey(document.NewVerbatim([]byte("stray"))).String(); got != `"stray"` {
		t.Errorf("a verbatim key reads %s", got)
	}
}
