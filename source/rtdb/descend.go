package rtdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/decant/decant/document"
)

const (
	// fetchers is how many children are fetched by path at a time.
	fetchers = 16
	// smallBytes is the largest child that is fetched beside others.
	smallBytes = 1 << 20
	// maxListBytes is the largest list of keys that is read in one reply.
	maxListBytes = 32 << 20
	// maxPeekBytes holds maxCollections keys of the greatest length.
	maxPeekBytes = 1 << 20
	listPageSize = 10_000
)

var errTooLarge = errors.New("the node is larger than 64 MB; sync its path by itself, so that its children become the rows")

// shallow returns a node with its keys alone.
func (c *Client) shallow(ctx context.Context, path Path, maxBytes int, query url.Values) (node, error) {
	query.Set("shallow", "true")
	reply, err := c.get(ctx, path, query, maxBytes)
	if err != nil {
		return node{}, err
	}
	return parseNode(reply, 0)
}

// peek returns a node's keys if it has fewer than limit. Otherwise it reports many, with some keys or,
// as for a very long string, with none.
func (c *Client) peek(ctx context.Context, path Path, limit int) (n node, many bool, err error) {
	// Firebase's own tools limit a shallow read, though its reference forbids that.
	n, err = c.shallow(ctx, path, maxPeekBytes, url.Values{"limitToFirst": {strconv.Itoa(limit)}})
	if errors.Is(err, errRefused) {
		n, err = c.shallow(ctx, path, maxPeekBytes, url.Values{})
	}
	if errors.Is(err, errRefused) {
		return node{}, true, nil
	}
	return n, len(n.children) >= limit, err
}

// list returns all the keys of a node, in order. It pages, which is not documented, only if it must.
func (c *Client) list(ctx context.Context, path Path) ([]string, error) {
	n, err := c.shallow(ctx, path, maxListBytes, url.Values{})
	if !errors.Is(err, errRefused) {
		return n.keys(), err
	}
	var keys []string
	for size, query := listPageSize, (url.Values{}); ; {
		query.Set("limitToFirst", strconv.Itoa(size))
		switch n, err = c.shallow(ctx, path, maxListBytes, query); {
		case errors.Is(err, errRefused) && size > 1:
			size = max(size/4, 1)
		case err != nil || len(n.children) == 0:
			return keys, err
		case len(keys) > 0 && compareKeys(n.children[0].Key, keys[len(keys)-1]) <= 0:
			return nil, errOrder
		default:
			keys = append(keys, n.keys()...)
			query.Set("startAfter", keys[len(keys)-1])
		}
	}
}

// byPath reads the next few children without a query.
func (p *pager) byPath(ctx context.Context, visit func([]Child) error) (err error) {
	if p.listed == nil {
		if p.listed, err = p.client.list(ctx, p.path); err != nil {
			return fmt.Errorf("list the keys of a node too large to page: %w", err)
		}
		p.listed = slices.Clone(slices.DeleteFunc(p.listed, func(key string) bool { return !p.keys.holds(key) }))
	}
	for len(p.listed) > 0 && !p.keys.holds(p.listed[0]) {
		p.listed = p.listed[1:]
	}
	keys := p.listed[:min(len(p.listed), fetchers)]
	p.listed = p.listed[len(keys):]
	p.singles, p.done = p.singles-fetchers, len(p.listed) == 0
	return p.client.fetchEach(ctx, p.path, keys, func(child Child) error {
		p.keys.after = child.Key
		return visit([]Child{child})
	})
}

// fetchEach visits in order those of a few children that exist. It holds only one large child at a time.
func (c *Client) fetchEach(ctx context.Context, parent Path, keys []string, visit func(Child) error) error {
	children, failures := make([]Child, len(keys)), make([]error, len(keys))
	var group errgroup.Group
	for i, key := range keys {
		group.Go(func() error {
			children[i], failures[i] = c.whole(ctx, parent.child(key), smallBytes)
			return nil
		})
	}
	_ = group.Wait()
	for i, child := range children {
		err := failures[i]
		if errors.Is(err, errRefused) {
			child, err = c.fetch(ctx, parent.child(keys[i]))
		}
		if err == nil && !isNull(child.JSON) {
			err = visit(child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// whole reads a node in one reply.
func (c *Client) whole(ctx context.Context, path Path, maxBytes int) (Child, error) {
	reply, err := c.get(ctx, path, c.format(), maxBytes)
	if err == nil && !jsontext.Value(reply).IsValid(lenient...) {
		err = errMalformed
	}
	return Child{Key: path.name(), JSON: reply}, err
}

// fetch reads a node, in parts if the server refuses it whole.
func (c *Client) fetch(ctx context.Context, path Path) (Child, error) {
	child, err := c.whole(ctx, path, document.MaxSize)
	if errors.Is(err, errRefused) && !errors.Is(err, errLongReply) {
		child.JSON, err = c.descend(ctx, path, err)
	}
	switch {
	case errors.Is(err, errLongReply), errors.Is(err, errTooLarge):
		return Child{Key: child.Key, Err: errTooLarge}, nil
	case errors.Is(err, errRefused):
		return Child{Key: child.Key, Err: err}, nil
	}
	return child, err
}

// descend puts a node together from its children. It returns the refusal if there are none.
func (c *Client) descend(ctx context.Context, path Path, refusal error) ([]byte, error) {
	var children []Child
	size := 0
	err := c.newPager(path, keyRange{}).each(ctx, func(page []Child) error {
		for _, child := range page {
			if child.Err != nil {
				return child.Err
			}
			size += len(child.Key) + len(child.JSON)
		}
		if children = append(children, page...); size > document.MaxSize {
			return errTooLarge
		}
		return nil
	})
	if err != nil || len(children) == 0 {
		return nil, cmp.Or(err, refusal)
	}
	if c.priorities {
		priority, err := c.whole(ctx, path.child(priorityKey), smallBytes)
		if err != nil && !errors.Is(err, errRefused) {
			return nil, err
		}
		if err == nil && !isNull(priority.JSON) {
			children = append(children, priority)
		}
	}
	return join(children), nil
}
