package document

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Any is the step of a path that stands for every member or item. It is written "*". No field has this name.
const Any = "\x00"

// Path leads from a value to one inside it, by field names and array indexes. The empty path is the value itself.
//
// As text, steps are joined by dots. A backslash protects a dot, a backslash, a leading $ and a lone *;
// \xNN stands for one byte and \e for the empty name.
type Path []string

// selfText is the text of the empty path.
const selfText = "$value"

// ParsePath reads the text form of a path.
func ParsePath(text string) (Path, error) {
	if text == selfText {
		return nil, nil
	}
	var path Path
	for rest, more := text, true; more; {
		var step string
		var err error
		if step, rest, more, err = cutStep(rest); err != nil {
			return nil, fmt.Errorf("path %q: %w", text, err)
		}
		path = append(path, step)
	}
	return path, nil
}

func cutStep(text string) (step, rest string, more bool, err error) {
	var name []byte
	i := 0
	for ; i < len(text) && text[i] != '.'; i++ {
		if text[i] != '\\' {
			name = append(name, text[i])
			continue
		}
		switch i++; {
		case i == len(text):
			return "", "", false, errors.New("it ends in a backslash")
		case text[i] == 'x':
			b, err := strconv.ParseUint(text[i+1:min(i+3, len(text))], 16, 8)
			if err != nil || i+3 > len(text) {
				return "", "", false, errors.New(`\x needs two hex digits`)
			}
			name, i = append(name, byte(b)), i+2
		case text[i] != 'e':
			name = append(name, text[i])
		}
	}
	step = strings.ReplaceAll(string(name), "\x00", escapedNUL)
	switch text[:i] {
	case "":
		return "", "", false, errors.New("a step is empty")
	case "*":
		step = Any
	}
	return step, text[min(i+1, len(text)):], i < len(text), nil
}

func (p Path) String() string {
	if len(p) == 0 {
		return selfText
	}
	var text []byte
	for i, step := range p {
		if i > 0 {
			text = append(text, '.')
		}
		text = AppendStep(text, step)
	}
	return string(text)
}

// AppendStep appends the text form of one step. It is valid UTF-8 with no control characters.
func AppendStep(dst []byte, name string) []byte {
	switch name {
	case "":
		return append(dst, `\e`...)
	case Any:
		return append(dst, '*')
	case "*":
		return append(dst, `\*`...)
	}
	name = strings.ReplaceAll(name, escapedNUL, "\x00")
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		switch {
		case r == '.', r == '\\', r == '$' && i == 0:
			dst = append(dst, '\\', byte(r))
		case r == utf8.RuneError && size == 1, unicode.IsControl(r):
			size = 1
			dst = fmt.Appendf(dst, `\x%02X`, name[i])
		default:
			dst = append(dst, name[i:i+size]...)
		}
		i += size
	}
	return dst
}

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePath(string(text))
	return err
}

// Child returns a new path, one step longer.
func (p Path) Child(step string) Path { return append(slices.Clip(p), step) }

// HasPrefix reports whether p is prefix or leads through it.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Lookup returns the value at path, or one of type Absent.
func (v Value) Lookup(path Path) Value {
	for _, step := range path {
		v = v.Document().Field(step)
	}
	return v
}
