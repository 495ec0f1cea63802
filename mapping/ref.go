package mapping

import (
	"strings"

	"github.com/decant/decant/document"
)

// Ref leads from a row to a value. The zero Ref is the row's own document or item, written $value.
type Ref struct {
	// Root starts at the document, written $root.
	Root bool
	// Up starts that many tables higher, written $parent once for each.
	Up   int
	Path document.Path
	// Rest stands alone, for an object of all the fields that no other column or child table takes. It is written $rest.
	Rest bool
}

const (
	rootText   = "$root"
	parentText = "$parent"
	restText   = "$rest"
)

// ParseRef reads the text form of a Ref, such as "$parent.address.city".
func ParseRef(text string) (ref Ref, err error) {
	if text == restText {
		return Ref{Rest: true}, nil
	}
	for {
		switch first, rest, more := strings.Cut(text, "."); {
		case first == rootText && ref.Local():
			ref.Root, text = true, rest
			if !more {
				return ref, nil
			}
		case first == parentText && !ref.Root:
			ref.Up, text = ref.Up+1, rest
			if !more {
				return ref, nil
			}
		default:
			ref.Path, err = document.ParsePath(text)
			return ref, err
		}
	}
}

// Local reports whether r is a path inside the row's own document or item.
func (r Ref) Local() bool { return !r.Root && r.Up == 0 && !r.Rest }

// Lookup returns the value that r leads to. Scope holds the document first and the row's own item last.
func (r Ref) Lookup(scope []document.Value) document.Value {
	at := len(scope) - 1 - r.Up
	if r.Root {
		at = 0
	}
	if at < 0 {
		return document.Value{}
	}
	return scope[at].Lookup(r.Path)
}

func (r Ref) String() string {
	start := strings.Repeat(parentText+".", r.Up)
	switch {
	case r.Rest:
		return restText
	case r.Root:
		start = rootText + "."
	}
	if start != "" && len(r.Path) == 0 {
		return strings.TrimSuffix(start, ".")
	}
	return start + r.Path.String()
}

// MarshalText implements encoding.TextMarshaler.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRef(string(text))
	return err
}
