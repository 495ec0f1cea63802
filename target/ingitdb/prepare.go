package ingitdb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// Prepare implements target.Store.
func (s *store) Prepare(ctx context.Context, specs []target.Spec) ([]target.Collection, error) {
	if s.mode.Mode != target.Read && slices.ContainsFunc(specs, func(spec target.Spec) bool { return spec.Sample != nil }) {
		if _, err := s.update(ctx, func(tx *transaction) error { return tx.define(specs) }); err != nil {
			return nil, err
		}
	}
	st, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	collections := make([]target.Collection, len(specs))
	for i, spec := range specs {
		if collections[i], err = s.collection(st, spec.Name); err != nil {
			return nil, err
		}
	}
	return collections, nil
}

func (tx *transaction) define(specs []target.Spec) error {
	if err := tx.copyDefinitions(); err != nil {
		return err
	}
	for _, spec := range specs {
		if spec.Sample != nil {
			if err := tx.defineOne(spec); err != nil {
				return err
			}
		}
	}
	if tx.state.Digest == "" {
		tx.writeRootList()
	}
	return nil
}

// copyDefinitions puts given definitions in place of those that the folder has.
func (tx *transaction) copyDefinitions() error {
	given, st := tx.options.Definitions, tx.state
	if given == nil {
		if st.Digest != "" || len(st.Inferred) == 0 && tx.root.has(rootListFile) {
			return fault.Usage("%s was written by given definitions; name them with --policy or --definitions, or choose another folder", tx.root)
		}
		return nil
	}
	for id := range st.Inferred {
		st.Copied = append(st.Copied, st.definition(id).schema()+"/"+definitionFile)
	}
	for _, file := range st.Copied {
		if given.files[file] == nil {
			tx.remove(file)
		}
	}
	for file, text := range given.files {
		tx.write(file, text)
	}
	if st.Digest != given.Digest {
		for _, c := range st.Collections {
			c.markStale()
		}
	}
	clear(st.Inferred)
	st.Copied, st.Digest = slices.Sorted(maps.Keys(given.files)), given.Digest
	return nil
}

func (c *stored) markStale() { c.Stale, c.Scanning = true, false }

func (tx *transaction) defineOne(spec target.Spec) error {
	spec.Mapping.Name = spec.Name
	keys := newKeying(spec.Key, spec.Sample)
	d, err := tx.definitionFor(spec, keys.paths())
	if err != nil {
		return err
	}
	old := tx.state.Collections[spec.Name]
	next := &stored{Keying: keys, Rejects: map[string]*Rejection{}, Gone: map[string]bool{}}
	if old != nil {
		if err := tx.checkChange(spec, old, d); err != nil {
			return err
		}
		next = old
	}
	next.Definition, next.Layout, next.Mapping = d.ID, d.layout(), spec.Mapping
	tx.state.Collections[spec.Name] = next
	c, err := tx.collection(tx.state, spec.Name)
	if err != nil {
		return err
	}
	if old == nil {
		err = c.walk(func(_ string, _ []string) error { return errFound })
		next.Adopted = errors.Is(err, errFound)
		if next.Stale = next.Adopted; err != nil && !next.Adopted {
			return err
		}
	}
	if tx.state.Digest == "" {
		tx.writeDefinition(d)
	}
	if spec.Remask == nil {
		return nil
	}
	return c.edit(tx, func(e *editor) error { return e.remask(spec.Remask) })
}

var errFound = errors.New("found")

// definitionFor finds or infers the definition of a spec. Only Firestore's collections lie below others.
func (tx *transaction) definitionFor(spec target.Spec, nested bool) (*Definition, error) {
	id, siblings := spec.Mapping.SourceName(), spec.Siblings
	if !nested {
		flat := strings.NewReplacer("/", "__").Replace
		id, siblings = flat(spec.Name), slices.Clone(siblings)
		for i := range siblings {
			siblings[i] = flat(siblings[i])
		}
	}
	if name := spec.Mapping.Table.Name; name != "" && !strings.Contains(id+name, "/") && !nested {
		id = name
	}
	for name, other := range tx.state.Collections {
		if name != spec.Name && other.Definition == id {
			return nil, fault.Usage("%q and %q would share their files; mirror them into two folders", name, spec.Name)
		}
	}
	given := tx.options.Definitions
	if given == nil {
		tx.state.infer(id, siblings)
		return tx.state.definition(id), nil
	}
	switch d := given.Find(id); {
	case d == nil:
		return nil, fault.Usage("%s does not define %q; define it, or leave it out with --only", given.Dir, id)
	case d.Unsupported != "":
		return nil, fault.Usage("%q cannot be written: %s", id, d.Unsupported)
	default:
		return d, nil
	}
}

// checkChange refuses a spec that would strand or lose what is stored, and marks a collection that must be read again.
func (tx *transaction) checkChange(spec target.Spec, old *stored, d *Definition) error {
	if old.Layout != d.layout() || !slices.Equal(old.Keying.Fields, spec.Key) {
		return fault.Usage("%q is stored in %s and keyed by %q; to change that, choose a new folder", spec.Name, old.Layout, old.Keying.Fields)
	}
	was, now := old.Mapping.Table, spec.Mapping.Table
	kept := func(c mapping.Column) bool {
		return slices.ContainsFunc(now.Columns, func(other mapping.Column) bool { return other.Name == c.Name })
	}
	narrower := !keepsAll(now) && (keepsAll(was) || slices.ContainsFunc(was.Columns, func(c mapping.Column) bool { return !kept(c) }))
	if narrower && !tx.mode.AllowDrop {
		return fault.Usage("the mapping leaves out fields that the records of %q have; use --allow-drop to remove them", spec.Name)
	}
	before, _ := json.Marshal(was) // holds nothing that can fail
	if after, _ := json.Marshal(now); !bytes.Equal(before, after) {
		old.markStale()
	}
	return nil
}
