package firedoc

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a collection or a document by collection ids and document ids in turn.
// In a pattern, AnyID may stand for a document id.
type Path []string

// AnyID matches every document id. It is written "*".
const AnyID = ""

// Split divides a path that is known to be sound. The empty path is the database.
func Split(path string) Path {
	if path == "" {
		return nil
	}
	return strings.Split(path, "/")
}

// ParsePath reads a path that a user typed.
func ParsePath(text string) (Path, error) {
	path := Path(strings.Split(strings.Trim(text, "/"), "/"))
	if slices.ContainsFunc(path, func(id string) bool { return id == "" || id == "." || id == ".." }) {
		return nil, errors.New(`an id is empty, "." or ".."`)
	}
	return path, nil
}

// ParsePattern reads a path to the documents of a collection, or to the collection, in which "*" is any document id.
// The result always leads to documents.
func ParsePattern(collection, text string) (Path, error) {
	pattern, err := ParsePath(text)
	if err != nil {
		return nil, err
	}
	if pattern.Collection() != collection {
		return nil, errors.New("it does not lead to this collection; write it like " + Everywhere(collection).String())
	}
	for i := 1; i < len(pattern); i += 2 {
		if pattern[i] == "*" {
			pattern[i] = AnyID
		} else if strings.Contains(pattern[i], "*") {
			return nil, errors.New(`"*" stands for a whole id, not for a part of one`)
		}
	}
	if !pattern.IsDocument() {
		pattern = append(pattern, AnyID)
	}
	return pattern, nil
}

// Everywhere returns the pattern of all the documents of a collection such as "teams/events".
func Everywhere(collection string) Path {
	var pattern Path
	for id := range strings.SplitSeq(collection, "/") {
		pattern = append(pattern, id, AnyID)
	}
	return pattern
}

func (p Path) String() string {
	shown := make([]string, len(p))
	for i, id := range p {
		shown[i] = cmp.Or(id, "*")
	}
	return strings.Join(shown, "/")
}

// IsDocument reports whether p ends in a document id.
func (p Path) IsDocument() bool { return len(p)%2 == 0 }

// Collection names the collection that p leads to, by its collection ids alone.
func (p Path) Collection() string {
	ids := make([]string, 0, 4)
	for i := 0; i < len(p); i += 2 {
		ids = append(ids, p[i])
	}
	return strings.Join(ids, "/")
}

// HasPrefix reports whether p is prefix or lies below it.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Matches reports whether the pattern p fits a path.
func (p Path) Matches(path Path) bool {
	return slices.EqualFunc(p, path, func(want, id string) bool { return want == AnyID || want == id })
}

// Below narrows the pattern p to what lies at or below path, and reports whether anything does.
func (p Path) Below(path Path) (Path, bool) {
	if len(path) > len(p) || !p[:len(path)].Matches(path) {
		return nil, false
	}
	return slices.Concat(path, p[len(path):]), true
}

// Fixed returns the part of the pattern p before its first AnyID.
func (p Path) Fixed() Path {
	if i := slices.Index(p, AnyID); i >= 0 {
		return p[:i:i]
	}
	return p
}

// Compare orders paths as Firestore does: id by id, with the numeric ids of Datastore first.
func Compare(a, b Path) int {
	return slices.CompareFunc(a, b, func(x, y string) int {
		m, xNumeric := numericID(x)
		n, yNumeric := numericID(y)
		switch {
		case xNumeric && yNumeric:
			return cmp.Compare(m, n)
		case xNumeric:
			return -1
		case yNumeric:
			return 1
		}
		return strings.Compare(x, y)
	})
}

func numericID(id string) (int64, bool) {
	digits, ok := strings.CutPrefix(id, "__id")
	if !ok || !strings.HasSuffix(digits, "__") {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(digits, "__"), 10, 64)
	return n, err == nil
}

// Selects reports whether one of the names is the collection, or ends in "/**" and is it or one above it.
// No names select everything.
func Selects(names []string, collection string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		top, below := strings.CutSuffix(name, "/**")
		return top == collection || below && strings.HasPrefix(collection, top+"/")
	})
}
