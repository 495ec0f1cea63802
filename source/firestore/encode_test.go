package firestore

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

const testRoot = "projects/p/databases/d/documents"

func encodeReply(reply []byte) (encoded document.Document, err error) {
	s := &Source{root: testRoot}
	err = s.visitStored(reply, func(d stored) (err error) {
		e := s.newEncoder(d.path.Collection())
		encoded, err = e.encode(d)
		return err
	})
	return encoded, err
}

func replyWith(t testing.TB, name string, value *pb.Value) []byte {
	reply, err := proto.Marshal(&pb.RunQueryResponse{Document: &pb.Document{Name: name, Fields: map[string]*pb.Value{"f": value}}})
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// drawValue returns one value in both forms.
func drawValue(t *rapid.T, depth int) (*pb.Value, document.Value) {
	switch rapid.IntRange(0, 4+2*min(depth, 1)).Draw(t, "kind") {
	case 0:
		text := rapid.StringN(0, 200, -1).Draw(t, "text")
		return &pb.Value{ValueType: &pb.Value_StringValue{StringValue: text}}, document.NewString(text)
	case 1:
		n := rapid.Int64().Draw(t, "integer")
		return &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}}, document.NewInt(n)
	case 2:
		f := math.Float64frombits(rapid.Uint64().Draw(t, "bits"))
		return &pb.Value{ValueType: &pb.Value_DoubleValue{DoubleValue: f}}, document.NewFloat(f)
	case 3:
		b := rapid.Bool().Draw(t, "boolean")
		return &pb.Value{ValueType: &pb.Value_BooleanValue{BooleanValue: b}}, document.NewBool(b)
	case 4:
		micros := rapid.Int64Range(-62135596800e6, 253402300799e6).Draw(t, "micros")
		return &pb.Value{ValueType: &pb.Value_TimestampValue{TimestampValue: timestamppb.New(time.UnixMicro(micros))}}, document.NewTime(micros)
	case 5:
		array, items := new(pb.ArrayValue), []document.Value{}
		for range rapid.IntRange(0, 12).Draw(t, "items") {
			sent, want := drawValue(t, depth-1)
			array.Values, items = append(array.Values, sent), append(items, want)
		}
		return &pb.Value{ValueType: &pb.Value_ArrayValue{ArrayValue: array}}, document.NewArray(items...)
	}
	members, inOrder := map[string]*pb.Value{}, []document.Field{}
	for i := range rapid.IntRange(0, 9).Draw(t, "members") {
		sent, want := drawValue(t, depth-1)
		members[strconv.Itoa(i)], inOrder = sent, append(inOrder, document.Field{Name: strconv.Itoa(i), Value: want})
	}
	return &pb.Value{ValueType: &pb.Value_MapValue{MapValue: &pb.MapValue{Fields: members}}}, document.New(inOrder...).Value()
}

func TestRepliesAreReadAsTheyWereMarshalled(t *testing.T) {
	type pair struct {
		Sent *pb.Value
		Want document.Value
	}
	pairs := rapid.Custom(func(t *rapid.T) (p pair) {
		p.Sent, p.Want = drawValue(t, 3)
		return p
	})
	for seed := range 300 {
		p := pairs.Example(seed)
		got, err := encodeReply(replyWith(t, testRoot+"/a/1", p.Sent))
		if err != nil || !got.Field("f").Equal(p.Want) {
			t.Fatalf("seed %d: %v gave %x and %v", seed, p.Sent, got, err)
		}
	}
}

func TestBrokenRepliesAreErrors(t *testing.T) {
	value := &pb.Value{ValueType: &pb.Value_StringValue{StringValue: "text"}}
	whole := replyWith(t, testRoot+"/a/1", value)
	for n := 1; n < len(whole); n++ {
		if _, err := encodeReply(slices.Clone(whole[:n])); !errors.Is(err, errMalformed) {
			t.Errorf("the first %d bytes gave %v", n, err)
		}
	}
	for _, text := range []string{"text", "f", "a/1"} {
		if _, err := encodeReply(bytes.Replace(whole, []byte(text), []byte(text[:len(text)-1]+"\xff"), 1)); err == nil {
			t.Errorf("%q was accepted with a byte that is not UTF-8", text)
		}
	}
	for _, name := range []string{"", testRoot + "/a", "projects/q/databases/d/documents/a/1"} {
		if _, err := encodeReply(replyWith(t, name, value)); err == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
}

func FuzzReply(f *testing.F) {
	values := rapid.Custom(func(t *rapid.T) *pb.Value {
		sent, _ := drawValue(t, 2)
		return sent
	})
	for seed := range 10 {
		f.Add(replyWith(f, testRoot+"/a/1", values.Example(seed)))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		if got, err := encodeReply(bytes.Clone(reply)); err == nil && got != nil {
			must(t, got.Validate())
		}
	})
}
