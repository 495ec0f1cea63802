package shape

import (
	"strings"

	"github.com/decant/decant/document"
)

// Kind is a class of values that inference treats alike. The numbers are stored: add new kinds at the end.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Text
	Int
	WideInt // an integer that no double holds exactly
	Double
	Decimal
	Bool
	Time
	ObjectID
	UUID
	Bytes
	Other // regular expressions, code, and the like
	Object
	Array
	FarTime // a time that SQL does not write
	kindCount
)

// KindOf classifies a value.
func KindOf(v document.Value) Kind {
	switch v.Type {
	case document.String:
		return Text
	case document.Int32:
		return Int
	case document.Int64:
		if _, exact := document.ExactFloat(v.Int()); !exact {
			return WideInt
		}
		return Int
	case document.Double:
		return Double
	case document.Decimal:
		return Decimal
	case document.Bool:
		return Bool
	case document.DateTime:
		return timeKind(v)
	case document.ObjectID:
		return ObjectID
	case document.Object:
		return Object
	case document.Array:
		return Array
	case document.Null, document.Absent:
		return Null
	case document.Binary:
		return binaryKind(v)
	}
	return Other
}

func timeKind(v document.Value) Kind {
	if micros, ok := v.Micros(); ok && document.OrdinaryTime(micros) {
		return Time
	}
	return FarTime
}

func binaryKind(v document.Value) Kind {
	if _, ok := v.UUID(); ok {
		return UUID
	}
	if _, ok := v.Micros(); ok {
		return timeKind(v)
	}
	if subtype, _ := v.Binary(); subtype == document.SubtypeGeneric {
		return Bytes
	}
	return Other
}

func isGeoJSON(d document.Document) bool {
	var typed, placed bool
	c := d.Cursor()
	for c.Next() {
		switch string(c.Name) {
		case "type":
			typed = c.Value.Type == document.String && geoTypes[string(c.Value.Text())]
		case "coordinates", "geometries", "features", "geometry":
			placed = c.Value.Nested()
		case "bbox", "crs", "properties", "id":
		default:
			return false
		}
	}
	return typed && placed
}

var geoTypes = map[string]bool{
	"Point": true, "MultiPoint": true, "LineString": true, "MultiLineString": true, "Polygon": true,
	"MultiPolygon": true, "GeometryCollection": true, "Feature": true, "FeatureCollection": true,
}

// LooksLikeData reports whether a field name is more likely an id, number, date, hash or address than a word.
func LooksLikeData(name string) bool {
	var digits, hexLetters, others, flips int
	previous := 0
	for i := range len(name) {
		class := 0
		switch c := name[i]; {
		case c >= '0' && c <= '9':
			digits, class = digits+1, 1
		case c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z':
			if class = 2; c <= 'Z' {
				class = 3
			}
			if c|0x20 <= 'f' {
				hexLetters++
			} else if c != 'T' && c != 'Z' { // as in 2024-05-01T10:00Z
				others++
			}
		case !strings.ContainsRune("-_:./+ ", rune(c)):
			others++
		}
		if class != 0 && previous != 0 && class != previous && (previous != 3 || class != 2) {
			flips++
		}
		previous = class
	}
	switch {
	case digits > 0 && others+hexLetters == 0 && (digits >= 4 || !strings.ContainsAny(name, "TZ")):
		return true // numbers, dates, network addresses
	case digits > 0 && others == 0 && digits+hexLetters >= 12:
		return true // hashes, ObjectIds, UUIDs
	case len(name) == 20 && name[0] == '-':
		return true // Firebase push ids
	case strings.IndexByte(name, '@') > 0:
		return true
	}
	return len(name) >= 12 && flips*3 >= len(name) // random letters and digits
}
