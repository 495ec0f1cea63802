// Package row is the form in which rows travel between the shredder and every SQL database.
//
// A row is a run of cells, each a big-endian int32 length (-1 for NULL) and that many bytes. This is also
// PostgreSQL's binary form, so most cells reach it as they are.
package row

import (
	"encoding/binary"
	"iter"
)

// Row is a run of cells. A cell that is read from it is nil for NULL, and never nil otherwise.
type Row []byte

// Next returns the first cell and the others.
func (r Row) Next() (cell []byte, rest Row) {
	n := int32(binary.BigEndian.Uint32(r))
	if n < 0 {
		return nil, r[4:]
	}
	return r[4 : 4+n : 4+n], r[4+n:]
}

// Prefix returns the first n cells.
func (r Row) Prefix(n int) Row {
	rest := r
	for range n {
		_, rest = rest.Next()
	}
	return r[:len(r)-len(rest)]
}

// Cell returns the cell at a position.
func (r Row) Cell(position int) []byte {
	cell, _ := r[len(r.Prefix(position)):].Next()
	return cell
}

// Split appends all the cells to dst.
func (r Row) Split(dst [][]byte) [][]byte {
	for len(r) > 0 {
		var cell []byte
		cell, r = r.Next()
		dst = append(dst, cell)
	}
	return dst
}

// Project appends to dst the cells at some positions, which must ascend.
func (r Row) Project(dst Row, positions []int) Row {
	for at := 0; len(positions) > 0; {
		adjacent := 1
		for adjacent < len(positions) && positions[adjacent] == positions[0]+adjacent {
			adjacent++
		}
		r = r[len(r.Prefix(positions[0]-at)):]
		dst, at, positions = append(dst, r.Prefix(adjacent)...), positions[0], positions[adjacent:]
	}
	return dst
}

// AppendNull appends a NULL cell.
func AppendNull(dst []byte) []byte { return append(dst, 0xFF, 0xFF, 0xFF, 0xFF) }

// AppendCell appends a cell, which is NULL if it is nil.
func AppendCell(dst, cell []byte) []byte {
	if cell == nil {
		return AppendNull(dst)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(cell))), cell...)
}

// Begin starts a cell at the end of dst. Pass start to End after appending its bytes.
func Begin(dst []byte) (out []byte, start int) { return append(dst, 0, 0, 0, 0), len(dst) }

// End closes the cell that began at start.
func End(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// Of returns a row of the given cells.
func Of(cells ...[]byte) Row {
	var r Row
	for _, cell := range cells {
		r = AppendCell(r, cell)
	}
	return r
}

// Buffer holds rows. The zero value is empty.
type Buffer struct {
	// Data is all the rows. Append a row's cells to it and call Close.
	Data []byte
	ends []int
}

// Close ends the row that was being appended to Data.
func (b *Buffer) Close() { b.ends = append(b.ends, len(b.Data)) }

// Add appends a copy of r.
func (b *Buffer) Add(r Row) {
	b.Data = append(b.Data, r...)
	b.Close()
}

// Len counts the rows.
func (b *Buffer) Len() int { return len(b.ends) }

// Row returns the row at a position.
func (b *Buffer) Row(i int) Row { return b.Data[b.start(i):b.ends[i]] }

func (b *Buffer) start(i int) int {
	if i == 0 {
		return 0
	}
	return b.ends[i-1]
}

// All yields the rows in order.
func (b *Buffer) All() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for i := range b.ends {
			if !yield(b.Row(i)) {
				return
			}
		}
	}
}

// Cut returns the cells of the first n rows, and those of the others.
func (b *Buffer) Cut(n int) (first, rest Row) { return b.Data[:b.start(n)], b.Data[b.start(n):] }

// Truncate keeps the first n rows.
func (b *Buffer) Truncate(n int) { b.Data, b.ends = b.Data[:b.start(n)], b.ends[:n] }

// Project returns the cells at some positions, which must ascend, of every row.
func (b *Buffer) Project(positions []int) *Buffer {
	out := &Buffer{ends: make([]int, 0, b.Len())}
	if b.Len() > 0 { // growing step by step would cost more than the copy itself
		out.Data = make([]byte, 0, min(2*b.Len()*len(b.Row(0).Project(nil, positions)), len(b.Data)))
	}
	for r := range b.All() {
		out.Data = r.Project(out.Data, positions)
		out.Close()
	}
	return out
}
