package engine

import (
	"cmp"
	"context"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

const inferSample = 10000

// Infer is decant.Infer.
func Infer(ctx context.Context, from source.Source, options Options) (report.Infer, error) {
	options.Follow, options.Every = false, 0
	r := newRun(from, nil, options)
	r.state = new(state)
	if err := r.persist(ctx, func() error { return r.list(ctx) }); err != nil {
		return report.Infer{}, err
	}
	units, err := r.units()
	if err != nil {
		return report.Infer{}, err
	}
	var inferred report.Infer
	siblings := r.sourceNames()
	for _, u := range units {
		sampled := report.Sampled{Name: u.name}
		if err := r.persist(ctx, func() (err error) { sampled.Whole, err = r.study(ctx, u); return err }); err != nil {
			return report.Infer{}, err
		}
		proposed, tables, err := layout.Propose(target.Spec{
			Name: u.name, Key: u.key, Mapping: u.mapping, Sample: u.sample, Siblings: siblings,
		})
		if err != nil {
			return report.Infer{}, err
		}
		sampled.Documents, sampled.Tables = u.sample.Documents(), tables
		inferred.Mapping.Collections = append(inferred.Mapping.Collections, proposed)
		inferred.Collections = append(inferred.Collections, sampled)
	}
	return inferred, nil
}

// study samples a unit for Infer, and reports whether it saw every document.
func (r *run) study(ctx context.Context, u *unit) (whole bool, err error) {
	if u.absent {
		return true, nil
	}
	if err := r.checkMasks(ctx, u); err != nil {
		return false, r.stop(err)
	}
	limit := cmp.Or(r.Sample, inferSample)
	if limit < 0 {
		limit = everything
	}
	whole, err = r.takeSample(ctx, u, limit)
	if err != nil || whole || r.metered() || u.sample.Documents() >= int64(limit) {
		return whole, r.stop(err)
	}
	// The sample came up short: the collection is small, or a filter leaves little of it.
	return r.takeSample(ctx, u, everything)
}
