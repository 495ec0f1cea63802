package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"slices"
	"sync"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/sqlstore"
)

// copyable reports whether binary COPY, which casts nothing, can fill a column.
func copyable(c sqlstore.Column) bool {
	return !c.Array && (native(c) == ownType(c.Kind) || wire(c) == localTime || wire(c) == text && (native(c) == "character varying" || native(c) == "bpchar"))
}

const (
	copyHeader  = "PGCOPY\n\xFF\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xFF\xFF"
)

// copyStream reads rows as the data of a binary COPY.
type copyStream struct {
	width uint16
	// recoded lists the columns whose cells are not yet in binary form.
	recoded []recoding
	rows    *row.Buffer
	next    int
	pending []byte
	buffer  []byte
}

type recoding struct {
	position int
	append   func(dst, cell []byte) []byte
}

func newCopyStream(columns []sqlstore.Column, rows *row.Buffer) *copyStream {
	s := &copyStream{width: uint16(len(columns)), rows: rows, pending: []byte(copyHeader)}
	for i, c := range columns {
		switch native(c) {
		case "numeric":
			s.recoded = append(s.recoded, recoding{i, appendNumeric})
		case "jsonb":
			s.recoded = append(s.recoded, recoding{i, func(dst, cell []byte) []byte { return append(append(dst, 1), cell...) }})
		}
	}
	return s
}

func (s *copyStream) Read(p []byte) (int, error) {
	if len(s.pending) == 0 {
		if s.next > s.rows.Len() {
			return 0, io.EOF
		}
		s.buffer = s.buffer[:0]
		for ; s.next < s.rows.Len() && (len(s.buffer) == 0 || len(s.buffer)+len(s.rows.Row(s.next))+64 < len(p)); s.next++ {
			s.buffer = s.appendRow(s.buffer, s.rows.Row(s.next))
		}
		if s.next == s.rows.Len() {
			s.buffer = append(s.buffer, copyTrailer...)
			s.next++
		}
		s.pending = s.buffer
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *copyStream) appendRow(dst []byte, r row.Row) []byte {
	dst = binary.BigEndian.AppendUint16(dst, s.width)
	// Mostly only _extra would be recoded, and is NULL. No text ends in such a byte.
	if len(s.recoded) == 1 && s.recoded[0].position == int(s.width)-1 && r[len(r)-1] == 0xFF {
		return append(dst, r...)
	}
	at := 0
	for _, c := range s.recoded {
		before := r.Prefix(c.position - at)
		cell, rest := r[len(before):].Next()
		if dst = append(dst, before...); cell == nil {
			dst = row.AppendNull(dst)
		} else {
			out, start := row.Begin(dst)
			dst = row.End(c.append(out, cell), start)
		}
		r, at = rest, c.position+1
	}
	return append(dst, r...)
}

// appendNumeric appends a decimal in numeric's binary form: the number of digits in base 10,000, the weight of
// the first, the sign, the decimal places to show, and the digits.
func appendNumeric(dst, decimal []byte) []byte {
	unsigned, negative := bytes.CutPrefix(decimal, []byte{'-'})
	whole, fraction, _ := bytes.Cut(unsigned, []byte{'.'})
	before, after, sign := (len(whole)+3)/4, (len(fraction)+3)/4, 0
	if negative {
		sign = 0x4000
	}
	for _, field := range [...]int{before + after, before - 1, sign, len(fraction)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(field))
	}
	return appendGroups(appendGroups(dst, whole, len(whole)-4*before), fraction, 0)
}

// appendGroups appends digits four at a time from a position, counting those outside the text as zeros.
func appendGroups(dst, digits []byte, from int) []byte {
	for ; from < len(digits); from += 4 {
		var group uint16
		for i := from; i < from+4; i++ {
			if group *= 10; i >= 0 && i < len(digits) {
				group += uint16(digits[i] - '0')
			}
		}
		dst = binary.BigEndian.AppendUint16(dst, group)
	}
	return dst
}

// parameterType is the type in which transpose sends a column. An array of arrays cannot be unnested by rows,
// so those go as text.
func parameterType(c sqlstore.Column) wireType {
	if c.Array || c.Kind == row.Float && c.Native == "real" {
		return text
	}
	return wire(c)
}

// transposed holds one array, in binary form, for each column.
type transposed struct{ arrays [][]byte }

var transposedPool = sync.Pool{New: func() any { return new(transposed) }}

// release lets transpose use the memory again.
func (t *transposed) release() { transposedPool.Put(t) }

func transpose(columns []sqlstore.Column, rows *row.Buffer) *transposed {
	t := transposedPool.Get().(*transposed) //nolint:forcetypeassert // the pool holds nothing else
	t.arrays = slices.Grow(t.arrays[:0], len(columns))[:len(columns)]
	arrays, asText := t.arrays, make([]bool, len(columns))
	for i, c := range columns {
		arrays[i], asText[i] = arrays[i][:0], parameterType(c) != wire(c) || c.Array
		// One dimension, which may hold NULLs; the type of the items; their number; the first index.
		for _, field := range [...]uint32{1, 1, parameterType(c).oid, uint32(rows.Len()), 1} {
			arrays[i] = binary.BigEndian.AppendUint32(arrays[i], field)
		}
	}
	for r := range rows.All() {
		for i := range arrays {
			var cell []byte
			if cell, r = r.Next(); cell != nil && asText[i] {
				cell = literal(columns[i], cell)
			}
			arrays[i] = row.AppendCell(arrays[i], cell)
		}
	}
	return t
}

// literal returns a cell as the text that PostgreSQL reads it from.
func literal(c sqlstore.Column, cell []byte) []byte {
	if !c.Array {
		return itemLiteral(c.Kind, cell)
	}
	out := []byte{'{'}
	for i, item := range row.Row(cell).Split(nil) {
		if i > 0 {
			out = append(out, ',')
		}
		if item == nil {
			out = append(out, "NULL"...)
			continue
		}
		escaped := bytes.ReplaceAll(bytes.ReplaceAll(itemLiteral(c.Kind, item), []byte(`\`), []byte(`\\`)), []byte(`"`), []byte(`\"`))
		out = append(append(append(out, '"'), escaped...), '"')
	}
	return append(out, '}')
}

func itemLiteral(kind row.Kind, cell []byte) []byte {
	if kind == row.Bytes {
		return hex.AppendEncode([]byte(`\x`), cell)
	}
	return row.AppendText([]byte{}, kind, cell)
}

// arrayItems returns the items of an array in binary form.
func arrayItems(array []byte) []byte { return array[12+8*binary.BigEndian.Uint32(array):] }
