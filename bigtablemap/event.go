package bigtablemap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Cell is one version of one column, as Bigtable stores it.
type Cell struct {
	RowKey, Family, Qualifier string
	Time                      time.Time
	Value                     []byte
}

// Event is all the cells that share a row key, a family and a time.
type Event struct {
	RowKey, Family string
	Time           time.Time
	// Fields holds a name more than once where several cells map to it.
	Fields []Field
}

// Field is a cell in readable form.
type Field struct{ Name, Value string }

// Value returns the value of the first field called name.
func (e Event) Value(name string) (value string, ok bool) {
	for _, field := range e.Fields {
		if field.Name == name {
			return field.Value, true
		}
	}
	return "", false
}

// Names returns the sorted names of all the fields of the events.
func Names(events []Event) []string {
	names := map[string]bool{}
	for _, event := range events {
		for _, field := range event.Fields {
			names[field.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Events groups cells, given in any order, into events. These are ordered by row key, family and time, oldest first,
// and their fields by name and value. Times are in UTC.
func (m *Mapper) Events(cells []Cell) []Event {
	var events []Event
	sorted := slices.SortedFunc(slices.Values(cells), compareEvents)
	for i, cell := range sorted {
		if i == 0 || compareEvents(sorted[i-1], cell) != 0 {
			events = append(events, Event{RowKey: cell.RowKey, Family: cell.Family, Time: cell.Time.UTC()})
		}
		name, value := m.Decode(cell.Qualifier, cell.Value)
		last := &events[len(events)-1]
		last.Fields = append(last.Fields, Field{name, string(value)})
	}
	for _, event := range events {
		slices.SortFunc(event.Fields, func(a, b Field) int {
			return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Value, b.Value))
		})
	}
	return events
}

func compareEvents(a, b Cell) int {
	return cmp.Or(strings.Compare(a.RowKey, b.RowKey), strings.Compare(a.Family, b.Family), a.Time.Compare(b.Time))
}

// Cells returns the cells that store an event, ordered by qualifier. It fails where Encode does, and where two
// different fields need the same cell.
func (m *Mapper) Cells(event Event) ([]Cell, error) {
	cells := make([]Cell, 0, len(event.Fields))
	owners := make(map[string]Field, len(event.Fields))
	for _, field := range event.Fields {
		qualifier, value, err := m.Encode(field)
		if err != nil {
			return nil, err
		}
		switch owner, taken := owners[qualifier]; {
		case !taken:
			owners[qualifier] = field
			cells = append(cells, Cell{event.RowKey, event.Family, qualifier, event.Time, []byte(value)})
		case owner != field:
			return nil, fmt.Errorf("%q and %q would both be stored under qualifier %q", owner.Name, field.Name, qualifier)
		}
	}
	slices.SortFunc(cells, func(a, b Cell) int { return strings.Compare(a.Qualifier, b.Qualifier) })
	return cells, nil
}
