// Package golden keeps generated files in step with the code that generates them.
package golden

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Check fails unless the file at path holds want. With DECANT_UPDATE set, it writes the file instead.
func Check(t *testing.T, path string, want []byte) {
	t.Helper()
	if os.Getenv("DECANT_UPDATE") != "" {
		require.NoError(t, os.WriteFile(path, want, 0o600))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), string(got), "%s is out of date; run this test with DECANT_UPDATE=1", path)
}
