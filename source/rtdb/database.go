// Package rtdb reads Firebase Realtime Database: a live one over REST, or an export of one.
//
// The children of a node are the documents of a collection. At the root, each top-level node is a collection.
package rtdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

// Database is a live database as a source.
type Database struct {
	client *Client
	path   Path
	// seen tells a node that has become empty from a mistyped path.
	seen atomic.Bool
}

var (
	_ source.Source   = (*Database)(nil)
	_ source.Splitter = (*Database)(nil)
	_ source.Finder   = (*Database)(nil)
)

// Open connects to rtdb://NAME-OR-HOST[/PATH] or a database's https URL, and checks that the node has data.
func Open(ctx context.Context, address string, options Options) (*Database, error) {
	parsed, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	client, err := NewClient(parsed, options)
	if err != nil {
		return nil, err
	}
	client.priorities = true
	d := &Database{client: client, path: parsed.Path}
	_, err = d.Catalog(ctx)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		err = fault.Unavailable("%s", err.Error())
	}
	if err != nil && !errors.Is(err, fault.ErrTransient) { // a server that is only busy is left to the engine's retries
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the connections.
func (d *Database) Close() error { return d.client.Close() }

// Catalog implements source.Source.
func (d *Database) Catalog(ctx context.Context) (source.Catalog, error) {
	names, err := d.names(ctx)
	if err != nil {
		return source.Catalog{}, err
	}
	if len(names) == 0 && !d.seen.Load() {
		siblings, _, _ := d.client.peek(ctx, d.path.parent(), maxCollections) // only a hint
		return source.Catalog{}, errNothingAt(d.path, siblings.keys())
	}
	d.seen.Store(true)
	slices.Sort(names)
	var collections []source.Collection
	for _, name := range names {
		collections = append(collections, source.Collection{Name: name, Unique: true})
	}
	return source.Catalog{Identity: d.path.identity(d.client.address.Name(), collections), Collections: collections}, nil
}

func (d *Database) names(ctx context.Context) ([]string, error) {
	if len(d.path) > 0 {
		n, many, err := d.client.peek(ctx, d.path, 1)
		if err != nil || !many && !n.exists() {
			return nil, err
		}
		return []string{d.path.name()}, nil
	}
	n, many, err := d.client.peek(ctx, nil, maxCollections+1)
	switch {
	case many:
		return nil, errManyCollections("rtdb://" + d.client.address.Host + "/" + wholeRoot)
	case n.scalar:
		return nil, errScalarRoot
	}
	return n.keys(), err
}

var errScalarRoot = fault.Usage("the root is a single value; give %q as the path to read it as a row", wholeRoot)

func (d *Database) pathOf(selection source.Selection) Path {
	if len(d.path) > 0 {
		return d.path
	}
	return Path{selection.Collection.Name}
}

// Scan implements source.Source. A cursor is the last key read.
func (d *Database) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	if scan.Query != nil {
		return errQuery
	}
	keys := parseRange(scan.Chunk)
	if scan.Cursor != nil {
		keys.after = string(scan.Cursor)
	}
	var last string
	b := newBatcher(ctx, scan.BatchBytes, func(batch source.Batch) error {
		batch.Cursor, batch.Progress = []byte(last), int64(len(batch.Documents))
		return visit(batch)
	})
	err := d.client.collection(ctx, d.pathOf(scan.Selection), keys, func(page []Child) error {
		for _, child := range page {
			last = child.Key
			if err := b.addChild(child); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil || errors.Is(err, fault.ErrTransient) && !b.failed {
		// What was read before a failure is delivered, so that the retry gets further.
		err = cmp.Or(b.flush(), err)
	}
	return err
}

func (b *batcher) addChild(child Child) error {
	if child.Err != nil {
		b.reject([]byte(child.Key), child.Err)
		return nil
	}
	raw, kind, err := b.reader.Parse(b.raw[:0], child.JSON)
	if err := b.addValue([]byte(child.Key), document.Value{Type: kind, Data: raw}, err); err != nil {
		return err
	}
	return b.flushIfFull()
}

// Find implements source.Finder.
func (d *Database) Find(ctx context.Context, find source.Find, visit func(document.Document) error) error {
	if find.Query != nil {
		return errQuery
	}
	b := newBatcher(ctx, 1, func(batch source.Batch) error {
		if len(batch.Rejects) > 0 {
			return fmt.Errorf("read %s: %s", batch.Rejects[0].Key, batch.Rejects[0].Cause)
		}
		return visit(batch.Documents[0])
	})
	deliver := func(child Child) error { return cmp.Or(b.addChild(child), b.flush()) }
	path, keys := d.pathOf(find.Selection), childKeys(find.Keys)
	if slices.Contains(keys, path.name()) {
		child, err := d.client.scalar(ctx, path)
		if err != nil {
			return err
		}
		if child != nil && child.Err == nil {
			return deliver(*child)
		}
	}
	for few := range slices.Chunk(keys, fetchers) {
		if err := d.client.fetchEach(ctx, path, few, deliver); err != nil {
			return err
		}
	}
	return nil
}

// childKeys leaves out the keys that no child can have, which would lead elsewhere as a path.
func childKeys(keys []document.Key) []string {
	var valid []string
	for _, key := range keys {
		if id := document.Document(key).Field(document.IDField); id.Type == document.String && validKey(string(id.Text())) {
			valid = append(valid, string(id.Text()))
		}
	}
	return valid
}
