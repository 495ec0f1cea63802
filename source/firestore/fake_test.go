package firestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

func TestOnlyReadsPassTheConnection(t *testing.T) {
	fake := firetest.NewFake(t, nil, firetest.Faults{})
	s := open(t, fake.Database, Options{})
	conn := readOnly{s.conn, s.database}
	unsent, cancel := context.WithCancel(t.Context())
	cancel()
	var admitted []string
	try := func(name string, call func(method string) error) {
		if err := call("/" + pb.Firestore_ServiceDesc.ServiceName + "/" + name); !errors.Is(err, errNotARead) {
			admitted = append(admitted, name)
		}
	}
	for _, m := range pb.Firestore_ServiceDesc.Methods {
		try(m.MethodName, func(method string) error { return conn.Invoke(unsent, method, nil, nil) })
	}
	for _, desc := range pb.Firestore_ServiceDesc.Streams {
		try(desc.StreamName, func(method string) error {
			_, err := conn.NewStream(unsent, &desc, method)
			return err
		})
	}
	slices.Sort(admitted)
	equal(t, "admitted", admitted, []string{"BatchGetDocuments", "ListCollectionIds", "PartitionQuery", "RunAggregationQuery", "RunQuery"})
	if _, err := s.client.Commit(t.Context(), &pb.CommitRequest{}); !errors.Is(err, errNotARead) || fake.Calls()["Commit"] > 0 {
		t.Errorf("a commit gave %v", err)
	}
}

func TestGooglesTransportReadsAndCannotWrite(t *testing.T) {
	t.Setenv("FIRESTORE_EMULATOR_HOST", "")
	fake := firetest.NewFake(t, empty("a/1"), firetest.Faults{})
	s, err := Open(t.Context(), fake.Address, Options{Client: []option.ClientOption{
		option.WithEndpoint(fake.Host), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}})
	must(t, err)
	defer s.Close()
	equal(t, "documents", scanPaths(t, s, "a"), []string{"a/1"})
	if _, err := s.client.Commit(t.Context(), &pb.CommitRequest{}); !errors.Is(err, errNotARead) {
		t.Errorf("a commit gave %v", err)
	}
}

// readChunks scans every chunk at once, each from its cursor, which it moves. It returns the paths and the errors.
func readChunks(t *testing.T, s *Source, chunks []source.Chunk, cursors [][]byte) ([]string, error) {
	var wait sync.WaitGroup
	paths, errs := make([][]string, len(chunks)), make([]error, len(chunks))
	for i, chunk := range chunks {
		wait.Go(func() {
			scan := scanOf("a")
			scan.Chunk, scan.Cursor = chunk, cursors[i]
			errs[i] = s.Scan(t.Context(), scan, func(b source.Batch) error {
				paths[i], cursors[i] = append(paths[i], pathsOf([]source.Batch{b})...), b.Cursor
				return nil
			})
		})
	}
	wait.Wait()
	return slices.Concat(paths...), errors.Join(errs...)
}

func TestPartitionsSurviveABrokenStream(t *testing.T) {
	documents := firetest.Numbered("a/%05d", 10_000)
	var broken atomic.Bool
	fake := firetest.NewFake(t, documents, firetest.Faults{Send: func(path string) error {
		if path == "a/04321" && !broken.Swap(true) {
			return status.Error(codes.Unavailable, "cut")
		}
		return nil
	}})
	s := open(t, fake.Database, Options{})
	chunks, err := s.Split(t.Context(), selection("a"), 8)
	must(t, err)
	equal(t, "chunks", len(chunks), 8)
	cursors := make([][]byte, len(chunks))
	first, err := readChunks(t, s, chunks, cursors)
	if !errors.Is(err, fault.ErrTransient) || !slices.Contains(first, "a/04320") {
		t.Fatalf("got %d documents and %v", len(first), err)
	}
	rest, err := readChunks(t, s, chunks, cursors)
	must(t, err)
	equal(t, "documents", slices.Sorted(slices.Values(append(first, rest...))), slices.Sorted(maps.Keys(documents)))
	if s.Reads() < fake.Billed.Load() {
		t.Errorf("counted %d reads of %d", s.Reads(), fake.Billed.Load())
	}
}

func TestParallelReadersKeepTheBudget(t *testing.T) {
	documents := firetest.Numbered("a/%05d", 5000)
	fake := firetest.NewFake(t, documents, firetest.Faults{})
	chunks, err := open(t, fake.Database, Options{}).Split(t.Context(), selection("a"), 8)
	must(t, err)
	cursors := make([][]byte, len(chunks))
	var all []string
	for err = ErrBudget; errors.Is(err, ErrBudget); {
		fake.Billed.Store(0)
		s := open(t, fake.Database, Options{Budget: NewBudget(777)})
		var paths []string
		paths, err = readChunks(t, s, chunks, cursors)
		all = append(all, paths...)
		if billed := fake.Billed.Load(); billed != s.Reads() || billed > 777 || err != nil && billed < 777 {
			t.Fatalf("billed %d reads and counted %d: %v", billed, s.Reads(), err)
		}
	}
	must(t, err)
	equal(t, "documents", slices.Sorted(slices.Values(all)), slices.Sorted(maps.Keys(documents)))
}

func TestExpiredSnapshot(t *testing.T) {
	var queries atomic.Int64
	fake := firetest.NewFake(t, firetest.Numbered("a/%d", 4), firetest.Faults{Query: func(*pb.RunQueryRequest) error {
		if queries.Add(1) == 2 {
			return status.Error(codes.FailedPrecondition, "the requested snapshot version is too old")
		}
		return nil
	}})
	s := open(t, fake.Database, Options{Snapshot: true, PageSize: 2})
	batches, err := sourcetest.Read(t.Context(), s, scanOf("a"))
	if !errors.Is(err, fault.ErrIncomplete) || len(pathsOf(batches)) != 2 {
		t.Fatalf("got %v and %v", pathsOf(batches), err)
	}
	s.Recall(s.Note(false))
	scanPaths(t, s, "a")
	equal(t, "mixed after a refusal", s.Findings().Mixed, true)

	s.Recall(s.Note(true))
	scanPaths(t, s, "a")
	equal(t, "mixed in a new run", s.Findings().Mixed, false)
	s.note.Job.ReadTime = s.note.Job.ReadTime.Add(-time.Hour)
	s.Recall(s.Note(false))
	scanPaths(t, s, "a")
	if found := s.Findings(); !found.Mixed || time.Since(found.ReadTime) > snapshotLife {
		t.Errorf("a run resumed after an hour found %+v", found)
	}
}

func TestSearchWithoutCountsOfAllCollections(t *testing.T) {
	fake := firetest.NewFake(t, empty("a/1", "a/2/b/1"), firetest.Faults{Count: func(*pb.StructuredQuery) error {
		return status.Error(codes.InvalidArgument, "a kind is required")
	}})
	equal(t, "collections", catalogNames(t, open(t, fake.Database, Options{})), []string{"a", "a/b"})
}

func TestACountThatTimesOutSaysHowToSkipTheSearch(t *testing.T) {
	fake := firetest.NewFake(t, empty("a/1"), firetest.Faults{Count: func(*pb.StructuredQuery) error {
		return status.Error(codes.DeadlineExceeded, "too slow")
	}})
	if _, err := open(t, fake.Database, Options{}).Catalog(t.Context()); !errors.Is(err, fault.ErrTransient) || !strings.Contains(err.Error(), "--only") {
		t.Errorf("got %v", err)
	}
	equal(t, "collections", catalogNames(t, open(t, fake.Database, Options{Only: []string{"a"}})), []string{"a"})
}

func TestSearchEndsOnABudgetBelowThePriceOfItsCounts(t *testing.T) {
	fake := firetest.NewFake(t, firetest.Numbered("a/%04d", 2100), firetest.Faults{})
	var note []byte
	for range 400 {
		s := open(t, fake.Database, Options{Budget: NewBudget(7)})
		s.Recall(note)
		_, err := s.Catalog(t.Context())
		if note = s.Note(false); !errors.Is(err, ErrBudget) {
			must(t, err)
			return
		}
	}
	t.Errorf("the search is still at %s", note)
}

func TestUnknownValueIsAReject(t *testing.T) {
	fake := firetest.NewFake(t, map[string]fields{"a/1": {"x": struct{}{}}, "a/2": {"x": firetest.Ref("/projects/q/databases/d/documents/c/1")}}, firetest.Faults{})
	batches, err := sourcetest.Read(t.Context(), open(t, fake.Database, Options{}), scanOf("a"))
	must(t, err)
	equal(t, "reject", batches[0].Rejects[0].Key.String(), `"a/1"`)
	foreign := batches[0].Documents[0].Value().Lookup([]string{"x", "$ref"})
	equal(t, "a reference into another database", string(foreign.Text()), "/projects/q/databases/d/documents/c/1")
}

func TestErrorsAreClassed(t *testing.T) {
	for code, class := range map[codes.Code]error{
		codes.PermissionDenied: fault.ErrUnavailable, codes.Unauthenticated: fault.ErrUnavailable, codes.DeadlineExceeded: fault.ErrTransient,
	} {
		fake := firetest.NewFake(t, nil, firetest.Faults{Query: func(*pb.RunQueryRequest) error { return status.Error(code, "no") }})
		if _, err := sourcetest.Read(t.Context(), open(t, fake.Database, Options{}), scanOf("a")); !errors.Is(err, class) {
			t.Errorf("%v gave %v", code, err)
		}
	}
	nobody := &firetest.Database{Host: fmt.Sprint("127.0.0.1:", testserver.Port(t)), Address: "firestore://p"}
	if _, err := open(t, nobody, Options{}).Catalog(t.Context()); !errors.Is(err, fault.ErrUnavailable) {
		t.Errorf("a closed port gave %v", err)
	}
}
