package engine

import (
	"cmp"
	"runtime"
	"time"
)

const (
	// nearTrip is the round-trip time up to which the cores, not the network, limit a copy.
	nearTrip   = 10 * time.Millisecond
	maxReaders = 8
	// readBudget is shared by the batches of the chunks that are read at a time. Each holds about four.
	readBudget    = 8 << 20
	minBatchBytes = 512 << 10
)

// gauge judges a server's distance by a call that began at start. If that was slow, which may be for its size,
// a trivial call decides.
func (r *run) gauge(start time.Time, trivial func() error) {
	if r.Readers > 0 || r.distant || time.Since(start) < nearTrip {
		return
	}
	start = time.Now()
	r.distant = trivial == nil || trivial() == nil && time.Since(start) >= nearTrip
}

// pace chooses the parallelism and the size of batches, where the options leave them open.
func (r *run) pace() {
	switch {
	case r.Readers > 0:
	case r.distant:
		r.Readers = maxReaders
	default:
		r.Readers = min(max(runtime.GOMAXPROCS(0), 2), maxReaders)
	}
	r.BatchBytes, r.readers = cmp.Or(r.askedBatchBytes, readBudget/2), make(chan struct{}, r.Readers)
}

// batchBytesFor returns the size of a batch when there are so many chunks to read.
// Twice says that stored rows, a census or masked documents are held beside it.
func (r *run) batchBytesFor(chunks int, twice bool) int {
	if r.askedBatchBytes > 0 {
		return r.askedBatchBytes
	}
	share := readBudget / max(min(chunks, r.Readers), 1)
	if twice {
		share /= 3
	}
	if r.distant && chunks > 2 { // see parcels
		share *= 2
	}
	return max(share, minBatchBytes)
}

// writers is how many batches of a chunk are stored at once, so that a target has one to work on while it flushes
// another. Many chunks at once do that as well, without the memory.
func (sc *scan) writers() int {
	if min(sc.Readers, sc.Chunks) <= 2 {
		return 2
	}
	return 1
}

// parcels is how many prepared batches a chunk has at once. Far from the servers, one that only waits
// is of less use than larger ones, since each commit costs the same round trips.
func (sc *scan) parcels() int {
	if sc.distant && sc.writers() == 1 {
		return 1
	}
	return sc.writers() + 1
}
