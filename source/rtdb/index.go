package rtdb

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/decant/decant/document"
)

const (
	// cutBytes is the distance between the places where a collection may be split.
	cutBytes = 1 << 20
	// maxKeyBytes is well above Firebase's 768 bytes.
	maxKeyBytes = 64 << 10
)

// place lies between two children of a node.
type place struct {
	Offset int64 `json:"offset"`
	// Index is the number of members or items before it.
	Index int `json:"index"`
}

// extent is where a collection lies in a file.
type extent struct {
	// opener is the first byte of the node.
	opener byte
	// cuts begins inside the opening bracket and ends after the last child. For a scalar, it encloses the value.
	cuts   []place
	scalar bool
	unique bool
}

func (e extent) whole() [2]place { return [2]place{e.cuts[0], e.cuts[len(e.cuts)-1]} }

// indexer finds the collections of a file in one pass. Their values are checked when they are read.
type indexer struct {
	document.JSONScanner
	key     []byte
	extents map[string]extent
	// siblings are some of the keys beside the node that was asked for.
	siblings []string
}

// contextReader ends a long pass when its context does.
type contextReader struct {
	ctx  context.Context //nolint:containedctx // io.Reader takes none
	from io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}

func index(ctx context.Context, from io.Reader, path Path) (*indexer, error) {
	x := &indexer{extents: map[string]extent{}}
	x.Strings = document.ByteStrings
	x.Reset(contextReader{ctx, from}, 0)
	var err error
	switch {
	case len(path) > 0:
		err = x.descend(path.node(), path.name())
	case x.nested():
		err = x.children(func(key []byte) error { return x.collection(string(key)) })
	default:
		if err = x.collection(rootName); err == nil && x.finish() == nil && len(x.extents) > 0 {
			err = errScalarRoot
		}
	}
	if err != nil {
		return nil, err
	}
	return x, x.finish()
}

// finish checks that nothing follows the value.
func (x *indexer) finish() error {
	if !x.Ended() {
		return x.Unexpected("the end of the file, since an export is one JSON value")
	}
	return nil
}

// children calls visit, which must consume the value, for each member or item of the object or array that comes next.
// The key is valid until then.
func (x *indexer) children(visit func(key []byte) error) (err error) {
	opener, closer := x.Peek(), byte('}')
	if x.Take(opener); opener == '[' {
		closer = ']'
	}
	for index, more := 0, !x.Take(closer); more && err == nil; index++ {
		if x.key, err = appendKey(x.key[:0], &x.JSONScanner, opener, index); err != nil {
			return err
		}
		if err = visit(x.key); err != nil {
			return err
		}
		more, err = x.More(closer)
	}
	return err
}

// appendKey consumes the key of the next child, which in an array is its index.
func appendKey(dst []byte, text *document.JSONScanner, opener byte, index int) ([]byte, error) {
	if opener == '[' {
		return strconv.AppendInt(dst, int64(index), 10), nil
	}
	dst, err := text.AppendName(dst)
	if len(dst) >= maxKeyBytes {
		err = text.Unexpected("a key of under 64 KB")
	}
	return dst, err
}

func (x *indexer) nested() bool { return x.Peek() == '{' || x.Peek() == '[' }

func (x *indexer) descend(path Path, name string) error {
	switch {
	case len(path) == 0:
		return x.collection(name)
	case !x.nested():
		return x.Skip()
	}
	return x.children(func(key []byte) error {
		if string(key) == path[0] {
			return x.descend(path[1:], name)
		}
		if len(path) == 1 && len(x.siblings) < maxCollections {
			x.siblings = append(x.siblings, string(key))
		}
		return x.Skip()
	})
}

func (x *indexer) collection(name string) error {
	if !isChild([]byte(name), x.Peek()) {
		return x.Skip()
	}
	if _, repeated := x.extents[name]; repeated || name == "" || strings.Contains(name, "/") {
		return document.JSONError{Offset: x.Offset(), Cause: fmt.Errorf("the key %q is repeated, empty or holds a slash", name)}
	}
	if len(x.extents) == maxCollections {
		return errManyCollections("rtdb+file:FILE#" + wholeRoot)
	}
	e, err := x.measure()
	x.extents[name] = e
	return err
}

// measure consumes a node.
func (x *indexer) measure() (extent, error) {
	e := extent{opener: x.Peek(), scalar: !x.nested()}
	start := place{Offset: x.Offset()}
	at := place{Offset: start.Offset + 1}
	e.cuts = []place{at}
	var order keyOrder
	var err error
	if e.scalar {
		err = x.Skip()
	} else {
		err = x.children(func(key []byte) error {
			if at.Offset-e.cuts[len(e.cuts)-1].Offset >= cutBytes {
				e.cuts = append(e.cuts, at)
			}
			e.scalar = e.scalar || string(key) == valueKey
			order.see(key)
			err := x.Skip()
			at = place{x.Offset(), at.Index + 1}
			return err
		})
	}
	if e.cuts, e.unique = append(e.cuts, at), order.rising(); e.scalar {
		e.cuts = []place{start, {Offset: x.Offset()}}
	}
	return e, err
}

// keyOrder proves in constant memory that no key repeats, if they rise in either order that exports use.
type keyOrder struct {
	previous                 string
	notByBytes, notByNumbers bool
}

func (o *keyOrder) see(key []byte) {
	if string(key) == priorityKey || !o.rising() {
		return
	}
	next := string(key)
	o.notByBytes = o.notByBytes || next <= o.previous
	o.notByNumbers = o.notByNumbers || o.previous != "" && compareKeys(next, o.previous) <= 0 || next == ""
	o.previous = next
}

func (o *keyOrder) rising() bool { return !o.notByBytes || !o.notByNumbers }
