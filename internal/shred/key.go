package shred

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/mapping"
)

// keyCodec writes one part of a key, so that different values get different cells.
type keyCodec struct {
	column *Column
	usual  mapping.Type
	fit    fitter
	kind   row.Kind
	// limit is the length from which a cell is a shortened one.
	limit int
	// path is where _extra keeps a value that was shortened.
	path string
}

func newKeyCodec(column *Column, usual mapping.Type, indexBytes int, path string) *keyCodec {
	// A shortened cell ends between two characters, which may take it 3 bytes past the limit.
	return &keyCodec{column, usual, fitters[usual], row.KindOf(usual), indexBytes - 3, path}
}

type keyFit int

const (
	keyWhole keyFit = iota
	keyShortened
	keyRefused
)

// literalField wraps the keys whose JSON could be taken for a string.
const literalField = "$literal"

// append appends the cell for a canonical value.
func (k *keyCodec) append(dst []byte, v document.Value) ([]byte, keyFit) {
	if text, ok := v.Verbatim(); ok {
		return row.AppendCell(dst, text), keyWhole
	}
	dst, start := row.Begin(dst)
	dst, ok := k.appendContent(dst, v)
	fit := keyWhole
	if cell := dst[start+4:]; len(cell) >= k.limit {
		sum := sha256.Sum256(cell)
		keep := k.limit - 33
		for keep < len(cell) && cell[keep]&0xC0 == 0x80 {
			keep++
		}
		dst, fit = hex.AppendEncode(append(dst[:start+4+keep], '#'), sum[:16]), keyShortened
	}
	if !ok || !k.column.holds(dst[start+4:]) {
		fit = keyRefused
	}
	return row.End(dst, start), fit
}

func (k *keyCodec) appendContent(dst []byte, v document.Value) ([]byte, bool) {
	start := len(dst)
	if k.column.Kind != row.Text {
		if k.column.as != k.usual {
			return k.column.fit(dst, v, false)
		}
		return k.fit(dst, v, false)
	}
	dst, plain := k.fit(dst, v, false)
	switch {
	case plain && k.kind != row.Text:
		return append(dst[:start], row.AppendText(dst[len(dst):], k.kind, dst[start:])...), true
	case plain && !spellsJSON(dst[start:]):
		return dst, true
	case v.Type == document.Bool || v.Type == document.Null || v.Document().Field(literalField).Type != document.Absent:
		v = document.New(document.Field{Name: literalField, Value: v}).Value()
	case !v.Nested():
		return document.AppendJSON(dst[:start], v, document.Exact), true
	}
	return document.AppendJSON(dst[:start], v, document.Relaxed), true
}

// spellsJSON reports whether text is a JSON string, object or array.
func spellsJSON(text []byte) bool {
	if len(text) == 0 || text[0] != '"' && text[0] != '{' && text[0] != '[' {
		return false
	}
	_, err := document.ParseJSON(text)
	return err == nil
}

// value returns the value that a cell was written for, given the row's _extra. A cell that no value gives
// comes back as a verbatim one.
func (k *keyCodec) value(cell, extra []byte) document.Value {
	var v document.Value
	switch {
	case k.column.Kind != row.Text:
		v = valueOf(k.column.as, cell)
	case len(cell) >= k.limit:
		whole, _ := document.ParseJSON(extra) // what cannot be read is absent
		v = whole.Document().Field(k.path)
	case spellsJSON(cell):
		v, _ = document.ParseJSON(cell)
		if literal := v.Document().Field(literalField); literal.Type != document.Absent {
			v = literal
		}
	case k.kind == row.Text:
		v = valueOf(k.usual, cell)
	default:
		if typed, ok := k.fit(nil, document.NewString(cell), true); ok {
			v = valueOf(k.usual, typed)
		}
	}
	v = document.Canonical(v)
	var scratch [64]byte
	if again, fit := k.append(scratch[:0], v); v.Type == document.Absent || fit == keyRefused || !bytes.Equal(again[4:], cell) {
		return document.NewVerbatim(cell)
	}
	return v
}

// AppendKey appends the cells that start every row of a document. It returns false, and dst as it was,
// if the tables cannot hold such a key.
func (p *Plan) AppendKey(dst []byte, key document.Key) ([]byte, bool) {
	out, c := dst, document.Document(key).Cursor()
	for _, codec := range p.keys {
		if !c.Next() {
			return dst, false
		}
		var fit keyFit
		if out, fit = codec.append(out, c.Value); fit == keyRefused {
			return dst, false
		}
	}
	if c.Next() {
		return dst, false
	}
	return out, true
}

// Key appends the key of the document that r is a row of. Extra is the _extra cell of its root row, if there is one.
func (p *Plan) Key(dst []byte, r row.Row, extra []byte) document.Key {
	dst, start := document.Begin(dst)
	for i, codec := range p.keys {
		var cell []byte
		cell, r = r.Next()
		dst = document.AppendField(dst, p.Layout.Key[i].Field, codec.value(cell, extra))
	}
	return document.End(dst, start)
}

// Shortened reports whether r starts with a key that can only be read with the help of _extra.
func (p *Plan) Shortened(r row.Row) bool {
	return slices.ContainsFunc(p.keys, func(codec *keyCodec) bool {
		var cell []byte
		cell, r = r.Next()
		return len(cell) >= codec.limit
	})
}
