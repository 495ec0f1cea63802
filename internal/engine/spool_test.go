package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestACensusTooLargeForMemoryFindsItsRepeats(t *testing.T) {
	var c census
	defer c.seen.close()
	random := rand.New(rand.NewPCG(1, 1))
	var all hashes
	var want []uint64
	for i := range 1_200_000 {
		hash := random.Uint64()
		if all = all.with(hash); i%100_000 == 0 {
			want = append(want, hash)
		}
	}
	for _, hash := range want {
		all = all.with(hash).with(hash)
	}
	require.NoError(t, c.add(all))
	require.NotNil(t, c.seen.file)
	got, err := c.repeated()
	require.NoError(t, err)
	require.Equal(t, slices.Sorted(slices.Values(want)), got)
}

func TestAHashSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got hashSet
		for range 2 {
			// Multiples of 64 collide, and include zero.
			all, want := rapid.SliceOf(rapid.Uint64Range(0, 30)).Draw(t, "hashes"), map[uint64]bool{}
			got.reset(len(all))
			for _, hash := range all {
				require.Equal(t, want[hash], got.has(hash*64))
				require.Equal(t, !want[hash], got.add(hash*64))
				want[hash] = true
			}
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\x01a\x00"))
	f.Fuzz(func(t *testing.T, block []byte) {
		size := 0
		_ = eachRecord(block, func(record []byte) error { size += len(record) + 1; return nil })
		require.LessOrEqual(t, size, len(block))
	})
}
