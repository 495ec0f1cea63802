package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/spelling"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
)

// inForce returns the mapping of this run, or nil if everything is copied.
func (r *run) inForce() *mapping.Mapping { return cmp.Or(r.Mapping, r.mirror.value.Mapping) }

// entries lists the collections of the mapping in force. Without one, these are the source's and the target's.
func (r *run) entries() []mapping.Collection {
	if m := r.inForce(); m != nil {
		return m.Collections
	}
	names := map[string]bool{}
	for _, c := range r.catalog.Collections {
		names[c.Name] = true
	}
	for _, c := range r.records {
		names[c.value.Mapping.Name] = true
	}
	var entries []mapping.Collection
	for _, name := range slices.Sorted(maps.Keys(names)) {
		entries = append(entries, mapping.Collection{Name: name})
	}
	return entries
}

// matches reports whether a pattern of Options.Only selects an entry.
func matches(pattern string, entry mapping.Collection) bool {
	parent, deep := strings.CutSuffix(pattern, "/**")
	return entry.Name == parent || entry.SourceName() == parent || deep && strings.HasPrefix(entry.Name, parent+"/")
}

func (r *run) selects(entry mapping.Collection) bool {
	return len(r.Only) == 0 || slices.ContainsFunc(r.Only, func(pattern string) bool { return matches(pattern, entry) })
}

// selected returns the entries that this run is about, and refuses names that lead nowhere.
func (r *run) selected() ([]mapping.Collection, error) {
	if r.Mapping != nil {
		if err := r.Mapping.Validate(); err != nil {
			return nil, err
		}
	}
	entries := r.entries()
	for _, pattern := range r.Only {
		if slices.ContainsFunc(entries, func(entry mapping.Collection) bool { return matches(pattern, entry) }) {
			continue
		}
		if r.inForce() == nil {
			return nil, unknownName("the source", pattern, r.sourceNames())
		}
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name)
		}
		return nil, unknownName("the mapping", pattern, names)
	}
	if len(entries) == 0 && !r.endless() && !r.AllowAbsent {
		return nil, fault.Usage("the source has no collections; check its address, and the name of the database in it")
	}
	return filter(entries, r.selects), nil
}

// units compiles the selected entries.
func (r *run) units() ([]*unit, error) {
	entries, err := r.selected()
	if err != nil {
		return nil, err
	}
	units := make([]*unit, len(entries))
	for i, entry := range entries {
		collection, found := r.listed(entry.SourceName())
		if stored := r.records[recordPrefix+unitID(entry.Name)]; !found && stored != nil {
			collection.Key = stored.value.Key
		}
		if units[i], err = r.newUnit(entry, collection); err != nil {
			return nil, err
		}
		units[i].absent = !found
		// An entry of the stored mapping has been accepted before.
		if !found && units[i].blank && !r.AllowAbsent && r.Mapping != nil {
			return nil, fmt.Errorf("%s%w", entry.Table.Place.Prefix(), unknownName("the source", collection.Name, r.sourceNames()))
		}
	}
	return units, nil
}

func hasEntry(m *mapping.Mapping, name string) bool {
	return slices.ContainsFunc(m.Collections, func(c mapping.Collection) bool { return c.Name == name })
}

func (r *run) listed(name string) (source.Collection, bool) { return lookUp(r.catalog, name) }

// lookUp finds a collection in a catalog. If it is not there, the result has only its name.
func lookUp(catalog source.Catalog, name string) (source.Collection, bool) {
	i, found := slices.BinarySearchFunc(catalog.Collections, name, func(c source.Collection, name string) int {
		return strings.Compare(c.Name, name)
	})
	if !found {
		return source.Collection{Name: name}, false
	}
	return catalog.Collections[i], true
}

func (r *run) sourceNames() (names []string) {
	for _, c := range r.catalog.Collections {
		names = append(names, c.Name)
	}
	return names
}

// unmapped lists the source's collections that the mapping leaves out.
func (r *run) unmapped() []string {
	mapped := map[string]bool{}
	for _, entry := range r.entries() {
		mapped[entry.SourceName()] = true
	}
	return filter(r.sourceNames(), func(name string) bool { return !mapped[name] })
}

func unknownName(where, name string, names []string) error {
	const shown = 40
	if len(names) == 0 {
		return fault.Usage("%s has no collection %q, nor any other; check its address", where, name)
	}
	list := fmt.Sprintf("%q", names[:min(len(names), shown)])
	if list = list[1 : len(list)-1]; len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return fault.Usage("%s has no collection %q; the nearest is %q. It has: %s", where, name, spelling.Nearest(name, names), list)
}

func isPresent(u *unit) bool { return !u.absent }
func isLive(u *unit) bool    { return !u.absent && u.record.value.Live }
