package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// facts is a document in the form in which two are compared: its scalars and array items, by path.
// Null, absent, [] and {} give no fact, and numbers are compared by value, as the rules for tables allow.
//
// This file and rebuild_test.go use no code of decant's, so that a fault there cannot hide itself.
type facts map[string]leaf

// leaf is a scalar. A double is spelled twice: by its shortest digits and by its exact value.
type leaf struct{ text, exact string }

func (l leaf) matches(other leaf) bool {
	return l.text == other.text || l.text == other.exact || l.exact == other.text
}

func field(path, name string, occurrence int) string {
	if path += "." + strconv.Quote(name); occurrence > 1 {
		path += fmt.Sprint("#", occurrence)
	}
	return path
}

// item records that an array has an item, even a null one, and returns its path.
func (f facts) item(path string, index any) string {
	path = fmt.Sprintf("%s[%v]", path, index)
	f.add(path+"?", leaf{text: "item"})
	return path
}

func (f facts) add(path string, l leaf) {
	if _, twice := f[path]; twice {
		l = leaf{text: "stored twice"}
	}
	f[path] = l
}

func factsOf(t tb, d bson.Raw) facts {
	f := facts{}
	f.addBSON(t, "", bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: d})
	return f
}

func (f facts) addBSON(t tb, path string, v bson.RawValue) {
	switch v.Type {
	case bson.TypeNull:
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		elements, err := bson.Raw(v.Value).Elements()
		must(t, err)
		seen := map[string]int{}
		for i, e := range elements {
			if seen[e.Key()]++; v.Type == bson.TypeArray {
				f.addBSON(t, f.item(path, i), e.Value())
			} else {
				f.addBSON(t, field(path, e.Key(), seen[e.Key()]), e.Value())
			}
		}
	case bson.TypeCodeWithScope:
		code, scope := v.CodeWithScope()
		f.add(path, leaf{text: "scoped code " + code})
		f.addBSON(t, path, bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: scope})
	default:
		f.add(path, scalar(v))
	}
}

func scalar(v bson.RawValue) leaf {
	switch v.Type {
	case bson.TypeString:
		return leaf{text: "text " + v.StringValue()}
	case bson.TypeInt32, bson.TypeInt64:
		return number(fmt.Sprint(v.AsInt64()))
	case bson.TypeDouble:
		return double(v.Double())
	case bson.TypeDecimal128:
		return number(v.Decimal128().String())
	}
	return leaf{text: v.String()}
}

// number keeps the spelling of what is no fraction: NaN, the infinities and negative zero.
func number(text string) leaf {
	if r, ok := new(big.Rat).SetString(text); ok && (r.Sign() != 0 || text[0] != '-') {
		text = r.RatString()
	}
	return leaf{text: "number " + text}
}

func double(f float64) leaf {
	l := number(strconv.FormatFloat(f, 'g', -1, 64))
	if f != 0 && !math.IsNaN(f) && !math.IsInf(f, 0) {
		l.exact = "number " + new(big.Rat).SetFloat64(f).RatString()
	}
	return l
}

func parseJSON(t tb, text string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&v))
	return v
}

var wrappers = strings.Fields(`$oid $date $binary $numberInt $numberLong $numberDouble $numberDecimal $regularExpression
	$timestamp $code $symbol $dbPointer $minKey $maxKey $undefined`)

// addJSON reads Extended JSON with decant's wrappers $text and $fields.
func (f facts) addJSON(t tb, path string, v any) {
	switch v := unwrapText(t, v).(type) {
	case json.Number:
		f.add(path, number(v.String()))
	case string:
		f.add(path, leaf{text: "text " + v})
	case bool:
		f.add(path, leaf{text: fmt.Sprint(v)})
	case []any:
		for i, item := range v {
			f.addJSON(t, f.item(path, i), item)
		}
	case map[string]any:
		f.addObject(t, path, v)
	}
}

func (f facts) addObject(t tb, path string, object map[string]any) {
	switch pairs, listed := object["$fields"].([]any); {
	case listed:
		seen := map[string]int{}
		for _, pair := range pairs {
			name := unwrapText(t, pair.([]any)[0]).(string)
			seen[name]++
			f.addJSON(t, field(path, name, seen[name]), pair.([]any)[1])
		}
	case object["$code"] != nil && object["$scope"] != nil:
		f.add(path, leaf{text: "scoped code " + unwrapText(t, object["$code"]).(string)})
		f.addJSON(t, path, object["$scope"])
	case slices.ContainsFunc(wrappers, func(name string) bool { return object[name] != nil }):
		for name, v := range object {
			object[name] = unwrapText(t, v)
		}
		text, err := json.Marshal(map[string]any{"v": object})
		must(t, err)
		f.addBSON(t, path, parse(t, string(text))[0].Lookup("v"))
	default:
		for name, v := range object {
			f.addJSON(t, field(path, name, 1), v)
		}
	}
}

func unwrapText(t tb, v any) any {
	object, _ := v.(map[string]any)
	encoded, ok := object["$text"].(string)
	if !ok {
		return v
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	must(t, err)
	return string(text)
}

// id spells the facts of the _id.
func (f facts) id() string {
	var parts []string
	for path, l := range f {
		if rest, ok := strings.CutPrefix(path, field("", "_id", 1)); ok {
			parts = append(parts, rest+"="+l.text)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// holds checks that the tables of a collection give back these documents and nothing else.
func (m mirror) holds(collection string, documents []bson.Raw) {
	m.t.Helper()
	rebuilt := m.rebuild(collection)
	equal(m.t, "documents in "+collection, len(rebuilt), len(documents))
	byID := map[string]facts{}
	for _, f := range rebuilt {
		byID[f.id()] = f
	}
	for _, d := range documents {
		want := factsOf(m.t, d)
		got, found := byID[want.id()]
		if !found {
			m.t.Fatalf("%s lacks the document %.500s; it has %.100q", collection, d, slices.Sorted(maps.Keys(byID))[:min(10, len(byID))])
		}
		for _, path := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
			if g, w := got[path], want[path]; g.text == "" || w.text == "" || !g.matches(w) {
				m.t.Fatalf("%s at %.200s: got %.200q, want %.200q\nin %.1000s", collection, path, g.text, w.text, d)
			}
		}
	}
}
