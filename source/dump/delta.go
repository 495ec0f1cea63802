package dump

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/decant/decant/document"
)

const wideSize = 16

// objectIDBytes are the bytes of an ObjectId that make its number, lowest first: its counter and its time take turns.
var objectIDBytes = [...]int{11, 3, 10, 2, 9, 1, 0}

// running is a value of a column, from which the next follows by a difference between numbers that stand for them.
type running struct {
	value  document.Value
	number wide
	// step is the latest difference, for the types that store only how it changes.
	step wide
	// scale makes a double whole. With zero, its bits are the number.
	scale float64
}

func newRunning(v document.Value) running {
	var number [wideSize]byte
	switch v.Type {
	case document.Int32, document.Int64, document.Bool, document.DateTime, document.Timestamp, document.Decimal:
		copy(number[:], v.Data)
	case document.ObjectID:
		for i, at := range objectIDBytes {
			number[i] = v.Data[at]
		}
	case document.String, document.Code:
		if text := v.Text(); len(text) <= wideSize && !bytes.HasPrefix(text, []byte{0}) {
			slices.Reverse(number[:copy(number[:], text)])
		}
	case document.Binary:
		if payload := v.Data[lengthSize+1:]; len(payload) <= wideSize {
			copy(number[:], payload)
		}
	}
	return running{value: v, number: wide{binary.LittleEndian.Uint64(number[8:]), binary.LittleEndian.Uint64(number[:])}}
}

// rescale sets the scale of the differences that follow, if they are those of doubles.
func (r *running) rescale(scale float64) {
	if r.value.Type != document.Double {
		return
	}
	if r.scale, r.number.low = scale, math.Float64bits(r.value.Float()); scale != 0 {
		r.number.low = uint64(int64(math.Round(r.value.Float() * scale)))
	}
}

// add moves to the next value, and reports whether the type allows the difference.
func (r *running) add(difference wide) bool {
	if t := r.value.Type; t == document.ObjectID || t == document.DateTime || t == document.Timestamp {
		r.step = r.step.plus(difference)
		difference = r.step
	}
	if difference == (wide{}) {
		return true
	}
	r.number = r.number.plus(difference)
	r.value.Data = r.data()
	return r.value.Data != nil
}

// data returns the bytes of the value that the number stands for, or nil if it stands for none.
func (r *running) data() []byte {
	number := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, wideSize), r.number.low), r.number.high)
	switch before := r.value.Data; r.value.Type {
	case document.Double:
		if r.scale != 0 {
			return document.NewFloat(float64(int64(r.number.low)) / r.scale).Data
		}
		return number[:8]
	case document.Int32, document.Int64, document.Bool, document.DateTime, document.Timestamp, document.Decimal:
		return number[:len(before)]
	case document.ObjectID:
		id := bytes.Clone(before)
		for i, at := range objectIDBytes {
			id[at] = number[i]
		}
		return id
	case document.String, document.Code:
		slices.Reverse(number)
		return document.NewString(bytes.TrimLeft(number, "\x00")).Data
	case document.Binary:
		if size := len(before) - lengthSize - 1; size <= wideSize {
			return slices.Concat(before[:lengthSize+1], number[:size])
		}
	}
	return nil
}
