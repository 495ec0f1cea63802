package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// parcel is a batch that is ready to be stored. Its buffers serve batch after batch.
type parcel struct {
	refiner  refiner
	write    target.Write
	hashes   hashes
	filtered int64
	// seen describes a first copy up to and including this batch.
	seen           *shape.Shape
	cursor         []byte
	read, progress int64
	// end is decided by whoever comes first: the reader at the end of the chunk, or the writer at its commit.
	end atomic.Int32
}

type parcelEnd = int32

const (
	undecided parcelEnd = iota
	endsChunk
	goesOn
)

// pack prepares a batch, and has the target make room for it.
func (a *attempt) pack(ctx context.Context, p *parcel, batch source.Batch) (*parcel, error) {
	sc := a.scan
	p.cursor, p.read, p.progress = batch.Cursor, int64(len(batch.Documents)+len(batch.Rejects)), batch.Progress
	err := a.sift(p, batch)
	if err == nil && sc.Phase != report.Compare {
		err = sc.unit.extend(ctx, a.seen, p.write.Documents)
	}
	if err != nil {
		return nil, err
	}
	if sc.Phase == report.Copy {
		p.seen = new(shape.Shape)
		p.seen.Merge(a.seen, sc.unit.key)
	}
	return p, nil
}

func sizeOf(documents []document.Document) (size int) {
	for _, d := range documents {
		size += len(d)
	}
	return size
}

// advance returns a checkpoint moved past the parcel.
func (p *parcel) advance(c cell[checkpoint]) cell[checkpoint] {
	p.end.CompareAndSwap(undecided, goesOn)
	c.value.Cursor, c.value.Done, c.value.Shape = p.cursor, p.end.Load() == endsChunk, p.seen
	c.value.Documents += p.read
	c.value.Filtered += p.filtered
	c.value.Progress += p.progress
	return c
}

// sift turns a source's batch into a write, and the hashes of its keys.
func (a *attempt) sift(p *parcel, batch source.Batch) error {
	p.write = target.Write{Collection: a.scan.unit.stored, Method: a.scan.method(), Documents: p.write.Documents[:0]}
	p.hashes, p.filtered = p.hashes[:0], 0
	p.refiner.unit = a.scan.unit
	p.refiner.reset()
	if !a.scan.unit.collection.Unique {
		a.inBatch.reset(int(p.read))
	}
	counted := a.scan.takesCensus()
	unsifted := batch.Documents
	if u := a.scan.unit; !counted && u.where == nil && u.transform == nil && u.masker == nil {
		p.write.Documents, unsifted = unsifted, nil
	} else if u.masker != nil {
		// Growing it would leave each earlier copy held by the documents in it.
		p.refiner.masked = slices.Grow(p.refiner.masked, sizeOf(unsifted)*5/4)
	}
	for _, raw := range unsifted {
		out, err := p.refiner.refine(raw)
		if err != nil {
			return err
		}
		if out.filtered {
			p.filtered++
		}
		if !counted || a.count(p, p.refiner.keyOf(out.document)) {
			p.refiner.addTo(&p.write, out)
		}
	}
	for _, reject := range batch.Rejects {
		if !counted || a.count(p, reject.Key) {
			p.write.Rejects = append(p.write.Rejects, target.Reject(reject))
		}
	}
	return nil
}

// count notes a key for the census, and reports whether its document may be written now.
func (a *attempt) count(p *parcel, key document.Key) bool {
	u := a.scan.unit
	hash := u.hash(key)
	p.hashes = p.hashes.with(hash)
	if u.collection.Unique {
		return true
	}
	_, contested := slices.BinarySearch(a.scan.contested, hash)
	return !contested && a.inBatch.add(hash)
}

func (sc *scan) method() target.Method {
	if sc.Phase == report.Copy {
		return target.Append
	}
	return target.Reconcile
}

// takesCensus reports whether the scan must remember its keys, to find stale or repeated ones.
func (sc *scan) takesCensus() bool { return sc.Phase != report.Copy || !sc.unit.collection.Unique }
