package sqlstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/target"
)

// record is what is stored about a collection.
type record struct {
	Layout *layout.Layout `json:"layout"`
	// Previous is the layout that the tables are being changed from, where that takes several transactions.
	Previous *layout.Layout `json:"previous,omitempty"`
	// Settled says that the first copy has ended.
	Settled bool `json:"settled,omitempty"`
	// Keyed says that there were too few documents for late keys to pay. The end of such a copy need not be stored.
	Keyed bool `json:"keyed,omitempty"`
	// Whole describes all the documents while the first copy is made for a second time.
	Whole *shape.Shape `json:"whole,omitempty"`
	Stale bool         `json:"stale,omitempty"`
	// Blocked says, for each column that could not be widened, what stood in the way.
	Blocked map[string]string `json:"blocked,omitempty"`
}

// keyed reports whether the tables are to have their primary keys.
func (r record) keyed() bool { return r.Settled || r.Keyed }

const recordPrefix = "layout/"

func recordKey(collection string) string { return recordPrefix + string(digest(collection, nil)) }

// view is a record, compiled against the database's tables. It never changes.
type view struct {
	record
	// version is that of the stored record. It is random, so that one that was rolled back does not come again.
	version int64
	plan    *shred.Plan
	tables  []*storedTable
	adopts  bool
}

type collection struct {
	*store
	name    string
	current atomic.Pointer[view]

	// In a dry run, original is the stored layout, or nil.
	original         *layout.Layout
	rehearsedRejects atomic.Int64
	// rehearsing stands in for the database's lock in a dry run.
	rehearsing sync.Mutex
}

// records returns the stored records whose keys start with prefix, as views that are yet to be compiled, by collection.
func (s *store) records(ctx context.Context, tx Tx, prefix string) (map[string]*view, error) {
	views := map[string]*view{}
	if exists, err := s.exists(ctx, tx); !exists {
		return views, err
	}
	return views, s.layouts.visit(ctx, tx, prefix, func(e target.Entry) error {
		v := &view{version: e.Version}
		if err := json.Unmarshal(e.Value, &v.record); err != nil || v.Layout == nil {
			return fmt.Errorf("the entry %s in %s is damaged; mirror into a new target", e.Key, s.layouts.table.Name)
		}
		views[v.Layout.Mapping.Name] = v
		for _, t := range v.Layout.Tables() {
			s.planner.Names.Claim(t.Name, v.Layout.Mapping.Name)
		}
		return nil
	})
}

// save stores records and returns their version.
func (s *store) save(ctx context.Context, tx Tx, records ...record) (int64, error) {
	version := rand.Int64() //nolint:gosec // it only has to differ from the last
	var all []target.Entry
	for _, r := range records {
		value, err := json.Marshal(r)
		if err != nil || s.dry() {
			return 0, err
		}
		all = append(all, target.Entry{Key: recordKey(r.Layout.Mapping.Name), Value: value, Version: version})
	}
	return version, s.layouts.put(ctx, tx, all...)
}

// views returns the collections' views, loading anew those that another process has changed.
func (s *store) views(ctx context.Context, tx Tx, collections ...*collection) ([]*view, error) {
	views, keys := make([]*view, len(collections)), make([]string, len(collections))
	for i, c := range collections {
		views[i], keys[i] = c.current.Load(), recordKey(c.name)
	}
	if s.dry() || len(keys) == 0 || !s.created.Load() {
		return views, nil
	}
	versions, err := s.layouts.versions(ctx, tx, slices.Compact(slices.Sorted(slices.Values(keys)))...)
	if err != nil {
		return nil, err
	}
	for i, c := range collections {
		if versions[keys[i]] != views[i].version {
			if views[i], err = c.reload(ctx, tx); err != nil {
				return nil, err
			}
		}
	}
	return views, nil
}

func (c *collection) reload(ctx context.Context, tx Tx) (*view, error) {
	stored, err := c.records(ctx, tx, recordKey(c.name))
	if err != nil {
		return nil, err
	}
	if stored[c.name] == nil {
		return nil, errors.New("decant's own tables were emptied during the run; run it again")
	}
	return c.install(ctx, tx, stored[c.name].record, stored[c.name].version)
}

// install compiles a record against the tables as they now are, and makes it the current view.
func (c *collection) install(ctx context.Context, tx Tx, r record, version int64) (*view, error) {
	catalog, err := c.inspect(ctx, tx, r.Layout)
	if err != nil {
		return nil, err
	}
	return c.installFrom(catalog, r, version)
}

func (c *collection) installFrom(catalog Catalog, r record, version int64) (*view, error) {
	before := r.Layout
	if c.dry() {
		before = c.original
	}
	v, err := c.compile(r, before, catalog)
	if err != nil {
		return nil, err
	}
	v.version = version
	c.current.Store(v)
	return v, nil
}

func (c *collection) withView(ctx context.Context, access Access, do func(Tx, *view) error) error {
	if c.dry() {
		access = Snapshot
	}
	return c.transact(ctx, access, func(tx Tx) error {
		views, err := c.views(ctx, tx, c)
		if err != nil {
			return err
		}
		return do(tx, views[0])
	})
}

// parts returns the database's tables for a layout, which may be nil.
func (s *store) parts(l *layout.Layout) []*part {
	if l == nil {
		return nil
	}
	var parts []*part
	for _, t := range l.Tables() {
		parts = append(parts, split(l, t, s.traits.Limits).parts()...)
	}
	return parts
}

func (s *store) inspect(ctx context.Context, tx Tx, layouts ...*layout.Layout) (Catalog, error) {
	var names []string
	for _, l := range layouts {
		for _, p := range s.parts(l) {
			names = append(names, p.Name)
		}
	}
	if names == nil {
		return nil, nil
	}
	return tx.Inspect(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
}

// compile makes the view of a record. The catalog describes the tables of before, which need not be its layout.
func (s *store) compile(r record, before *layout.Layout, catalog Catalog) (*view, error) {
	v, storage := &view{record: r}, map[*layout.Table][]shred.Storage{}
	for _, t := range r.Layout.Tables() {
		stored := split(r.Layout, t, s.traits.Limits)
		storage[t] = make([]shred.Storage, len(t.Columns))
		for _, p := range slices.Backward(stored.parts()) {
			s.bind(p, before.Table(t.Name), catalog[p.Name], storage[t])
		}
		v.tables, v.adopts = append(v.tables, stored), v.adopts || t.Adopted || t.Taken
	}
	var err error
	if v.plan, err = shred.Compile(r.Layout, shred.Options{Limits: s.traits.Limits, Functions: s.options.Functions, Storage: storage}); err != nil {
		return nil, err
	}
	for i, t := range v.tables {
		t.Table = v.plan.Tables[i]
		for _, p := range t.parts() {
			for j, position := range p.positions {
				p.Columns[j].Kind = t.Columns[position].Kind
			}
		}
	}
	return v, nil
}

// bind tells a part how its table is in the database, and notes what each of its columns can hold.
func (s *store) bind(p *part, before *layout.Table, existing *Existing, storage []shred.Storage) {
	p.absent = existing == nil
	p.keyed = p.absent || existing.unique(p.At(p.Key))
	for i, position := range p.positions {
		c := &p.Columns[i]
		found := existing.Column(c.Name)
		if found != nil && !c.def.Adopted && before != nil && before.Find(c.Name) >= 0 && !before.Columns[before.Find(c.Name)].SameType(c.def) {
			found = nil
		}
		if found != nil && before == nil && p.taken() && !found.holds(*c) {
			found = nil
		}
		switch {
		case found != nil:
			c.Name, c.Native, storage[position] = found.Name, found.Native, found.Storage
		case c.Definition == "":
			_, storage[position] = s.db.Type(*c)
			fallthrough
		default:
			p.outdated = true
		}
	}
}

// scan visits some columns, given by their places in the layout's table, of the rows that satisfy a condition.
func (s *store) scan(ctx context.Context, tx Tx, p *part, positions []int, condition string, visit func(row.Row) error) error {
	if p.absent {
		return nil
	}
	columns := p.At(p.place(positions))
	return tx.Query(ctx, SelectFrom(s.db, p.Name, columns)+" WHERE "+cmp.Or(condition, "1 = 1"), columns, visit)
}
