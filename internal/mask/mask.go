// Package mask hides values in raw documents.
package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"
	"sync"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// KeyVariable is the environment variable from which the command line takes the key of hash masks.
const KeyVariable = "DECANT_MASK_KEY"

// byStrength orders the methods by how much they hide. Where several masks meet, the strongest holds.
var byStrength = []mapping.MaskMethod{mapping.Partial, mapping.Hash, mapping.Stars, mapping.Redact, mapping.Drop}

// Masker applies the masks of one collection. It is safe for concurrent use.
type Masker struct {
	masks  []mapping.Mask
	starts []*step
	passes sync.Pool
}

// New compiles masks. Key may be empty if none of them hashes. Errors are of the class fault.ErrUsage.
func New(masks []mapping.Mask, key []byte) (*Masker, error) {
	m := &Masker{masks: masks}
	for i, mask := range masks {
		strength := slices.Index(byStrength, mask.Method)
		switch {
		case strength < 0 || len(mask.Path) == 0:
			return nil, mask.Place.Errorf("the mask on %s needs a field and one of the methods %v", mask.Path, byStrength)
		case mask.Method == mapping.Hash && len(key) == 0:
			return nil, mask.Place.Errorf("the hash mask on %s needs a secret key; set %s to a long random text, and keep it for later runs",
				mask.Path, KeyVariable)
		}
		m.starts = append(m.starts, chain(mask.Path, &step{mask: i, strength: strength}))
	}
	m.passes.New = func() any { return &pass{mac: hmac.New(sha256.New, key)} }
	return m, nil
}

// Keyed reports whether the result of the masks depends on the key.
func Keyed(masks []mapping.Mask) bool {
	return slices.ContainsFunc(masks, func(mask mapping.Mask) bool { return mask.Method == mapping.Hash })
}

// Fingerprint tells keys apart without giving them away.
func Fingerprint(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("\x00fingerprint")) // no value's hash starts with the type Absent
	return hex.EncodeToString(mac.Sum(nil)[:hashBytes])
}

// Append appends the masked form of d to dst, which must not overlap it.
func (m *Masker) Append(dst []byte, d document.Document) []byte { return m.rewrite(dst, d, nil) }

func (m *Masker) rewrite(dst []byte, d document.Document, matched []bool) []byte {
	p := m.passes.Get().(*pass)
	defer m.passes.Put(p)
	p.matched = matched
	return p.nested(dst, d.Value(), m.starts)
}

// pass is the state of one rewrite.
type pass struct {
	mac hash.Hash
	// stack holds the steps that are due at each open level.
	stack []*step
	// matched, if not nil, records which masks met a value.
	matched []bool
	scratch []byte
}

// nested appends an object or array, in which the steps of due come next.
func (p *pass) nested(dst []byte, v document.Value, due []*step) []byte {
	dst, start := document.Begin(dst)
	base, inArray := len(p.stack), v.Type == document.Array
	// Untouched fields are copied in runs: v.Data[from:at] is the run so far.
	from, at := 4, 4
	c := v.Document().Cursor() // declared in the loop, it would be copied each round
	for c.Next() {
		inner := p.stack[base:base]
		for _, s := range due {
			inner = s.follow(inner, c.Name, inArray)
		}
		end := at + len(c.Name) + 2 + len(c.Value.Data)
		if len(inner) > 0 {
			p.stack = append(p.stack[:base], inner...)
			dst, from = p.field(append(dst, v.Data[from:at]...), c.Name, c.Value, p.stack[base:], inArray), end
		}
		at = end
	}
	p.stack = p.stack[:base]
	return document.End(append(dst, v.Data[from:at]...), start)
}

func (p *pass) field(dst, name []byte, v document.Value, due []*step, inArray bool) []byte {
	method := p.method(due, v)
	perItem := v.Type == document.Array && (method == mapping.Hash || method == mapping.Partial)
	switch {
	case perItem, method == "" && v.Nested():
		return p.nested(document.AppendHeader(dst, v.Type, name), v, due)
	case method != "":
		v = p.hide(v, method)
	}
	if v.Type == document.Absent {
		if !inArray {
			return dst
		}
		v.Type = document.Null
	}
	return document.AppendField(dst, name, v)
}

// method returns the strongest of the masks that end at v, or nothing.
func (p *pass) method(due []*step, v document.Value) mapping.MaskMethod {
	strength := -1
	for _, s := range due {
		for !v.Nested() && s.takesLoneValue() {
			s = s.next
		}
		if s.next == nil {
			strength = max(strength, s.strength)
			if p.matched != nil {
				p.matched[s.mask] = true
			}
		}
	}
	if strength < 0 {
		return ""
	}
	return byStrength[strength]
}
