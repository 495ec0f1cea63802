package firestore

import (
	"context"
	"math"
	"slices"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

// Google's emulator sorts a whole collection for each page and each count, cuts no stream, and bills nothing.
// So a collection is asked for in one request, and is not counted for splitting. Where no budget forbids it, the search
// reads all the names in one request too, and the documents are sorted meanwhile.

// wholePage is the size of a page that holds any collection.
const wholePage = math.MaxInt32

// isGooglesEmulator tells it from a proxy or fake at an emulator's address, by its lack of PartitionQuery.
func (s *Source) isGooglesEmulator(ctx context.Context, id string) bool {
	if s.database.Emulator != "" && !s.unpaged.Load() {
		_, err := s.client.PartitionQuery(ctx, s.partitionRequest(id, 1))
		s.unpaged.Store(unsupported(err))
	}
	return s.unpaged.Load()
}

// mayReadAhead reports whether reads in the area are free, and a scan is sure to follow.
func (s *Source) mayReadAhead(ctx context.Context, area firedoc.Path) bool {
	return s.options.ReadAhead && s.options.PageSize == 0 && !area.IsDocument() && s.isGooglesEmulator(ctx, area[len(area)-1])
}

// earlyQuery was sent before the scan that will read it.
type earlyQuery struct {
	request *pb.RunQueryRequest
	stream  grpc.ClientStream
	cancel  context.CancelFunc
}

// readAhead sends the request with which the scan of a collection will begin. Until then, flow control holds the reply.
func (s *Source) readAhead(ctx context.Context, area firedoc.Path) {
	if !firedoc.Selects(s.options.Only, area.Collection()) {
		return
	}
	early := earlyQuery{request: s.queryRequest(query{area: area, at: s.readTime()}, wholePage)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.round.resumed || len(s.round.early) == parallelSearches {
		return
	}
	ctx, early.cancel = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if early.stream, err = s.client.RunQuery(ctx, early.request, googlerpc.Undecoded); err != nil {
		early.cancel() // the scan will ask again, and report the failure
		return
	}
	s.round.early = append(s.round.early, early)
}

// runQuery sends a request, unless that was done ahead. Either stream ends with the context.
func (s *Source) runQuery(ctx context.Context, request *pb.RunQueryRequest) (stream grpc.ClientStream, err error) {
	s.locked(func() {
		if i := slices.IndexFunc(s.round.early, func(e earlyQuery) bool { return proto.Equal(e.request, request) }); i >= 0 {
			context.AfterFunc(ctx, s.round.early[i].cancel)
			stream = s.round.early[i].stream
			s.round.early = slices.Delete(s.round.early, i, i+1)
		}
	})
	if stream != nil {
		return stream, nil
	}
	return s.client.RunQuery(ctx, request, googlerpc.Undecoded)
}
