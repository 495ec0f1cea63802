package firetest

import (
	"context"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/testserver"
)

// Faults are what a fake does besides answering. They may be called concurrently.
type Faults struct {
	// Latency delays every request.
	Latency time.Duration
	// Query may refuse a query, and Send may break its stream before a document.
	Query func(*pb.RunQueryRequest) error
	Send  func(path string) error
	// Count may refuse a count.
	Count func(*pb.StructuredQuery) error
}

// Fake serves fixed documents by queries that are ordered and filtered by name only. It has PartitionQuery,
// bills as Google's price list says, and refuses every write.
type Fake struct {
	pb.UnimplementedFirestoreServer
	*Database
	// Billed counts the reads that Google would have billed.
	Billed atomic.Int64

	faults    Faults
	paths     []firedoc.Path
	documents []*pb.Document
	mu        sync.Mutex
	calls     map[string]int
}

// NewFake serves the documents, which are keyed by path, until the test ends.
func NewFake(t testserver.TB, documents map[string]Fields, faults Faults) *Fake {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("listen: %v", err)
	}
	f := &Fake{Database: Connect(t, listener.Addr().String(), "demo-fake", "(default)"), faults: faults, calls: map[string]int{}}
	for name := range documents {
		f.paths = append(f.paths, firedoc.Split(name))
	}
	slices.SortFunc(f.paths, firedoc.Compare)
	written := timestamppb.New(time.Date(2025, 1, 2, 3, 4, 5, 6000, time.UTC))
	for _, p := range f.paths {
		d := newDocument(f.Root, p.String(), documents[p.String()])
		d.CreateTime, d.UpdateTime = written, written
		f.documents = append(f.documents, d)
	}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			f.arrive(info.FullMethod)
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			f.arrive(info.FullMethod)
			return handle(service, stream)
		}))
	pb.RegisterFirestoreServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return f
}

func (f *Fake) arrive(method string) {
	f.mu.Lock()
	f.calls[path.Base(method)]++
	f.mu.Unlock()
	time.Sleep(f.faults.Latency)
}

// Calls counts the requests of every kind that have arrived, by method.
func (f *Fake) Calls() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.calls)
}

func (f *Fake) pathOf(name string) firedoc.Path {
	return firedoc.Split(strings.TrimPrefix(strings.TrimPrefix(name, f.Root), "/"))
}

// place returns the index of the first document at or after a reference, or else strictly after it.
func (f *Fake) place(reference *pb.Value, at bool) int {
	i, found := slices.BinarySearchFunc(f.paths, f.pathOf(reference.GetReferenceValue()), firedoc.Compare)
	if found && !at {
		i++
	}
	return i
}

func (f *Fake) bounds(q *pb.StructuredQuery) (from, to int) {
	to = len(f.paths)
	if start := q.GetStartAt(); start != nil {
		from = f.place(start.GetValues()[0], start.GetBefore())
	}
	if end := q.GetEndAt(); end != nil {
		to = f.place(end.GetValues()[0], end.GetBefore())
	}
	for _, filter := range append([]*pb.StructuredQuery_Filter{q.GetWhere()}, q.GetWhere().GetCompositeFilter().GetFilters()...) {
		switch value := filter.GetFieldFilter().GetValue(); filter.GetFieldFilter().GetOp() {
		case pb.StructuredQuery_FieldFilter_GREATER_THAN_OR_EQUAL:
			from = max(from, f.place(value, true))
		case pb.StructuredQuery_FieldFilter_LESS_THAN:
			to = min(to, f.place(value, true))
		case pb.StructuredQuery_FieldFilter_EQUAL:
			from, to = max(from, f.place(value, true)), min(to, f.place(value, false))
		default:
		}
	}
	return from, to
}

// match returns the indexes of the first limit documents of a query, or of all for a limit of zero.
func (f *Fake) match(parent string, q *pb.StructuredQuery, limit int) (found []int) {
	above, selector := f.pathOf(parent), q.GetFrom()[0]
	for i, to := f.bounds(q); i < to && (limit == 0 || len(found) < limit); i++ {
		p := f.paths[i]
		if p.HasPrefix(above) && (len(p) == len(above)+2 || selector.GetAllDescendants() && len(p) > len(above)) &&
			(selector.GetCollectionId() == "" || selector.GetCollectionId() == p[len(p)-2]) {
			found = append(found, i)
		}
	}
	return found
}

// RunQuery implements the service.
func (f *Fake) RunQuery(request *pb.RunQueryRequest, stream pb.Firestore_RunQueryServer) error {
	if f.faults.Query != nil {
		if err := f.faults.Query(request); err != nil {
			return err
		}
	}
	q := request.GetStructuredQuery()
	found := f.match(request.GetParent(), q, int(q.GetLimit().GetValue()))
	f.Billed.Add(int64(max(1, len(found))))
	for _, i := range found {
		if f.faults.Send != nil {
			if err := f.faults.Send(f.paths[i].String()); err != nil {
				return err
			}
		}
		if err := stream.Send(&pb.RunQueryResponse{Document: f.documents[i]}); err != nil {
			return err
		}
	}
	return nil
}

// RunAggregationQuery implements the service, for one count.
func (f *Fake) RunAggregationQuery(request *pb.RunAggregationQueryRequest, stream pb.Firestore_RunAggregationQueryServer) error {
	q := request.GetStructuredAggregationQuery()
	if f.faults.Count != nil {
		if err := f.faults.Count(q.GetStructuredQuery()); err != nil {
			return err
		}
	}
	count := q.GetAggregations()[0]
	n := len(f.match(request.GetParent(), q.GetStructuredQuery(), int(count.GetCount().GetUpTo().GetValue())))
	f.Billed.Add(int64(max(1, (n+999)/1000)))
	result := &pb.AggregationResult{AggregateFields: map[string]*pb.Value{count.GetAlias(): newValue(f.Root, n)}}
	return stream.Send(&pb.RunAggregationQueryResponse{Result: result, ReadTime: timestamppb.Now()})
}

// BatchGetDocuments implements the service.
func (f *Fake) BatchGetDocuments(request *pb.BatchGetDocumentsRequest, stream pb.Firestore_BatchGetDocumentsServer) error {
	for _, name := range request.GetDocuments() {
		f.Billed.Add(1)
		reply := &pb.BatchGetDocumentsResponse{ReadTime: timestamppb.Now(), Result: &pb.BatchGetDocumentsResponse_Missing{Missing: name}}
		if i, found := slices.BinarySearchFunc(f.paths, f.pathOf(name), firedoc.Compare); found {
			reply.Result = &pb.BatchGetDocumentsResponse_Found{Found: f.documents[i]}
		}
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
	return nil
}

// ListCollectionIds implements the service, for the root.
func (f *Fake) ListCollectionIds(context.Context, *pb.ListCollectionIdsRequest) (*pb.ListCollectionIdsResponse, error) { //nolint:revive // the service's name
	f.Billed.Add(1)
	var ids []string
	for _, p := range f.paths {
		if len(ids) == 0 || ids[len(ids)-1] != p[0] {
			ids = append(ids, p[0])
		}
	}
	return &pb.ListCollectionIdsResponse{CollectionIds: ids}, nil
}

// PartitionQuery implements the service. It answers in two pages that interleave, as the real one may.
func (f *Fake) PartitionQuery(_ context.Context, request *pb.PartitionQueryRequest) (*pb.PartitionQueryResponse, error) {
	found, points := f.match(request.GetParent(), request.GetStructuredQuery(), 0), int(request.GetPartitionCount())
	page, _ := strconv.Atoi(request.GetPageToken())
	reply := new(pb.PartitionQueryResponse)
	for i := 1 + page; i <= points && len(found) > points; i += 2 {
		point := Ref(f.paths[found[i*len(found)/(points+1)]].String())
		reply.Partitions = append(reply.Partitions, &pb.Cursor{Values: []*pb.Value{newValue(f.Root, point)}})
	}
	if page == 0 && points > 1 {
		reply.NextPageToken = "1"
	}
	return reply, nil
}
