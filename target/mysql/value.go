package mysql

import (
	"encoding/hex"
	"strconv"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
)

// escapes gives what follows a backslash for the bytes that end a string, a field or a line.
var escapes = [256]byte{0: '0', '\t': 't', '\n': 'n', '\r': 'r', '\'': '\'', '\\': '\\'}

// appendValue appends a cell as it is written between quotes and in the lines of LOAD DATA.
func appendValue(dst []byte, kind row.Kind, cell []byte) []byte {
	if kind != row.Text && kind != row.JSON && kind != row.Decimal {
		return appendPlain(dst, kind, cell)
	}
	from := 0
	for i, c := range cell {
		if escapes[c] != 0 {
			dst, from = append(append(dst, cell[from:i]...), '\\', escapes[c]), i+1
		}
	}
	return append(dst, cell[from:]...)
}

// appendPlain appends a cell as MySQL reads it from text.
func appendPlain(dst []byte, kind row.Kind, cell []byte) []byte {
	switch kind {
	case row.Bool:
		return append(dst, '0'+cell[0])
	case row.Float:
		return strconv.AppendFloat(dst, row.FloatOf(cell), 'e', -1, 64)
	case row.Time:
		start := len(dst)
		dst = row.AppendText(dst, kind, cell)
		dst[start+len("2006-01-02")] = ' '
		return dst[:len(dst)-len("Z")]
	}
	return row.AppendText(dst, kind, cell)
}

func appendTuple(dst []byte, columns []sqlstore.Column, r row.Row) []byte {
	dst = append(dst, '(')
	for i := range columns {
		var cell []byte
		cell, r = r.Next()
		dst = append(appendLiteral(dst, columns[i].Kind, cell), ',')
	}
	dst[len(dst)-1] = ')'
	return dst
}

func appendLiteral(dst []byte, kind row.Kind, cell []byte) []byte {
	if text, alien := row.Alien(cell); alien && kind != row.Bytes {
		kind, cell = row.Text, text
	}
	switch {
	case cell == nil:
		return append(dst, "NULL"...)
	case kind == row.Int || kind == row.Float || kind == row.Bool || kind == row.Decimal:
		return appendPlain(dst, kind, cell)
	case kind == row.Bytes:
		return append(hex.AppendEncode(append(dst, "X'"...), cell), '\'')
	}
	return append(appendValue(append(dst, '\''), kind, cell), '\'')
}

// argument returns a cell as the parameter of a statement.
func argument(kind row.Kind, cell []byte) any {
	switch {
	case cell == nil:
		return nil
	case kind == row.Bytes:
		return cell
	}
	return string(appendPlain(nil, kind, cell))
}

// appendResult appends as a cell what the server gave as text.
func appendResult(dst []byte, c *sqlstore.Column, text []byte) []byte {
	if text == nil {
		return row.AppendNull(dst)
	}
	dst, start := row.Begin(dst)
	switch c.Kind {
	case row.Int, row.Bool:
		dst = appendInteger(dst, c.Kind, text)
	case row.Float:
		f, _ := strconv.ParseFloat(string(text), 64) // the column is a FLOAT or DOUBLE
		if c.Native == single {
			f = shred.Widen32(float32(f))
		}
		dst = row.AppendFloat(dst, f)
	case row.Time:
		var scratch [32]byte
		iso := append(append(scratch[:0], text...), 'Z')
		iso[len("2006-01-02")] = 'T'
		dst = row.ParseText(dst, c.Kind, iso)
	default:
		dst = row.ParseText(dst, c.Kind, text)
	}
	return row.End(dst, start)
}

func appendInteger(dst []byte, kind row.Kind, text []byte) []byte {
	switch n, err := strconv.ParseInt(string(text), 10, 64); {
	case err == nil && kind == row.Int:
		return row.AppendInt(dst, n)
	case err == nil && n&^1 == 0:
		return row.AppendBool(dst, n == 1)
	}
	return row.AppendAlien(dst, text)
}

// number reads a count from the server. NULL is zero.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
