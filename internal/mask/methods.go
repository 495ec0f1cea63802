package mask

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"unicode/utf8"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

const (
	starsText = "***"
	hashBytes = 16
	// A partial mask shows the last shownRunes of a text of at least twice that length.
	shownRunes = 4
)

var (
	stars = document.NewString(starsText)
	empty = document.New()
)

// hide returns what stands for v, or an Absent value to remove it. The result is valid until the next call.
func (p *pass) hide(v document.Value, method mapping.MaskMethod) document.Value {
	switch {
	case method == mapping.Drop:
		return document.Value{}
	case method == mapping.Redact:
		return redact(v)
	case v.Missing():
		return v
	case method == mapping.Hash:
		return p.hash(v)
	case method == mapping.Partial:
		return p.partial(v)
	}
	return stars
}

// redact keeps the type where that has a blank form, so that no column gets a misfit.
func redact(v document.Value) document.Value {
	switch {
	case v.Type == document.String:
		return stars
	case v.Nested() && !tagged(v.Data):
		return document.Value{Type: v.Type, Data: empty}
	}
	return document.Value{}
}

// tagged reports whether d stands for one value that BSON has no type for, such as {"$ref": path}.
func tagged(d document.Document) bool {
	c := d.Cursor()
	return c.Next() && bytes.HasPrefix(c.Name, []byte("$")) && !c.Next()
}

// hash gives the same text for values that are equal as keys. Targets store it: it must never change.
func (p *pass) hash(v document.Value) document.Value {
	v = document.Canonical(v)
	p.mac.Reset()
	p.scratch = append(p.scratch[:0], byte(v.Type))
	p.mac.Write(p.scratch)
	p.mac.Write(v.Data)
	p.scratch = p.mac.Sum(p.scratch[:0])
	var text [2 * hashBytes]byte
	hex.Encode(text[:], p.scratch[:hashBytes])
	return p.text(text[:])
}

func (p *pass) partial(v document.Value) document.Value {
	var text []byte
	if n, whole := v.WholeNumber(); whole {
		text = strconv.AppendInt(nil, n, 10)
	} else if v.Type == document.String {
		text = v.Text()
	}
	return p.text([]byte(starsText), shownPart(text))
}

// shownPart returns the domain of an email address, with its @, or else the end of a long enough text.
func shownPart(text []byte) []byte {
	if at := bytes.IndexByte(text, '@'); at > 0 && isDomain(text[at+1:]) {
		return text[at:]
	}
	if utf8.RuneCount(text) < 2*shownRunes {
		return nil
	}
	start := len(text)
	for range shownRunes {
		_, size := utf8.DecodeLastRune(text[:start])
		start -= size
	}
	return text[start:]
}

func isDomain(text []byte) bool {
	return bytes.IndexByte(text, '.') > 0 && !bytes.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-'
	})
}

// text joins parts into a String in the pass's own memory.
func (p *pass) text(parts ...[]byte) document.Value {
	data := append(p.scratch[:0], 0, 0, 0, 0)
	for _, part := range parts {
		data = append(data, part...)
	}
	p.scratch = append(data, 0)
	binary.LittleEndian.PutUint32(p.scratch, uint32(len(p.scratch)-4))
	return document.Value{Type: document.String, Data: p.scratch}
}
