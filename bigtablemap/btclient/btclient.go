// Package btclient connects package bigtablemap to Google's Bigtable client.
// It stands apart so that only the programs which use that client link it.
package btclient

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable"

	"github.com/decant/decant/bigtablemap"
)

// Events groups read items into events, in the order of [bigtablemap.Mapper.Events].
func Events(m *bigtablemap.Mapper, items []bigtable.ReadItem) []bigtablemap.Event {
	cells := make([]bigtablemap.Cell, len(items))
	for i, item := range items {
		family, qualifier, _ := strings.Cut(item.Column, ":")
		cells[i] = bigtablemap.Cell{
			RowKey: item.Row, Family: family, Qualifier: qualifier, Time: time.UnixMicro(int64(item.Timestamp)), Value: item.Value,
		}
	}
	return m.Events(cells)
}

// RowEvents returns the events of all the families of a row.
func RowEvents(m *bigtablemap.Mapper, row bigtable.Row) []bigtablemap.Event {
	return Events(m, slices.Concat(slices.Collect(maps.Values(row))...))
}

// Mutations returns the arguments of Table.ApplyBulk that store the events: the sorted row keys, and one mutation for
// each. Nothing is deleted. The client cuts times to milliseconds; two values that would then share a cell are an error.
func Mutations(m *bigtablemap.Mapper, events []bigtablemap.Event) (rowKeys []string, mutations []*bigtable.Mutation, err error) {
	rows := rowSet{mutations: map[string]*bigtable.Mutation{}, values: map[place][]byte{}}
	for i, event := range events {
		if err := rows.add(m, event); err != nil {
			return nil, nil, fmt.Errorf("event %d: %w", i, err)
		}
	}
	rowKeys = slices.Sorted(maps.Keys(rows.mutations))
	for _, key := range rowKeys {
		mutations = append(mutations, rows.mutations[key])
	}
	return rowKeys, mutations, nil
}

type rowSet struct {
	mutations map[string]*bigtable.Mutation
	values    map[place][]byte
}

type place struct {
	rowKey, family, qualifier string
	millis                    int64
}

func (r rowSet) add(m *bigtablemap.Mapper, event bigtablemap.Event) error {
	if event.Time.Unix() < 0 {
		return fmt.Errorf("its time, %s, is before 1970", event.Time.Format(time.RFC3339))
	}
	cells, err := m.Cells(event)
	if err != nil {
		return err
	}
	for _, cell := range cells {
		at := place{cell.RowKey, cell.Family, cell.Qualifier, cell.Time.UnixMilli()}
		if earlier, taken := r.values[at]; taken && !bytes.Equal(earlier, cell.Value) {
			return fmt.Errorf("it would overwrite qualifier %q of an earlier event in the same row and millisecond", cell.Qualifier)
		}
		r.values[at] = cell.Value
		if r.mutations[cell.RowKey] == nil {
			r.mutations[cell.RowKey] = bigtable.NewMutation()
		}
		r.mutations[cell.RowKey].Set(cell.Family, cell.Qualifier, bigtable.Timestamp(cell.Time.UnixMicro()), cell.Value)
	}
	return nil
}
