package layout

import (
	"slices"

	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/mapping"
)

// keyTypes are the types that a document's key can be stored as.
var keyTypes = []mapping.Type{mapping.Text, mapping.ObjectID, mapping.Bigint, mapping.UUID, mapping.Timestamp}

// scalarKinds gives the kinds of value that each inferred type is for. Of two that are equally common, the first wins.
var scalarKinds = []struct {
	t     mapping.Type
	kinds []shape.Kind
}{
	{mapping.ObjectID, []shape.Kind{shape.ObjectID}},
	{mapping.Text, []shape.Kind{shape.Text}},
	{mapping.Bigint, []shape.Kind{shape.Int, shape.WideInt, shape.Double, shape.Decimal}},
	{mapping.Timestamp, []shape.Kind{shape.Time, shape.FarTime}},
	{mapping.UUID, []shape.Kind{shape.UUID}},
	{mapping.Boolean, []shape.Kind{shape.Bool}},
	{mapping.Bytes, []shape.Kind{shape.Bytes}},
	{mapping.JSON, []shape.Kind{shape.Other}},
}

// commonest returns the type of most scalars, with bigint standing for all numbers, and their count.
func commonest(seen *shape.Shape) (best mapping.Type, most int64) {
	for _, family := range scalarKinds {
		if n := count(seen, family.kinds...); n > most {
			best, most = family.t, n
		}
	}
	return best, most
}

func count(seen *shape.Shape, kinds ...shape.Kind) (n int64) {
	for _, kind := range kinds {
		n += seen.Counts[kind]
	}
	return n
}

// scalarType returns the type of the column for the scalars seen, or nothing if there were none.
func scalarType(seen *shape.Shape) mapping.Type {
	var c Column
	c.Type, _ = commonest(seen)
	widen(&c, seen)
	return c.Type
}

// widen gives a column of numbers the narrowest type that holds both its values and those seen.
func widen(c *Column, seen *shape.Shape) (changed bool) {
	if c.Type != mapping.Bigint && c.Type != mapping.Double {
		return false
	}
	before := *c
	c.Wide = c.Wide || seen.Counts[shape.WideInt] > 0
	if seen.Counts[shape.Double] > 0 {
		c.Type = mapping.Double
	}
	if seen.Counts[shape.Decimal] > 0 || c.Wide && c.Type == mapping.Double {
		c.Type, c.Wide = mapping.Decimal, false
	}
	return c.Type != before.Type || c.Wide != before.Wide
}

// Widens reports whether a database can turn every value of one type into the other by itself.
func Widens(from, to Column) bool {
	if from.Array != "" || to.Array != "" || from.SQLType != "" || to.SQLType != "" || from.Origin() != to.Origin() {
		return false
	}
	if to.Role == DocKey {
		return to.Stored() == mapping.Text
	}
	return from.Inferred && to.Inferred && (from.Type == mapping.Bigint && to.Type == mapping.Double && !from.Wide ||
		(from.Type == mapping.Bigint || from.Type == mapping.Double) && to.Type == mapping.Decimal)
}

// usualKeyType returns the type whose keys read plainly, or nothing if there were no keys.
func usualKeyType(seen *shape.Shape) mapping.Type {
	if seen == nil {
		return ""
	}
	if t, _ := commonest(seen); slices.Contains(keyTypes, t) {
		return t
	}
	return mapping.Text
}

// onlyKeysOf reports whether a column of type t is sure to hold all the keys seen.
func onlyKeysOf(t mapping.Type, seen *shape.Shape) bool {
	best, n := commonest(seen)
	return best == t && n == seen.Present() && count(seen, shape.Null, shape.Double, shape.Decimal, shape.FarTime) == 0
}

func isGeoJSON(seen *shape.Shape) bool { return seen.Geo*2 > seen.Documents() }

// isVector recognises embeddings: long arrays of one length, of numbers that are mostly not whole.
func isVector(seen *shape.Shape) bool {
	const minLength = 32
	if seen.Shortest < minLength || seen.Shortest != seen.Longest {
		return false
	}
	t, numbers := commonest(seen.Items)
	return t == mapping.Bigint && numbers == seen.Items.Present() && seen.Items.Counts[shape.Double]*2 > numbers
}

// keyedByData reports whether the names in the objects seen are values, such as ids, rather than a schema.
// A whole document needs stronger evidence.
func keyedByData(seen *shape.Shape, top bool) bool {
	const manyNames = 64
	if seen.Members != nil {
		return true
	}
	names, data, all := seen.Names(), 0, new(shape.Shape)
	for _, name := range names {
		if shape.LooksLikeData(name) {
			data++
		}
		for kind, n := range seen.Field(name).Counts {
			all.Counts[kind] += n
		}
	}
	if top {
		return data > 1 && data >= len(names)-1
	}
	_, alike := commonest(all)
	alike = max(alike, all.Counts[shape.Object], all.Counts[shape.Array])
	sparse := all.Present()*10 < seen.Documents()*int64(len(names))
	return data*2 > len(names) || len(names) >= manyNames && sparse && alike*10 >= all.Present()*9
}
