package firestore

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

const (
	nameField = "__name__"
	// lowestID sorts before every other id.
	lowestID = "__id-9223372036854775808__"
	// countedPerRead is how many documents one billed read counts.
	countedPerRead = 1000
)

// query asks for documents in the order of their paths.
type query struct {
	// area is the document or collection at or below which they lie.
	area firedoc.Path
	// deep reads the collections called id at every depth of the area, or all of them if id is empty.
	// Otherwise only the area's own documents are read.
	deep bool
	id   string
	// after and through, if set, are the bounds: the first is left out and the second is not.
	after, through firedoc.Path
	namesOnly      bool
	at             *timestamppb.Timestamp
}

// String says what q reads, leaving out its bounds.
func (q query) String() string {
	switch {
	case q.deep:
		return "collection group " + q.id + " under " + q.area.String()
	case q.area.IsDocument():
		return "document " + q.area.String()
	}
	return "collection " + q.area.String()
}

func (s *Source) name(path firedoc.Path) string {
	return strings.Join(append([]string{s.root}, path...), "/")
}

func (s *Source) pathOf(name string) firedoc.Path {
	return firedoc.Split(strings.TrimPrefix(name, s.root+"/"))
}

func (s *Source) reference(path firedoc.Path) *pb.Value {
	return &pb.Value{ValueType: &pb.Value_ReferenceValue{ReferenceValue: s.name(path)}}
}

func orderedByName(id string, deep bool) *pb.StructuredQuery {
	return &pb.StructuredQuery{
		From:    []*pb.StructuredQuery_CollectionSelector{{CollectionId: id, AllDescendants: deep}},
		OrderBy: []*pb.StructuredQuery_Order{{Field: &pb.StructuredQuery_FieldReference{FieldPath: nameField}, Direction: pb.StructuredQuery_ASCENDING}},
	}
}

func (s *Source) structure(q query) (parent string, out *pb.StructuredQuery) {
	above := q.area[:(len(q.area)-1)&^1]
	own := q.area[len(above)]
	switch {
	case q.deep && q.area.IsDocument():
		above, out = q.area, orderedByName(q.id, true)
	case q.deep:
		out = orderedByName(q.id, true)
		out.Where = both(
			s.nameIs(pb.StructuredQuery_FieldFilter_GREATER_THAN_OR_EQUAL, slices.Concat(above, firedoc.Path{own, lowestID})),
			s.nameIs(pb.StructuredQuery_FieldFilter_LESS_THAN, slices.Concat(above, firedoc.Path{own + "\x00", lowestID})))
	case q.area.IsDocument():
		out = orderedByName(own, false)
		out.Where = s.nameIs(pb.StructuredQuery_FieldFilter_EQUAL, q.area)
	default:
		out = orderedByName(own, false)
	}
	if q.after != nil {
		out.StartAt = &pb.Cursor{Values: []*pb.Value{s.reference(q.after)}}
	}
	if q.through != nil {
		out.EndAt = &pb.Cursor{Values: []*pb.Value{s.reference(q.through)}}
	}
	if q.namesOnly {
		out.Select = &pb.StructuredQuery_Projection{Fields: []*pb.StructuredQuery_FieldReference{{FieldPath: nameField}}}
	}
	return s.name(above), out
}

func (s *Source) nameIs(op pb.StructuredQuery_FieldFilter_Operator, path firedoc.Path) *pb.StructuredQuery_Filter {
	return &pb.StructuredQuery_Filter{FilterType: &pb.StructuredQuery_Filter_FieldFilter{FieldFilter: &pb.StructuredQuery_FieldFilter{
		Field: &pb.StructuredQuery_FieldReference{FieldPath: nameField}, Op: op, Value: s.reference(path),
	}}}
}

func both(filters ...*pb.StructuredQuery_Filter) *pb.StructuredQuery_Filter {
	return &pb.StructuredQuery_Filter{FilterType: &pb.StructuredQuery_Filter_CompositeFilter{CompositeFilter: &pb.StructuredQuery_CompositeFilter{
		Op: pb.StructuredQuery_CompositeFilter_AND, Filters: filters,
	}}}
}

// drain visits the replies of a stream, which are only valid during the visit, and returns visit's error unchanged.
func drain[T any](ctx context.Context, s *Source, stream grpc.ClientStream, visit func(*T) error) error {
	for reply := new(T); ; {
		err := stream.RecvMsg(reply)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return s.classify(ctx, err)
		}
		if err := visit(reply); err != nil {
			return err
		}
	}
}

func (s *Source) queryRequest(q query, limit int64) *pb.RunQueryRequest {
	parent, structured := s.structure(q)
	structured.Limit = wrapperspb.Int32(int32(limit))
	request := &pb.RunQueryRequest{Parent: parent, QueryType: &pb.RunQueryRequest_StructuredQuery{StructuredQuery: structured}}
	if q.at != nil {
		request.ConsistencySelector = &pb.RunQueryRequest_ReadTime{ReadTime: q.at}
	}
	return request
}

// page visits up to size documents, or as many as the budget allows, and reports whether the query has no more.
func (s *Source) page(ctx context.Context, q query, size int64, visit func(stored) error) (last bool, err error) {
	err = s.spend(ctx, size, func(ctx context.Context, granted int64) (received int64, _ error) {
		stream, err := s.runQuery(ctx, s.queryRequest(q, granted))
		if err != nil {
			return 0, s.classify(ctx, err)
		}
		err = drain(ctx, s, stream, func(reply *googlerpc.Message) error {
			return s.visitStored(*reply, func(d stored) error {
				received++
				return visit(d)
			})
		})
		if err != nil && !s.unpaged.Load() {
			return min(granted, max(received, largestPage, int64(s.options.PageSize))), err // the server may have read further than we did
		}
		last = err == nil && received < granted
		return received, err
	})
	return last, err
}

// tally is the answer to a count.
type tally struct {
	n int64
	// cut says that counting stopped at a limit.
	cut bool
}

// everything is a number of reads that no count reaches.
const everything = math.MaxInt32

// count counts the documents of a query for up to reads billed reads, or as many as the budget allows.
func (s *Source) count(ctx context.Context, q query, reads int64) (out tally, err error) {
	parent, structured := s.structure(q)
	counter := &pb.StructuredAggregationQuery_Aggregation_Count{}
	request := &pb.RunAggregationQueryRequest{Parent: parent, QueryType: &pb.RunAggregationQueryRequest_StructuredAggregationQuery{
		StructuredAggregationQuery: &pb.StructuredAggregationQuery{
			QueryType: &pb.StructuredAggregationQuery_StructuredQuery{StructuredQuery: structured},
			Aggregations: []*pb.StructuredAggregationQuery_Aggregation{
				{Alias: "n", Operator: &pb.StructuredAggregationQuery_Aggregation_Count_{Count: counter}},
			},
		},
	}}
	if q.at != nil {
		request.ConsistencySelector = &pb.RunAggregationQueryRequest_ReadTime{ReadTime: q.at}
	}
	err = s.spend(ctx, reads, func(ctx context.Context, granted int64) (int64, error) {
		if granted < everything/countedPerRead {
			counter.UpTo = wrapperspb.Int64(granted * countedPerRead)
		}
		stream, err := s.client.RunAggregationQuery(ctx, request)
		if err != nil {
			return 0, s.classify(ctx, err)
		}
		err = drain(ctx, s, stream, func(reply *pb.RunAggregationQueryResponse) error {
			if n := reply.GetResult().GetAggregateFields()["n"]; n != nil {
				out = tally{n.GetIntegerValue(), n.GetIntegerValue() >= granted*countedPerRead}
			}
			return nil
		})
		return max(1, (out.n+countedPerRead-1)/countedPerRead), err
	})
	if err == nil && q.after == nil {
		s.locked(func() { put(&s.note.Job.Sizes, q.String(), out.n) })
	}
	return out, err
}

// get visits the replies for as many of the named documents as the budget allows, and returns how many that was.
func (s *Source) get(ctx context.Context, names []string, visit func(*googlerpc.Message) error) (n int64, err error) {
	request := &pb.BatchGetDocumentsRequest{Database: s.database.resource()}
	if at := s.readTime(); at != nil {
		request.ConsistencySelector = &pb.BatchGetDocumentsRequest_ReadTime{ReadTime: at}
	}
	err = s.spend(ctx, int64(len(names)), func(ctx context.Context, granted int64) (int64, error) {
		n, request.Documents = granted, names[:granted]
		stream, err := s.client.BatchGetDocuments(ctx, request, googlerpc.Undecoded)
		if err != nil {
			return 0, s.classify(ctx, err)
		}
		return granted, drain(ctx, s, stream, visit)
	})
	return n, err
}

// rootCollections lists the collections at the top of the database, in order.
func (s *Source) rootCollections(ctx context.Context) (ids []string, err error) {
	request := &pb.ListCollectionIdsRequest{Parent: s.root, PageSize: maxCollections}
	if at := s.readTime(); at != nil {
		request.ConsistencySelector = &pb.ListCollectionIdsRequest_ReadTime{ReadTime: at}
	}
	for more := true; more && err == nil; more = request.GetPageToken() != "" {
		err = s.spend(ctx, 1, func(ctx context.Context, _ int64) (int64, error) {
			reply, err := s.client.ListCollectionIds(ctx, request)
			if err != nil {
				return 0, s.classify(ctx, err)
			}
			ids, request.PageToken = append(ids, reply.GetCollectionIds()...), reply.GetNextPageToken()
			return 1, nil
		})
	}
	slices.Sort(ids)
	return ids, err
}

func (s *Source) partitionRequest(id string, n int64) *pb.PartitionQueryRequest {
	request := &pb.PartitionQueryRequest{
		Parent: s.root, PartitionCount: n, QueryType: &pb.PartitionQueryRequest_StructuredQuery{StructuredQuery: orderedByName(id, true)},
	}
	if at := s.readTime(); at != nil {
		request.ConsistencySelector = &pb.PartitionQueryRequest_ReadTime{ReadTime: at}
	}
	return request
}

// partition returns, in no order, up to n paths that divide all the collections called id into even parts.
// Google does not say how this is billed; each path counts as a read.
func (s *Source) partition(ctx context.Context, id string, n int64) (points []firedoc.Path, err error) {
	err = s.spend(ctx, n, func(ctx context.Context, granted int64) (int64, error) {
		request := s.partitionRequest(id, granted)
		for more := true; more; more = request.GetPageToken() != "" {
			reply, err := s.client.PartitionQuery(ctx, request)
			if err != nil {
				return int64(len(points)), s.classify(ctx, err)
			}
			for _, cursor := range reply.GetPartitions() {
				for _, value := range cursor.GetValues() {
					points = append(points, s.pathOf(value.GetReferenceValue()))
				}
			}
			request.PageToken = reply.GetNextPageToken()
		}
		return int64(len(points)), nil
	})
	return points, err
}
