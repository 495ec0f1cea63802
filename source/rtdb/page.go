package rtdb

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"

	"github.com/decant/decant/document"
)

const (
	firstPageSize = 500
	maxPageSize   = 50_000
	// pageBytes is the size of reply to aim for. A page is held whole, because it must be sorted.
	pageBytes = 1500 << 10
	// maxPageBytes is where a reply is abandoned for a smaller page.
	maxPageBytes = 16 << 20
)

var errOrder = errors.New("the server does not order keys as Firebase documents, so paging could miss some; " +
	"read an export with rtdb+file: instead")

// Check makes one small request for the client's node.
func (c *Client) Check(ctx context.Context) error {
	_, _, err := c.peek(ctx, c.address.Path, 1)
	return err
}

// Children visits in key order, a page at a time, the children of the client's node that follow the key after,
// or all if that is empty. A scalar node is its own only child. It returns visit's error unchanged.
func (c *Client) Children(ctx context.Context, after string, visit func([]Child) error) error {
	return c.collection(ctx, c.address.Path, keyRange{after: after}, visit)
}

func (c *Client) collection(ctx context.Context, path Path, keys keyRange, visit func([]Child) error) error {
	p := c.newPager(path, keys)
	if size, ok := c.pageSizes.Load(path.String()); ok {
		p.size = size.(int)
	}
	err := p.each(ctx, func(page []Child) error {
		c.pageSizes.Store(path.String(), p.size)
		return visit(page)
	})
	if err != nil || p.keys.after != "" {
		return err
	}
	child, err := c.scalar(ctx, path)
	if err != nil || child == nil {
		return err
	}
	return visit([]Child{*child})
}

// scalar returns the node if it is a scalar, which no query shows. One with Err set may also be a long list.
func (c *Client) scalar(ctx context.Context, path Path) (*Child, error) {
	if n, many, err := c.peek(ctx, path, 1); err != nil || len(n.children) > 0 || !n.scalar && !many {
		return nil, err
	}
	child, err := c.whole(ctx, path, maxPageBytes) // Firebase holds no string of over 10 MB
	if errors.Is(err, errRefused) {
		return &Child{Key: child.Key, Err: err}, nil
	}
	if n, _ := parseNode(child.JSON, 0); err != nil || !n.scalar {
		return nil, err
	}
	return &child, nil
}

// pager reads a range of one node's children.
type pager struct {
	client *Client
	path   Path
	// keys is what remains to be read.
	keys keyRange
	size int
	done bool
	// strained says that a page was refused, so that the size grows slowly.
	strained bool

	// listed is the node's keys, once a page of one child has been refused.
	listed []string
	// singles is how many children to fetch by path before the next page is tried, and penalty what that was last.
	singles, penalty int
}

func (c *Client) newPager(path Path, keys keyRange) *pager {
	return &pager{client: c, path: path, keys: keys, size: min(firstPageSize, c.pageSize)}
}

func (p *pager) each(ctx context.Context, visit func([]Child) error) error {
	for !p.done {
		step := p.page
		if p.singles > 0 {
			step = p.byPath
		}
		if err := step(ctx, visit); err != nil {
			return err
		}
	}
	return nil
}

// page asks for the next children. startAt is inclusive, so the last child of the page before comes again.
func (p *pager) page(ctx context.Context, visit func([]Child) error) error {
	limit := p.size
	if p.keys.after != "" {
		limit++
	}
	n, replyBytes, err := p.client.query(ctx, p.path, p.keys, "limitToFirst", limit, maxPageBytes)
	if errors.Is(err, errRefused) {
		p.shrink()
		return nil
	}
	if err != nil {
		return err
	}
	page := slices.DeleteFunc(n.children, func(c Child) bool { return c.Key == p.keys.after })
	p.done, p.penalty = len(n.children) < limit, 0
	if len(page) == 0 {
		p.done = true
		return nil
	}
	last := page[len(page)-1].Key
	if !p.keys.holds(page[0].Key) || !p.keys.holds(last) {
		return errOrder
	}
	p.keys.after, p.done = last, p.done || last == p.keys.through
	p.resize(replyBytes / len(n.children))
	return visit(page)
}

func (p *pager) resize(childBytes int) {
	most := 32 * p.size
	if p.strained {
		most = p.size + p.size/8 + 1
	}
	p.size = max(1, min(pageBytes/childBytes, most, p.client.pageSize))
}

// shrink answers a refusal. Firebase refuses every query on some large nodes, so each refusal in a row of the
// smallest page doubles the number of children that are fetched by path.
func (p *pager) shrink() {
	if p.size == 1 {
		p.penalty = max(2*p.penalty, fetchers)
		p.singles = p.penalty
	}
	p.size, p.strained = max(p.size/4, 1), true
}

// query returns the first or last children between two keys, both included, and the size of the reply.
func (c *Client) query(ctx context.Context, path Path, keys keyRange, end string, limit, maxBytes int) (node, int, error) {
	query := c.format()
	query.Set("orderBy", `"$key"`)
	query.Set(end, strconv.Itoa(limit))
	for name, key := range map[string]string{"startAt": keys.after, "endAt": keys.through} {
		if key != "" {
			query.Set(name, string(document.AppendASCIIQuote(nil, []byte(key))))
		}
	}
	reply, err := c.get(ctx, path, query, maxBytes)
	if err != nil {
		return node{}, 0, err
	}
	n, err := parseNode(reply, limit)
	return n, len(reply), err
}

func (c *Client) format() url.Values {
	if c.priorities {
		return url.Values{"format": {"export"}}
	}
	return url.Values{}
}
