package ingitdb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

const maxListedRejects = 20

// collection holds what does not change while a store is open. The rest is in the state.
type collection struct {
	store      *store
	name       string
	definition *Definition
	projection projection
	// validator is nil where the definition is inferred, and so fits every record.
	validator *validator
}

func (s *store) collection(st *state, name string) (*collection, error) {
	known := st.Collections[name]
	if known == nil {
		return nil, fault.Usage("%s holds no collection %q; sync it first", s.root, name)
	}
	c := &collection{store: s, name: name}
	if st.Digest == "" {
		c.definition = st.definition(known.Definition)
	} else if err := c.useGiven(st, known); err != nil {
		return nil, err
	}
	var err error
	c.projection, err = newProjection(known, c.definition, s.mode.Functions)
	return c, err
}

func (c *collection) useGiven(st *state, known *stored) error {
	given, err := c.store.definitions(st)
	if err != nil {
		return err
	}
	if c.definition = given.Find(known.Definition); c.definition == nil || c.definition.Unsupported != "" {
		return fault.Usage("%s no longer defines %q in a layout that can be written; leave it out with --only", given.Dir, known.Definition)
	}
	masked := map[string]bool{}
	for _, mask := range known.Mapping.Masks {
		if len(mask.Path) > 0 {
			masked[mask.Path[0]] = true
		}
	}
	c.validator = newValidator(c.definition, masked, c.store.secret)
	return nil
}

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

// Extend implements target.Collection. An inferred definition grows with the records themselves instead.
func (c *collection) Extend(ctx context.Context, _ *shape.Shape) error { return ctx.Err() }

// Advance implements target.Collection.
func (c *collection) Advance(ctx context.Context, step target.Step) error {
	refill := false
	_, err := c.store.update(ctx, func(tx *transaction) error {
		return c.edit(tx, func(e *editor) error {
			switch step.Kind {
			case target.Empty:
				return e.empty()
			case target.Settle:
				whole := newKeying(e.Keying.Fields, step.Whole)
				if refill = !e.Adopted && !slices.Equal(whole.Kinds, e.Keying.Kinds); refill {
					defer func() { e.Keying = whole }()
					return e.empty()
				}
				e.Stale = e.Stale && e.Adopted
			case target.BeginReconcile:
				e.Scanning, tx.names = true, newNames(tx.root) // files may have changed behind our back
				e.forgetRejects()
			case target.EndReconcile:
				e.Stale, e.Scanning = e.Stale && !e.Scanning, false
			}
			return nil
		})
	})
	if err == nil && refill {
		return target.ErrRefill
	}
	return err
}

// Compare implements target.Collection.
func (c *collection) Compare(ctx context.Context, documents []document.Document, absent []document.Key) ([]target.Difference, error) {
	st, err := c.store.view(ctx)
	if err != nil {
		return nil, err
	}
	drafts := c.drafts(st, documents)
	err = inParallel(drafts, func(part []*draft) error {
		w := c.writer(st)
		for _, d := range part {
			if err := w.compare(d); err != nil {
				return err
			}
		}
		return nil
	})
	var differences []target.Difference
	for _, d := range drafts {
		if d.difference != nil {
			differences = append(differences, *d.difference)
		}
	}
	known, stored := st.Collections[c.name], c.reader()
	for _, key := range absent {
		text, readErr := stored.text(known.Keying.ids(key))
		if err = cmp.Or(err, readErr); text != nil && !known.Gone[key.String()] {
			differences = append(differences, target.Difference{Key: key, Kind: target.Extra})
		}
	}
	return differences, err
}

func (w *writer) compare(d *draft) error {
	stored, err := w.reader.text(d.ids)
	if err != nil {
		return err
	}
	if stored == nil {
		d.difference = &target.Difference{Key: d.key, Kind: target.Missing}
		return nil
	}
	want := w.recorder.record(d.fields, w.bare)
	if bytes.Equal(stored, w.text(d.ids, want)) {
		return nil
	}
	got, err := w.reader.record(d.ids)
	if !bytes.Equal(got, want) {
		d.difference = &target.Difference{Key: d.key, Kind: target.Changed, Columns: w.differingColumns(got, want)}
	}
	return err
}

// differingColumns names only declared columns, since other names may be data. The collection's name stands for the rest.
func (w *writer) differingColumns(a, b record) []string {
	values := map[string][2]document.Value{}
	for i, r := range []record{a, b} {
		for name, v := range r.Fields() {
			pair := values[string(name)]
			pair[i] = v
			values[string(name)] = pair
		}
	}
	columns := map[string]bool{}
	for name, pair := range values {
		if _, declared := w.types[name]; declared && !pair[0].Equal(pair[1]) {
			columns[w.name+"."+name] = true
		} else if !pair[0].Equal(pair[1]) {
			columns[w.name] = true
		}
	}
	return slices.Sorted(maps.Keys(columns))
}

// Keys implements target.Collection.
func (c *collection) Keys(ctx context.Context, _ bool, visit func(document.Key) error) error {
	st, err := c.store.view(ctx)
	if err != nil {
		return err
	}
	known := st.Collections[c.name]
	return c.walk(func(_ string, ids []string) error {
		key := known.Keying.key(c.definition.ID, ids)
		if len(known.Gone) > 0 && known.Gone[key.String()] || ctx.Err() != nil {
			return ctx.Err()
		}
		return visit(key)
	})
}

// types returns the type of each declared column.
func (c *collection) types(st *state) map[string]string {
	if c.validator == nil {
		return st.Inferred[c.definition.ID].Types
	}
	types := map[string]string{}
	for name, column := range c.definition.Columns {
		types[name] = column.Type
	}
	return types
}

var tableTypes = map[string]mapping.Type{
	"string": mapping.Text, "int": mapping.Bigint, "float": mapping.Double, "bool": mapping.Boolean,
	"datetime": mapping.Timestamp, "date": mapping.Date, "time": mapping.Text,
}

// Describe implements target.Collection. The collection is one table, with a row for each record.
func (c *collection) Describe(ctx context.Context, detail target.Detail) (target.Description, error) {
	st, err := c.store.view(ctx)
	if err != nil {
		return target.Description{}, err
	}
	known, types, table := st.Collections[c.name], c.types(st), target.Table{Name: c.name}
	out := target.Description{Rejects: int64(len(known.Rejects)), Stale: known.Stale}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		table.Columns = append(table.Columns, target.Column{Name: name, Type: cmp.Or(tableTypes[types[name]], mapping.JSON), From: document.Path{name}.String()})
		if c.definition.Columns[name].RequiredWhen != "" {
			out.Notes = append(out.Notes, fmt.Sprintf("required_when of %q is not checked; `ingitdb validate` does that", name))
		}
	}
	if c.validator == nil && len(types) == maxColumns {
		out.Notes = append(out.Notes, fmt.Sprintf("its definition declares only the first %d fields; the records hold them all", maxColumns))
	}
	for _, key := range slices.Sorted(maps.Keys(known.Rejects))[:min(out.Rejects, maxListedRejects)] {
		out.FirstRejects = append(out.FirstRejects, target.ListedReject{Key: key, Cause: strings.Join(known.Rejects[key].Reasons, "; ")})
	}
	if detail >= target.Rows {
		err = c.walk(func(string, []string) error {
			table.Rows++
			return ctx.Err()
		})
	}
	out.Tables = []target.Table{table}
	return out, err
}

// draft is a document on its way to a file.
type draft struct {
	key    document.Key
	ids    []string
	fields []field
	file   string
	record record
	text   []byte
	// rejection is nil for a document that can be written.
	rejection  *Rejection
	difference *target.Difference
}

func (c *collection) drafts(st *state, documents []document.Document) []*draft {
	keys := st.Collections[c.name].Keying
	drafts := make([]*draft, len(documents))
	for i, source := range documents {
		d := new(draft)
		d.key, _ = document.AppendKey(nil, source, keys.Fields) // the engine gives every document its key
		d.ids = keys.ids(d.key)
		var err error
		if d.fields, err = c.projection.fields(make([]field, 0, 16), source); err != nil {
			d.rejection = rejection(err.Error())
		}
		drafts[i] = d
	}
	return drafts
}

// writer turns drafts into text. Each goroutine needs its own.
type writer struct {
	*collection
	types    map[string]string
	reader   *reader
	recorder recorder
	out      []byte
}

func (c *collection) writer(st *state) *writer {
	return &writer{collection: c, types: c.types(st), reader: c.reader(), recorder: recorder{tagged: c.projection.envelope != nil}}
}

func (w *writer) bare(column []byte) bool { return holdsTimes(w.types[string(column)]) }

// text returns the text of a record, which is valid until the next call.
func (w *writer) text(ids []string, r record) []byte {
	if w.definition.bundled() {
		w.out = w.definition.format().entry(w.out[:0], ids[len(ids)-1], r)
	} else {
		w.out = w.definition.format().file(w.out[:0], r)
	}
	return w.out
}

// render gives a draft its file and text, having checked that the text reads back as its record.
func (w *writer) render(d *draft) error {
	d.file, d.text = w.definition.place(d.ids), bytes.Clone(w.text(d.ids, d.record))
	switch back, err := w.reader.parse(d.ids, d.text); {
	case errors.Is(err, document.ErrTooDeep), errors.Is(err, document.ErrTooLarge):
		d.rejection = rejection("with its tags, it is too large or too deep to be read back")
	case err != nil || !bytes.Equal(back, d.record):
		return fmt.Errorf("%s: %w; nothing of its batch was written", shown(d.file), ErrRoundTrip)
	}
	return nil
}
