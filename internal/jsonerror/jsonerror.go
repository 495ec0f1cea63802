// Package jsonerror words the errors of JSON decoding for the person who wrote the JSON.
package jsonerror

import (
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Explain returns the byte offset and the cause of an error from json.Unmarshal. The cause names keys, and no value.
func Explain(err error) (offset int, cause string) {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(e, jsontext.ErrDuplicateName):
			return int(e.ByteOffset), fmt.Sprintf("%q is given twice; remove one", e.JSONPointer)
		case errors.Is(e, io.ErrUnexpectedEOF):
			return int(e.ByteOffset), "the JSON ends too early"
		}
		return int(e.ByteOffset), fmt.Sprintf("not valid JSON: %v", e.Err)
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return 0, err.Error()
	case errors.Is(e, json.ErrUnknownName):
		return int(e.ByteOffset), fmt.Sprintf("unknown key %q", e.JSONPointer.LastToken())
	case e.JSONPointer == "":
		return int(e.ByteOffset), "expected " + expected(e.GoType)
	}
	return int(e.ByteOffset), fmt.Sprintf("%q must be %s", e.JSONPointer, expected(e.GoType))
}

func expected(t reflect.Type) string {
	switch {
	case t == nil:
		return "another kind of value"
	case t.Kind() == reflect.String, t == reflect.TypeFor[*string]():
		return "a string in quotes"
	case t.Kind() == reflect.Float64:
		return "a number"
	case t.Kind() == reflect.Slice:
		return "an array"
	}
	return "an object"
}
