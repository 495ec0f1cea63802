package firestore

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/source"
)

// scope is the part of one collection that is read.
type scope struct {
	collection, revision string
	// pins are the declared paths, and patterns what Options.Path leaves of them.
	pins, patterns []firedoc.Path
}

func (s *Source) scope(collection string) scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	out, ok := s.round.scopes[collection]
	if !ok {
		out = newScope(collection, s.note.Declared, s.under)
		s.round.scopes[collection] = out
	}
	return out
}

func newScope(collection string, declared *Declared, under firedoc.Path) scope {
	out := scope{collection: collection, pins: []firedoc.Path{firedoc.Everywhere(collection)}}
	if declared != nil {
		out.revision = declared.Revision
	}
	if declared != nil && len(declared.Paths[collection]) > 0 {
		out.pins = nil
		for _, text := range declared.Paths[collection] {
			if pin, err := firedoc.ParsePattern(collection, text); err == nil { // Open has checked it
				out.pins = append(out.pins, pin)
			}
		}
	}
	for _, pin := range out.pins {
		if pattern, ok := pin.Below(under); ok {
			out.patterns = append(out.patterns, pattern)
		}
	}
	return out
}

// selected returns the scope of a selection.
func (s *Source) selected(selection source.Selection) (scope, error) {
	if selection.Query != nil {
		return scope{}, fault.Usage("%q has a query, which only MongoDB runs; use where instead", selection.Collection.Name)
	}
	return s.scope(selection.Collection.Name), nil
}

// Covers implements source.Narrowed.
func (s *Source) Covers(collection string, key document.Key) bool {
	scope := s.scope(collection)
	return scope.whole() || scope.has(firedoc.Split(firedoc.PathOf(key)))
}

// Plan says in words how a collection is read. It is empty if none of it is in scope.
func (s *Source) Plan(collection string) string {
	var steps []string
	for _, q := range s.scope(collection).queries() {
		steps = append(steps, q.String())
	}
	return strings.Join(steps, "; ")
}

func (sc scope) has(path firedoc.Path) bool {
	return slices.ContainsFunc(sc.patterns, func(pattern firedoc.Path) bool { return pattern.Matches(path) })
}

func (sc scope) whole() bool { return sc.has(firedoc.Everywhere(sc.collection)) }

// version differs between scopes, whose chunks and cursors do not fit each other.
func (sc scope) version() string {
	if sc.whole() && sc.revision == "" {
		return ""
	}
	return digest(sc.patterns, sc.revision)
}

// queries returns, in order, queries that do not overlap and between them give all that is in scope.
func (sc scope) queries() []query {
	var all []query
	for _, pattern := range sc.patterns {
		area := pattern.Fixed()
		all = append(all, query{area: area, deep: len(area) < len(pattern)-1, id: pattern[len(pattern)-2]})
	}
	slices.SortFunc(all, func(a, b query) int { return firedoc.Compare(a.area, b.area) })
	var apart []query
	for _, q := range all {
		if len(apart) == 0 || !q.area.HasPrefix(apart[len(apart)-1].area) {
			apart = append(apart, q)
		}
	}
	return apart
}

// outline hides the ids of a path that no pin fixes.
func (sc scope) outline(path firedoc.Path) string {
	shown := slices.Clone(path)
	for i := range shown {
		if !slices.ContainsFunc(sc.pins, func(pin firedoc.Path) bool { return pin[i] != firedoc.AnyID }) {
			shown[i] = firedoc.AnyID
		}
	}
	return shown.String()
}

// between narrows q to the paths after one and through another, either of which may be nil, and reports whether
// any are left.
func (q query) between(after, through firedoc.Path) (query, bool) {
	switch {
	case !q.deep && q.area.IsDocument() && slices.Equal(after, q.area):
		return q, false
	case after.HasPrefix(q.area):
		q.after = after
	case firedoc.Compare(after, q.area) > 0:
		return q, false
	}
	q.through = through // only a scope of one query is split
	return q, through == nil || !slices.Equal(after, through)
}

func digest(parts ...any) string {
	text, _ := json.Marshal(parts) // holds nothing that can fail
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
