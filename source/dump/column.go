package dump

import (
	"encoding/binary"
	"errors"

	"github.com/decant/decant/document"
)

// A compressed column is a binary value of subtype 7, which holds parts and then a zero. A part's first byte says what it is:
//
//   - a BSON type: a value follows, as a field with no name;
//   - from 0x80 to 0xDF: words of differences follow. The high half gives their scale, and the low half their number less one;
//   - from 0xF0 to 0xF2: a model object follows, then the parts of each of its leaves in the order of need, and then a zero.
const (
	columnSubtype = 7

	firstWords, lastWords = 0x80, 0xDF
	// In the oldest kind of model, an array is a leaf.
	oldModel, objectModel, arrayModel = 0xF0, 0xF1, 0xF2
)

var scales = [...]float64{0, 1, 10, 100, 1e4, 1e8}

var errColumn = errors.New("it is compressed in a way that decant does not know")

// column reads the values that one field has in a bucket.
type column struct {
	// data starts four bytes or more before the first part, which lets a document's cursor read any value in it.
	data []byte
	at   int
	err  error

	// model has no type outside its parts, and whole is then the only leaf.
	model  branch
	leaves []*leaf
	whole  leaf
}

// leaf is one run of values.
type leaf struct {
	running
	differences simple8b
	words       []byte
}

func (l *leaf) spent() bool { return l.differences.left == 0 && len(l.words) == 0 }

// branch is a field of a model: a leaf, or an object or array of branches.
type branch struct {
	name     []byte
	kind     document.Type
	leaf     *leaf
	branches []branch
}

func newColumn(v document.Value) *column { return &column{data: v.Data, at: lengthSize + 1} }

func (c *column) fail() document.Value {
	c.err, c.at = errColumn, len(c.data)
	return document.Value{}
}

// peek returns the first byte of the next part.
func (c *column) peek() byte {
	if c.at >= len(c.data) {
		c.fail()
		return 0
	}
	return c.data[c.at]
}

// take consumes n bytes, or fails and returns none.
func (c *column) take(n int) []byte {
	if n < 0 || n > len(c.data)-c.at {
		c.fail()
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at]
}

// next returns the value of the next measurement, which may be Absent, and false after the last one or a failure.
func (c *column) next() (document.Value, bool) {
	if c.model.kind != document.Absent && c.leaves[0].spent() && c.peek() == 0 {
		c.model, c.whole = branch{}, leaf{}
		c.take(1)
	}
	if c.model.kind == document.Absent && c.whole.spent() {
		switch first := c.peek(); first {
		case 0:
			return document.Value{}, false
		case oldModel, objectModel, arrayModel:
			c.readModel(first)
		}
	}
	if c.model.kind == document.Absent {
		return c.value(&c.whole), c.err == nil
	}
	if data, present := c.appendBranch(nil, c.model); present {
		return document.Value{Type: c.model.kind, Data: data}, c.err == nil
	}
	return document.Value{}, c.err == nil
}

func (c *column) readModel(first byte) {
	c.take(1)
	model := document.Value{Type: document.Object}
	if first == arrayModel {
		model.Type = document.Array
	}
	if len(c.data)-c.at >= lengthSize {
		model.Data = c.take(int(int32(binary.LittleEndian.Uint32(c.data[c.at:]))))
	}
	if c.leaves = nil; model.Document().ValidateStructure() == nil {
		c.model = c.grow(nil, model, first != oldModel)
	}
	if len(c.leaves) == 0 {
		c.model = branch{}
		c.fail()
	}
}

func (c *column) grow(name []byte, v document.Value, intoArrays bool) branch {
	b := branch{name: name, kind: v.Type}
	if !v.Nested() || v.Type == document.Array && !intoArrays {
		b.leaf = &leaf{running: newRunning(v)}
		c.leaves = append(c.leaves, b.leaf)
		return b
	}
	for name, field := range v.Document().Fields() {
		b.branches = append(b.branches, c.grow(name, field, intoArrays))
	}
	return b
}

// appendBranch builds the next object or array. One without a field is present only if the model's is empty too.
func (c *column) appendBranch(dst []byte, b branch) (out []byte, present bool) {
	dst, start := document.Begin(dst)
	for _, field := range b.branches {
		if field.leaf != nil {
			if v := c.value(field.leaf); v.Type != document.Absent {
				dst = document.AppendField(dst, field.name, v)
			}
		} else if longer, present := c.appendBranch(document.AppendHeader(dst, field.kind, field.name), field); present {
			dst = longer
		}
	}
	return document.End(dst, start), len(dst) > start+lengthSize || len(b.branches) == 0
}

// value returns the next value of a leaf, and reads a part if the leaf needs one.
func (c *column) value(l *leaf) document.Value {
	if l.spent() {
		first := c.peek()
		if first < firstWords || first > lastWords {
			*l = leaf{running: newRunning(c.literal())}
			return l.value
		}
		c.take(1)
		l.words = c.take(8 * int(first&15+1))
		l.rescale(scales[(first-firstWords)>>4])
	}
	if l.differences.left == 0 {
		if len(l.words) == 0 || !l.differences.load(binary.LittleEndian.Uint64(l.words)) {
			return c.fail()
		}
		l.words = l.words[8:]
	}
	if l.differences.advance(); l.differences.skipped {
		return document.Value{}
	}
	if !l.add(l.differences.number) {
		*l = leaf{}
		return c.fail()
	}
	return l.value
}

func (c *column) literal() document.Value {
	field := document.Document(c.data[c.at-lengthSize:]).Cursor()
	if !field.Next() || len(field.Name) > 0 {
		return c.fail()
	}
	c.take(2 + len(field.Value.Data))
	return field.Value
}
