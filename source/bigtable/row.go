package bigtable

import (
	"errors"
	"slices"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

// samplesPerLimit is how many times are noted for each limit's worth of cells.
const samplesPerLimit = 16

var errBrokenStream = errors.New("the server's stream of rows is malformed")

type cell struct {
	qualifier, value []byte
	micros           int64
}

// row assembles the cells of one row and family from the pieces that the server sends.
// Once they pass the limit, it lets them go and only notes where in time their bytes lie.
type row struct {
	times window
	limit int
	// cellCost is what a cell counts for besides its qualifier and value.
	cellCost int

	key     []byte
	cells   []cell
	size    int
	samples []int64

	current cell
	// split says that the current cell's value goes on in the next piece.
	split bool
}

func (r *row) tooWide() bool { return r.size > r.limit }

// reset starts a new row.
func (r *row) reset() {
	clear(r.cells)
	r.key, r.cells, r.size, r.samples, r.current, r.split = nil, r.cells[:0], 0, r.samples[:0], cell{}, false
}

// add takes the next piece, and reports whether it completed the row.
func (r *row) add(piece *bigtablepb.ReadRowsResponse_CellChunk) (complete bool, err error) {
	if piece.GetResetRow() {
		r.reset()
		return false, nil
	}
	if r.key == nil {
		r.key = piece.GetRowKey()
	}
	if key := piece.GetRowKey(); len(r.key) == 0 || len(key) > 0 && !slices.Equal(key, r.key) {
		return false, errBrokenStream
	}
	if !r.split {
		if piece.GetQualifier() != nil {
			r.current.qualifier = piece.GetQualifier().GetValue()
		}
		r.current.micros = piece.GetTimestampMicros()
	}
	if r.times.contains(r.current.micros) {
		r.addValue(piece.GetValue())
	}
	if r.split = piece.GetValueSize() > 0; r.split && piece.GetCommitRow() {
		return false, errBrokenStream
	}
	return piece.GetCommitRow(), nil
}

func (r *row) addValue(value []byte) {
	if r.size += len(value); !r.split {
		r.size += len(r.current.qualifier) + r.cellCost
	}
	for len(r.samples) < r.size/(r.limit/samplesPerLimit) {
		r.samples = append(r.samples, r.current.micros)
	}
	switch {
	case r.tooWide():
		r.cells = nil
	case r.split:
		last := &r.cells[len(r.cells)-1]
		last.value = append(last.value, value...)
	default:
		r.cells = append(r.cells, cell{r.current.qualifier, slices.Clip(value), r.current.micros})
	}
}

// parts divides the time of a row that is too wide into windows of about half the limit.
// Such a row gives two cuts or more, so every window is smaller than the whole.
func (r *row) parts() []window {
	slices.Sort(r.samples)
	var cuts []int64
	for i := samplesPerLimit/2 - 1; i < len(r.samples); i += samplesPerLimit / 2 {
		cuts = append(cuts, r.samples[i])
	}
	return r.times.divide(cuts)
}
