package document

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"
)

var (
	// ErrInvalidText reports a document that is sound but for a string that is not UTF-8.
	ErrInvalidText = errors.New("a string is not valid UTF-8")
	// ErrTooDeep reports nesting past MaxDepth.
	ErrTooDeep = fmt.Errorf("objects and arrays are nested more than %d deep", MaxDepth)
)

// Validate checks that d is well-formed BSON. A fault in its structure takes precedence over ErrInvalidText.
func (d Document) Validate() error {
	var v validator
	if err := v.document(d, 1); err != nil {
		return err
	}
	if v.invalidText {
		return ErrInvalidText
	}
	return nil
}

// ValidateStructure is Validate without the check of text.
func (d Document) ValidateStructure() error { return (&validator{invalidText: true}).document(d, 1) }

// validator looks at text until it has found some that is invalid.
type validator struct{ invalidText bool }

func (v *validator) document(d Document, depth int) error {
	if depth > MaxDepth {
		return ErrTooDeep
	}
	if len(d) < 5 || int(binary.LittleEndian.Uint32(d)) != len(d) || d[len(d)-1] != 0 {
		return errors.New("a document does not end where its length says")
	}
	c := d.Cursor()
	for c.Next() {
		if err := v.value(c.Value, depth); err != nil {
			return err
		}
	}
	if len(c.rest) > 0 {
		return fmt.Errorf("a field of type 0x%02X is unknown or overruns its document", c.rest[0])
	}
	return nil
}

func (v *validator) value(value Value, depth int) error {
	data := value.Data
	switch value.Type {
	case String, Code, Symbol:
		return v.text(data)
	case Object, Array:
		return v.document(data, depth+1)
	case DBPointer:
		return v.text(data[:len(data)-12])
	case Bool:
		if data[0] > 1 {
			return errors.New("a boolean is neither 0 nor 1")
		}
	case Binary:
		if data[4] == subtypeOld && (len(data) < 9 || int(binary.LittleEndian.Uint32(data[5:])) != len(data)-9) {
			return errors.New("the two lengths of a binary value disagree")
		}
	case CodeWithScope:
		code, scope, ok := value.codeAndScope()
		if !ok {
			return errors.New("code overruns its scope")
		}
		return errors.Join(v.text(code.Data), v.document(scope, depth+1))
	}
	return nil
}

func (v *validator) text(data []byte) error {
	if data[len(data)-1] != 0 {
		return errors.New("a string does not end where its length says")
	}
	if !v.invalidText && !utf8.Valid(data[4:len(data)-1]) {
		v.invalidText = true
	}
	return nil
}

func (v Value) codeAndScope() (code Value, scope Document, ok bool) {
	size := variableSize(String, v.Data[4:])
	if size < 0 || size > len(v.Data)-4 {
		return NewString(""), nil, false
	}
	return Value{String, v.Data[4 : 4+size]}, v.Data[4+size:], true
}
