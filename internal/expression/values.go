package expression

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
)

var errTooLarge = fmt.Errorf("a result is larger than %d MB", document.MaxSize>>20)

// opaque carries a value that expressions can only pass on and compare.
type opaque struct{ value document.Value }

// decode gives nil, bool, int, float64, bson.Decimal128, string, time.Time, []byte, []any, map[string]any or opaque.
func decode(v document.Value) any {
	switch v.Type {
	case document.Absent, document.Null, document.Undefined:
		return nil
	case document.String, document.Symbol:
		return string(v.Text())
	case document.Int32, document.Int64:
		return int(v.Int())
	case document.Double:
		return v.Float()
	case document.Decimal:
		return v.Decimal()
	case document.Bool:
		return v.Bool()
	case document.ObjectID:
		return hex.EncodeToString(v.Data)
	case document.Array:
		items := []any{}
		for _, item := range v.Document().Fields() {
			items = append(items, decode(item))
		}
		return items
	case document.Object:
		return decodeObject(v.Data)
	}
	return decodeRare(v)
}

func decodeObject(d document.Document) map[string]any {
	members := map[string]any{}
	for name, v := range d.Fields() {
		if _, repeated := members[string(name)]; !repeated {
			members[string(name)] = decode(v)
		}
	}
	return members
}

func decodeRare(v document.Value) any {
	if micros, ok := v.Micros(); ok {
		return time.UnixMicro(micros).UTC()
	}
	if id, ok := v.UUID(); ok {
		return string(document.AppendUUID(nil, id))
	}
	if v.Type == document.Binary {
		if subtype, payload := v.Binary(); subtype == document.SubtypeGeneric {
			return slices.Clone(payload)
		}
	}
	return opaque{v}
}

func encode(result any, depth int) (document.Value, error) {
	switch v := result.(type) {
	case nil:
		return document.Value{Type: document.Null}, nil
	case string:
		return document.NewString(v), nil
	case bson.Decimal128:
		return document.NewDecimal(v), nil
	case bson.ObjectID:
		return document.Value{Type: document.ObjectID, Data: v[:]}, nil
	case time.Time:
		return document.NewTime(v.UnixMicro()), nil
	case time.Duration:
		return document.NewFloat(v.Seconds()), nil
	case []byte:
		return document.NewBinary(document.SubtypeGeneric, v), nil
	case opaque:
		return v.value, nil
	}
	if depth > document.MaxDepth {
		return document.Value{}, document.ErrTooDeep
	}
	return encodeByKind(reflect.ValueOf(result), depth)
}

func encodeByKind(v reflect.Value, depth int) (document.Value, error) {
	switch kind := v.Kind(); {
	case v.CanInt():
		return document.NewInt(v.Int()), nil
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return document.NewInt(int64(v.Uint())), nil
	case v.CanFloat():
		return document.NewFloat(v.Float()), nil
	case kind == reflect.Bool:
		return document.NewBool(v.Bool()), nil
	case kind == reflect.String:
		return document.NewString(v.String()), nil
	case kind == reflect.Slice, kind == reflect.Array:
		return encodeArray(v, depth)
	case kind == reflect.Map:
		return encodeObject(membersOf(v), depth)
	}
	return document.Value{}, errors.New("no column can hold a result of the Go type " + v.Type().String())
}

func encodeArray(v reflect.Value, depth int) (_ document.Value, err error) {
	items, size := make([]document.Value, v.Len()), 0
	for i := range items {
		if items[i], err = encode(v.Index(i).Interface(), depth+1); err != nil {
			return document.Value{}, err
		}
		if size += len(items[i].Data); size > document.MaxSize {
			return document.Value{}, errTooLarge
		}
	}
	return document.NewArray(items...), nil
}

func encodeObject(members map[string]pair, depth int) (document.Value, error) {
	dst, start := document.Begin(nil)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		v, err := encode(members[name].value, depth+1)
		if err != nil {
			return document.Value{}, err
		}
		if dst = document.AppendField(dst, name, v); len(dst) > document.MaxSize {
			return document.Value{}, errTooLarge
		}
	}
	return document.Document(document.End(dst, start)).Value(), nil
}

type pair struct{ key, value any }

// membersOf lists a map of any type by the text of its keys.
func membersOf(v reflect.Value) map[string]pair {
	members := make(map[string]pair, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		key := entry.Key().Interface()
		members[fmt.Sprint(key)] = pair{key, entry.Value().Interface()}
	}
	return members
}

func typeName(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case string:
		return "text"
	case int, float64, bson.Decimal128:
		return "a number"
	case bool:
		return "a boolean"
	case time.Time:
		return "a time"
	case []any:
		return "an array"
	case map[string]any:
		return "an object"
	}
	return "a value of another type"
}
