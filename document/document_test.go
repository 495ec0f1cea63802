package document_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

func TestFieldsComeBackAsTheyWereBuilt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(values(2), 1, 8).Draw(t, "values")
		d := document.NewArray(want[1:]...).Document().Prepend("first", want[0])
		if err := d.Validate(); err != nil && !errors.Is(err, document.ErrInvalidText) || d.Len() != len(want) {
			t.Fatalf("%d of %d fields: %v", d.Len(), len(want), err)
		}
		for i, v := range want[1:] {
			if got := d.Field(fmt.Sprint(i)); !got.Equal(v) {
				t.Fatalf("field %d is %s, want %s", i, exact(got), exact(v))
			}
		}
		if !d.Field("first").Equal(want[0]) || !d.Field("none").Missing() {
			t.Fatal(exact(d.Value()))
		}
	})
}

func TestWalkingAllocatesNothing(t *testing.T) {
	d := parse(t, `{"a": 1, "b": "text", "c": {"d": [1.5, null]}}`).Document()
	path := document.Path{"c", "d", "0"}
	if n := testing.AllocsPerRun(10, func() { _, _ = d.Validate(), d.Value().Lookup(path) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAFaultOfStructureOutranksInvalidText(t *testing.T) {
	text := document.Field{Value: document.NewString("\xff")}
	if err := document.New(text).Validate(); !errors.Is(err, document.ErrInvalidText) {
		t.Errorf("got %v", err)
	}
	broken := document.Field{Value: document.Value{Type: document.Bool, Data: []byte{2}}}
	if err := document.New(text, broken).Validate(); err == nil || errors.Is(err, document.ErrInvalidText) {
		t.Errorf("got %v", err)
	}
}

func TestTimesKeepTheirMicroseconds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.Int64().Draw(t, "micros")
		v := document.NewTime(micros)
		if got, ok := v.Micros(); !ok || got != micros || (v.Type == document.DateTime) != (micros%1000 == 0) {
			t.Fatalf("got %d from %s", got, exact(v))
		}
	})
	if _, ok := parse(t, `{"$date": 9223372036854776}`).Micros(); ok {
		t.Error("a date past the range of microseconds has some")
	}
}

func TestNameSetCountsPastItsFirstFew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set document.NameSet
		var counts [40]int
		for _, n := range rapid.SliceOfN(rapid.ByteMax(39), 20, 100).Draw(t, "names") {
			if counts[n]++; set.Add([]byte{n}) != counts[n] {
				t.Fatalf("name %d is miscounted", n)
			}
		}
	})
}

// FuzzWalker requires that no bytes cause a panic, and that what Validate accepts is walked as the driver walks it.
func FuzzWalker(f *testing.F) {
	for seed := range 30 {
		f.Add([]byte(document.New(document.Field{Name: "v", Value: values(2).Example(seed)})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d := document.Document(data)
		text := exact(d.Value())
		document.Canonical(d.Value())
		if d.Validate() != nil {
			return
		}
		elements, err := bson.Raw(d).Elements()
		must(t, err)
		c := d.Cursor()
		for _, e := range elements {
			if !c.Next() || string(c.Name) != e.Key() || byte(c.Value.Type) != byte(e.Value().Type) || !bytes.Equal(c.Value.Data, e.Value().Value) {
				t.Fatalf("the field %q of %s is misread", e.Key(), text)
			}
		}
		if again := exact(parse(t, text)); c.Next() || again != text {
			t.Fatalf("%s came back as %s", text, again)
		}
	})
}
