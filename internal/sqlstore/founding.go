package sqlstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/decant/decant/internal/layout"
)

// founds reports whether the collection is new, and none of its tables was there.
func (p *proposal) founds() bool { return p != nil && p.from == nil && len(p.catalog) == 0 }

// found makes the tables of new collections together, in a few statements for all. It does nothing and
// returns false if one of them has been made since it was proposed.
func (s *store) found(ctx context.Context, tx Tx, work []preparation) (bool, error) {
	var keys, statements []string
	var layouts []*layout.Layout
	var begun, ended []record
	for _, p := range work {
		interim := p.proposal.record
		interim.Previous = interim.Layout
		keys, layouts = append(keys, recordKey(p.name)), append(layouts, interim.Layout)
		begun, ended = append(begun, interim), append(ended, p.proposal.record)
		statements = append(statements, p.proposal.migration.opening(s.db)...)
	}
	if versions, err := s.layouts.versions(ctx, tx, keys...); len(versions) > 0 || err != nil {
		return false, err
	}
	if catalog, err := s.inspect(ctx, tx, layouts...); len(catalog) > 0 || err != nil {
		return false, err
	}
	if s.traits.ChangesCommit {
		if _, err := s.save(ctx, tx, begun...); err != nil {
			return false, err
		}
	}
	if err := execAll(ctx, tx, statements); err != nil {
		return false, fmt.Errorf("create the tables of %s: %w", nameSome(work), err)
	}
	version, err := s.save(ctx, tx, ended...)
	if err != nil {
		return false, err
	}
	catalog, err := s.inspect(ctx, tx, layouts...)
	for i := 0; i < len(work) && err == nil; i++ {
		_, err = work[i].installFrom(catalog, ended[i], version)
	}
	return true, err
}

func nameSome(work []preparation) string {
	if len(work) == 1 {
		return work[0].name
	}
	return fmt.Sprintf("%s and %d other collections", work[0].name, len(work)-1)
}

func allFound(work []preparation) bool {
	return !slices.ContainsFunc(work, func(p preparation) bool { return !p.proposal.founds() })
}
