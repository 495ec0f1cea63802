package ingitdb

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/decant/decant/document"
)

const (
	// maxBundle bounds a file of many records, which every change must rewrite.
	maxBundle = document.MaxSize
	// largeBundle is the size from which a file's entries are kept, to spare parsing it for each batch.
	largeBundle = 32 << 10
)

// bundle is a file that holds all the records of a collection below one parent.
type bundle struct {
	definition *Definition
	// entries has the text of each record by its id.
	entries map[string][]byte
}

type cachedBundle struct {
	sum     [sha256.Size]byte
	entries map[string][]byte
}

// readBundle returns the entries of a file, which nobody may change.
func (s *store) readBundle(d *Definition, file string) (map[string][]byte, error) {
	text, err := s.root.read(file)
	if text == nil {
		return nil, err
	}
	s.mu.Lock()
	cached := s.bundles[d.ID]
	s.mu.Unlock()
	if len(text) >= largeBundle && cached.sum == sha256.Sum256(text) {
		return cached.entries, nil
	}
	entries, err := parseBundle(d.format(), text)
	if err != nil {
		// The parser's own words may quote a value.
		return nil, fmt.Errorf("%s is not %s that maps ids to records; mend it, or delete it and run with --restart", shown(s.root.at(file)), d.format())
	}
	s.cacheBundle(d, text, entries)
	return entries, nil
}

func parseBundle(f format, text []byte) (map[string][]byte, error) {
	records, err := new(parser).file(f, text)
	if err != nil {
		return nil, err
	}
	entries := map[string][]byte{}
	for name, v := range records.Fields() {
		if v.Type != document.Object {
			return nil, errNotRecord
		}
		entries[textOf(name)] = f.entry(nil, textOf(name), tidy(fieldsOf(nil, v.Data)))
	}
	return entries, nil
}

func (s *store) cacheBundle(d *Definition, text []byte, entries map[string][]byte) {
	if len(text) >= largeBundle {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bundles[d.ID] = cachedBundle{sha256.Sum256(text), entries}
	}
}

// bundle returns a file's entries for changing.
func (tx *transaction) bundle(d *Definition, file string) (map[string][]byte, error) {
	if tx.bundles[file] == nil {
		stored, err := tx.readBundle(d, file)
		if err != nil {
			return nil, err
		}
		tx.bundles[file] = &bundle{d, make(map[string][]byte, len(stored))}
		maps.Copy(tx.bundles[file].entries, stored)
	}
	return tx.bundles[file].entries, nil
}

func (tx *transaction) writeBundles() error {
	for file, b := range tx.bundles {
		if len(b.entries) == 0 {
			tx.names.forget(file)
			tx.remove(file)
			continue
		}
		text := b.definition.format().bundle(b.entries)
		if len(text) > maxBundle {
			return fmt.Errorf("%s would pass %d MB; define %q with one file per record", shown(file), maxBundle>>20, b.definition.ID)
		}
		tx.cacheBundle(b.definition, text, b.entries)
		tx.write(file, text)
	}
	return nil
}
