package airbyte

import (
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"
)

// The wanted texts are what Python 3 prints for json.dumps(json.loads(text)).
func TestPythonJSON(t *testing.T) {
	for text, want := range map[string]string{
		"{\"town\":\"Malmö\",\n \"floors\" :[1,2],\"a\":{},\"b\":[ ]}": `{"town": "Malm\u00f6", "floors": [1, 2], "a": {}, "b": []}`,
		`"\u003c\/😀\ud83d\u007F\u001f\n, : \\"`:                        `"</\ud83d\ude00\ud83d\u007f\u001f\n, : \\"`,
		`[1.0,1.0E21,1e16,1e15,1.50,1E-5,0.0001,-0,-0.0]`:              `[1.0, 1e+21, 1e+16, 1000000000000000.0, 1.5, 1e-05, 0.0001, 0, -0.0]`,
		`[true,false,null,123456789012345678901234567890]`:             `[true, false, null, 123456789012345678901234567890]`,
	} {
		if got := appendPythonJSON(nil, []byte(text)); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzPythonJSONKeepsTheValue(f *testing.F) {
	f.Add([]byte(`{"é": [1.5e300, "\"\ud83d", false]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var before, after any
		if !utf8.Valid(text) || json.Unmarshal(text, &before) != nil {
			return
		}
		if err := json.Unmarshal(appendPythonJSON(nil, text), &after); err != nil || !reflect.DeepEqual(before, after) {
			t.Errorf("%s became %v: %v", text, after, err)
		}
	})
}
