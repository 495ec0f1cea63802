package bigtablewrite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/internal/testserver/emulator"
)

var mapper, _ = bigtablemap.NewMapper(bigtablemap.Mapping{
	Raws:     map[string]string{"ui": "user_id"},
	Reversed: []bigtablemap.Codes{{Name: "status", Values: map[string]string{"3": "paid"}}},
})

func eventLine(rowKey, family, at, cells string) string {
	return fmt.Sprintf(`{"row_key":%q,"family":%q,"event_time":%q,"cells":{%s}}`+"\n", rowKey, family, at, cells)
}

func plainLine(rowKey string) string { return eventLine(rowKey, "f", second, `"q":"v"`) }

const second = "1970-01-01T00:00:01Z"

func write(t *testing.T, server *emulator.Bigtable, create bool, input string) (result Result, failures []string, err error) {
	t.Helper()
	result, err = Write(t.Context(), server.Client, strings.NewReader(input), Options{
		Mapper: mapper, Create: create,
		Failed: func(line int, cause error) { failures = append(failures, fmt.Sprintf("%d: %v", line, cause)) },
	})
	return result, failures, err
}

func storedCells(ctx context.Context, server *emulator.Bigtable) (cells []string) {
	stream, err := server.Client.Data.ReadRows(ctx, &bigtablepb.ReadRowsRequest{TableName: server.Client.TableName()})
	for err == nil {
		var response *bigtablepb.ReadRowsResponse
		response, err = stream.Recv()
		for _, c := range response.GetChunks() {
			cells = append(cells, fmt.Sprintf("%s %s:%s@%d=%s",
				c.GetRowKey(), c.GetFamilyName().GetValue(), c.GetQualifier().GetValue(), c.GetTimestampMicros(), c.GetValue()))
		}
	}
	return cells
}

func expectCells(t *testing.T, server *emulator.Bigtable, want ...string) {
	t.Helper()
	if got := storedCells(t.Context(), server); !slices.Equal(got, want) {
		t.Errorf("the table holds %q, want %q", got, want)
	}
}

// onMutate answers a request in the emulator's place, unless the function returns false.
func onMutate(answer func(stream grpc.ServerStream) (bool, error)) grpc.ServerOption {
	return grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if strings.HasSuffix(info.FullMethod, "/MutateRows") {
			if answered, err := answer(stream); answered {
				return err
			}
		}
		return next(server, stream)
	})
}

func TestCreateMakesTheTableAndItsFamilies(t *testing.T) {
	server := emulator.StartBigtable(t)
	input := "\uFEFF" + eventLine("a", "f", "1970-01-01t01:00:01.5+01:00", `"user_id":"7","status":"paid"`) + "\r\n" +
		strings.TrimSpace(eventLine("b", "g", "1970-01-01 00:00:01z", `"status":"lost"`))
	if _, _, err := write(t, server, false, input); !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "--create") {
		t.Errorf("a missing table gives %v", err)
	}
	for range 2 {
		if result, failures, err := write(t, server, true, input); err != nil || result != (Result{Written: 2}) {
			t.Fatalf("got %+v, %q and %v", result, failures, err)
		}
		expectCells(t, server, "a f:3@1500000=1", "a f:ui@1500000=7", "b g:status@1000000=lost")
	}
}

func TestEachBadLineIsReportedAndTheRestWritten(t *testing.T) {
	server := emulator.StartBigtable(t)
	server.Create(t, adminpb.Table_MILLIS, "f")
	bad := [][2]string{
		{`{"row_key": "secret"` + "\n", "ends too early"},
		{`["secret"]` + "\n", "expected an object"},
		{`{"row_key":"secret","cell":{}}` + "\n", `unknown key "cell"`},
		{plainLine(""), "row_key must have"},
		{plainLine(strings.Repeat("secret", 1000)), "row_key must have"},
		{eventLine("secret", "f:x", second, `"q":"secret"`), "family must have"},
		{eventLine("secret", "g", second, `"q":"secret"`), "no family g; --create"},
		{eventLine("secret", "f", "2024-05-01T10:00:00", `"q":"secret"`), "with its zone"},
		{eventLine("secret", "f", "1969-12-31T23:59:59.999Z", `"q":"secret"`), "before 1970"},
		{eventLine("secret", "f", "2024-05-01T10:00:00.0001Z", `"q":"secret"`), "round it to milliseconds"},
		{eventLine("secret", "f", second, ``), "at least one value"},
		{eventLine("secret", "f", second, `"q":7`), `"/cells/q" must be a string`},
		{eventLine("secret", "f", second, `"q":null`), `cell "q" is null`},
		{eventLine("secret", "f", second, `"q":"secret","q":"b"`), "given twice"},
		{eventLine("secret", "f", second, `"ui":"secret","user_id":"b"`), "both be stored"},
	}
	var input strings.Builder
	for _, c := range bad {
		input.WriteString(c[0])
	}
	result, failures, err := write(t, server, false, plainLine("a")+"\n"+input.String()+plainLine("z"))
	if err != nil || result != (Result{2, len(bad)}) {
		t.Fatalf("got %+v, %q and %v", result, failures, err)
	}
	for i, failure := range failures {
		if !strings.HasPrefix(failure, fmt.Sprint(i+3, ": ")) || !strings.Contains(failure, bad[i][1]) || strings.Contains(failure, "secret") {
			t.Errorf("got %q, want line %d with %q", failure, i+3, bad[i][1])
		}
	}
	expectCells(t, server, "a f:q@1000000=v", "z f:q@1000000=v")
}

func TestMicrosecondsAreKeptWhereTheTableCan(t *testing.T) {
	server := emulator.StartBigtable(t)
	server.Create(t, adminpb.Table_MICROS, "f")
	if _, _, err := write(t, server, false, eventLine("a", "f", "1970-01-01T00:00:00.000007Z", `"q":"v"`)); err != nil {
		t.Fatal(err)
	}
	expectCells(t, server, "a f:q@7=v")
}

func TestLinesForOneEventGoInSeparateRequests(t *testing.T) {
	var requests atomic.Int32
	server := emulator.StartBigtable(t, onMutate(func(grpc.ServerStream) (bool, error) { return requests.Add(1) < 0, nil }))
	if _, _, err := write(t, server, true, plainLine("a")+eventLine("a", "f", second, `"q":"later"`)); err != nil || requests.Load() != 2 {
		t.Errorf("made %d requests, with the error %v", requests.Load(), err)
	}
	expectCells(t, server, "a f:q@1000000=later")
}

func TestOnlyFailuresThatMayPassAreRetried(t *testing.T) {
	var answered atomic.Bool
	server := emulator.StartBigtable(t, onMutate(func(stream grpc.ServerStream) (bool, error) {
		if answered.Swap(true) {
			return false, nil
		}
		_ = stream.SendMsg(&bigtablepb.MutateRowsResponse{Entries: []*bigtablepb.MutateRowsResponse_Entry{
			{Index: 1, Status: status.New(codes.Aborted, "busy").Proto()},
			{Index: 0, Status: status.New(codes.InvalidArgument, "no").Proto()},
		}})
		return true, status.Error(codes.Unavailable, "cut")
	}))
	server.Create(t, adminpb.Table_MILLIS, "f")
	schema, err := openSchema(t.Context(), server.Client, false)
	if err != nil {
		t.Fatal(err)
	}
	lines := []*line{{}, {}, {}}
	for i, rowKey := range []string{"refused", "busy", "unanswered"} {
		err = errors.Join(err, lines[i].parse([]byte(plainLine(rowKey)), mapper))
	}
	err = errors.Join(err, (&writer{client: server.Client, schema: schema}).store(t.Context(), lines))
	if err != nil || lines[0].err == nil || lines[1].err != nil || lines[2].err != nil {
		t.Errorf("got %v, and for the lines %v, %v and %v", err, lines[0].err, lines[1].err, lines[2].err)
	}
	expectCells(t, server, "busy f:q@1000000=v", "unanswered f:q@1000000=v")
}

func TestDeniedAccessStopsTheWrite(t *testing.T) {
	server := emulator.StartBigtable(t, onMutate(func(grpc.ServerStream) (bool, error) {
		return true, status.Error(codes.PermissionDenied, "read-only")
	}))
	if result, _, err := write(t, server, true, plainLine("a")); !errors.Is(err, fault.ErrUnavailable) || result != (Result{}) {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestManyLinesAreAllWritten(t *testing.T) {
	server := emulator.StartBigtable(t)
	var input strings.Builder
	for i := range 20000 {
		input.WriteString(plainLine(fmt.Sprint(i)))
	}
	result, _, err := write(t, server, true, input.String())
	if stored := len(storedCells(t.Context(), server)); err != nil || result != (Result{Written: 20000}) || stored != 20000 {
		t.Errorf("got %+v, %d cells and %v", result, stored, err)
	}
}

func TestAnOpenInputIsWrittenAsItComesAndCanBeInterrupted(t *testing.T) {
	server := emulator.StartBigtable(t)
	input, feed := io.Pipe()
	defer feed.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		_, err := Write(ctx, server.Client, input, Options{Mapper: mapper, Create: true})
		done <- err
	}()
	if _, err := io.WriteString(feed, plainLine("a")); err != nil {
		t.Fatal(err)
	}
	testserver.Await(t, "the line", func(ctx context.Context) error {
		if len(storedCells(ctx, server)) == 0 {
			return io.EOF
		}
		return nil
	})
	if cancel(); !errors.Is(<-done, context.Canceled) {
		t.Error("the write did not report its interruption")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(plainLine("a")))
	f.Fuzz(func(t *testing.T, text []byte) {
		var l line
		if l.parse(text, mapper) == nil && (len(l.entry.GetMutations()) == 0 || l.event.micros < 0) {
			t.Errorf("accepted %q", text)
		}
	})
}

func TestALineMayBeLongUpToTheLimit(t *testing.T) {
	server := emulator.StartBigtable(t)
	padded := func(rowKey string, size int) string {
		return strings.Repeat(" ", size-len(plainLine(rowKey))) + plainLine(rowKey)
	}
	result, _, err := write(t, server, true, padded("a", maxLineBytes)+plainLine("b")+padded("c", maxLineBytes+1)+plainLine("d"))
	if result.Written != 2 || err == nil || !strings.Contains(err.Error(), "line 3 is longer than 64 MB") {
		t.Errorf("got %+v and %v", result, err)
	}
	expectCells(t, server, "a f:q@1000000=v", "b f:q@1000000=v")
}
