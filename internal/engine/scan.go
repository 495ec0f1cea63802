package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// plan describes a scan that has begun.
type plan struct {
	// Job starts with the phase. It is part of every key of the scan, so that a worker left over from an earlier one can commit nothing.
	Job    string       `json:"job"`
	Phase  report.Phase `json:"phase"`
	Chunks int          `json:"chunks"`
	Size   int64        `json:"size,omitempty"`
	// Stored is the number of rows before a file was reconciled, if they were counted.
	Stored int64 `json:"stored,omitempty"`
	// Outdated says that the target had already asked for this scan when it began.
	Outdated bool `json:"outdated,omitempty"`
}

// What follows a scan's prefix in the keys of its entries.
const (
	chunkInfix   = "/chunk/"
	seenInfix    = "/seen/"
	suspectInfix = "/suspect/"
)

// scan is one reading of a whole unit: a first copy, a reconciling scan or a comparison.
type scan struct {
	*run
	plan
	unit   *unit
	chunks []*cell[checkpoint]
	// BatchBytes hides the run's, since the scan may share the memory with others.
	BatchBytes int
	// durable says that checkpoints and findings are kept in the target, and not only here.
	durable bool
	// remote says that the scan was planned by another process.
	remote bool
	// contested holds, in order, the hashes of the keys that were repeated last time. Their documents wait for arbitrate.
	contested []uint64

	findings sync.Mutex
	census   census
	// suspects holds encoded differences.
	suspects spool
}

func (r *run) newScan(u *unit, p plan, durable bool) *scan {
	sc := &scan{run: r, plan: p, unit: u, durable: durable}
	sc.BatchBytes = r.batchBytesFor(p.Chunks+r.scanning-1, sc.takesCensus() || u.masker != nil)
	return sc
}

// plan splits a unit into chunks.
func (r *run) plan(ctx context.Context, u *unit, phase report.Phase, durable bool) (*scan, error) {
	if err := r.estimate(ctx, u); err != nil {
		return nil, err
	}
	chunks := []source.Chunk{nil}
	durable = durable && (!u.small || r.Schedule != nil)
	if splitter, ok := r.source.(source.Splitter); ok && !u.small {
		var err error
		if chunks, err = splitter.Split(ctx, u.selection(), r.Readers); err != nil {
			return nil, err
		}
	}
	job := string(phase) + "-" + rand.Text()[:12]
	sc := r.newScan(u, plan{Job: job, Phase: phase, Chunks: len(chunks), Size: u.size, Outdated: u.outdated}, durable)
	for i, chunk := range chunks {
		sc.chunks = append(sc.chunks, &cell[checkpoint]{key: sc.chunkKey(i), value: checkpoint{Index: i, Chunk: chunk}})
	}
	return sc, sc.loadContested(ctx)
}

func (sc *scan) prefix() string {
	if sc.Phase == report.Compare {
		return checkPrefix + sc.unit.id
	}
	return scanPrefix + sc.unit.id
}

func (sc *scan) keyPrefix(infix string) string { return sc.prefix() + infix + sc.Job }

func (sc *scan) chunkKey(index int) string {
	return fmt.Sprintf("%s/%08d", sc.keyPrefix(chunkInfix), index)
}

// save stores the chunks of a new scan in place of any earlier one's.
func (sc *scan) save(ctx context.Context, with ...saver) error {
	for _, c := range sc.chunks {
		with = append(with, c)
	}
	_, err := sc.commit(ctx, target.Batch{Forget: []string{sc.prefix()}}, with...)
	return err
}

// load reads the checkpoints of a stored scan.
func (sc *scan) load(ctx context.Context) error {
	cells, err := loadCells[checkpoint](ctx, sc.store, sc.keyPrefix(chunkInfix))
	if err != nil {
		return err
	}
	sc.chunks = cells
	slices.SortFunc(cells, func(a, b *cell[checkpoint]) int { return a.value.Index - b.value.Index })
	return sc.loadContested(ctx)
}

func (sc *scan) unfinished() []*cell[checkpoint] {
	return filter(sc.chunks, func(c *cell[checkpoint]) bool { return !c.value.Done })
}

// total adds up the counts of the checkpoints.
func (sc *scan) total() (sum checkpoint) {
	for _, c := range sc.chunks {
		sum.Documents += c.value.Documents
		sum.Filtered += c.value.Filtered
		sum.Progress += c.value.Progress
	}
	return sum
}

// whole describes all the documents of a first copy.
func (sc *scan) whole() *shape.Shape {
	whole := new(shape.Shape)
	for _, c := range sc.chunks {
		c.value.mergeInto(whole, sc.unit.key)
	}
	return whole
}

// read does the chunks that are left.
func (sc *scan) read(ctx context.Context) error {
	left := sc.unfinished()
	if len(left) == 0 {
		return nil
	}
	sc.observe(report.Event{Kind: report.Begun, Phase: sc.Phase, Collection: sc.unit.name, Size: sc.Size, Progress: sc.total().Progress})
	if sc.Schedule != nil && sc.durable {
		return sc.schedule(ctx, left)
	}
	err := each(ctx, sc.Readers, left, func(ctx context.Context, c *cell[checkpoint]) error {
		select {
		case sc.readers <- struct{}{}:
			defer func() { <-sc.readers }()
		case <-ctx.Done():
			return ctx.Err()
		}
		if sc.stopReason() != "" {
			return nil
		}
		return sc.stop(sc.readChunk(ctx, c))
	})
	if err == nil && len(sc.unfinished()) > 0 {
		return sc.stopError()
	}
	return err
}

// absorb adds a block of findings, of the kind that infix names.
func (sc *scan) absorb(infix string, block []byte) error {
	sc.findings.Lock()
	defer sc.findings.Unlock()
	if infix == seenInfix {
		return sc.census.add(block)
	}
	return eachRecord(block, func(record []byte) error { return sc.suspects.add(0, record) })
}

// gather absorbs the findings that the chunks stored.
func (sc *scan) gather(ctx context.Context, infix string) error {
	if !sc.durable {
		return nil
	}
	return sc.store.State(ctx, sc.keyPrefix(infix), func(e target.Entry) error { return sc.absorb(infix, e.Value) })
}

func (sc *scan) close() {
	if sc != nil {
		sc.census.seen.close()
		sc.suspects.close()
	}
}
