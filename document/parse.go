package document

import (
	"encoding/binary"
	"errors"
	"strconv"
)

// ErrTooLarge reports a value of more than MaxSize bytes.
var ErrTooLarge = errors.New("a document is larger than 64 MB; split it into smaller ones")

// maxWrappedDepth is the depth of MaxDepth objects as Extended JSON, which takes up to three levels for one.
const maxWrappedDepth = 3*MaxDepth + 3

// JSONReader turns JSON values into BSON. Its zero value reads canonical, relaxed and legacy Extended JSON.
//
// It writes as it reads, which takes a third of the time of going through a tokenizer. Between values, callers
// step through the enclosing text with the methods of JSONScanner.
type JSONReader struct {
	JSONScanner
	// Plain keeps objects such as {"$oid": ...} as they are instead of reading them as Extended JSON.
	Plain bool

	limit int
	// open counts the objects and arrays that have begun and not ended.
	open int
	// deep says that the value may have come out deeper than MaxDepth.
	deep bool
	name []byte
}

// ParseJSON reads one value of Extended JSON.
func ParseJSON(text []byte) (Value, error) {
	var r JSONReader
	data, t, err := r.Parse(nil, text)
	if err != nil {
		return Value{}, err
	}
	return Value{t, data}, nil
}

// Parse is Append for a text that holds just one value.
func (r *JSONReader) Parse(dst, text []byte) ([]byte, Type, error) {
	r.resetText(text)
	dst, t, err := r.Append(dst)
	if err == nil && !r.Ended() {
		err = r.Unexpected("no more text after the JSON value")
	}
	return dst, t, err
}

// Append reads the next value and appends its BSON bytes to dst. With ErrTooLarge and ErrTooDeep, it appends
// the fields that it has read so far, and steps over the rest of the value.
func (r *JSONReader) Append(dst []byte) ([]byte, Type, error) {
	r.limit, r.open, r.deep = len(dst)+MaxSize, 0, false
	out, t, err := r.value(dst)
	switch {
	case err == nil && r.deep:
		err = new(validator).value(Value{t, out[len(dst):]}, 0)
	case err == nil:
	case errors.Is(err, ErrTooLarge), errors.Is(err, ErrTooDeep):
		if broken := r.skip(r.open); broken != nil {
			err = broken
		}
	}
	return out, t, err
}

func (r *JSONReader) value(dst []byte) ([]byte, Type, error) {
	var c byte
	if r.at < len(r.text) {
		c = r.text[r.at]
	}
	if c <= ' ' {
		c = r.Peek()
	}
	switch {
	case c == '"':
		start := len(dst)
		dst, err := r.appendString(append(dst, 0, 0, 0, 0))
		binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-3))
		return append(dst, 0), String, err
	case c-'0' <= 9, c == '-':
		return r.number(dst)
	case c == '{':
		return r.object(dst)
	case c == '[':
		return r.array(dst)
	case c == 't' && r.takeWord("true"):
		return append(dst, 1), Bool, nil
	case c == 'f' && r.takeWord("false"):
		return append(dst, 0), Bool, nil
	case c == 'n' && r.takeWord("null"):
		return dst, Null, nil
	}
	return dst, Absent, r.Unexpected("a JSON value")
}

func (r *JSONReader) number(dst []byte) ([]byte, Type, error) {
	var n numeral
	for n.scan(r.text[r.at:]); r.at+n.size == len(r.text) && n.size <= MaxSize && r.fill(); {
		n.scan(r.text[r.at:])
	}
	switch {
	case n.size > MaxSize:
		return dst, Absent, ErrTooLarge
	case !n.valid:
		return dst, Absent, r.malformed(n.size, "a number as JSON writes it")
	}
	r.at += n.size
	dst, t := n.append(dst, r.text[r.at-n.size:r.at])
	return dst, t, nil
}

// enter steps into an object or array, unless that lies too deep.
func (r *JSONReader) enter() bool {
	if r.open+1 >= MaxDepth {
		if r.deep = true; r.open >= maxWrappedDepth || r.Plain && r.open >= MaxDepth {
			return false
		}
	}
	r.at++
	r.open++
	return true
}

func (r *JSONReader) object(dst []byte) ([]byte, Type, error) {
	if !r.enter() {
		return dst, Absent, ErrTooDeep
	}
	dst, start := Begin(dst)
	for more := !r.Take('}'); more; {
		header := len(dst)
		named, usual := r.appendUsualName(dst)
		var err error
		if !usual {
			if named, err = r.appendUnusualName(dst); err != nil {
				return dst, Absent, err
			}
		}
		if dst, more, err = r.item(named, header, '}'); err != nil {
			return dst, Absent, err
		}
	}
	r.open--
	if dst = End(dst, start); r.Plain || len(dst)-start == 5 || dst[start+5] != '$' {
		return dst, Object, nil
	}
	dst, t, err := unwrapLast(dst, start)
	if err != nil {
		err = JSONError{r.Offset(), err}
	}
	return dst, t, err
}

func (r *JSONReader) appendUnusualName(dst []byte) (_ []byte, err error) {
	r.name, err = r.AppendName(r.name[:0])
	return AppendHeader(dst, Absent, r.name), err
}

func (r *JSONReader) array(dst []byte) ([]byte, Type, error) {
	if !r.enter() {
		return dst, Absent, ErrTooDeep
	}
	dst, start := Begin(dst)
	for i, more := int64(0), !r.Take(']'); more; i++ {
		header := len(dst)
		if i < 10 {
			dst = append(dst, 0, '0'+byte(i), 0)
		} else {
			dst = append(strconv.AppendInt(append(dst, 0), i, 10), 0)
		}
		var err error
		if dst, more, err = r.item(dst, header, ']'); err != nil {
			return dst, Absent, err
		}
	}
	r.open--
	return End(dst, start), Array, nil
}

// item reads the value of the field that starts at header, and the comma or the bracket after it.
func (r *JSONReader) item(dst []byte, header int, closer byte) (out []byte, more bool, err error) {
	out, t, err := r.value(dst)
	switch {
	case err != nil:
		return dst, false, err
	case len(out) > r.limit:
		return dst, false, ErrTooLarge
	}
	out[header] = byte(t)
	if next := r.text[r.at:]; len(next) > 1 && next[0] == ',' && next[1] == '"' {
		r.at++
		return out, true, nil
	}
	more, err = r.More(closer)
	return out, more, err
}
