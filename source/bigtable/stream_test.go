package bigtable

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

type (
	chunk    = bigtablepb.ReadRowsResponse_CellChunk
	response = bigtablepb.ReadRowsResponse
)

var (
	commit = &bigtablepb.ReadRowsResponse_CellChunk_CommitRow{CommitRow: true}
	reset  = &bigtablepb.ReadRowsResponse_CellChunk_ResetRow{ResetRow: true}
)

// intercept replaces the emulator's handler of one method. The next handler is the emulator's own.
func intercept(method string, handle func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error) grpc.ServerOption {
	return grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		next := func(stream grpc.ServerStream) error { return handler(server, stream) }
		if strings.HasSuffix(info.FullMethod, "/"+method) {
			return handle(stream, next)
		}
		return next(stream)
	})
}

// sampling fixes the keys that the emulator would choose at random.
func sampling(step int64, keys ...string) grpc.ServerOption {
	return intercept("SampleRowKeys", func(stream grpc.ServerStream, _ func(grpc.ServerStream) error) (err error) {
		for i, key := range append(keys, "") {
			err = errors.Join(err, stream.SendMsg(&bigtablepb.SampleRowKeysResponse{RowKey: []byte(key), OffsetBytes: int64(i) * step}))
		}
		return err
	})
}

// onRow passes each row that the emulator sends to a function that sends it instead.
func onRow(send func(stream grpc.ServerStream, row *response) error) grpc.ServerOption {
	return intercept("ReadRows", func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		return next(rowStream{stream, send})
	})
}

type rowStream struct {
	grpc.ServerStream
	send func(grpc.ServerStream, *response) error
}

func (s rowStream) SendMsg(m any) error { return s.send(s.ServerStream, m.(*response)) }

// inPieces sends a row as the API allows and the emulator never does: after a false start, in several messages,
// with values cut in two, and with nothing said twice.
func inPieces(stream grpc.ServerStream, row *response) error {
	var pieces []*chunk
	for i, whole := range row.GetChunks() {
		head, half := proto.CloneOf(whole), len(whole.GetValue())/2
		head.Value, head.ValueSize, head.RowStatus = whole.GetValue()[:half], int32(len(whole.GetValue())), nil
		if i == 0 {
			pieces = append(pieces, proto.CloneOf(head), &chunk{RowStatus: reset})
		} else {
			head.RowKey, head.FamilyName = nil, nil
			if proto.Equal(whole.GetQualifier(), row.GetChunks()[i-1].GetQualifier()) {
				head.Qualifier = nil
			}
		}
		if pieces = append(pieces, head); head.GetValueSize() > 0 {
			pieces = append(pieces, &chunk{Value: whole.GetValue()[half:]})
		}
		pieces[len(pieces)-1].RowStatus = whole.GetRowStatus()
	}
	var err error
	for some := range slices.Chunk(pieces, 7) {
		err = errors.Join(err, stream.SendMsg(&response{Chunks: some}))
	}
	return err
}

func TestRetryAfterTheLastRowReadsNothingMore(t *testing.T) {
	for _, end := range []string{"c", "b\x00"} {
		var broken atomic.Bool
		server := start(t, onRow(func(stream grpc.ServerStream, row *response) error {
			err := stream.SendMsg(row)
			if string(row.GetChunks()[0].GetRowKey()) == "b" && !broken.Swap(true) {
				return status.Error(codes.Unavailable, "cut")
			}
			return err
		}))
		for _, rowKey := range []string{"0", "a", "b", "c"} {
			server.Put(t, cells(rowKey, 1000, "q", "v")...)
		}
		s, scan := open(t, server, Options{}), scanOf(1<<20)
		scan.Chunk = span{[]byte("a"), []byte(end)}.chunk()
		batches, err := sourcetest.Read(t.Context(), s, scan)
		if !errors.Is(err, fault.ErrTransient) {
			t.Fatalf("a cut stream gives %v", err)
		}
		expect(t, sourcetest.Documents(batches), doc("a", 1000, "q", "v"), doc("b", 1000, "q", "v"))
		scan.Cursor = batches[len(batches)-1].Cursor
		if batches, err = sourcetest.Read(t.Context(), s, scan); err != nil {
			t.Fatal(err)
		}
		expect(t, sourcetest.Documents(batches))
	}
}

func TestMalformedStreamsAreErrors(t *testing.T) {
	for name, pieces := range map[string][]*chunk{
		"no row key":        {{Value: []byte("v"), RowStatus: commit}},
		"no commit":         {{RowKey: []byte("a")}},
		"row within a row":  {{RowKey: []byte("a")}, {RowKey: []byte("b"), RowStatus: commit}},
		"commit in a value": {{RowKey: []byte("a"), ValueSize: 9, RowStatus: commit}},
	} {
		server := start(t, intercept("ReadRows", func(stream grpc.ServerStream, _ func(grpc.ServerStream) error) error {
			return stream.SendMsg(&response{Chunks: pieces})
		}))
		if batches, err := sourcetest.Read(t.Context(), open(t, server, Options{}), scanOf(1)); !errors.Is(err, errBrokenStream) || batches != nil {
			t.Errorf("%s: got %d batches and %v", name, len(batches), err)
		}
	}
}

func TestWideRowsGiveTheSameEventsFromAnyCursor(t *testing.T) {
	server, table := start(t, onRow(inPieces)), 0
	rapid.Check(t, func(rt *rapid.T) {
		table++
		prefix := fmt.Sprintf("%05d", table)
		var want []document.Document
		for _, rowKey := range []string{prefix + "a", prefix + "b"} {
			times := rapid.SliceOfNDistinct(rapid.Int64Range(0, 4000), 1, 8, rapid.ID).Draw(rt, "times")
			for _, micros := range slices.Sorted(slices.Values(times)) {
				var pairs []string
				for i, size := range rapid.SliceOfN(rapid.IntRange(0, 600), 1, 3).Draw(rt, "sizes") {
					pairs = append(pairs, fmt.Sprint("q", i), strings.Repeat("v", size))
				}
				server.Put(t, cells(rowKey, micros, pairs...)...)
				want = append(want, doc(rowKey, micros, pairs...))
			}
		}
		s, scan := open(t, server, Options{Prefix: prefix}), scanOf(1)
		defer s.Close()
		s.rowBytes = rapid.IntRange(samplesPerLimit, 3000).Draw(rt, "limit")
		batches, err := sourcetest.Read(t.Context(), s, scan)
		if got := show(sourcetest.Documents(batches)); err != nil || got != show(want) {
			rt.Fatalf("got %v and\n%swant\n%s", err, got, show(want))
		}
		after := rapid.IntRange(0, len(batches)-1).Draw(rt, "after")
		scan.Cursor = batches[after].Cursor
		batches, err = sourcetest.Read(t.Context(), s, scan)
		if got := show(sourcetest.Documents(batches)); err != nil || got != show(want[after+1:]) {
			rt.Fatalf("resumed, got %v and\n%swant\n%s", err, got, show(want[after+1:]))
		}
	})
}

// generatedRow serves one row of two columns without storing it. Its events are a millisecond apart.
func generatedRow(events, valueBytes int) grpc.ServerOption {
	value := []byte(strings.Repeat("v", valueBytes))
	return intercept("ReadRows", func(stream grpc.ServerStream, _ func(grpc.ServerStream) error) error {
		var request bigtablepb.ReadRowsRequest
		err := stream.RecvMsg(&request)
		first, end := int64(0), int64(events)*1000
		for _, filter := range request.GetFilter().GetChain().GetFilters() {
			if r := filter.GetTimestampRangeFilter(); r != nil {
				if first = r.GetStartTimestampMicros(); r.GetEndTimestampMicros() > 0 {
					end = min(end, r.GetEndTimestampMicros())
				}
			}
		}
		for _, qualifier := range []string{"a", "b"} {
			for micros := end - 1000; micros >= first && err == nil; micros -= 1000 {
				p := &chunk{RowKey: []byte("wide"), Qualifier: wrapperspb.Bytes([]byte(qualifier)), TimestampMicros: micros, Value: value}
				if qualifier == "b" && micros == first {
					p.RowStatus = commit
				}
				err = stream.SendMsg(&response{Chunks: []*chunk{p}})
			}
		}
		return err
	})
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what pools hold
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTheWidestRowIsReadInBoundedMemory(t *testing.T) {
	const events, valueBytes = 4096, 32 << 10 // 256 MB, the most that Bigtable allows
	s := open(t, start(t, generatedRow(events, valueBytes)), Options{})
	before, peak, seen := liveBytes(), 0, 0
	err := s.Scan(t.Context(), scanOf(4<<20), func(b source.Batch) error {
		for _, d := range b.Documents {
			if micros, _ := d.Field(EventTimeField).Micros(); micros != int64(seen)*1000 || d.Len() != 4 {
				return fmt.Errorf("event %d has the time %d and %d fields", seen, micros, d.Len())
			}
			seen++
		}
		peak = max(peak, liveBytes()-before)
		return nil
	})
	if err != nil || seen != events || peak > 80<<20 {
		t.Errorf("read %d of %d events in %d MB, with the error %v", seen, events, peak>>20, err)
	}
}

func TestAnEventTooLargeForADocumentIsARejectWithItsKey(t *testing.T) {
	server := start(t, generatedRow(1, document.MaxSize/2))
	for _, latest := range []bool{false, true} {
		s := open(t, server, Options{Latest: latest})
		batches, err := sourcetest.Read(t.Context(), s, scanOf(1))
		if err != nil || len(batches) != 1 || len(batches[0].Rejects) != 1 || len(batches[0].Documents) != 0 {
			t.Fatalf("got %d batches and %v", len(batches), err)
		}
		if want, _ := document.AppendKey(nil, doc("wide", 0), s.keyFields()); !slices.Equal(batches[0].Rejects[0].Key, want) {
			t.Errorf("the reject has the key %s, want %s", batches[0].Rejects[0].Key, want)
		}
	}
}

func FuzzResponse(f *testing.F) {
	seed, _ := proto.Marshal(&response{LastScannedRowKey: []byte("z"), Chunks: []*chunk{
		{RowKey: []byte("r"), FamilyName: wrapperspb.String("f"), Qualifier: wrapperspb.Bytes([]byte("q")), TimestampMicros: 7, Labels: []string{"l"}, Value: []byte("v"), ValueSize: 2},
		{Value: []byte("w")}, {Qualifier: wrapperspb.Bytes(nil), RowStatus: commit}, {RowStatus: reset},
	}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		current := row{times: always, limit: samplesPerLimit, cellCost: 1}
		_ = current.feed(data, func() error { return nil }) // no input may panic
		var decoded response
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &decoded) != nil {
			return
		}
		var got, want []string
		for _, c := range decoded.GetChunks() {
			want = append(want, fmt.Sprint(piece{c.GetRowKey(), []byte(c.GetFamilyName().GetValue()), c.GetQualifier().GetValue(), c.GetValue(), c.GetTimestampMicros(),
				c.GetQualifier() != nil, c.GetValueSize() != 0, c.GetResetRow(), c.GetCommitRow()}))
		}
		for _, c := range decoded.GetChunks() {
			var p piece
			if data, _ := proto.Marshal(c); p.parse(data) {
				got = append(got, fmt.Sprint(p))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestFamiliesShareOneSampleOfKeysUnlessItFailed(t *testing.T) {
	var requests atomic.Int64
	s := open(t, start(t, intercept("SampleRowKeys", func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
		if requests.Add(1) == 1 {
			return status.Error(codes.Unavailable, "not now")
		}
		return next(stream)
	})), Options{})
	for round, want := range []int64{3, 4} {
		_, err := s.Catalog(t.Context())
		for range 2 {
			_, splitErr := s.Split(t.Context(), source.Selection{}, 2)
			err = errors.Join(err, splitErr)
		}
		if err != nil || requests.Load() != want {
			t.Errorf("round %d: %d requests so far, and %v", round, requests.Load(), err)
		}
	}
}
