package mongodb

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
)

// A chunk is a document. A range has the ids min, which it holds, and max, which it does not; either may be absent.
// The cursor of a range is a document with the last id.
const (
	minField = "min"
	maxField = "max"
)

var maxKey = document.Value{Type: document.MaxKey}

// byID reads a range through the index of _id. It uses index bounds, since $gte and $lt skip ids of other types.
func (sc *scanner) byID(ctx context.Context) error {
	chunk, last := document.Document(sc.Chunk), idOf(sc.Cursor)
	low, high := chunk.Field(minField), chunk.Field(maxField)
	if last.Type != document.Absent {
		low = last
	}
	switch {
	case low.Type == document.MaxKey:
		return nil
	case low.Type == document.Absent || high.Type != document.Absent:
		return sc.inOrder(ctx, sc.command(both(sc.Query), sc.bounds(low, high)...), last)
	}
	// Given a lower bound alone, the server stops short of the id MaxKey.
	if err := sc.inOrder(ctx, sc.command(both(sc.Query), sc.bounds(low, maxKey)...), last); err != nil {
		return err
	}
	return sc.inOrder(ctx, sc.command(both(sc.Query, doc("_id", doc("$eq", bson.MaxKey{})))), last)
}

func (sc *scanner) bounds(low, high document.Value) []bson.E {
	fields := doc("hint", doc("_id", 1))
	if low.Type != document.Absent {
		fields = append(fields, bson.E{Key: "min", Value: doc("_id", rawValue(low))})
	}
	if high.Type != document.Absent {
		fields = append(fields, bson.E{Key: "max", Value: doc("_id", rawValue(high))})
	}
	if sc.server.sharded() { // mongos merges the shards' replies only when asked to sort
		fields = append(fields, bson.E{Key: "sort", Value: doc("_id", 1)})
	}
	return fields
}

// inOrder delivers what a command gives in the order of _id, but for the documents at its start whose id is stored.
func (sc *scanner) inOrder(ctx context.Context, command bson.D, stored document.Value) error {
	var held []document.Document
	return sc.pages(ctx, command, func(page []document.Document, last bool) error {
		for len(page) > 0 && sameID(stored, idOf(page[0])) {
			page = page[1:]
		}
		if sc.server.sharded() {
			if page, held = slices.Concat(held, page), nil; !last {
				page, held = cutLastID(page)
			}
		}
		return sc.deliver(ctx, page, func(batch []document.Document, _ bool) []byte {
			return document.New(document.Field{Name: document.IDField, Value: idOf(batch[len(batch)-1])})
		})
	})
}

// cutLastID splits off the documents with the last id, of which the next reply may hold more.
func cutLastID(page []document.Document) (before, rest []document.Document) {
	n := len(page)
	for n > 0 && sameID(idOf(page[n-1]), idOf(page[len(page)-1])) {
		n--
	}
	return page[:n], page[n:]
}
