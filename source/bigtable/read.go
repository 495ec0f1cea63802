package bigtable

import (
	"context"
	"errors"
	"io"
	"slices"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/googlerpc"
)

const (
	// cellMemory is about what a cell takes in memory, and cellBSON what it adds to a document, besides its bytes.
	cellMemory = 96
	cellBSON   = 7
)

// event is the content of one document. Its row and cells are only valid during the visit.
type event struct {
	row    *row
	micros int64
	// cells is nil if they are too large for a document.
	cells []cell
	// last says that the row has no later event.
	last bool
}

// reader visits the events of one family, ordered by row key and then by time.
type reader struct {
	*Source
	family string
	visit  func(event) error
}

// read visits the events of some rows that lie in a window. Nil is no rows.
func (r reader) read(ctx context.Context, rows *bigtablepb.RowSet, times window) error {
	if rows == nil || times.empty() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	current := r.newRow(times)
	stream, err := r.client.Data.ReadRows(r.client.DataContext(ctx), &bigtablepb.ReadRowsRequest{
		TableName: r.client.TableName(), AppProfileId: r.client.AppProfile, Rows: rows, Filter: r.filter(current.times),
	}, googlerpc.Undecoded)
	var response googlerpc.Message
	for err == nil {
		if err := current.feed(response, func() error { return r.finish(ctx, current) }); err != nil {
			return err
		}
		err = stream.RecvMsg(&response)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return r.client.Classify(ctx, "read", err)
	case current.key != nil:
		return errBrokenStream
	}
	return nil
}

func (r reader) newRow(times window) *row {
	if r.latest {
		times.first = 0
	}
	if r.indivisible(times) {
		return &row{family: r.family, times: times, limit: document.MaxSize, cellCost: cellBSON}
	}
	return &row{family: r.family, times: times, limit: r.rowBytes, cellCost: cellMemory}
}

// indivisible reports whether all of a row's cells in the window make one document.
func (r reader) indivisible(times window) bool { return r.latest || times.first == times.last }

func (r reader) filter(times window) *bigtablepb.RowFilter {
	var filters []*bigtablepb.RowFilter
	if !r.oneFamily.Load() {
		family := &bigtablepb.ColumnRange{FamilyName: r.family}
		filters = append(filters, &bigtablepb.RowFilter{Filter: &bigtablepb.RowFilter_ColumnRangeFilter{ColumnRangeFilter: family}})
	}
	if times != always {
		filters = append(filters, times.filter())
	}
	if r.latest {
		filters = append(filters, &bigtablepb.RowFilter{Filter: &bigtablepb.RowFilter_CellsPerColumnLimitFilter{CellsPerColumnLimitFilter: 1}})
	}
	switch len(filters) {
	case 0:
		return nil
	case 1:
		return filters[0]
	}
	return &bigtablepb.RowFilter{Filter: &bigtablepb.RowFilter_Chain_{Chain: &bigtablepb.RowFilter_Chain{Filters: filters}}}
}

func (r reader) finish(ctx context.Context, current *row) error {
	switch {
	case current.tooWide() && r.indivisible(current.times):
		return r.visit(event{row: current, micros: current.times.first, last: r.latest})
	case current.tooWide():
		return r.readInParts(ctx, current)
	case r.latest:
		return r.visitLatest(current)
	}
	return r.visitEvents(current)
}

// readInParts reads a wide row again, a window at a time. Cells arrive by column, so no event is whole before the
// end of what was asked for.
func (r reader) readInParts(ctx context.Context, wide *row) error {
	for _, part := range wide.parts() {
		if err := r.read(ctx, oneRow(wide.key), part); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) visitEvents(current *row) error {
	for cells, newest := range current.events() {
		last := newest && current.times.last == r.times.last
		if err := r.visit(event{current, cells[0].micros, cells, last}); err != nil {
			return err
		}
	}
	return nil
}

// visitLatest keeps the newest cells of each field, which several qualifiers may feed.
func (r reader) visitLatest(current *row) error {
	newest, rowTime := make(map[string]int64, len(current.cells)), int64(-1)
	name := func(c cell) string {
		name, _ := r.mapper.Decode(string(current.bytes(c.qualifier)), nil)
		return name
	}
	for _, c := range current.cells {
		field := name(c)
		newest[field], rowTime = max(newest[field], c.micros), max(rowTime, c.micros)
	}
	if rowTime < r.times.first {
		return nil
	}
	cells := current.cells
	if len(newest) < len(cells) {
		cells = slices.DeleteFunc(cells, func(c cell) bool { return c.micros < newest[name(c)] })
	}
	return r.visit(event{current, rowTime, cells, true})
}
