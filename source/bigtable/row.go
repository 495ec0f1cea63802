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

// cell has its bytes in the data of its row.
type cell struct {
	qualifier, value extent
	micros           int64
}

type extent struct{ start, end int32 }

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
	data    []byte
	size    int
	samples []int64

	// qualifier and micros are those of the current cell.
	qualifier []byte
	micros    int64
	// split says that the current cell's value goes on in the next piece.
	split bool
	// foreign says that the current cell is of another family.
	foreign bool
}

func (r *row) bytes(e extent) []byte { return r.data[e.start:e.end] }

func (r *row) keep(data []byte) extent {
	r.data = append(r.data, data...)
	return extent{int32(len(r.data) - len(data)), int32(len(r.data))}
}

func (r *row) tooWide() bool { return r.size > r.limit }

// reset starts a new row.
func (r *row) reset() {
	r.key, r.cells, r.data, r.samples, r.qualifier = nil, r.cells[:0], r.data[:0], r.samples[:0], r.qualifier[:0]
	r.size, r.split = 0, false
}

// add copies the next piece, and reports whether it may stand there.
func (r *row) add(p *piece) bool {
	if p.reset {
		r.reset()
		return !p.commit
	}
	if r.key == nil {
		r.key = bytes.Clone(p.rowKey)
	}
	if len(r.key) == 0 || len(p.rowKey) > 0 && !bytes.Equal(p.rowKey, r.key) || p.split && p.commit {
		return false
	}
	if !r.split {
		if len(p.family) > 0 {
			r.foreign = string(p.family) != r.family
		}
		if r.micros = p.micros; p.named {
			r.qualifier = append(r.qualifier[:0], p.qualifier...)
		}
	}
	if !r.foreign && r.times.contains(r.micros) {
		r.addValue(p.value)
	}
	r.split = p.split
	return true
}

func (r *row) addValue(value []byte) {
	if r.size += len(value); !r.split {
		r.size += len(r.qualifier) + r.cellCost
	}
	for (len(r.samples)+1)*(r.limit/samplesPerLimit) <= r.size {
		r.samples = append(r.samples, r.micros)
	}
	switch {
	case r.tooWide():
		r.cells, r.data = nil, nil
	case r.split:
		r.cells[len(r.cells)-1].value.end = r.keep(value).end
	default:
		r.cells = append(r.cells, cell{r.keep(r.qualifier), r.keep(value), r.micros})
	}
}

// events yields the cells of each time, oldest first, and whether that is the newest. Cells keep the server's order.
func (r *row) events() iter.Seq2[[]cell, bool] {
	slices.SortFunc(r.cells, func(a, b cell) int {
		if a.micros != b.micros {
			return cmp.Compare(a.micros, b.micros)
		}
		return int(a.value.end - b.value.end)
	})
	return func(yield func([]cell, bool) bool) {
		for rest := r.cells; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].micros == rest[0].micros {
				n++
			}
			if !yield(rest[:n], n == len(rest)) {
				return
			}
			rest = rest[n:]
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
