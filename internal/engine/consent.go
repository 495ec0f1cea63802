package engine

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
)

// otherSource reports whether the target remembers a different source.
func (r *run) otherSource() bool {
	return r.mirror.exists() && !r.mirror.value.Source.Same(r.catalog.Identity)
}

func (r *run) checkSource() error {
	if !r.otherSource() || r.NewSource {
		return nil
	}
	was, is := describe(r.mirror.value.Source), describe(r.catalog.Identity)
	if was == is {
		is = "another of that name"
	}
	return fault.Usage("this target mirrors %s, and this source is %s; choose another target or schema, "+
		"or sync with --new-source to replace its contents", was, is)
}

func describe(id source.Identity) string {
	return strings.TrimSpace("the " + id.Kind + " source " + id.Name)
}

// checkSecrets refuses a run that would hide values otherwise than earlier runs did.
func (r *run) checkSecrets(units []*unit) error {
	return cmp.Or(r.checkMaskKey(units), r.checkExposure(units))
}

// checkMaskKey refuses a key that would give other hashes than the stored ones, and notes the first.
func (r *run) checkMaskKey(units []*unit) error {
	if !slices.ContainsFunc(units, func(u *unit) bool { return mask.Keyed(u.mapping.Masks) }) {
		return nil
	}
	fingerprint, stored := mask.Fingerprint(r.MaskKey), &r.mirror.value.MaskKey
	if *stored != "" && *stored != fingerprint {
		return fault.Usage("%s is not the key that this target was masked with; use that key, or a new target", mask.KeyVariable)
	}
	*stored = fingerprint
	return nil
}

// checkExposure refuses a run that would show what earlier runs hid.
func (r *run) checkExposure(units []*unit) error {
	if r.AllowDrop {
		return nil
	}
	retired := r.retired()
	for _, u := range units {
		earlier := []*cell[record]{u.record}
		if u.blank { // renaming an entry must not lift its masks
			earlier = retired[u.collection.Name]
		}
		for _, c := range earlier {
			if c.value.Transformed && r.Transform == nil {
				return fault.Usage("%s was stored through a Go transform, which this run lacks; use the program that has it, "+
					"or --allow-drop to store the documents as they are", u.name)
			}
			if lifted := uncovered(c.value.Mapping.Masks, u.mapping.Masks); len(lifted) > 0 {
				return u.mapping.Table.Place.Errorf("the mapping lifts or weakens the mask on %s in %s; restore it, or confirm with --allow-drop",
					lifted[0].Path, u.name)
			}
		}
	}
	return nil
}

// retired returns the records that are no longer in the mapping, by the collection that they read.
func (r *run) retired() map[string][]*cell[record] {
	current := map[string]bool{}
	for _, entry := range r.entries() {
		current[entry.Name] = true
	}
	retired := map[string][]*cell[record]{}
	for _, c := range r.records {
		if m := c.value.Mapping; !current[m.Name] {
			retired[m.SourceName()] = append(retired[m.SourceName()], c)
		}
	}
	return retired
}

// uncovered returns those of masks that hide something which others would show.
func uncovered(masks, others []mapping.Mask) []mapping.Mask {
	return filter(masks, func(m mapping.Mask) bool {
		return !slices.ContainsFunc(others, func(other mapping.Mask) bool { return covers(other, m) })
	})
}

func covers(outer, inner mapping.Mask) bool {
	blanks := outer.Method != mapping.Partial && outer.Method != mapping.Hash
	if len(outer.Path) > len(inner.Path) || !blanks && outer.Method != inner.Method && inner.Method != mapping.Partial {
		return false
	}
	return slices.EqualFunc(outer.Path, inner.Path[:len(outer.Path)], func(a, b string) bool { return a == b || a == document.Any })
}

// remapped reports whether the stored rows were written by other rules than the unit's.
func (u *unit) remapped() bool {
	was := &u.record.value
	before, _ := json.Marshal(was.Mapping) // a failure shows when the record is saved
	now, _ := json.Marshal(u.mapping)
	return string(before) != string(now) || was.Transformed != (u.transform != nil) || !slices.Equal(was.Key, u.key)
}
