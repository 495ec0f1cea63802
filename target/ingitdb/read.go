package ingitdb

import (
	"path"
	"slices"

	"github.com/decant/decant/document"
)

// walk visits every record with its file, and its id after those of its ancestors.
func (c *collection) walk(visit func(file string, ids []string) error) error {
	return c.store.walk(c.definition, visit)
}

func (s *store) walk(d *Definition, visit func(file string, ids []string) error) error {
	return s.eachParent(d, func(ancestors []string) error {
		dir := d.base(ancestors)
		if !d.bundled() {
			return s.root.each(dir, func(name string, isDir bool) error {
				if id, ok := d.idOf(name); ok && !isDir {
					return visit(path.Join(dir, name), append(slices.Clip(ancestors), id))
				}
				return nil
			})
		}
		file := path.Join(dir, d.file.Name)
		entries, err := s.readBundle(d, file)
		for id := range entries {
			if err := visit(file, append(slices.Clip(ancestors), id)); err != nil {
				return err
			}
		}
		return err
	})
}

// eachParent visits the ids of each chain of ancestors that has a folder.
func (s *store) eachParent(d *Definition, visit func(ancestors []string) error) error {
	if d.parent == nil {
		return visit(nil)
	}
	return s.eachParent(d.parent, func(ancestors []string) error {
		return s.root.each(d.parent.base(ancestors), func(name string, isDir bool) error {
			if id, ok := decodeName(name); ok && isDir {
				return visit(append(slices.Clip(ancestors), id))
			}
			return nil
		})
	})
}

// reader reads stored records, and keeps the last file of many that it met.
type reader struct {
	store      *store
	definition *Definition
	parser     parser
	file       string
	entries    map[string][]byte
}

// text returns what is stored for a record, or nil.
func (r *reader) text(ids []string) (text []byte, err error) {
	file := r.definition.place(ids)
	switch {
	case r.store.root.tooLong(file):
		return nil, nil
	case !r.definition.bundled():
		return r.store.root.read(file)
	case file != r.file:
		if r.entries, err = r.store.readBundle(r.definition, file); err == nil {
			r.file = file
		}
	}
	return r.entries[ids[len(ids)-1]], err
}

// parse returns the record in a text, as it stands there. It is valid until the next call.
func (r *reader) parse(ids []string, text []byte) (document.Document, error) {
	if r.definition.bundled() {
		return r.parser.entry(r.definition.format(), ids[len(ids)-1], text)
	}
	return r.parser.file(r.definition.format(), text)
}

// record returns a stored record, or nil if there is none or its file is damaged.
func (r *reader) record(ids []string) (record, error) {
	text, err := r.text(ids)
	if text == nil {
		return nil, err
	}
	if d, damaged := r.parse(ids, text); damaged == nil {
		return tidy(fieldsOf(nil, d)), nil
	}
	return nil, nil
}

func (c *collection) reader() *reader { return &reader{store: c.store, definition: c.definition} }
