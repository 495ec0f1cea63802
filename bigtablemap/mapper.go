package bigtablemap

import "fmt"

// reversedValue is stored in a cell whose qualifier says everything.
const reversedValue = "1"

// Mapper translates cells by one mapping. It is safe for concurrent use. The zero Mapper translates nothing.
type Mapper struct {
	byQualifier map[string]rule
	rawByName   map[string]string
	byField     map[Field]stored
}

// rule says how the cells of one qualifier read.
type rule struct {
	name string
	// values translates codes.
	values map[string][]byte
	// fixed is the value of every cell, or nil where the cell's own value stands.
	fixed []byte
}

type stored struct{ qualifier, value string }

// NewMapper validates a mapping and prepares it for use. Later changes to the mapping have no effect.
func NewMapper(mapping Mapping) (*Mapper, error) {
	if err := mapping.Validate(); err != nil {
		return nil, err
	}
	m := &Mapper{byQualifier: map[string]rule{}, rawByName: map[string]string{}, byField: map[Field]stored{}}
	for qualifier, name := range mapping.Raws {
		m.byQualifier[qualifier], m.rawByName[name] = rule{name: name}, qualifier
	}
	for qualifier, codes := range mapping.Mapped {
		values := make(map[string][]byte, len(codes.Values))
		for code, value := range codes.Values {
			values[code] = []byte(value)
			m.byField[Field{codes.Name, value}] = stored{qualifier, code}
		}
		keepFirst(m.byQualifier, qualifier, rule{name: codes.Name, values: values})
	}
	for _, codes := range mapping.Reversed {
		for qualifier, value := range codes.Values {
			keepFirst(m.byQualifier, qualifier, rule{name: codes.Name, fixed: append([]byte{}, value...)})
			keepFirst(m.byField, Field{codes.Name, value}, stored{qualifier, reversedValue})
		}
	}
	return m, nil
}

func keepFirst[K comparable, V any](m map[K]V, key K, value V) {
	if _, taken := m[key]; !taken {
		m[key] = value
	}
}

// Decode returns the name and value that a cell stands for. A qualifier or code that the mapping does not list
// passes through. The value is either the argument or the Mapper's own, and must not be changed.
func (m *Mapper) Decode(qualifier string, value []byte) (name string, decoded []byte) {
	r, ok := m.byQualifier[qualifier]
	if !ok {
		return qualifier, value
	}
	if r.fixed != nil {
		return r.name, r.fixed
	}
	if meaning, ok := r.values[string(value)]; ok {
		return r.name, meaning
	}
	return r.name, value
}

// Encode returns the qualifier and value that store a field. Unless raws lists the name, or mapped or reversed list
// both the name and the value, the field passes through as it is.
// It fails if the qualifier belongs to an earlier rule, so that the cell would be read as another field.
func (m *Mapper) Encode(field Field) (qualifier, value string, err error) {
	if qualifier, ok := m.rawByName[field.Name]; ok {
		return qualifier, field.Value, nil
	}
	cell, ok := m.byField[field]
	if !ok {
		return field.Name, field.Value, nil
	}
	if name, value := m.Decode(cell.qualifier, []byte(cell.value)); (Field{name, string(value)}) != field {
		return "", "", fmt.Errorf("%q would be stored under qualifier %q, which an earlier rule of the mapping reads as %q",
			field.Name, cell.qualifier, name)
	}
	return cell.qualifier, cell.value, nil
}
