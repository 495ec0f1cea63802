package mongodb

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"

	"github.com/decant/decant/document"
)

const (
	// firstReply is the number of documents to ask for while their size is unknown.
	firstReply = 64
	// maxReplyBytes is the most that the server puts in a reply.
	maxReplyBytes = 16 << 20
)

// cursor reads a server's cursor by whole replies. The driver reads each reply into memory of its own and never
// reuses it, so documents are handed on where they lie.
type cursor struct {
	outer   *mongo.Cursor
	replies *driver.BatchCursor
	started bool
	// documentSize is the mean size in the last reply.
	documentSize int
}

func (s *Source) open(ctx context.Context, command bson.D) (*cursor, error) {
	outer, err := s.db.RunCommandCursor(ctx, command, options.RunCmd().SetReadPreference(s.preference))
	if err != nil {
		return nil, err
	}
	// The stable Cursor allocates for each document and hides the resume token.
	return &cursor{outer: outer, replies: mongo.BatchCursorFromCursor(outer)}, nil //nolint:staticcheck // see above
}

func (c *cursor) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	_ = c.outer.Close(ctx) // the server drops an idle cursor by itself
}

func (c *cursor) done() bool { return c.started && c.replies.ID() == 0 }

// token returns the resume token that came with the last reply.
func (c *cursor) token() document.Document {
	return document.Document(c.replies.PostBatchResumeToken())
}

// reply appends the documents of the next reply, of at most count, and returns their size.
func (c *cursor) reply(ctx context.Context, dst []document.Document, count int) ([]document.Document, int, error) {
	c.replies.SetBatchSize(int32(count))
	c.replies.Next(ctx)
	if err := c.replies.Err(); err != nil {
		return nil, 0, err
	}
	c.started = true
	list := document.Document(c.replies.Batch().List)
	before, size := len(dst), 0
	item := list.Cursor()
	for item.Next() {
		if item.Value.Type != document.Object {
			return nil, 0, errors.New("a reply holds something other than documents")
		}
		if len(dst) == before {
			dst = slices.Grow(dst, min(count, len(list)/len(item.Value.Data)*2))
		}
		dst, size = append(dst, item.Value.Data), size+len(item.Value.Data)
	}
	if len(dst) > before {
		c.documentSize = size / (len(dst) - before)
	}
	return dst, size, nil
}

// page returns whole replies that together should come a little short of limit bytes, so that few need cutting.
func (c *cursor) page(ctx context.Context, limit int) (page []document.Document, err error) {
	limit = min(limit, maxReplyBytes)
	for filled := 0; filled <= limit/2 && !c.done(); {
		count := firstReply
		if c.documentSize > 0 {
			count = max(1, (limit-limit/16-filled)/c.documentSize)
		}
		var size int
		if page, size, err = c.reply(ctx, page, count); err != nil {
			return nil, err
		}
		filled += size
	}
	return page, nil
}

// each calls visit with the documents of a command's cursor for as long as it returns true.
func (s *Source) each(ctx context.Context, command bson.D, visit func(document.Document) bool) error {
	c, err := s.open(ctx, command)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	for !c.done() {
		reply, _, err := c.reply(ctx, nil, maxFindKeys)
		if err != nil {
			return err
		}
		for _, d := range reply {
			if !visit(d) {
				return nil
			}
		}
	}
	return nil
}

// all returns the documents of a command whose result is small.
func (s *Source) all(ctx context.Context, command bson.D) (found []document.Document, err error) {
	err = s.each(ctx, command, func(d document.Document) bool {
		found = append(found, d)
		return true
	})
	return found, err
}

func findCommand(collection string, filter bson.D, more ...bson.E) bson.D {
	return append(bson.D{{Key: "find", Value: collection}, {Key: "filter", Value: filter}}, more...)
}

func aggregateCommand(collection string, stages ...bson.D) bson.D {
	return bson.D{
		{Key: "aggregate", Value: collection}, {Key: "pipeline", Value: stages},
		{Key: "cursor", Value: doc("batchSize", maxFindKeys)}, {Key: "allowDiskUse", Value: true},
	}
}

// both returns a filter for what matches the user's query, which may be nil, and every other filter.
func both(query document.Document, filters ...bson.D) bson.D {
	var all bson.A
	if query != nil {
		all = append(all, bson.Raw(query))
	}
	for _, filter := range filters {
		all = append(all, filter)
	}
	if all == nil {
		return bson.D{}
	}
	return doc("$and", all)
}
