package document

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// powersOfTen are exact as doubles too.
var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// numeral is the start of a text, as far as it follows the grammar of a JSON number.
type numeral struct {
	size  int
	valid bool
	// short says that there is no exponent, and that digits holds all the digits, of which some are decimals.
	short    bool
	digits   uint64
	decimals int
}

func (n *numeral) scan(text []byte) {
	first := 0
	if text[0] == '-' {
		first++
	}
	i, digits := scanDigits(text, first, 0)
	count := i - first
	n.valid, n.decimals = count == 1 || count > 1 && text[first] != '0', 0
	if point := i; i < len(text) && text[i] == '.' {
		i, digits = scanDigits(text, i+1, digits)
		n.decimals = i - point - 1
		n.valid = n.valid && n.decimals > 0
	}
	n.short, n.digits = count+n.decimals < len(powersOfTen), digits
	if i < len(text) && text[i]|0x20 == 'e' {
		if i++; i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		end, _ := scanDigits(text, i, 0)
		n.valid, n.short, i = n.valid && end > i, false, end
	}
	n.size = i
}

func scanDigits(text []byte, i int, value uint64) (int, uint64) {
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		value = value*10 + uint64(text[i]-'0')
	}
	return i, value
}

// append gives what AppendNumber does, for most numbers without reading the text again.
func (n *numeral) append(dst, text []byte) ([]byte, Type) {
	negative := text[0] == '-'
	switch {
	case !n.short:
	case n.decimals > 0:
		if f, ok := n.float(text); ok {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), Double
		}
	case !negative:
		return appendInteger(dst, int64(n.digits))
	case n.digits > 0:
		return appendInteger(dst, -int64(n.digits))
	}
	return AppendNumber(dst, text)
}

// float returns the nearest double, unless it is in doubt whether that gives back every digit.
func (n *numeral) float(text []byte) (float64, bool) {
	f := float64(int64(n.digits)) / float64(int64(powersOfTen[n.decimals]))
	if n.digits > 1<<53 { // only exact operands give the nearest quotient
		f, _ = strconv.ParseFloat(string(text), 64)
	} else if text[0] == '-' {
		f = -f
	}
	return f, n.digits < 1e15 || n.isRounded(f)
}

// isRounded reports whether f, with the point moved past the decimals, lies within a half of the digits.
func (n *numeral) isRounded(f float64) bool {
	mantissa, shift := math.Float64bits(f)&(1<<52-1)|1<<52, 1075-int(math.Float64bits(f)>>52&0x7FF)
	if shift < 1 || shift > 63 {
		return false
	}
	high, low := bits.Mul64(mantissa, powersOfTen[n.decimals])
	whole, fraction := high<<(64-shift)|low>>shift, low<<(64-shift)
	return fraction != 1<<63 && whole+fraction>>63 == n.digits
}

// AppendNumber appends a JSON number as the first of Int32, Int64, Double and Decimal that keeps every digit.
// If none does, it appends the object {"$number": text}.
func AppendNumber(dst, text []byte) ([]byte, Type) {
	if !bytes.ContainsAny(text, ".eE") && string(text) != "-0" {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return appendInteger(dst, n)
		}
	}
	if f, ok := ParseFloat(text); ok {
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), Double
	}
	if d, ok := readDecimal(string(text)); ok {
		return append(dst, d.Data...), Decimal
	}
	return append(dst, New(Field{"$number", NewString(text)})...), Object
}

func appendInteger(dst []byte, n int64) ([]byte, Type) {
	if n == int64(int32(n)) {
		return binary.LittleEndian.AppendUint32(dst, uint32(n)), Int32
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(n)), Int64
}

// ParseFloat returns the double for a decimal number, and whether it gives back every significant digit.
func ParseFloat(text []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, false
	}
	var given, kept [48]byte
	digits := significantDigits(given[:0], text)
	if len(digits) == 0 || len(digits) <= 15 && math.Abs(f) >= 0x1p-1022 {
		return f, true
	}
	for _, precision := range [...]int{-1, len(digits) - 1} {
		if bytes.Equal(digits, significantDigits(kept[:0], strconv.AppendFloat(kept[:0], f, 'e', precision, 64))) {
			return f, true
		}
	}
	return f, false
}

// significantDigits appends the digits of a number's mantissa, less the zeros at both ends. dst may share text's memory.
func significantDigits(dst, text []byte) []byte {
	for _, c := range text {
		if c == 'e' || c == 'E' {
			break
		}
		if c > '0' && c <= '9' || c == '0' && len(dst) > 0 {
			dst = append(dst, c)
		}
	}
	return bytes.TrimRight(dst, "0")
}
