package shape

import (
	"encoding/json"
	"errors"

	"github.com/decant/decant/document"
)

var errDamaged = errors.New("the stored description of the fields is damaged")

// stored is the form of a shape in a checkpoint. Names are path steps, since JSON cannot hold every BSON name.
type stored struct {
	Counts  map[Kind]int64     `json:"n,omitempty"`
	Geo     int64              `json:"geo,omitempty"`
	Lengths [2]int             `json:"len,omitzero"`
	Items   *stored            `json:"items,omitempty"`
	Members *stored            `json:"members,omitempty"`
	Merged  mergeLevel         `json:"merged,omitempty"`
	Data    int                `json:"data,omitempty"`
	Fields  map[string]*stored `json:"fields,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (s *Shape) MarshalJSON() ([]byte, error) { return json.Marshal(s.store()) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *Shape) UnmarshalJSON(data []byte) error {
	var in stored
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	out, err := in.load()
	if err == nil {
		*s = *out
	}
	return err
}

func (s *Shape) store() *stored {
	if s == nil {
		return nil
	}
	out := &stored{
		Counts: map[Kind]int64{}, Geo: s.Geo, Lengths: [2]int{s.Shortest, s.Longest}, Items: s.Items.store(),
		Members: s.Members.store(), Merged: s.merged, Data: s.dataNames, Fields: map[string]*stored{},
	}
	for kind, n := range s.Counts {
		if n > 0 {
			out.Counts[Kind(kind)] = n
		}
	}
	for name, field := range s.fields.All() {
		out.Fields[document.Path{name}.String()] = field.store()
	}
	return out
}

func (in *stored) load() (s *Shape, err error) {
	if in == nil {
		return nil, nil
	}
	if in.Merged != mergeNone && in.Members == nil {
		return nil, errDamaged
	}
	s = &Shape{
		Geo: in.Geo, Shortest: in.Lengths[0], Longest: in.Lengths[1],
		merged: in.Merged, dataNames: in.Data,
	}
	for kind := range s.Counts {
		s.Counts[kind] = in.Counts[Kind(kind)]
	}
	if s.Items, err = in.Items.load(); err != nil {
		return nil, err
	}
	if s.Members, err = in.Members.load(); err != nil {
		return nil, err
	}
	for step, child := range in.Fields {
		path, err := document.ParsePath(step)
		if err != nil || len(path) != 1 || child == nil {
			return nil, errDamaged
		}
		field, err := child.load()
		if err != nil {
			return nil, err
		}
		s.fields.Put(path[0], field)
	}
	return s, nil
}
