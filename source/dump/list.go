package dump

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/textfile"
)

// fileName splits a name into its stem, its format, and .gz.
var fileName = regexp.MustCompile(`(?is)^(.+?)(?:\.(bson|metadata\.json|json|jsonl|ndjson))?(\.gz)?$`)

type format int

const (
	otherFormat format = iota
	bsonFormat
	jsonFormat
	metadataFormat
	archiveFormat
)

// file is an entry of a folder.
type file struct {
	path, stem string
	format     format
	info       fs.FileInfo
}

func newFile(path string, info fs.FileInfo) file {
	parts := fileName.FindStringSubmatch(filepath.Base(path))
	f := file{path: path, stem: parts[1], info: info}
	switch strings.ToLower(parts[2]) {
	case "":
	case "bson":
		f.format = bsonFormat
	case "metadata.json":
		f.format = metadataFormat
	default:
		f.format = jsonFormat
	}
	return f
}

// list looks at the path afresh. The caller holds the mutex.
func (s *Source) list(ctx context.Context) (map[string]collection, error) {
	info, err := os.Stat(s.path)
	if err != nil {
		return nil, unavailable(err)
	}
	if info.IsDir() {
		return listFolder(s.path, true)
	}
	f := newFile(s.path, info)
	if err := f.recognize(); err != nil {
		return nil, unavailable(err)
	}
	switch {
	case f.format == archiveFormat:
		return s.listArchive(ctx, version(info))
	case s.database != "":
		return nil, fault.Usage("%q is no mongodump archive; leave out #%s", s.path, s.database)
	}
	name, c := f.collection()
	return map[string]collection{name: c}, nil
}

// recognize finds the format of a file that the user named, which may have any name.
func (f *file) recognize() error {
	content, err := textfile.OpenBinary(f.path)
	if err != nil {
		return err
	}
	defer content.Close()
	switch head := content.Peek(lengthSize); {
	case bytes.Equal(head, []byte(archiveMagic)):
		f.format = archiveFormat
	case f.format == otherFormat:
		if stem := strings.TrimSuffix(f.stem, filepath.Ext(f.stem)); stem != "" {
			f.stem = stem
		}
		// The last byte of a document's length is no character of JSON.
		if f.format = jsonFormat; len(head) == lengthSize && head[lengthSize-1] < '\t' && head[1] < 0xFE {
			f.format = bsonFormat
		}
	}
	return nil
}

func (f file) collection() (name string, c collection) {
	name, open := f.stem, openJSON
	if f.format == bsonFormat {
		name, open = f.dumpedName(), openBSON
	}
	c = collection{path: f.path, version: version(f.info), open: func(at place) (reader, error) { return open(f.path, at) }}
	if series, ok := strings.CutPrefix(name, bucketsPrefix); ok && f.format == bsonFormat {
		return series, c.asSeries(f.metadata())
	}
	return name, c
}

// dumpedName returns the name of a collection. Mongodump escapes it for a file's name, and cuts it short if it is long.
func (f file) dumpedName() string {
	const cutMark = "%24"
	if strings.Contains(f.stem, cutMark) {
		if whole := text(f.metadata(), "collectionName"); whole != "" {
			return whole
		}
	}
	if name, err := url.QueryUnescape(f.stem); err == nil {
		return name
	}
	return f.stem
}

// metadata returns what mongodump saved about the collection, or nil.
func (f file) metadata() document.Document {
	for _, suffix := range []string{".metadata.json", ".metadata.json.gz"} {
		if content, err := textfile.Open(filepath.Join(filepath.Dir(f.path), strings.TrimPrefix(f.stem, bucketsPrefix)+suffix)); err == nil {
			saved, _ := io.ReadAll(io.LimitReader(content, sampleBytes)) // what is cut short does not parse
			content.Close()
			return parseMetadata(saved)
		}
	}
	return nil
}

// parseMetadata returns nil for what is damaged, since only a few collections need it.
func parseMetadata(saved []byte) document.Document {
	v, _ := document.ParseJSON(saved)
	return v.Document()
}

// listFolder lists the collections of a folder or, if it is the top of a dump, of the one database below it.
func listFolder(path string, top bool) (map[string]collection, error) {
	files, folders, err := readFolder(path)
	switch {
	case err != nil:
		return nil, unavailable(err)
	case len(files) > 0:
		return collectionsOf(files)
	case !top || len(folders) == 0:
		return nil, fault.Unavailable("%q holds no .bson, .json, .jsonl or .ndjson file; name such a file, a folder of them, or a mongodump archive", path)
	}
	if folders = userDatabases(folders); len(folders) > 1 {
		return nil, fault.Usage("%q holds the databases %q; name one of them, as in %q", path, folders, filepath.Join(path, folders[0]))
	}
	return listFolder(filepath.Join(path, folders[0]), false)
}

// userDatabases leaves out the server's own databases, unless there is no other.
func userDatabases(names []string) []string {
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "admin" || name == "config" || name == "local" })
	if len(others) == 0 {
		return names
	}
	return others
}

// readFolder returns the files that hold documents, and the names of the folders.
func readFolder(path string) (files []file, folders []string, err error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		f := newFile(filepath.Join(path, entry.Name()), nil)
		switch f.info, err = os.Stat(f.path); {
		case err != nil && f.format != otherFormat:
			return nil, nil, err
		case err != nil:
		case f.info.IsDir():
			folders = append(folders, entry.Name())
		case f.format != otherFormat && f.info.Mode().IsRegular():
			files = append(files, f)
		}
	}
	return withoutBookkeeping(files, len(folders) > 0), folders, nil
}

// withoutBookkeeping drops the files in which mongodump describes the dump.
func withoutBookkeeping(files []file, hasFolders bool) []file {
	dumped := hasFolders || slices.ContainsFunc(files, func(f file) bool { return f.format != jsonFormat })
	described := slices.ContainsFunc(files, func(f file) bool { return f.format == metadataFormat })
	return slices.DeleteFunc(files, func(f file) bool {
		return f.format == metadataFormat ||
			f.format == jsonFormat && f.stem == "prelude" && dumped ||
			f.format == bsonFormat && f.stem == "oplog" && hasFolders && !described
	})
}

func collectionsOf(files []file) (map[string]collection, error) {
	collections := map[string]collection{}
	for _, f := range files {
		name, c := f.collection()
		if other, taken := collections[name]; taken {
			return nil, fault.Usage("%q and %q both hold the collection %q; move one of them away", other.path, c.path, name)
		}
		if f.format != bsonFormat || !serversOwn(name) {
			collections[name] = c
		}
	}
	return collections, nil
}

func serversOwn(collection string) bool {
	return strings.HasPrefix(collection, "system.") || strings.HasPrefix(collection, "$admin.system.")
}
