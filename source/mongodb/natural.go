package mongodb

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// naturalField marks the chunk that is a whole collection in the order of its records.
const naturalField = "natural"

// place is the cursor of a scan in natural order, which costs the server under half of one through the index.
type place struct {
	// Process is the server process. Another member numbers its records differently, and so may this one after a crash.
	Process bson.ObjectID `bson:"process"`
	// End is the last record when the scan began. A document that is deleted and inserted again lands past it,
	// so stopping there gives no key twice.
	End int64 `bson:"end"`
	// Token is the server's place after a reply, or nil at the beginning.
	Token bson.Raw `bson:"token,omitempty"`
	// Count documents past the token are stored too, if a batch ended inside a reply. Hash sums up their ids.
	Count int   `bson:"count"`
	Hash  int64 `bson:"hash"`
}

func (p *place) pass(documents []document.Document) {
	for _, d := range documents {
		p.Count, p.Hash = p.Count+1, int64(xxh3.HashSeed(idOf(d).Data, uint64(p.Hash)))
	}
}

func (p *place) moveTo(token document.Document) { p.Token, p.Count, p.Hash = bson.Raw(token), 0, 0 }

func (p *place) encode() []byte {
	data, _ := bson.Marshal(p) // fails only for types that place does not have
	return data
}

func recordID(d document.Document) (int64, bool) { return d.Field("$recordId").WholeNumber() }

// natural reads the whole collection in the order of its records.
func (sc *scanner) natural(ctx context.Context) error {
	stored, err := sc.startingPlace(ctx)
	if err != nil {
		return err
	}
	c, err := sc.openAt(ctx, stored, sc.command(both(sc.Query), bson.E{Key: "$_requestResumeToken", Value: true}))
	if err != nil {
		return err
	}
	defer c.close(ctx)

	at := stored
	at.moveTo(document.Document(stored.Token))
	for ended := false; !ended; {
		var page []document.Document
		if page, ended, err = sc.naturalPage(ctx, c, at); err != nil {
			return err
		}
		if page, err = skipStored(page, &at, &stored, ended); err != nil {
			return err
		}
		err = sc.deliver(ctx, page, func(batch []document.Document, last bool) []byte {
			if _, ok := recordID(c.token()); ok && last {
				at.moveTo(c.token())
			} else {
				at.pass(batch)
			}
			return at.encode()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (sc *scanner) startingPlace(ctx context.Context) (p place, err error) {
	if sc.Cursor != nil {
		if bson.Unmarshal(slices.Clone(sc.Cursor), &p) != nil {
			return p, source.ErrCursorLost
		}
		return p, nil
	}
	reply, err := sc.hello(ctx)
	if err != nil {
		return p, err
	}
	p.Process = reply.Topology.Process
	last, err := sc.all(ctx, sc.command(bson.D{}, append(idsAndRecords, bson.E{Key: "hint", Value: doc("$natural", -1)}, bson.E{Key: "limit", Value: 1})...))
	if len(last) > 0 {
		p.End, _ = recordID(last[0])
	}
	return p, err
}

var idsAndRecords = []bson.E{{Key: "projection", Value: doc("_id", 1)}, {Key: "showRecordId", Value: true}}

// openAt runs a find in natural order from the token of a place, on the process that the place belongs to.
func (sc *scanner) openAt(ctx context.Context, p place, command bson.D) (*cursor, error) {
	command = append(command, bson.E{Key: "hint", Value: doc("$natural", 1)})
	c, err := sc.resume(ctx, p.Token, command)
	if err != nil {
		return nil, err
	}
	reply, err := sc.hello(ctx)
	if err == nil && reply.Topology.Process != p.Process {
		err = fmt.Errorf("the server was restarted, or another took its place: %w", source.ErrCursorLost)
	}
	if err != nil {
		c.close(ctx)
		return nil, err
	}
	return c, nil
}

func (sc *scanner) resume(ctx context.Context, token bson.Raw, command bson.D) (*cursor, error) {
	if token == nil {
		return sc.open(ctx, command)
	}
	c, err := sc.open(ctx, append(command, bson.E{Key: "$_resumeAfter", Value: token}))
	if answer(err).Code == codeKeyNotFound { // the record was deleted, which only newer servers can step over
		c, err = sc.open(ctx, append(command, bson.E{Key: "$_startAt", Value: token}))
	}
	if refused(err) && answer(err).Code != codeUnauthorized {
		return nil, fmt.Errorf("the server no longer knows the place: %w", source.ErrCursorLost)
	}
	return c, err
}

// naturalPage returns the next page, less the records past the end, and whether it is the last.
func (sc *scanner) naturalPage(ctx context.Context, c *cursor, at place) (page []document.Document, last bool, err error) {
	if page, err = sc.page(ctx, c); err != nil {
		return nil, false, err
	}
	reached, known := recordID(c.token())
	if known && reached <= at.End || len(page) == 0 {
		return page, c.done() || reached == at.End, nil
	}
	early, err := sc.idsUpToEnd(ctx, at)
	return slices.DeleteFunc(page, func(d document.Document) bool { return !early[string(document.NewKey(idOf(d)))] }), true, err
}

// idsUpToEnd asks which documents lie between a place and its end. Asking with every reply would triple the cost.
func (sc *scanner) idsUpToEnd(ctx context.Context, at place) (map[string]bool, error) {
	c, err := sc.openAt(ctx, at, sc.command(both(sc.Query), append(idsAndRecords, bson.E{Key: "$_requestResumeToken", Value: true})...))
	if err != nil {
		return nil, err
	}
	defer c.close(ctx)
	ids := map[string]bool{}
	for !c.done() {
		page, err := c.page(ctx, sc.BatchBytes)
		if err != nil {
			return nil, err
		}
		for _, d := range page {
			if record, _ := recordID(d); record > at.End {
				return ids, nil
			}
			ids[string(document.NewKey(idOf(d)))] = true
		}
	}
	return ids, nil
}

// skipStored drops from a page the documents past the token that an earlier scan delivered, if they are still the same.
func skipStored(page []document.Document, at, stored *place, last bool) ([]document.Document, error) {
	if stored.Count == 0 {
		return page, nil
	}
	n := min(len(page), stored.Count-at.Count)
	at.pass(page[:n])
	switch {
	case at.Count < stored.Count && !last:
		return nil, nil
	case at.Count < stored.Count || at.Hash != stored.Hash:
		return nil, fmt.Errorf("documents were deleted where it stopped: %w", source.ErrCursorLost)
	}
	stored.Count = 0
	return page[n:], nil
}
