package dump

import "math/bits"

// wide is an integer of 128 bits, which wraps around.
type wide struct{ high, low uint64 }

func (a wide) plus(b wide) wide {
	low, carry := bits.Add64(a.low, b.low, 0)
	return wide{a.high + b.high + carry, low}
}

// signed undoes the zigzag coding, which has the sign in the lowest bit.
func (a wide) signed() wide {
	sign := -(a.low & 1)
	return wide{a.high>>1 ^ sign, (a.low>>1 | a.high<<63) ^ sign}
}

// slots is how a word of MongoDB's Simple-8b is divided. The lowest bits of a slot may count trailing zeros.
type slots struct{ width, countBits, zerosPerCount uint8 }

// The lowest four bits of a word choose its slots. After 7 and 8, the next four choose again.
var (
	plainWidths = [16]uint8{1: 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 60}
	afterSeven  = [16]slots{{7, 0, 0}, {6, 4, 1}, {7, 4, 1}, {8, 4, 1}, {9, 4, 1}, {11, 4, 1}, {14, 4, 1}, {18, 4, 1}, {28, 4, 1}, {56, 4, 1}}
	afterEight  = [16]slots{
		{8, 0, 0}, {8, 4, 4}, {9, 4, 4}, {11, 4, 4}, {14, 4, 4}, {18, 4, 4}, {28, 4, 4}, {56, 4, 4},
		{9, 5, 4}, {11, 5, 4}, {14, 5, 4}, {18, 5, 4}, {28, 5, 4}, {56, 5, 4},
	}
)

// simple8b unpacks signed numbers from words. Its zero value has given a zero.
type simple8b struct {
	// number is the latest one, unless skipped says that its slot stood for none.
	number  wide
	skipped bool

	// left counts what the word has still to give. With no slots, it repeats the latest.
	left  int
	word  uint64
	slots slots
}

// load starts on a word, and reports whether its form is known.
func (s *simple8b) load(word uint64) bool {
	const repeat, repeatsPerCount = 15, 120
	selector, extension, size := word&15, word>>4&15, uint8(56)
	switch s.word = word >> 8; selector {
	case repeat:
		s.slots, s.left = slots{}, int(extension+1)*repeatsPerCount
		return true
	case 7:
		s.slots = afterSeven[extension]
	case 8:
		s.slots = afterEight[extension]
	default:
		s.slots, s.word, size = slots{width: plainWidths[selector]}, word>>4, 60
	}
	if s.slots.width == 0 {
		return false
	}
	s.left = int(size / s.slots.width)
	return true
}

// advance moves to the next number of the word.
func (s *simple8b) advance() {
	if s.left--; s.slots.width == 0 {
		return
	}
	full := uint64(1)<<s.slots.width - 1
	slot := s.word & full
	s.word >>= s.slots.width
	n, zeros := slot>>s.slots.countBits, slot&(1<<s.slots.countBits-1)*uint64(s.slots.zerosPerCount)
	// A shift by a count that has wrapped around gives zero.
	s.number, s.skipped = wide{n>>(64-zeros) | n<<(zeros-64), n << zeros}.signed(), slot == full
}
