package dump

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/textfile"
)

// archive is the output of mongodump --archive, in which the collections take turns.
type archive struct {
	path, version string
	// content is the file itself, or an unpacked copy: gzip cannot seek, and every collection would unpack it anew.
	content   *os.File
	temporary bool
	contents  map[namespace]*member
}

func (s *Source) listArchive(ctx context.Context, version string) (map[string]collection, error) {
	if s.archive == nil || s.archive.version != version {
		_ = s.archive.close() // its readers fail, as they would on finding the file changed
		s.archive = &archive{path: s.path, version: version}
		if err := s.archive.load(ctx); err != nil {
			_ = s.archive.close()
			s.archive = nil
			return nil, err
		}
	}
	database, err := s.archive.choose(s.database)
	if err != nil {
		return nil, err
	}
	return s.archive.collections(database), nil
}

func (a *archive) load(ctx context.Context) error {
	f, err := textfile.OpenBinary(a.path)
	if err != nil {
		return unavailable(err)
	}
	defer f.Close()
	if f.Seekable() {
		if a.content, err = os.Open(a.path); err != nil {
			return unavailable(err)
		}
		return a.index(ctx, f)
	}
	if a.content, err = os.CreateTemp("", "decant-archive-"); err != nil {
		return a.noRoom(err)
	}
	// Without a name, the copy goes even if the process is killed. Windows refuses, and close tries again.
	a.temporary = os.Remove(a.content.Name()) != nil
	copied := bufio.NewWriterSize(a.content, blockSize)
	err = a.index(ctx, io.TeeReader(f, copied))
	if err := copied.Flush(); err != nil {
		return a.noRoom(err)
	}
	return err
}

func (a *archive) noRoom(err error) error {
	return fault.Unavailable("unpack %q: %w; set TMPDIR to a folder with room for it, or gunzip it first", a.path, err)
}

func (a *archive) index(ctx context.Context, content io.Reader) (err error) {
	if a.contents, err = indexArchive(ctx, content); err != nil && ctx.Err() == nil {
		return damaged(a.path, err)
	}
	return err
}

func (a *archive) close() error {
	if a == nil || a.content == nil {
		return nil
	}
	err := a.content.Close()
	if a.temporary {
		err = errors.Join(err, os.Remove(a.content.Name()))
	}
	return err
}

func (a *archive) choose(wanted string) (string, error) {
	held := map[string]bool{}
	for name := range a.contents {
		held[name.database] = true
	}
	delete(held, "") // the oplog
	names := userDatabases(slices.Sorted(maps.Keys(held)))
	switch {
	case held[wanted]:
		return wanted, nil
	case len(names) == 0:
		return "", fault.Unavailable("%q holds no collection; check the name of the database that was dumped", a.path)
	case len(names) == 1 && wanted == "":
		return names[0], nil
	}
	return "", fault.Usage("%q holds the databases %q; name one of them, as in %q", a.path, names, fmt.Sprint(a.path, "#", names[0]))
}

func (a *archive) collections(database string) map[string]collection {
	collections := map[string]collection{}
	for name, m := range a.contents {
		c := collection{path: a.path, version: a.version, open: func(at place) (reader, error) { return m.open(a.content, at), nil }}
		short, series := strings.CutPrefix(name.collection, bucketsPrefix)
		if series {
			c = c.asSeries(m.metadata)
		}
		if name.database == database && !serversOwn(short) {
			collections[short] = c
		}
	}
	return collections
}

// member is a collection in an archive.
type member struct {
	// spans are its runs of documents.
	spans []span
	sum   uint64
	ended bool
	// metadata is kept for a time series.
	metadata document.Document
}

type span struct{ offset, size int64 }

// open reads the spans as if they followed one another.
func (m *member) open(content io.ReaderAt, at place) reader {
	var parts []io.Reader
	var total int64
	for _, s := range m.spans {
		if skip := max(0, at.Offset-total); skip < s.size {
			parts = append(parts, io.NewSectionReader(content, s.offset+skip, s.size-skip))
		}
		total += s.size
	}
	joined := bufio.NewReaderSize(io.MultiReader(parts...), keptSize)
	return &bsonReader{content: joined, offset: at.Offset, total: total, locate: m.locate}
}

func (m *member) locate(offset int64) int64 {
	for _, s := range m.spans {
		if offset < s.size {
			return s.offset + offset
		}
		offset -= s.size
	}
	return offset
}
