package rtdb

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/source"
)

const (
	// minSplitKeys is the size of collection below which splitting costs more requests than it saves.
	minSplitKeys = 10_000
	// chunksPerReader makes up for ranges that are alike in keys but not in children.
	chunksPerReader = 2
	maxSplitRounds  = 10
	// maxParts bounds one round's cuts of a span, which are made blind.
	maxParts = 16
)

// span is a run of children, by the keys of its first and last.
type span struct{ first, last string }

// Split implements source.Splitter. Listing a large node's keys would stall the database, so it cuts the range
// of keys instead, and asks which children lie on either side of each cut.
func (d *Database) Split(ctx context.Context, selection source.Selection, readers int) ([]source.Chunk, error) {
	var spans []span
	var err error
	if readers > 1 {
		spans, err = d.client.spans(ctx, d.pathOf(selection), readers*chunksPerReader)
	}
	if err != nil && !errors.Is(err, errRefused) {
		return nil, err
	}
	var chunks []source.Chunk
	after := ""
	for _, s := range spans[:max(len(spans)-1, 0)] {
		if (keyRange{after: after}).holds(s.last) { // writes between two probes can disorder the spans
			chunks, after = append(chunks, keyRange{after, s.last}.chunk()), s.last
		}
	}
	return append(chunks, keyRange{after: after}.chunk()), nil
}

func (r keyRange) chunk() source.Chunk { return source.Chunk(r.after + "/" + r.through) }

func parseRange(chunk source.Chunk) keyRange {
	after, through, _ := strings.Cut(string(chunk), "/")
	return keyRange{after, through}
}

func (c *Client) spans(ctx context.Context, path Path, wanted int) ([]span, error) {
	if _, many, err := c.peek(ctx, path, min(minSplitKeys, 2*c.pageSize)); err != nil || !many {
		return nil, err
	}
	last, first, err := c.neighbours(ctx, path, "")
	if err != nil || first == "" || last == "" {
		return nil, err
	}
	spans := []span{{first, last}}
	for round := 0; round < maxSplitRounds && len(spans) > 0 && len(spans) < wanted; round++ {
		if spans, err = c.divide(ctx, path, spans, min(wanted/len(spans)+1, maxParts)); err != nil {
			return nil, err
		}
	}
	return spans, nil
}

// divide cuts each span into so many parts. It drops the parts of one child or none, so that a stray key uses up
// a round but not a chunk.
func (c *Client) divide(ctx context.Context, path Path, spans []span, parts int) ([]span, error) {
	// gaps holds, for each cut of each span, the keys on either side.
	gaps := make([][]span, len(spans))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConnections / 2)
	for i, s := range spans {
		cuts := s.cuts(parts)
		gaps[i] = make([]span, len(cuts))
		for j, cut := range cuts {
			group.Go(func() error {
				below, above, err := c.neighbours(ctx, path, cut)
				if gaps[i][j] = (span{below, above}); errors.Is(err, errRefused) {
					return nil
				}
				return err
			})
		}
	}
	err := group.Wait()
	var divided []span
	for i, s := range spans {
		divided = append(divided, s.around(gaps[i])...)
	}
	return slices.DeleteFunc(divided, func(s span) bool { return compareKeys(s.first, s.last) >= 0 }), err
}

// cuts returns in order the keys that divide s into about so many parts.
func (s span) cuts(parts int) []string {
	if parts < 2 || compareKeys(s.first, s.last) >= 0 {
		return nil
	}
	mid := midpoint(s.first, s.last)
	return slices.Compact(slices.Concat(span{s.first, mid}.cuts(parts/2), []string{mid}, span{mid, s.last}.cuts(parts-parts/2)))
}

// around returns what is left of s between its gaps. One that could not be probed is ignored.
func (s span) around(gaps []span) (parts []span) {
	for _, gap := range gaps {
		if gap.first != "" && gap.last != "" {
			parts, s.first = append(parts, span{s.first, gap.first}), gap.last
		}
	}
	return append(parts, s)
}

// neighbours returns the greatest key below cut and the least from cut on. With no cut, they are the last and the first.
func (c *Client) neighbours(ctx context.Context, path Path, cut string) (below, above string, err error) {
	var before, from node
	var group errgroup.Group
	group.Go(func() (err error) {
		before, _, err = c.query(ctx, path, keyRange{through: cut}, "limitToLast", 2, smallBytes)
		return err
	})
	group.Go(func() (err error) {
		from, _, err = c.query(ctx, path, keyRange{after: cut}, "limitToFirst", 1, smallBytes)
		return err
	})
	err = group.Wait()
	for _, child := range before.children {
		if child.Key != cut {
			below = child.Key
		}
	}
	if len(from.children) > 0 {
		above = from.children[0].Key
	}
	return below, above, err
}

// midpoint returns a valid key above low, up to and including high, and about halfway where it can.
func midpoint(low, high string) string {
	m, lowInteger := integerKey(low)
	n, highInteger := integerKey(high)
	var mid string
	switch {
	case highInteger:
		mid = strconv.FormatInt(m+(n-m+1)/2, 10)
	case lowInteger:
		mid = " " // the least key that is no integer
	default:
		mid = textMidpoint(low, high)
	}
	if !validKey(mid) || !(keyRange{low, high}).holds(mid) {
		return high
	}
	return mid
}

func textMidpoint(low, high string) string {
	i := commonPrefix(low, high)
	for i > 0 && !utf8.RuneStart(high[i]) {
		i--
	}
	a, _ := utf8.DecodeRuneInString(low[i:] + " ")
	b, _ := utf8.DecodeRuneInString(high[i:])
	r := (a + b + 1) / 2
	for forbidden(r) {
		r++
	}
	mid := high[:i] + string(r)
	if _, integer := integerKey(mid); integer {
		return mid + " "
	}
	return mid
}
