// Package shape counts which fields a collection has and what they hold.
//
// The counts do not depend on the order of the documents or on how they were divided among shapes that are
// merged later. That is what lets the same data always give the same tables.
package shape

import (
	"maps"
	"slices"

	"github.com/decant/decant/document"
)

// Past these numbers of distinct names, an object's members are counted together as one.
const (
	maxDataNames = 32
	maxNames     = 1000
	maxRootNames = 10000
)

// Shape describes all the values seen at one path. The zero value has seen none.
type Shape struct {
	// Counts is the number of values of each kind.
	Counts [kindCount]int64
	// Geo is the number of objects that are GeoJSON.
	Geo int64
	// Shortest and Longest bound the lengths of the arrays that were not empty.
	Shortest, Longest int
	// Items describes the items of the arrays.
	Items *Shape
	// Members describes the members of the objects that are no longer told apart by name.
	Members *Shape

	fields    map[string]*field
	first     *field // where the last object began
	dataNames int
	merged    mergeLevel
}

// mergeLevel says which names are counted in Members.
type mergeLevel int

const (
	mergeNone mergeLevel = iota
	mergeDataNames
	mergeAll
)

type field struct {
	name  string
	shape *Shape
	next  *field // what followed it last time, which saves a look-up
}

// Documents is the number of objects seen.
func (s *Shape) Documents() int64 { return s.Counts[Object] }

// Present is the number of values seen that were not null.
func (s *Shape) Present() (n int64) {
	for _, count := range s.Counts[Null+1:] {
		n += count
	}
	return n
}

// Names lists in byte order the fields that are counted by name.
func (s *Shape) Names() []string { return slices.Sorted(maps.Keys(s.fields)) }

// Field returns the shape of the field called name, or nil.
func (s *Shape) Field(name string) *Shape {
	if f := s.fields[name]; f != nil {
		return f.shape
	}
	return nil
}

// Observe counts a document whose key fields are key. It reports whether it held a path, or a kind of value at a
// path, that is new to s.
func (s *Shape) Observe(d document.Document, key []string) (grew bool) {
	s.Counts[Object]++
	return s.observeFields(d, key)
}

func (s *Shape) observe(v document.Value) bool {
	kind := KindOf(v)
	grew := s.Counts[kind] == 0
	s.Counts[kind]++
	switch kind {
	case Object:
		if isGeoJSON(v.Data) {
			s.Geo++
		}
		return s.observeFields(v.Data, nil) || grew
	case Array:
		return s.observeItems(v.Data) || grew
	}
	return grew
}

func (s *Shape) observeFields(d document.Document, key []string) (grew bool) {
	link := &s.first
	c := d.Cursor()
	for c.Next() {
		f := *link
		if f == nil || f.name != string(c.Name) {
			if f = s.fields[string(c.Name)]; f == nil {
				merged := s.merged
				grew = s.member(string(c.Name), key).observe(c.Value) || s.merged != merged || grew
				link = &s.first
				continue
			}
			*link = f
		}
		grew = f.shape.observe(c.Value) || grew
		link = &f.next
	}
	return grew
}

func (s *Shape) observeItems(d document.Document) (grew bool) {
	n := 0
	c := d.Cursor()
	for ; c.Next(); n++ {
		if s.Items == nil {
			s.Items = new(Shape)
		}
		grew = s.Items.observe(c.Value) || grew
	}
	s.addLengths(n, n)
	return grew
}

func (s *Shape) addLengths(shortest, longest int) {
	if shortest > 0 && (s.Shortest == 0 || shortest < s.Shortest) {
		s.Shortest = shortest
	}
	s.Longest = max(s.Longest, longest)
}

// member returns the shape that counts the field called name, making it if need be. Only a root has a key.
func (s *Shape) member(name string, key []string) *Shape {
	if f := s.fields[name]; f != nil {
		return f.shape
	}
	if !slices.Contains(key, name) {
		data, limit := LooksLikeData(name), maxNames
		if key != nil {
			limit = maxRootNames
		}
		switch {
		case data && s.dataNames == maxDataNames:
			s.mergeNames(mergeDataNames, key)
		case !data && s.words(key) >= limit:
			s.mergeNames(mergeAll, key)
		}
		if s.merged == mergeAll || data && s.merged == mergeDataNames {
			return s.Members
		}
		if data {
			s.dataNames++
		}
	}
	if s.fields == nil {
		s.fields = map[string]*field{}
	}
	s.fields[name] = &field{name: name, shape: new(Shape)}
	return s.fields[name].shape
}

// words counts the names that are neither data nor part of the key, which may be seen sooner or later.
func (s *Shape) words(key []string) int {
	n := len(s.fields) - s.dataNames
	for _, name := range key {
		if s.fields[name] != nil {
			n--
		}
	}
	return n
}

func (s *Shape) mergeNames(level mergeLevel, key []string) {
	if level <= s.merged {
		return
	}
	if s.Members == nil {
		s.Members = new(Shape)
	}
	for name, f := range s.fields {
		f.next = nil
		if (level == mergeAll || LooksLikeData(name)) && !slices.Contains(key, name) {
			s.Members.Merge(f.shape, nil)
			delete(s.fields, name)
		}
	}
	s.merged, s.dataNames, s.first = level, 0, nil
}

// Merge adds the counts of other, which it leaves unchanged. Pass the key fields when both are roots.
func (s *Shape) Merge(other *Shape, key []string) {
	for kind, n := range other.Counts {
		s.Counts[kind] += n
	}
	s.Geo += other.Geo
	s.addLengths(other.Shortest, other.Longest)
	if other.Items != nil {
		if s.Items == nil {
			s.Items = new(Shape)
		}
		s.Items.Merge(other.Items, nil)
	}
	if other.Members != nil {
		s.mergeNames(other.merged, key)
		s.Members.Merge(other.Members, nil)
	}
	for name, f := range other.fields {
		s.member(name, key).Merge(f.shape, nil)
	}
}
