package document_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

// tokenized builds the next value from the tokens of an independent decoder.
func tokenized(d *jsontext.Decoder) document.Value {
	if kind := d.PeekKind(); kind == '{' || kind == '[' {
		_, _ = d.ReadToken()
		var fields []document.Field
		for d.PeekKind() != '}' && d.PeekKind() != ']' {
			name := strconv.Itoa(len(fields))
			if kind == '{' {
				name = string(tokenized(d).Text())
			}
			fields = append(fields, document.Field{Name: name, Value: tokenized(d)})
		}
		_, _ = d.ReadToken()
		return document.Value{Type: map[jsontext.Kind]document.Type{'{': document.Object, '[': document.Array}[kind], Data: document.New(fields...)}
	}
	switch raw, _ := d.ReadValue(); raw.Kind() {
	case '"':
		return document.NewString(document.AppendUnquote(nil, raw))
	case 'n':
		return document.Value{Type: document.Null}
	case '0':
		data, t := document.AppendNumber(nil, raw)
		return document.Value{Type: t, Data: data}
	default:
		return document.NewBool(raw.Kind() == 't')
	}
}

type failer interface{ Fatalf(string, ...any) }

// checkAgainstTokenizer reads a text whole and byte by byte, and skips it.
func checkAgainstTokenizer(t failer, text string) {
	for _, rule := range []document.StringRule{document.UnicodeStrings, document.ByteStrings} {
		options := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(rule == document.ByteStrings)}
		r := document.JSONReader{JSONScanner: document.JSONScanner{Strings: rule}, Plain: true}
		data, kind, err := r.Parse(make([]byte, 0, 4*len(text)), []byte(text+"        "))
		if errors.Is(err, document.ErrTooDeep) {
			return
		}
		r.Reset(iotest.OneByteReader(strings.NewReader(text)), 0)
		streamed, _, streamErr := r.Append(nil)
		end, valid := r.Offset(), jsontext.Value(text).IsValid(options...)
		if valid != (err == nil) || valid != (streamErr == nil && r.Ended()) {
			t.Fatalf("%q gives %v, and as a stream %v", text, err, streamErr)
		}
		if !valid {
			continue
		}
		if want := tokenized(jsontext.NewDecoder(strings.NewReader(text), options...)); kind != want.Type || !bytes.Equal(data, want.Data) || !bytes.Equal(streamed, data) {
			t.Fatalf("%q gives %q, and as a stream %q; want %q", text, data, streamed, want.Data)
		}
		for _, split := range []int{0, len(text) / 3, len(text) / 2} {
			r.Reset(io.MultiReader(strings.NewReader(text[:split]), strings.NewReader(text[split:]+` ]]]]"]]]]`)), 0)
			if err := r.Skip(); err != nil || r.Offset() != end {
				t.Fatalf("skipping %q ends at %d, want %d: %v", text, r.Offset(), end, err)
			}
		}
	}
}

func TestReaderAgreesWithATokenizer(t *testing.T) {
	pieces := []string{"", " ", "\n", "\x00", "\x1f", "\xff", "é", `"`, `\`, `\"`, `\\`, `\u00e9`, `\u0000`, `\ud83d`, `\ude00`, `\u12`, "{", "}", "[", "]", ",", ":", "0", "-", ".", "e", "!", "|", "\xdb", "\xa2"}
	rapid.Check(t, func(t *rapid.T) {
		text := string(document.AppendJSON(nil, values(3).Draw(t, "value"), document.Relaxed))
		checkAgainstTokenizer(t, text)
		for range 20 {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			checkAgainstTokenizer(t, text[:at]+rapid.SampledFrom(pieces).Draw(t, "piece")+text[min(at+rapid.IntRange(0, 1).Draw(t, "cut"), len(text)):])
		}
	})
}

func FuzzJSONReader(f *testing.F) {
	f.Add(`{"a\u0000": [1, -0, 2.5e300, 0.30000000000000004, "\ud83d\ude00 é \\\"]}", null, true, false], "": {"{[": []}}`)
	f.Fuzz(func(t *testing.T, text string) { checkAgainstTokenizer(t, text) })
}

func TestShortCutsForNumbersChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(20), 10)
		point := 1 + random.IntN(len(digits)-1)
		f := random.NormFloat64() * math.Pow10(random.IntN(22)-5)
		for _, text := range []string{digits, "-" + digits[:point] + "." + digits[point:], "0.0" + digits, strconv.FormatFloat(f, 'f', -1, 64)} {
			data, kind := document.AppendNumber(nil, []byte(text))
			if got, want := parse(t, text), (document.Value{Type: kind, Data: data}); !got.Equal(want) {
				t.Fatalf("%s was read as %s, want %s", text, exact(got), exact(want))
			}
		}
	}
}

func TestValuesPastALimitAreSteppedOver(t *testing.T) {
	long, deep := strings.Repeat("7", document.MaxSize+1), strings.Repeat("[", 20_000)+`"]"`+strings.Repeat("]", 20_000)
	for _, c := range []struct {
		form, value string
		want        error
	}{{`"%s"`, long, document.ErrTooLarge}, {`[{"a": %s}, "]"]`, long, document.ErrTooLarge}, {`{"a": %s}`, deep, document.ErrTooDeep}} {
		var r document.JSONReader
		r.Reset(strings.NewReader(fmt.Sprintf(c.form+" true", c.value)), 0)
		_, _, err := r.Append(nil)
		if _, next, _ := r.Append(nil); !errors.Is(err, c.want) || next != document.Bool {
			t.Errorf("%s: got %v, and then the type %d", c.form, err, next)
		}
	}
}
