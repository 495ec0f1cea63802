package rtdb

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

const (
	// valueField holds a child that is a scalar or an array.
	valueField = "value"
	// ownIDField is the new name of a child's own _id. No key can hold a #, so it is free.
	ownIDField = "_id#own"
	// Documents are cut from blocks, which grow between these sizes.
	minBlockBytes = 4 << 10
	maxBlockBytes = 256 << 10
)

var errQuery = fault.Usage("only MongoDB runs a query; filter a Realtime Database with where")

// batcher turns children into documents, and those into batches.
type batcher struct {
	reader document.JSONReader
	limit  int
	visit  func(source.Batch) error
	// failed says that visit has returned an error.
	failed bool

	batch       source.Batch
	size        int
	block       []byte
	raw, normal []byte
	normalizer  normalizer
}

func newBatcher(ctx context.Context, limit int, visit func(source.Batch) error) *batcher {
	return &batcher{
		reader: document.JSONReader{JSONScanner: document.JSONScanner{Strings: document.ByteStrings}, Plain: true},
		limit:  limit,
		visit: func(batch source.Batch) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(batch)
		},
	}
}

// addValue takes what the reader made of a child.
func (b *batcher) addValue(key []byte, value document.Value, err error) error {
	if err != nil {
		if errors.Is(err, document.ErrTooLarge) || errors.Is(err, document.ErrTooDeep) {
			b.reject(key, err)
			return nil
		}
		return err
	}
	b.raw = value.Data
	if !isNormal(value) {
		b.normal, value.Type = b.normalizer.append(b.normal[:0], value)
		value.Data = b.normal
	}
	b.store(key, value)
	return nil
}

func (b *batcher) store(key []byte, value document.Value) {
	const overhead = 32
	size := len(key) + len(value.Data) + overhead
	if size > document.MaxSize {
		b.reject(key, document.ErrTooLarge)
		return
	}
	if size > cap(b.block) {
		b.block = make([]byte, 0, max(size, min(max(b.size, minBlockBytes), maxBlockBytes)))
	}
	d := appendDocument(b.block, key, value)
	// An array lies one level deeper in its document than it did alone.
	if value.Type == document.Array && errors.Is(document.Document(d).ValidateStructure(), document.ErrTooDeep) {
		b.reject(key, document.ErrTooDeep)
		return
	}
	b.block = d[len(d):]
	b.batch.Documents, b.size = append(b.batch.Documents, d[:len(d):len(d)]), b.size+len(d)
}

func appendDocument(dst, key []byte, value document.Value) []byte {
	dst, start := document.Begin(dst)
	dst = document.AppendHeader(dst, document.String, document.IDField)
	dst = append(append(binary.LittleEndian.AppendUint32(dst, uint32(len(key)+1)), key...), 0)
	if value.Type != document.Object {
		return document.End(document.AppendField(dst, valueField, value), start)
	}
	// The members are in order, so those after _id need no new name and are copied as one.
	rest := value.Data[4 : len(value.Data)-1]
	c := value.Document().Cursor()
	for c.Next() && string(c.Name) <= document.IDField {
		switch string(c.Name) {
		case document.IDField:
			dst = document.AppendField(dst, ownIDField, c.Value)
		case valueKey:
			dst = document.AppendField(dst, valueField, c.Value)
		default:
			dst = document.AppendField(dst, c.Name, c.Value)
		}
		rest = rest[len(c.Name)+len(c.Value.Data)+2:]
	}
	return document.End(append(dst, rest...), start)
}

func (b *batcher) reject(key []byte, cause error) {
	if errors.Is(cause, document.ErrTooLarge) {
		cause = errTooLarge
	}
	r := source.Reject{Key: document.NewKey(document.NewString(key)), Cause: cause.Error()}
	b.batch.Rejects, b.size = append(b.batch.Rejects, r), b.size+len(r.Key)+len(r.Cause)
}

func (b *batcher) flushIfFull() error {
	if b.size < b.limit {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	batch := b.batch
	if len(batch.Documents)+len(batch.Rejects) == 0 {
		return nil
	}
	b.batch, b.size = source.Batch{Documents: make([]document.Document, 0, len(batch.Documents))}, 0
	err := b.visit(batch)
	b.failed = err != nil
	return err
}
