package bigtable

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"slices"
)

// samplesPerLimit is how many times are noted for each limit's worth of cells.
const samplesPerLimit = 16

var errBrokenStream = errors.New("read Bigtable: the server's stream of rows is malformed")

type cell struct {
	qualifier, value []byte
	micros           int64
}

// row assembles the cells of one row and family from the pieces that the server sends.
// Once they pass the limit, it lets them go and only notes where in time their bytes lie.
type row struct {
	family string
	times  window
	limit  int
	// cellCost is what a cell counts for besides its qualifier and value.
	cellCost int

	key     []byte
	cells   []cell
	size    int
	samples []int64

	current cell
	// split says that the current cell's value goes on in the next piece.
	split bool
	// foreign says that the current cell is of another family.
	foreign bool

	order []place
	event []cell
}

// place stands for a cell in sorting, and is much cheaper to move.
type place struct {
	micros int64
	index  int
}

func (r *row) tooWide() bool { return r.size > r.limit }

// reset starts a new row.
func (r *row) reset() {
	clear(r.cells)
	r.key, r.cells, r.size, r.samples, r.current, r.split = nil, r.cells[:0], 0, r.samples[:0], cell{}, false
}

// add takes the next piece, and reports whether it completed the row.
func (r *row) add(p *piece) (complete bool, err error) {
	if p.reset {
		r.reset()
		return false, nil
	}
	if r.key == nil {
		r.key = p.rowKey
	}
	if len(r.key) == 0 || len(p.rowKey) > 0 && !bytes.Equal(p.rowKey, r.key) || p.split && p.commit {
		return false, errBrokenStream
	}
	if p.family != nil {
		r.foreign = string(p.family) != r.family
	}
	if !r.split {
		if r.current.micros = p.micros; p.named {
			r.current.qualifier = p.qualifier
		}
	}
	if !r.foreign && r.times.contains(r.current.micros) {
		r.addValue(p.value)
	}
	r.split = p.split
	return p.commit, nil
}

func (r *row) addValue(value []byte) {
	if r.size += len(value); !r.split {
		r.size += len(r.current.qualifier) + r.cellCost
	}
	for (len(r.samples)+1)*(r.limit/samplesPerLimit) <= r.size {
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

// events yields the cells of each time, oldest first, and whether that is the newest. Cells keep the server's order.
func (r *row) events() iter.Seq2[[]cell, bool] {
	r.order = r.order[:0]
	for i, c := range slices.Backward(r.cells) { // the server sends the newest first
		r.order = append(r.order, place{c.micros, i})
	}
	slices.SortFunc(r.order, func(a, b place) int {
		if a.micros != b.micros {
			return cmp.Compare(a.micros, b.micros)
		}
		return a.index - b.index
	})
	return func(yield func([]cell, bool) bool) {
		for rest := r.order; len(rest) > 0; {
			r.event = r.event[:0]
			for micros := rest[0].micros; len(rest) > 0 && rest[0].micros == micros; rest = rest[1:] {
				r.event = append(r.event, r.cells[rest[0].index])
			}
			if !yield(r.event, len(rest) == 0) {
				return
			}
		}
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
