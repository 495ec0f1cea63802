package rtdb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/textfile"
	"github.com/decant/decant/source"
)

// ExportScheme starts the address of an export.
const ExportScheme = "rtdb+file:"

// maxParked bounds the gzip streams that are kept open between scans.
const maxParked = 8

// Export is the console's JSON export of a database, or a backup, as a source.
type Export struct {
	file string
	path Path

	mu      sync.Mutex
	version string
	extents map[string]extent
	// parked are streams that cannot seek, left where their scans ended. A scan of a later node goes on from the
	// nearest, so that a backup is not unpacked from its start for each collection.
	parked   []*textfile.File
	seekable bool
}

var (
	_ source.Source   = (*Export)(nil)
	_ source.Splitter = (*Export)(nil)
	_ source.Sampler  = (*Export)(nil)
)

// OpenExport opens rtdb+file:FILE[#PATH]. It passes over the file once, to find the collections.
func OpenExport(ctx context.Context, address string) (*Export, error) {
	file, fragment := splitFragment(strings.TrimPrefix(strings.TrimPrefix(address, ExportScheme), "//"))
	path, err := ParsePath(fragment)
	if err != nil {
		return nil, err
	}
	e := &Export{file: file, path: path}
	if _, err := e.Catalog(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// splitFragment cuts at the last #, since a file's name may hold one and a path may not.
func splitFragment(address string) (file, fragment string) {
	at := strings.LastIndexByte(address, '#')
	if _, err := os.Stat(address); at < 0 || err == nil {
		return address, ""
	}
	return address[:at], address[at+1:]
}

// Close releases the open files.
func (e *Export) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closeParked(0)
	return nil
}

func (e *Export) closeParked(keep int) {
	for ; len(e.parked) > keep; e.parked = e.parked[1:] {
		e.parked[0].Close()
	}
}

// Catalog implements source.Source. It notices a file that was replaced.
func (e *Export) Catalog(ctx context.Context) (source.Catalog, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refresh(ctx); err != nil {
		return source.Catalog{}, err
	}
	var collections []source.Collection
	for _, name := range slices.Sorted(maps.Keys(e.extents)) {
		collections = append(collections, source.Collection{Name: name, Version: e.version, Unique: e.extents[name].unique, File: true})
	}
	return source.Catalog{Identity: e.path.identity("", collections), Collections: collections}, nil
}

func (e *Export) refresh(ctx context.Context) error {
	file, err := e.open()
	if err != nil {
		return err
	}
	defer file.Close()
	version := versionOf(file)
	if version == e.version {
		return nil
	}
	found, err := index(ctx, file, e.path)
	switch {
	case errors.Is(err, fault.ErrUsage):
		return err
	case err != nil:
		return fault.Mark(e.locate(err), fault.ErrUnavailable)
	case len(found.extents) == 0 && e.version == "":
		return errNothingAt(e.path, found.siblings)
	}
	e.closeParked(0)
	e.version, e.extents, e.seekable = version, found.extents, file.Seekable()
	return nil
}

func (e *Export) open() (*textfile.File, error) {
	if info, err := os.Stat(e.file); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Unavailable("%q is not a regular file; name the export itself, which is read more than once", e.file)
	}
	file, err := textfile.Open(e.file)
	if err != nil {
		return nil, fault.Unavailable("%w; check the path and its permissions", err)
	}
	return file, nil
}

func versionOf(file *textfile.File) string {
	info, err := file.Stat()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

// locate adds the file, and the line if the fault is in its text.
func (e *Export) locate(err error) error {
	if flaw, ok := errors.AsType[document.JSONError](err); ok {
		return fmt.Errorf("%s:%d (byte %d): %w; mend the file or export it again",
			e.file, textfile.Line(e.file, flaw.Offset), flaw.Offset, err)
	}
	return fmt.Errorf("read %s: %w", e.file, err)
}

func (e *Export) errReplaced() error {
	return fmt.Errorf("%s changed while it was being read; run again once it is complete", e.file)
}

// extent returns where a collection lies, and whether it can be entered anywhere at no cost.
func (e *Export) extent(selection source.Selection) (found extent, seekable bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, ok := e.extents[selection.Collection.Name]
	switch {
	case selection.Query != nil:
		err = errQuery
	case !ok || selection.Collection.Version != e.version:
		err = e.errReplaced()
	}
	return found, e.seekable, err
}

// openAt returns the file at an offset. Pass it to release afterwards.
func (e *Export) openAt(offset int64, version string) (*textfile.File, error) {
	file := e.unpark(offset)
	if file == nil {
		var err error
		if file, err = e.open(); err != nil {
			return nil, err
		}
	}
	if versionOf(file) != version {
		file.Close()
		return nil, e.errReplaced()
	}
	if err := file.SkipTo(offset); err != nil {
		file.Close()
		return nil, e.locate(err)
	}
	return file, nil
}

// unpark takes the stream that is nearest before an offset, if there is one.
func (e *Export) unpark(offset int64) (nearest *textfile.File) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, file := range e.parked {
		if file.Offset() <= offset && (nearest == nil || file.Offset() > nearest.Offset()) {
			nearest = file
		}
	}
	e.parked = slices.DeleteFunc(e.parked, func(file *textfile.File) bool { return file == nearest })
	return nearest
}

func (e *Export) release(file *textfile.File, version string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if file.Seekable() || version != e.version {
		file.Close()
		return
	}
	e.parked = append(e.parked, file)
	e.closeParked(maxParked)
}
