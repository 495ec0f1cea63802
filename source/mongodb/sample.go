package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

const (
	// sampleBytes ends a sample of large documents early.
	sampleBytes   = 16 << 20
	peekDocuments = 32
)

// extent is the size of a collection as the server estimates it. Zero is unknown.
type extent struct{ documents, bytes int64 }

// fitting returns about how many documents fit in a number of bytes, at least one.
func (e extent) fitting(bytes int64) int64 {
	return max(1, bytes/max(1, e.bytes/max(1, e.documents)))
}

// randomLimit is the largest $sample that the server takes by random seeks. From 5% of the documents on,
// or with no more than 100, it sorts the whole collection.
func (e extent) randomLimit() int64 {
	if e.documents <= 100 {
		return 0
	}
	return e.documents / 25
}

func (s *Source) measure(ctx context.Context, c source.Collection) (collection listing, size extent, err error) {
	if collection, err = s.recall(ctx, c); err != nil || !collection.stored {
		return collection, size, err
	}
	shards, err := s.all(ctx, aggregateCommand(c.Name, doc("$collStats", doc("storageStats", bson.D{})),
		doc("$project", bson.D{{Key: "n", Value: "$storageStats.count"}, {Key: "bytes", Value: "$storageStats.size"}})))
	if refused(err) { // a role may allow find without collStats
		var reply bson.Raw
		reply, err = s.run(ctx, s.db, doc("count", c.Name)).Raw()
		shards = []document.Document{document.Document(reply)}
	}
	for _, shard := range shards {
		documents, _ := shard.Field("n").WholeNumber()
		bytes, _ := shard.Field("bytes").WholeNumber()
		size = extent{size.documents + max(0, documents), size.bytes + max(0, bytes)}
	}
	return collection, size, err
}

// Sample implements source.Sampler. Sizes are in documents.
func (s *Source) Sample(ctx context.Context, selection source.Selection, limit int, visit func(document.Document)) (source.Sample, error) {
	size, err := s.sample(ctx, selection, int64(limit), visit)
	switch {
	case err != nil:
		return source.Sample{}, s.explainRead(ctx, selection, err)
	case selection.Query != nil:
		return source.Sample{}, nil
	}
	return source.Sample{Size: size.documents}, nil
}

func (s *Source) sample(ctx context.Context, selection source.Selection, limit int64, visit func(document.Document)) (extent, error) {
	if few, all, err := s.peek(ctx, selection, limit); all || err != nil {
		for _, d := range few {
			visit(d)
		}
		return extent{documents: int64(len(few))}, err
	}
	collection, size, err := s.measure(ctx, selection.Collection)
	if err != nil || limit < 1 {
		return size, err
	}
	limit = min(limit, size.fitting(sampleBytes))
	seen := 0
	take := func(d document.Document) bool {
		seen += len(d)
		visit(d)
		return seen < sampleBytes
	}
	if selection.Query == nil && limit <= size.randomLimit() {
		// The server gives up on a random sample that meets the same documents too often.
		if err := s.each(ctx, aggregateCommand(collection.name, doc("$sample", doc("size", limit))), take); !refused(err) {
			return size, err
		}
	}
	first := findCommand(collection.name, both(selection.Query), bson.E{Key: "limit", Value: limit})
	return size, s.each(ctx, first, take)
}

// peek reads the start of a stored collection, and reports whether that is all of it and within the limit.
// One command then does for the sample of a small collection.
func (s *Source) peek(ctx context.Context, selection source.Selection, limit int64) (few []document.Document, all bool, err error) {
	collection, err := s.recall(ctx, selection.Collection)
	if err != nil || !collection.stored || selection.Query != nil || limit < 1 {
		return nil, false, err
	}
	c, err := s.open(ctx, findCommand(collection.name, bson.D{}, bson.E{Key: "batchSize", Value: min(limit, peekDocuments)}))
	if err != nil {
		return nil, false, err
	}
	defer c.close(ctx)
	few, _, err = c.reply(ctx, nil, 0)
	return few, c.done(), err
}

// Latest visits up to limit documents from the end of a collection's natural order, or from the start of a view.
func (s *Source) Latest(ctx context.Context, c source.Collection, limit int, visit func(document.Document)) error {
	collection, err := s.describe(ctx, c)
	if err == nil && limit > 0 {
		command := findCommand(c.Name, bson.D{}, bson.E{Key: "limit", Value: limit})
		if collection.stored {
			command = append(command, bson.E{Key: "hint", Value: doc("$natural", -1)})
		}
		err = s.each(ctx, command, func(d document.Document) bool {
			visit(d)
			return true
		})
	}
	if err != nil {
		return s.explainRead(ctx, source.Selection{Collection: c}, err)
	}
	return nil
}
