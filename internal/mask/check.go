package mask

import (
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/spelling"
)

// CheckKey refuses masks that could change one of the key fields.
func (m *Masker) CheckKey(fields []string) error {
	for i, mask := range m.masks {
		for _, field := range fields {
			if len(m.starts[i].followMember(nil, []byte(field))) > 0 {
				return mask.Place.Errorf("the mask on %s reaches %s, which identifies the document and cannot be masked; name another field",
					mask.Path, document.Path{field})
			}
		}
	}
	return nil
}

// Coverage finds the masks that match nothing, which are most likely mistyped. It is not safe for concurrent use.
type Coverage struct {
	masker  *Masker
	matched []bool
	// seen describes masked documents, since the names inside a masked object may be secret too.
	seen    shape.Shape
	scratch []byte
}

// Coverage starts a search in which no document has been seen.
func (m *Masker) Coverage() *Coverage {
	c := &Coverage{masker: m}
	for _, mask := range m.masks {
		c.matched = append(c.matched, mask.Optional)
	}
	return c
}

// Complete reports whether every mask that is not optional has matched, so that no more documents are needed.
func (c *Coverage) Complete() bool { return !slices.Contains(c.matched, false) }

// Observe looks at one unmasked document.
func (c *Coverage) Observe(d document.Document) {
	if !c.Complete() {
		c.scratch = c.masker.rewrite(c.scratch[:0], d, c.matched)
		c.seen.Observe(c.scratch, []string{})
	}
}

// Err refuses the first mask that has matched nothing, and names the nearest field. With no documents seen, it is nil.
func (c *Coverage) Err(collection string) error {
	if c.Complete() || c.seen.Documents() == 0 {
		return nil
	}
	mask := c.masker.masks[slices.Index(c.matched, false)]
	hint := ""
	if nearest := spelling.Nearest(mask.Path.String(), appendPaths(nil, nil, &c.seen)); nearest != "" {
		hint = "; the nearest field is " + nearest
	}
	return mask.Place.Errorf("the mask on %s matches nothing in %s%s. Correct it, or write {method: %s, optional: true}",
		mask.Path, collection, hint, mask.Method)
}

func appendPaths(paths []string, at document.Path, s *shape.Shape) []string {
	if s == nil {
		return paths
	}
	if len(at) > 0 {
		paths = append(paths, at.String())
	}
	for _, name := range s.Names() {
		shown := name
		if shape.LooksLikeData(name) {
			shown = document.Any
		}
		paths = appendPaths(paths, at.Child(shown), s.Field(name))
	}
	return appendPaths(appendPaths(paths, at.Child(document.Any), s.Items), at.Child(document.Any), s.Members)
}
