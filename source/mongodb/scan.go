package mongodb

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// scanner is one call of Scan.
type scanner struct {
	*Source
	source.Scan
	concern bson.E
	visit   func(source.Batch) error
	// visitErr tells the receiver's error from the server's.
	visitErr error
	// paged counts the pages that were read.
	paged int
}

func (sc *scanner) page(ctx context.Context, c *cursor) ([]document.Document, error) {
	sc.paged++
	return c.page(ctx, sc.Limit(sc.paged-1))
}

// Scan implements source.Source. It returns source.ErrCursorLost if the collection is no longer the one that the
// catalog listed.
func (s *Source) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	sc := scanner{Source: s, Scan: scan, visit: visit}
	if err := sc.read(ctx); err != nil && sc.visitErr == nil {
		return s.explainRead(ctx, scan.Selection, err)
	}
	return sc.visitErr
}

func (sc *scanner) read(ctx context.Context) error {
	collection, err := sc.recall(ctx, sc.Collection)
	if err != nil {
		return err
	}
	after, err := sc.orNow(ctx, sc.After)
	if err != nil {
		return err
	}
	// A member that lags must not serve the collection that this one replaced.
	sc.concern = majority(max(after, collection.listedAt))
	switch {
	case !collection.ordered:
		err = sc.unordered(ctx)
	case document.Document(sc.Chunk).Field(naturalField).Type != document.Absent:
		err = sc.natural(ctx)
	default:
		err = sc.byID(ctx)
	}
	if err != nil {
		return err
	}
	_, err = sc.describe(ctx, source.Collection{Name: collection.name, Version: collection.version})
	return err
}

// command returns a find on the selection.
func (sc *scanner) command(filter bson.D, more ...bson.E) bson.D {
	return append(findCommand(sc.Collection.Name, filter, more...), sc.concern, bson.E{Key: "batchSize", Value: firstReply})
}

// pages calls visit with each page of a command's cursor.
func (sc *scanner) pages(ctx context.Context, command bson.D, visit func(page []document.Document, last bool) error) error {
	c, err := sc.open(ctx, command)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	for !c.done() {
		page, err := sc.page(ctx, c)
		if err != nil {
			return err
		}
		if err := visit(page, c.done()); err != nil {
			return err
		}
	}
	return nil
}

// unordered reads a view or a time series, whose order is not fixed and gives no place to go on from.
func (sc *scanner) unordered(ctx context.Context) error {
	if sc.Cursor != nil {
		return fmt.Errorf("it has no order: %w", source.ErrCursorLost)
	}
	return sc.pages(ctx, sc.command(both(sc.Query)), func(page []document.Document, _ bool) error {
		return sc.deliver(ctx, page, func([]document.Document, bool) []byte { return nil })
	})
}

// deliver cuts a page into batches and visits them. CursorAfter is told whether a batch ends the page.
func (sc *scanner) deliver(ctx context.Context, page []document.Document, cursorAfter func([]document.Document, bool) []byte) error {
	for len(page) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := sc.batchLength(page)
		batch := source.Batch{Documents: page[:n:n], Cursor: cursorAfter(page[:n], n == len(page)), Progress: int64(n)}
		if page, sc.visitErr = page[n:], sc.visit(batch); sc.visitErr != nil {
			return sc.visitErr
		}
	}
	return nil
}

// batchLength never parts equal ids, which two shards can hold: a cursor could not tell them apart.
func (sc *scanner) batchLength(page []document.Document) int {
	n := 1
	for size := len(page[0]); n < len(page) && size < sc.BatchBytes; n++ {
		size += len(page[n])
	}
	for sc.server.sharded() && n < len(page) && sameID(idOf(page[n-1]), idOf(page[n])) {
		n++
	}
	return n
}

func idOf(d document.Document) document.Value { return d.Field(document.IDField) }

func sameID(a, b document.Value) bool {
	return a.Type != document.Absent && document.Canonical(a).Equal(document.Canonical(b))
}
