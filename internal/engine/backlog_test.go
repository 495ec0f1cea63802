package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/decant/decant/source"
)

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

func TestAStepWaitsOnlyForChangesThatTheSourceHasReady(t *testing.T) {
	one := []source.Change{{}}
	for name, c := range map[string]struct {
		runs []source.Changes
		want int
	}{
		"drained":      {[]source.Changes{{Changes: one, Drained: true}}, 1},
		"behind":       {[]source.Changes{{Changes: one}, {Changes: one, Drained: true}}, 2},
		"held back":    {[]source.Changes{{Changes: one}, {}}, 1},
		"at the limit": {[]source.Changes{{Changes: one}, {Changes: one}, {Changes: one}}, 3},
	} {
		runs := make(chan source.Changes) // so that none has come before it is waited for
		go func() {
			for _, run := range c.runs {
				runs <- run
			}
		}()
		b := backlog{runs: runs, limit: 3}
		require.NoError(t, b.fill(t.Context()))
		require.Len(t, b.changes, c.want, name)
	}
}
