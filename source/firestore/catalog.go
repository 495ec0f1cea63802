package firestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/source"
)

const (
	maxCollections   = 5000
	firstSearchPage  = 16
	parallelSearches = 8
)

// Catalog implements source.Source. Unless the collections are declared, it searches for them, which costs reads.
func (s *Source) Catalog(ctx context.Context) (source.Catalog, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	names, err := s.collections(ctx)
	if err != nil {
		return source.Catalog{}, err
	}
	return s.catalog(names), nil
}

// catalog lists those of the collections that are in scope.
func (s *Source) catalog(names []string) source.Catalog {
	catalog := source.Catalog{Identity: source.Identity{Kind: "firestore", Name: s.database.Project + "/" + s.database.ID, ID: service}}
	if s.database.Emulator != "" {
		catalog.Identity.ID = "emulator"
	}
	listed := map[string]bool{}
	for _, name := range names {
		if scope := s.scope(name); len(scope.patterns) > 0 {
			listed[name] = true
			catalog.Collections = append(catalog.Collections,
				source.Collection{Name: name, Key: firedoc.KeyFields(), Version: scope.version(), Unique: true})
		}
	}
	s.locked(func() { s.round.listed = listed })
	return catalog
}

func (s *Source) collections(ctx context.Context) ([]string, error) {
	if err := s.takeSnapshot(ctx); err != nil {
		return nil, err
	}
	roots, err := s.rootCollections(ctx)
	if err != nil {
		return nil, err
	}
	var declared *Declared
	s.locked(func() { s.round.roots, declared = roots, s.declared() })
	if declared != nil {
		return slices.Sorted(slices.Values(declared.Collections)), nil
	}
	if s.under != nil && !slices.Contains(roots, s.under[0]) {
		return nil, fault.Usage("--path: %s has no collection %q; it has %q", s.database, s.under[0], roots)
	}
	if err := s.searchAll(ctx, roots); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.known(), func(name string) bool { return !slices.Contains(roots, firedoc.Split(name)[0]) }), nil
}

// declared returns the list that stands in for a search, or nil. The caller holds the lock.
func (s *Source) declared() *Declared {
	if s.options.Declared == nil && len(s.options.Only) > 0 {
		return nil
	}
	return s.note.Declared
}

func (s *Source) known() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.note.Known))
}

func (s *Source) learn(collection string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.note.Known[collection] && len(s.note.Known) >= maxCollections {
		return fault.Usage("%s has over %d collections, perhaps named by data; choose some with --only, --path or --map", s.database, maxCollections)
	}
	s.note.Known[collection] = true
	return nil
}

func (s *Source) searchAll(ctx context.Context, roots []string) error {
	var group errgroup.Group // a search that fails does not cancel the others, whose reads are paid for
	group.SetLimit(parallelSearches)
	for _, root := range roots {
		area := firedoc.Path{root}
		if s.under.HasPrefix(area) {
			area = s.under
		} else if s.under != nil {
			continue
		}
		group.Go(func() error { return s.search(ctx, area) })
	}
	return group.Wait()
}

// search is how far the search of one area has come.
type search struct {
	After firedoc.Path `json:"after,omitempty"`
	// Page is the size of the next page of names.
	Page int64 `json:"page"`
	// Spent makes every other run that the budget ends begin with a page. Counts too dear for one run would
	// otherwise hold the search forever.
	Spent bool `json:"spent,omitempty"`
	Done  bool `json:"done,omitempty"`
}

// search finds the collections in an area, below missing parents too. Listing them document by document would cost
// more than the copy. So it reads names only until counts, at a thousandth of the price, show that the collection ids
// seen account for all that is left. One of those ids at a path not yet seen is met by the scan of that id.
func (s *Source) search(ctx context.Context, area firedoc.Path) error {
	var at search
	s.locked(func() { at = s.note.Job.Searches[area.String()] })
	err := s.learn(area.Collection())
	beganWithPage := at.Spent
	free := s.mayReadAhead(ctx, area)
	if free {
		s.readAhead(ctx, area)
	}
	for err == nil && !at.Done && s.wantsMore(area) {
		at.Page = max(at.Page, firstSearchPage)
		rest := query{area: area, deep: true, after: at.After, at: s.readTime()}
		if !at.Spent && !free {
			at.Done, err = s.accountedFor(ctx, rest, at.Page/4)
		}
		if err == nil && !at.Done {
			err = s.readNames(ctx, rest, &at, free)
		}
		at.Spent = errors.Is(err, ErrBudget) && !beganWithPage
		s.locked(func() { put(&s.note.Job.Searches, area.String(), at) })
	}
	return err
}

// readNames learns the collections of one page, or of all the rest, and moves the search past them.
func (s *Source) readNames(ctx context.Context, rest query, at *search, all bool) (err error) {
	rest.namesOnly = true
	size := at.Page
	if all {
		size = wholePage
	}
	var read int64
	at.Done, err = s.page(ctx, rest, size, func(d stored) error {
		if err := s.learn(d.path.Collection()); err != nil {
			return err
		}
		at.After, read = d.path, read+1
		return nil
	})
	if err == nil {
		at.Page = min(2*read, largestPage)
	}
	return err
}

// wantsMore reports whether Options.Only may mean a collection in the area that is not known yet.
func (s *Source) wantsMore(area firedoc.Path) bool {
	own, known := area.Collection(), s.known()
	return len(s.options.Only) == 0 || slices.ContainsFunc(s.options.Only, func(name string) bool {
		top, below := strings.CutSuffix(name, "/**")
		return strings.HasPrefix(top, own+"/") && (below || !slices.Contains(known, top)) ||
			below && firedoc.Selects([]string{name}, own)
	})
}

// accountedFor reports whether the scans of the known collections would meet every document of rest.
// It says no, without finding out, if that takes more counts than are allowed.
func (s *Source) accountedFor(ctx context.Context, rest query, allowed int64) (bool, error) {
	queries := append(s.knownParts(rest), rest)
	if int64(len(queries)) > allowed {
		return false, nil
	}
	at, err := s.now(ctx) // only counts of one moment add up
	if err != nil {
		return false, err
	}
	var group errgroup.Group
	group.SetLimit(parallelSearches)
	counts := make([]tally, len(queries))
	for i, q := range queries {
		group.Go(func() (err error) {
			q.at = at
			counts[i], err = s.count(ctx, q, everything)
			return err
		})
	}
	switch err := group.Wait(); {
	case unsupported(err):
		return false, nil
	case status.Code(err) == codes.DeadlineExceeded:
		return false, fmt.Errorf("search %s for sub-collections: %w; if it is too large to count in time, name the collections with --policy, or only root collections with --only", rest.area, err)
	case err != nil:
		return false, err
	}
	left := counts[len(counts)-1]
	for _, part := range counts[:len(counts)-1] {
		left.n -= part.n
	}
	return left.n == 0 && !left.cut, nil
}

// knownParts returns queries for the parts of rest that scans will meet. They do not overlap.
func (s *Source) knownParts(rest query) (parts []query) {
	own, ids := rest.area.Collection(), map[string]bool{}
	for _, name := range s.known() {
		id := path.Base(name)
		if !ids[id] && strings.HasPrefix(name, own+"/") && firedoc.Selects(s.options.Only, name) && s.scope(name).meetsAll(rest.area) {
			ids[id] = true
			parts = append(parts, query{area: rest.area, deep: true, id: id, after: rest.after})
		}
	}
	if !rest.area.IsDocument() && !ids[path.Base(own)] {
		part := query{area: rest.area}
		if rest.after != nil {
			part.after = rest.after[:len(rest.area)+1]
		}
		parts = append(parts, part)
	}
	return parts
}

// meetsAll reports whether a scan reads every collection with its id in the area.
func (sc scope) meetsAll(area firedoc.Path) bool {
	return slices.ContainsFunc(sc.queries(), func(q query) bool { return q.deep && area.HasPrefix(q.area) })
}

// put sets an entry of a map that may be nil.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
