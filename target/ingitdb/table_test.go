package ingitdb

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/target"
)

// crowded returns hashes that fall into few buckets, the first and last of each level among them.
func crowded(n int) (hashes []uint64) {
	random := rand.New(rand.NewPCG(1, 1))
	for range n / 2 {
		hash := random.Uint64() >> heldBits
		hashes = append(hashes, hash, ^hash)
	}
	return hashes
}

func TestTableAgreesWithAMapThroughItsLevels(t *testing.T) {
	var got table
	defer got.clear()
	want, hashes, random := map[uint64]int32{}, crowded(20_000), rand.New(rand.NewPCG(2, 2))
	for range 3 * len(hashes) {
		hash := hashes[random.IntN(len(hashes))]
		if n := got.get(hash); n != want[hash] {
			t.Fatalf("%x has %d, want %d", hash, n, want[hash])
		}
		want[hash] = random.Int32N(4)
		got.set(hash, want[hash])
	}
	must(t, got.err)
	if len(got.held) != 2 || len(got.recent) < 3 {
		t.Errorf("%d buckets are in memory, and %d levels in the file", len(got.held), len(got.recent))
	}
}

func TestNamesBeyondMemory(t *testing.T) {
	n := names{root: folder(t.TempDir()), seed: maphash.MakeSeed()}
	defer n.reset()
	fill := func() (err error) {
		for i := 0; err == nil && (len(n.table.recent) == 0 || i%1000 != 0); i++ {
			_, err = n.claim(fmt.Sprint("a/x", i), false)
			if _, other := n.claim(fmt.Sprint("a/X", i), false); err == nil && n.table.err == nil && !errors.Is(other, errCase) {
				t.Fatalf("name %d in another case gave %v", i, other)
			}
		}
		return errors.Join(err, n.table.err)
	}
	must(t, fill())
	n.reset()
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	fails(t, fill(), fs.ErrNotExist, "TMPDIR")
}

func TestALargeCollectionIsEmptiedInSeveralCommits(t *testing.T) {
	dir := t.TempDir()
	s := open(t, New(dir, Options{}))
	c := prepare(t, s, "c")
	w, whole := target.Write{Collection: c}, new(shape.Shape)
	for i := range removalsAtOnce + 1 {
		w.Documents = append(w.Documents, document.New(document.Field{Name: document.IDField, Value: document.NewInt(int64(i))}))
		whole.Observe(w.Documents[i], []string{document.IDField})
	}
	commit(t, s, w)
	before := s.(*store).generation
	fails(t, c.Advance(t.Context(), target.Step{Kind: target.Settle, Whole: whole}), target.ErrRefill, "")
	equal(t, "commits", s.(*store).generation-before, 2)
	equal(t, "keys", keys(t, c), nil)
	put(t, s, c, `{"_id": 7}`)
	equal(t, "the key reads plainly", folder(dir).has("c/$records/7.json"), true)
}
