package dump

import (
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"

	"github.com/decant/decant/document"
)

// An archive is the magic number and then blocks, each a header, any number of documents, and a terminator.
// The first block describes the collections. The header of each other one names a collection; its last block
// is empty, and has the checksum of its documents in the header.
const (
	archiveMagic = "\x6d\xe2\x99\x81"
	terminator   = -1
)

var errCutArchive = errors.New("the archive ends before its last collection does")

type namespace struct{ database, collection string }

func namespaceOf(d document.Document) namespace {
	return namespace{text(d, "db"), text(d, "collection")}
}

func text(d document.Document, field string) string {
	if v := d.Field(field); v.Type == document.String {
		return string(v.Text())
	}
	return ""
}

// indexer finds where each collection lies in an archive.
type indexer struct {
	content io.Reader
	offset  int64
	buffer  []byte
	members map[namespace]*member
	// views have an empty block like any collection, though nothing of theirs is saved.
	views []namespace
}

// indexArchive reads a whole archive, and checks that it is complete.
func indexArchive(ctx context.Context, content io.Reader) (map[namespace]*member, error) {
	x := indexer{content: content, members: map[namespace]*member{}}
	err := x.prelude(ctx)
	for err == nil {
		err = x.block(ctx)
	}
	if err != io.EOF { //nolint:errorlint // only this one is a clean end
		return nil, flaw{x.offset, err}
	}
	for _, view := range x.views {
		delete(x.members, view)
	}
	for _, m := range x.members {
		if !m.ended {
			return nil, flaw{x.offset, errCutArchive}
		}
	}
	return x.members, nil
}

// frame returns the next document, which is valid until the next call, or nil for a terminator.
func (x *indexer) frame() (document.Document, error) {
	d, size, err := readFrame(x.content, x.buffer[:0])
	switch {
	case size == terminator:
		x.offset += lengthSize
		return nil, nil
	case err != nil:
		return nil, err
	case size > document.MaxSize: // no server would have given it
		return nil, errNoDocument
	}
	x.offset, x.buffer = x.offset+size, d
	return d, nil
}

// body visits the documents up to a terminator.
func (x *indexer) body(ctx context.Context, visit func(document.Document)) error {
	for ctx.Err() == nil {
		d, err := x.frame()
		if errors.Is(err, io.EOF) {
			return errCutArchive
		}
		if d == nil {
			return err
		}
		visit(d)
	}
	return ctx.Err()
}

func (x *indexer) prelude(ctx context.Context) (err error) {
	if x.offset, err = io.CopyN(io.Discard, x.content, int64(len(archiveMagic))); err != nil {
		return cutOr(err)
	}
	return x.body(ctx, func(d document.Document) {
		name := namespaceOf(d)
		switch kind := text(d, "type"); {
		case name.collection == "": // the archive's own header
		case kind == "view":
			x.views = append(x.views, name)
		case kind == "timeseries":
			x.members[namespace{name.database, bucketsPrefix + name.collection}] = &member{metadata: parseMetadata([]byte(text(d, "metadata")))}
		default:
			x.members[name] = new(member)
		}
	})
}

func (x *indexer) block(ctx context.Context) error {
	header, err := x.frame()
	if err != nil {
		return err
	}
	name := namespaceOf(header)
	if name.collection == "" {
		return errors.New("a block names no collection")
	}
	if x.members[name] == nil {
		x.members[name] = new(member)
	}
	m, start := x.members[name], x.offset
	m.ended = header.Field("EOF").Equal(document.NewBool(true))
	if sum, _ := header.Field("CRC").WholeNumber(); m.ended && uint64(sum) != m.sum {
		return fmt.Errorf("the checksum of %q is wrong", name.collection)
	}
	table := crc64.MakeTable(crc64.ECMA)
	err = x.body(ctx, func(d document.Document) { m.sum = crc64.Update(m.sum, table, d) })
	m.spans = append(m.spans, span{start, x.offset - lengthSize - start})
	return err
}
