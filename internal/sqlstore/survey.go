package sqlstore

import (
	"context"
	"slices"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/target"
)

// survey is a reading transaction that asks the database about each table only once.
type survey struct {
	Tx
	// known holds nil for what is absent.
	known Catalog
}

// newSurvey finds out, in one query, about all the tables that the specs are likely to ask for.
// That plans a new collection twice, which only pays where a query is a round trip.
func (s *store) newSurvey(ctx context.Context, tx Tx, specs []target.Spec, stored map[string]*view) (Tx, error) {
	var layouts []*layout.Layout
	for _, spec := range specs {
		if v := stored[spec.Name]; v != nil {
			layouts = append(layouts, v.Layout)
		} else if spec.Mapping.Name = spec.Name; spec.Sample != nil && !s.traits.InProcess {
			planned, _ := s.planner.Plan(spec, nil) // the check of the spec meets the error again
			layouts = append(layouts, planned)
		}
	}
	surveyed := survey{tx, Catalog{}}
	_, err := s.inspect(ctx, surveyed, layouts...)
	return surveyed, err
}

func (s survey) Inspect(ctx context.Context, names []string) (Catalog, error) {
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, known := s.known[name]; return known })
	if len(unknown) > 0 {
		found, err := s.Tx.Inspect(ctx, unknown)
		if err != nil {
			return nil, err
		}
		for _, name := range unknown {
			s.known[name] = found[name]
		}
	}
	catalog := Catalog{}
	for _, name := range names {
		if s.known[name] != nil {
			catalog[name] = s.known[name]
		}
	}
	return catalog, nil
}
