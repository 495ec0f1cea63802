// Package bigtablemap translates between the short qualifiers and coded values stored in Bigtable and readable events.
//
// A mapping is a JSON file with three optional sections:
//
//	{
//	  "raws":     {"ui": "user_id"},
//	  "mapped":   {"oi": {"name": "is_opted_in", "values": {"0": "false", "1": "true"}}},
//	  "reversed": [{"name": "order_status", "values": {"1": "pending_payment", "3": "processing"}}]
//	}
//
// With it, the cells ui=12345, oi=1 and 3=1 are the event user_id=12345, is_opted_in=true, order_status=processing.
// A [Mapper] translates in both directions, and a [Bucket] keeps mappings in Cloud Storage.
// Package btclient connects a Mapper to Google's Bigtable client, which this package does not import.
package bigtablemap

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Mapping is the content of a mapping file. One mapping serves every column family.
// Where several sections list one qualifier or name, the first in the order below decides.
type Mapping struct {
	// Raws names qualifiers, and leaves their values as they are.
	Raws map[string]string `json:"raws"`
	// Mapped names qualifiers, and translates their values.
	Mapped map[string]Codes `json:"mapped"`
	// Reversed lists the fields whose code is the qualifier itself. The cell's value is not used.
	Reversed []Codes `json:"reversed"`
}

// Codes names a field, and gives the meaning of each of its stored codes.
type Codes struct {
	Name   string            `json:"name"`
	Values map[string]string `json:"values"`
}

// Validate refuses a mapping that leaves a name empty, or by which one field could be stored in two ways that
// no order of precedence decides between. It reports every cause.
func (m Mapping) Validate() error {
	var causes []error
	names := map[string]string{}
	for _, qualifier := range slices.Sorted(maps.Keys(m.Mapped)) {
		names[qualifier] = m.Mapped[qualifier].Name
		causes = append(causes, distinct(fmt.Sprintf("mapped %q: codes", qualifier), m.Mapped[qualifier].Values))
	}
	for i, codes := range m.Reversed {
		if codes.Name == "" {
			causes = append(causes, fmt.Errorf("reversed: entry %d has no name", i+1))
		}
		causes = append(causes, distinct(fmt.Sprintf("reversed %q: qualifiers", codes.Name), codes.Values))
	}
	return errors.Join(validateNames("raws", m.Raws), validateNames("mapped", names), errors.Join(causes...))
}

func validateNames(section string, names map[string]string) error {
	for _, qualifier := range slices.Sorted(maps.Keys(names)) {
		if names[qualifier] == "" {
			return fmt.Errorf("%s: qualifier %q has no name", section, qualifier)
		}
	}
	return distinct(section+": qualifiers", names)
}

func distinct(what string, meanings map[string]string) error {
	var causes []error
	first := make(map[string]string, len(meanings))
	for _, short := range slices.Sorted(maps.Keys(meanings)) {
		long := meanings[short]
		if other, taken := first[long]; taken {
			causes = append(causes, fmt.Errorf("%s %q and %q both mean %q, which is ambiguous; rename one", what, other, short, long))
			continue
		}
		first[long] = short
	}
	return errors.Join(causes...)
}

// Diff lists the rules that only m has, marked "-", and then those that only other has, marked "+".
// It is empty when both hold the same rules.
func (m Mapping) Diff(other Mapping) []string {
	before, after := m.rules(), other.rules()
	return append(missingRules("- ", before, after), missingRules("+ ", after, before)...)
}

func missingRules(mark string, rules, from []string) (lines []string) {
	for _, rule := range rules {
		if _, found := slices.BinarySearch(from, rule); !found {
			lines = append(lines, mark+rule)
		}
	}
	return lines
}

// rules spells out the mapping as sorted lines.
func (m Mapping) rules() (lines []string) {
	addCodes := func(place string, codes Codes) {
		lines = append(lines, fmt.Sprintf("%s.name: %q", place, codes.Name))
		for code, value := range codes.Values {
			lines = append(lines, fmt.Sprintf("%s.values[%q]: %q", place, code, value))
		}
	}
	for qualifier, name := range m.Raws {
		lines = append(lines, fmt.Sprintf("raws[%q]: %q", qualifier, name))
	}
	for qualifier, codes := range m.Mapped {
		addCodes(fmt.Sprintf("mapped[%q]", qualifier), codes)
	}
	for i, codes := range m.Reversed {
		addCodes(fmt.Sprintf("reversed[%d]", i), codes)
	}
	slices.Sort(lines)
	return lines
}
