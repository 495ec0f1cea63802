// Package dump reads files of documents: what mongodump writes (a folder, a .bson file or an archive), and Extended JSON
// as lines or as an array (a file, or a folder of them). Any of the files may be gzipped.
package dump

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

// sampleBytes ends a sample of large documents early.
const sampleBytes = 16 << 20

// Source is a file or a folder of files.
type Source struct {
	path string
	// database chooses among those of an archive, or is empty.
	database string

	mutex sync.Mutex
	// collections is the latest listing, by name.
	collections map[string]collection
	// archive is kept between listings, since making it reads the whole file.
	archive *archive
}

var _ interface {
	source.Source
	source.Sampler
} = (*Source)(nil)

// collection is where the documents of one name lie.
type collection struct {
	path, version string
	// open returns a reader placed after a batch, or at the start.
	open func(at place) (reader, error)
}

// Open checks that a file or folder exists. PATH#DATABASE chooses one of the databases in an archive.
func Open(path string) (*Source, error) {
	s := &Source{path: path}
	info, err := os.Stat(path)
	if i := strings.LastIndexByte(path, '#'); err != nil && i > 0 {
		if before, beforeErr := os.Stat(path[:i]); beforeErr == nil && !before.IsDir() {
			s.path, s.database, info, err = path[:i], path[i+1:], before, nil
		}
	}
	if err != nil {
		return nil, unavailable(err)
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fault.Usage("%q is a pipe or a device, which cannot be read twice; save its content to a file first", path)
	}
	return s, nil
}

func unavailable(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.Unavailable("open %q: %w; check the path and its permissions", e.Path, e.Err)
	}
	return fault.Mark(err, fault.ErrUnavailable)
}

// Close frees the unpacked copy of a gzipped archive.
func (s *Source) Close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.archive.close()
	s.archive, s.collections = nil, nil
	return err
}

// Catalog implements source.Source. Files have no identity of their own, so the names of the collections stand for it.
func (s *Source) Catalog(ctx context.Context) (catalog source.Catalog, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.collections, err = s.list(ctx); err != nil {
		return catalog, err
	}
	names := slices.Sorted(maps.Keys(s.collections))
	catalog.Identity = source.Identity{Kind: "files", Marks: names}
	for _, name := range names {
		catalog.Collections = append(catalog.Collections, source.Collection{Name: name, Version: s.collections[name].version, File: true})
	}
	return catalog, nil
}

func (s *Source) find(ctx context.Context, selection source.Selection) (c collection, err error) {
	wanted := selection.Collection
	if selection.Query != nil {
		return c, fault.Usage("the query of %q needs a MongoDB server to run it; use where to filter a file", wanted.Name)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.collections == nil {
		if s.collections, err = s.list(ctx); err != nil {
			return c, err
		}
	}
	c, ok := s.collections[wanted.Name]
	if !ok || wanted.Version != "" && wanted.Version != c.version {
		return c, fmt.Errorf("the file of %q was removed or has changed: %w", wanted.Name, source.ErrCursorLost)
	}
	return c, c.unchanged()
}

func version(info fs.FileInfo) string {
	return fmt.Sprintf("%d@%d", info.Size(), info.ModTime().UnixNano())
}

// unchanged guards against a file that is still being written, whose end would pass for the collection's.
func (c collection) unchanged() error {
	if info, err := os.Stat(c.path); err != nil || version(info) != c.version {
		return fmt.Errorf("%q changed while it was being read: %w", c.path, source.ErrCursorLost)
	}
	return nil
}

// Scan implements source.Source. Progress is in bytes.
func (s *Source) Scan(ctx context.Context, scan source.Scan, visit func(source.Batch) error) error {
	b, err := s.batches(ctx, scan.Selection, scan.Cursor)
	if err != nil {
		return err
	}
	defer b.close()
	for n := 0; !b.ended; n++ {
		batch, err := b.next(ctx, scan.Limit(n), maxBatchDocuments)
		if err != nil {
			return err
		}
		if len(batch.Documents)+len(batch.Rejects) > 0 {
			if err := visit(batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// Sample implements source.Sampler with the first documents.
func (s *Source) Sample(ctx context.Context, selection source.Selection, limit int, visit func(document.Document)) (source.Sample, error) {
	b, err := s.batches(ctx, selection, nil)
	if err != nil {
		return source.Sample{}, err
	}
	defer b.close()
	batch, err := b.next(ctx, sampleBytes, limit)
	for _, d := range batch.Documents {
		visit(d)
	}
	return source.Sample{Size: b.reader.size()}, err
}
