package engine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/decant/decant/source"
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

func TestStepsCoverTheBacklogAndCutNoTransaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := backlog{next: 100}
		for _, at := range slices.Sorted(slices.Values(rapid.SliceOf(rapid.Uint64Range(1, 9)).Draw(t, "positions"))) {
			b.changes = append(b.changes, source.Change{Position: source.Position(at)})
		}
		for from := source.Position(0); len(b.changes) > 0; {
			b.limit = rapid.IntRange(1, 5).Draw(t, "limit")
			changes, next := b.front()
			require.NotEmpty(t, changes)
			require.GreaterOrEqual(t, changes[0].Position, from)
			require.Less(t, changes[len(changes)-1].Position, next)
			b.changes, from = b.changes[len(changes):], next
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
