package mongodb

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHugeCollectionHasChunksForLaterReaders(t *testing.T) {
	require.EqualValues(t, 8, defaultSizes.chunks(extent{documents: 1 << 20, bytes: 1 << 30}, 2))
	require.EqualValues(t, 1280, defaultSizes.chunks(extent{documents: 10 << 30, bytes: 10 << 40}, 2))
}
