package mongodb

import (
	"context"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// One query asks for no more keys than this, which keeps it far below the 16 MB of a command.
const (
	maxFindKeys  = 50_000
	maxFindBytes = 4 << 20
)

// Find implements source.Finder. Documents with one _id on several shards are all visited.
func (s *Source) Find(ctx context.Context, find source.Find, visit func(document.Document) error) error {
	concern, err := s.findConcern(ctx, find)
	var visitErr error
	for keys := find.Keys; len(keys) > 0 && err == nil && visitErr == nil; {
		n := queryLength(keys)
		err = s.findKeys(ctx, find.Selection, keys[:n], concern, func(d document.Document) bool {
			visitErr = visit(d)
			return visitErr == nil
		})
		keys = keys[n:]
	}
	switch {
	case err == nil:
		return visitErr
	case find.At != 0 && hasCode(err, snapshotLostCodes):
		return fmt.Errorf("read %q as it was: %w", find.Collection.Name, source.ErrHistoryLost)
	}
	return s.explainRead(ctx, find.Selection, err)
}

func (s *Source) findConcern(ctx context.Context, find source.Find) (bson.E, error) {
	if find.At != 0 {
		return snapshot(find.At), nil
	}
	after, err := s.orNow(ctx, find.After)
	return majority(after), err
}

func queryLength(keys []document.Key) int {
	n := 1
	for size := len(keys[0]); n < min(len(keys), maxFindKeys) && size+len(keys[n]) <= maxFindBytes; n++ {
		size += len(keys[n])
	}
	return n
}

// findKeys checks each document's key, since a collation, a null or an array makes the server match others too.
func (s *Source) findKeys(ctx context.Context, selection source.Selection, keys []document.Key, concern bson.E, visit func(document.Document) bool) error {
	asked := document.NewKeySet(keys)
	// One more than can come lets the first reply close the cursor.
	command := findCommand(selection.Collection.Name, both(selection.Query, keyFilter(asked.Keys)), concern, bson.E{Key: "batchSize", Value: len(keys) + 1})
	var key document.Key
	fields := selection.Collection.KeyFields()
	return s.each(ctx, command, func(d document.Document) bool {
		key, _ = document.AppendKey(key[:0], d, fields)
		_, wanted := asked.Index(key)
		return !wanted || visit(d)
	})
}

func keyFilter(keys []document.Key) bson.D {
	list, start := document.Begin(make([]byte, 0, len(keys)*(len(keys[0])+4)))
	var choices bson.A
	var index []byte
	count := int64(0)
	for _, key := range keys {
		id := idOf(document.Document(key))
		switch first := id.Document().Cursor(); {
		case id.Type == document.Absent, id.Type == document.Undefined: // no document has it, and no filter may name it
		case id.Type == document.Regex, first.Next() && len(first.Name) > 0 && first.Name[0] == '$':
			choices = append(choices, doc("_id", doc("$eq", rawValue(id)))) // $in would run it or refuse it
		default:
			index = strconv.AppendInt(index[:0], count, 10)
			list, count = document.AppendField(list, index, id), count+1
		}
	}
	in := doc("_id", doc("$in", bson.RawValue{Type: bson.TypeArray, Value: document.End(list, start)}))
	if choices == nil {
		return in
	}
	return doc("$or", append(choices, in))
}
