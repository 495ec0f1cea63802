// Package firedoc is the form that a Firestore document has inside decant, for the source that makes it and for
// those that must take it apart again. It imports no Google SDK.
package firedoc

import (
	"slices"
	"strconv"
	"strings"

	"github.com/decant/decant/document"
)

// The fields that stand before a document's own, besides one for the id of each ancestor.
const (
	PathField    = "_path"
	CreatedField = "_create_time"
	UpdatedField = "_update_time"
)

// A value that JSON has no form for is an object whose only member has one of these names.
// A map that would be mistaken for one stands inside MapTag.
const (
	RefTag    = "$ref"
	GeoTag    = "$geo"
	VectorTag = "$vector"
	MapTag    = "$map"
	TimeTag   = "$time"
	BytesTag  = "$bytes"
	FloatTag  = "$float"
)

// IsTag reports whether name is one of the tags.
func IsTag(name string) bool {
	switch name {
	case RefTag, GeoTag, VectorTag, MapTag, TimeTag, BytesTag, FloatTag:
		return true
	}
	return false
}

// KeyFields returns the key of every Firestore collection.
func KeyFields() []string { return []string{PathField} }

// Key returns the key of the document at path.
func Key(path string) document.Key {
	return document.Key(document.New(document.Field{Name: PathField, Value: document.NewString(path)}))
}

// PathOf returns the path that a document or key holds, or nothing.
func PathOf(d []byte) string {
	if v := document.Document(d).Field(PathField); v.Type == document.String {
		return string(v.Text())
	}
	return ""
}

// PathIn returns the path in the text of a key, or else that text.
func PathIn(key string) string {
	if v, err := document.ParseJSON([]byte(key)); err == nil && v.Type == document.String {
		return string(v.Text())
	}
	return key
}

// Envelope names the fields that decant adds to the documents of one collection.
type Envelope struct {
	// IDs has a name for each id of a path: those of the ancestors, such as _teams_id, and then _id.
	IDs []string
}

// NewEnvelope returns the envelope of a collection such as "teams/events".
func NewEnvelope(collection string) Envelope {
	ancestors := strings.Split(collection, "/")
	var ids []string
	for _, ancestor := range ancestors[:len(ancestors)-1] {
		name := "_" + ancestor + document.IDField
		for n := 2; slices.Contains(ids, name); n++ {
			name = "_" + ancestor + document.IDField + "_" + strconv.Itoa(n)
		}
		ids = append(ids, name)
	}
	return Envelope{append(ids, document.IDField)}
}

// Has reports whether name is one of the added fields.
func (e Envelope) Has(name string) bool {
	return strings.HasPrefix(name, "_") &&
		(name == PathField || name == CreatedField || name == UpdatedField || slices.Contains(e.IDs, name))
}

// Escape returns the name under which a document's own field travels. One that an added field would hide gets
// a trailing underscore, as does one that this would in turn hide.
func (e Envelope) Escape(name string) string {
	if e.Has(strings.TrimRight(name, "_")) {
		return name + "_"
	}
	return name
}

// Unescape undoes Escape.
func (e Envelope) Unescape(name string) string {
	if e.Has(strings.TrimRight(name, "_")) {
		return strings.TrimSuffix(name, "_")
	}
	return name
}
