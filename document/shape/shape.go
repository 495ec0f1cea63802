// Package shape counts which fields a collection has and what they hold.
//
// The counts do not depend on the order of the documents or on how they were divided among shapes that are
// merged later. That is what lets the same data always give the same tables.
package shape

import (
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

	fields    document.FieldMap[Shape]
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

// Documents is the number of objects seen.
func (s *Shape) Documents() int64 { return s.Counts[Object] }

// Present is the number of values seen that were not null.
func (s *Shape) Present() (n int64) {
	for _, count := range s.Counts[Null+1:] {
		n += count
	}
	return n
}

// Values is the number of values seen that were not null, at any depth.
func (s *Shape) Values() int64 {
	if s == nil {
		return 0
	}
	n := s.Present() + s.Items.Values() + s.Members.Values()
	for _, field := range s.fields.All() {
		n += field.Values()
	}
	return n
}

// Names lists in byte order the fields that are counted by name.
func (s *Shape) Names() (names []string) {
	for name := range s.fields.All() {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// Field returns the shape of the field called name, or nil.
func (s *Shape) Field(name string) *Shape { return s.fields.At([]byte(name)) }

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
	c := d.Cursor()
	for c.Next() {
		field := s.fields.At(c.Name)
		if field == nil {
			merged := s.merged
			field = s.member(string(c.Name), key)
			grew = grew || s.merged != merged
		}
		if kind := KindOf(c.Value); kind != Object && kind != Array && field.Counts[kind] > 0 {
			field.Counts[kind]++ // the usual case, without a call
		} else {
			grew = field.observe(c.Value) || grew
		}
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
	if field := s.Field(name); field != nil {
		return field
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
	field := new(Shape)
	s.fields.Put(name, field)
	return field
}

// words counts the names that are neither data nor part of the key, which may be seen sooner or later.
func (s *Shape) words(key []string) int {
	n := s.fields.Len() - s.dataNames
	for _, name := range key {
		if s.Field(name) != nil {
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
	var kept document.FieldMap[Shape]
	for name, field := range s.fields.All() {
		if (level == mergeAll || LooksLikeData(name)) && !slices.Contains(key, name) {
			s.Members.Merge(field, nil)
		} else {
			kept.Put(name, field)
		}
	}
	s.merged, s.dataNames, s.fields = level, 0, kept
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
	for name, field := range other.fields.All() {
		s.member(name, key).Merge(field, nil)
	}
}
