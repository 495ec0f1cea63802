package ingitdb

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/firedoc"
)

// keying turns the keys of a collection into the ids of its records and of their ancestors, and back.
//
// A Firestore key is a path. Any other key whose parts have their usual kinds reads plainly, with commas between
// the parts. The rest are Extended JSON, which alone starts with a brace.
type keying struct {
	Fields []string `json:"fields"`
	// Kinds has the usual kind of each field.
	Kinds []shape.Kind `json:"kinds,omitempty"`
}

func newKeying(fields []string, seen *shape.Shape) keying {
	k := keying{Fields: fields}
	if k.paths() {
		return k
	}
	for _, name := range fields {
		usual := shape.Text
		if f := seen.Field(name); f != nil {
			counts := f.Counts
			counts[shape.Int] += counts[shape.WideInt]
			for _, kind := range []shape.Kind{shape.ObjectID, shape.Int, shape.UUID, shape.Time} {
				if counts[kind] > counts[usual] {
					usual = kind
				}
			}
		}
		k.Kinds = append(k.Kinds, usual)
	}
	return k
}

// paths reports whether the documents are Firestore's.
func (k keying) paths() bool { return slices.Equal(k.Fields, firedoc.KeyFields()) }

func (k keying) ids(key document.Key) []string {
	if k.paths() {
		var ids []string
		for pair := range slices.Chunk(firedoc.Split(firedoc.PathOf(key)), 2) {
			ids = append(ids, pair[len(pair)-1])
		}
		return ids
	}
	var parts []string
	for _, v := range document.Document(key).Fields() {
		if text, ok := v.Verbatim(); ok {
			return []string{string(text)}
		}
		parts = append(parts, plainID(v))
	}
	id := strings.Join(parts, ",")
	if back, ok := k.plainKey(id); !ok || !bytes.Equal(back, key) {
		id = string(document.AppendJSON(nil, document.Document(key).Value(), document.Relaxed))
	}
	return []string{id}
}

// key undoes ids. A file that no key would give gets a verbatim one, so that it can be removed.
func (k keying) key(collection string, ids []string) document.Key {
	if k.paths() {
		path := firedoc.Everywhere(collection)
		for i, id := range ids {
			path[2*i+1] = id
		}
		return firedoc.Key(path.String())
	}
	key, ok := k.plainKey(ids[0])
	if !ok {
		v, _ := document.ParseJSON([]byte(ids[0])) // a fault shows below
		key, ok = document.AppendKey(nil, v.Document(), k.Fields)
	}
	if !ok || k.ids(key)[0] != ids[0] {
		return document.Key(document.New(document.Field{Name: k.Fields[0], Value: document.NewVerbatim([]byte(ids[0]))}))
	}
	return key
}

func (k keying) plainKey(id string) (document.Key, bool) {
	parts := strings.SplitN(id, ",", len(k.Fields))
	if id == "" || id[0] == '{' || len(parts) < len(k.Fields) || !document.PlainText([]byte(id)) {
		return nil, false
	}
	key, start := document.Begin(nil)
	for i, part := range parts {
		v, ok := parsePlainID(part, k.Kinds[i])
		if !ok {
			return nil, false
		}
		key = document.AppendField(key, k.Fields[i], v)
	}
	return document.End(key, start), true
}

// plainID spells a value of any of the usual kinds, and gives nothing for others.
func plainID(v document.Value) string {
	if id, ok := v.UUID(); ok {
		return string(document.AppendUUID(nil, id))
	}
	if t, ok := timeOf(v); ok {
		return t.Format(timeLayout)
	}
	switch v.Type {
	case document.String:
		return string(v.Text())
	case document.ObjectID:
		return hex.EncodeToString(v.Data)
	case document.Int64:
		return strconv.FormatInt(v.Int(), 10)
	default:
		return ""
	}
}

func parsePlainID(text string, kind shape.Kind) (document.Value, bool) {
	switch kind {
	case shape.ObjectID:
		id, err := hex.DecodeString(text)
		return document.Value{Type: document.ObjectID, Data: id}, err == nil && len(id) == 12
	case shape.Int:
		n, err := strconv.ParseInt(text, 10, 64)
		return document.NewInt(n), err == nil
	case shape.UUID:
		return document.ParseUUID(text)
	case shape.Time:
		t, err := time.Parse(timeLayout, text)
		return document.NewTime(t.UnixMicro()), err == nil
	default:
		return document.NewString(text), true
	}
}
