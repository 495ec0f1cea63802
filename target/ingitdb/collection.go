package ingitdb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// Extend implements target.Collection. An inferred definition grows with the records themselves instead.
func (c *collection) Extend(ctx context.Context, _ *shape.Shape) error { return ctx.Err() }

// Advance implements target.Collection.
func (c *collection) Advance(ctx context.Context, step target.Step) error {
	refill := false
	advance := func(e *editor) (err error) {
		switch step.Kind {
		case target.Empty:
			return e.empty()
		case target.Settle:
			refill, err = e.settleKeying(step.Whole)
		case target.BeginReconcile:
			e.Scanning = true
			e.tx.names.reset() // files may have changed behind our back
			e.forgetRejects()
		case target.EndReconcile:
			e.Stale, e.Scanning = e.Stale && !e.Scanning, false
		}
		return err
	}
	for more := true; more; {
		_, err := c.store.update(ctx, func(tx *transaction) error {
			err := c.edit(tx, advance)
			if more = errors.Is(err, errMore); more {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if refill {
		return target.ErrRefill
	}
	return nil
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
