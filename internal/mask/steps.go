package mask

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/decant/decant/document"
)

// step is a place in the path of a mask. The one after the last name has no next, and says what to do.
//
// Documents are not always shaped as the path expects, so it is matched generously: a name passes through
// arrays, a lone value counts as an array of one, and a name with dots counts as the path that it spells.
type step struct {
	name  string
	index bool
	next  *step

	mask, strength int
}

func chain(path document.Path, end *step) *step {
	for _, name := range slices.Backward(path) {
		_, err := strconv.ParseUint(name, 10, 32)
		end = &step{name: name, index: err == nil, next: end}
	}
	return end
}

func (s *step) takesLoneValue() bool { return s.name == document.Any || s.name == "0" }

// follow adds to due the steps that come next inside the field called name.
func (s *step) follow(due []*step, name []byte, inArray bool) []*step {
	switch {
	case !inArray:
		return s.followMember(due, name)
	case s.next == nil:
		return with(due, s)
	case s.name == document.Any || s.name == string(name):
		return with(due, s.next)
	case s.index:
		return due
	}
	return with(due, s)
}

func (s *step) followMember(due []*step, name []byte) []*step {
	if s.next == nil {
		return with(due, s)
	}
	if s.takesLoneValue() && s.next.next != nil {
		due = s.next.followMember(due, name)
	}
	length := len(s.name)
	if s.name == document.Any {
		due, length = with(due, s.next), bytes.IndexByte(name, '.')
	} else if len(name) < length || string(name[:length]) != s.name {
		return due
	}
	switch {
	case length == len(name):
		return with(due, s.next)
	case length >= 0 && name[length] == '.':
		return s.next.followMember(due, name[length+1:])
	}
	return due
}

func with(due []*step, s *step) []*step {
	if slices.Contains(due, s) {
		return due
	}
	return append(due, s)
}
