package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
)

const (
	// syncSample is enough for a first guess at the tables; the copy sees the rest.
	syncSample     = 1000
	estimateSample = 20
	everything     = math.MaxInt
	sampleBytes    = 512 << 10
)

var errEnough = errors.New("enough has been read")

// browse visits a unit's unrefined documents from the start, until visit returns errEnough.
// It reports whether it reached the end.
func (r *run) browse(ctx context.Context, u *unit, batchBytes int, visit func(source.Batch) error) (whole bool, err error) {
	err = r.source.Scan(ctx, source.Scan{Selection: u.selection(), After: r.listedAt, BatchBytes: batchBytes}, visit)
	if errors.Is(err, errEnough) {
		return false, nil
	}
	return err == nil, err
}

// look visits about limit unrefined documents, and reports whether those were all.
func (r *run) look(ctx context.Context, u *unit, limit int, visit func(document.Document) error) (whole bool, err error) {
	seen := 0
	if sampler, ok := r.source.(source.Sampler); ok && limit != everything {
		var visitErr error
		bytes := 0
		sample, err := sampler.Sample(ctx, u.selection(), limit, func(d document.Document) {
			if seen, bytes = seen+1, bytes+len(d); visitErr == nil {
				visitErr = visit(d)
			}
		})
		u.size = sample.Size
		u.small = seen < limit && u.size == int64(seen) && u.mapping.Query == nil && bytes < min(r.BatchBytes, minBatchBytes)
		return false, errors.Join(err, visitErr)
	}
	return r.browse(ctx, u, min(sampleBytes, r.BatchBytes), func(batch source.Batch) error {
		for _, d := range batch.Documents {
			if seen++; seen > limit {
				return errEnough
			}
			if err := visit(d); err != nil {
				return err
			}
		}
		return nil
	})
}

// takeSample fills u.sample from about limit documents, and reports whether those were all.
func (r *run) takeSample(ctx context.Context, u *unit, limit int) (whole bool, err error) {
	u.sample = new(shape.Shape)
	f, looked := refiner{unit: u}, 0
	var unseen []mapping.Ref
	if u.where != nil {
		unseen = u.where.Reads()
	}
	whole, err = r.look(ctx, u, limit, func(raw document.Document) error {
		f.reset()
		looked, unseen = looked+1, slices.DeleteFunc(unseen, func(ref mapping.Ref) bool { return raw.Value().Lookup(ref.Path).Type != document.Absent })
		out, err := f.refine(raw)
		if err == nil && !out.filtered && out.cause == "" {
			u.sample.Observe(out.document, u.key)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("sample %s: %w", u.name, err)
	}
	if looked > 0 && len(unseen) > 0 { // it may be meant, as in deletedAt == nil
		r.note("the where of %s reads %s, which none of %d sampled documents has; check its spelling", u.name, unseen[0], looked)
	}
	return whole, nil
}

// estimate fills u.size and u.small, where the source can tell it cheaply.
func (r *run) estimate(ctx context.Context, u *unit) error {
	if _, ok := r.source.(source.Sampler); !ok || r.metered() || u.size != 0 || u.small {
		return nil
	}
	_, err := r.look(ctx, u, estimateSample, func(document.Document) error { return nil })
	return err
}

// checkMasks refuses a mask that is new, or new to the source, and matches nothing.
// It reads until every mask has matched, or to the end.
func (r *run) checkMasks(ctx context.Context, u *unit) error {
	masks := slices.Clone(u.mapping.Masks)
	for i, m := range masks {
		proven := !r.otherSource() && len(uncovered(masks[i:i+1], u.record.value.Mapping.Masks)) == 0
		masks[i].Optional = m.Optional || proven
	}
	masker, err := mask.New(masks, r.MaskKey)
	if err != nil {
		return err
	}
	coverage := masker.Coverage()
	if coverage.Complete() {
		return nil
	}
	f := refiner{unit: u}
	_, err = r.browse(ctx, u, min(sampleBytes, r.BatchBytes), func(batch source.Batch) error {
		for _, raw := range batch.Documents {
			out, err := f.choose(raw)
			if err != nil {
				return err
			}
			if coverage.Observe(out.document); coverage.Complete() {
				return errEnough
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("check the masks of %s: %w", u.name, err)
	}
	return coverage.Err(u.name)
}
