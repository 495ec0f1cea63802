package mongodb

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// splitSizes decide how a collection is read.
type splitSizes struct {
	// A range is worth its round trips from chunkDocuments or chunkBytes on.
	chunkDocuments, chunkBytes int64
	// Natural order gains nothing under naturalFrom bytes. Past naturalTo, starting again after an election costs too much.
	naturalFrom, naturalTo int64
}

var defaultSizes = splitSizes{chunkDocuments: 10_000, chunkBytes: 8 << 20, naturalFrom: 8 << 20, naturalTo: 4 << 30}

const (
	// chunksPerReader evens out the readers' shares.
	chunksPerReader = 4
	idsPerChunk     = 64
	// largestChunk leaves a share of a huge collection to readers that join later.
	largestChunk = 8 << 30
	// boundsBytes limits the documents that the server reads to pick bounds.
	boundsBytes = 256 << 20
	// nearRoundTrip is the longest wait for a reply that one reader does not feel.
	nearRoundTrip = 2 * time.Millisecond
)

// Split implements source.Splitter.
func (s *Source) Split(ctx context.Context, selection source.Selection, readers int) ([]source.Chunk, error) {
	chunks, err := s.split(ctx, selection, readers)
	if err != nil {
		return nil, s.explainRead(ctx, selection, err)
	}
	return chunks, nil
}

func (s *Source) split(ctx context.Context, selection source.Selection, readers int) ([]source.Chunk, error) {
	collection, size, err := s.measure(ctx, selection.Collection)
	if err != nil {
		return nil, err
	}
	if s.suitsNaturalOrder(ctx, collection, size, readers) {
		return []source.Chunk{source.Chunk(document.New(document.Field{Name: naturalField, Value: document.NewBool(true)}))}, nil
	}
	wanted := s.sizes.chunks(size, readers)
	samples := min(wanted*idsPerChunk, size.randomLimit(), size.fitting(boundsBytes))
	if wanted < 2 || samples < 1 || !collection.ordered {
		return []source.Chunk{nil}, nil
	}
	// Only the server knows the order and the equality of ids under the collection's collation.
	ids, err := s.all(ctx, aggregateCommand(collection.name,
		doc("$sample", doc("size", samples)), doc("$group", doc("_id", "$_id")), doc("$sort", doc("_id", 1))))
	if err != nil && !refused(err) {
		return nil, err
	}
	return ranges(ids, int(wanted)), nil
}

// chunks returns how many ranges to aim for.
func (s splitSizes) chunks(size extent, readers int) int64 {
	worthwhile := max(size.documents/s.chunkDocuments, size.bytes/s.chunkBytes)
	return max(min(int64(readers*chunksPerReader), worthwhile), size.bytes/largestChunk)
}

// ranges picks evenly spaced bounds among sorted, distinct ids.
func ranges(ids []document.Document, wanted int) []source.Chunk {
	ids = slices.DeleteFunc(ids, func(d document.Document) bool {
		return idOf(d).Type == document.MinKey || idOf(d).Type == document.MaxKey
	})
	wanted = min(wanted, len(ids))
	var chunks []source.Chunk
	var fields []document.Field
	for i := 1; i < wanted; i++ {
		bound := idOf(ids[i*len(ids)/wanted])
		chunks = append(chunks, source.Chunk(document.New(append(fields, document.Field{Name: maxField, Value: bound})...)))
		fields = []document.Field{{Name: minField, Value: bound}}
	}
	return append(chunks, source.Chunk(document.New(fields...)))
}

// suitsNaturalOrder reports whether one reader in natural order is safe, and as fast as the readers offered.
// It does the work of two that go through the index, unless it waits for the network.
func (s *Source) suitsNaturalOrder(ctx context.Context, collection listing, size extent, readers int) bool {
	oneMember := !s.server.sharded() && (s.preference.Mode() == readpref.PrimaryMode || len(s.server.Hosts) <= 1)
	if !collection.heap || !oneMember || size.bytes < s.sizes.naturalFrom || size.bytes > s.sizes.naturalTo {
		return false
	}
	return (readers == 1 || readers == 2 && s.near(ctx)) && s.givesRecordTokens(ctx, collection.name)
}

func (s *Source) near(ctx context.Context) bool {
	for range 5 { // a busy machine delays some
		start := time.Now()
		if _, err := s.hello(ctx); err == nil && time.Since(start) < nearRoundTrip {
			return true
		}
	}
	return false
}

// givesRecordTokens tries the feature, which the manual does not promise and other makers' servers lack.
func (s *Source) givesRecordTokens(ctx context.Context, collection string) bool {
	c, err := s.open(ctx, findCommand(collection, bson.D{}, bson.E{Key: "hint", Value: doc("$natural", 1)},
		bson.E{Key: "$_requestResumeToken", Value: true}, bson.E{Key: "batchSize", Value: 1}))
	if err != nil {
		return false
	}
	defer c.close(ctx)
	_, ok := recordID(c.token())
	return ok && !s.server.Topology.Process.IsZero()
}
