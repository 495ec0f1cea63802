package document_test

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decant/decant/document"
)

func TestUnquoteKeepsHalfPairs(t *testing.T) {
	got := document.AppendUnquote(nil, []byte(`"\ud83d\u0041\ude00\ud83d"`))
	if want := "\xED\xA0\xBDA\xED\xB8\x80\xED\xA0\xBD"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzUnquoteAgreesWithTheLibrary(f *testing.F) {
	f.Add([]byte(`"a\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00é"`))
	f.Fuzz(func(t *testing.T, quoted []byte) {
		want, err := jsontext.AppendUnquote(nil, quoted)
		if err == nil && !bytes.Equal(document.AppendUnquote(nil, quoted), want) {
			t.Errorf("%s is not read as %q", quoted, want)
		}
	})
}
