package document_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/decant/decant/document"
)

// alike draws names of every length that the fingerprint treats differently, and that mostly share their ends.
var alike = rapid.Custom(func(t *rapid.T) string {
	pad := rapid.IntRange(0, 12)
	return strings.Repeat("a", pad.Draw(t, "before")) + rapid.StringMatching(`[ab\x00]?`).Draw(t, "middle") + strings.Repeat("a", pad.Draw(t, "after"))
})

func TestFieldMapAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got document.FieldMap[int]
		want := map[string]*int{}
		for _, name := range rapid.SliceOfN(alike, 0, 200).Draw(t, "names") {
			alone, inDocument := slices.Clip([]byte(name)), []byte(name + "\x00 and its value")[:len(name)]
			require.True(t, got.At(alone) == want[name] && got.At(inDocument) == want[name], "%q", name)
			want[name] = new(len(want))
			got.Put(name, want[name])
		}
		require.Equal(t, len(want), got.Len())
		require.Equal(t, want, maps.Collect(got.All()))
	})
}

func TestKeySetFindsJustItsKeys(t *testing.T) {
	keys := rapid.SliceOf(rapid.Map(rapid.Int64Range(0, 20), func(n int64) document.Key { return document.NewKey(document.NewInt(n)) }))
	rapid.Check(t, func(t *rapid.T) {
		given, want := keys.Draw(t, "given"), map[string]bool{}
		for _, key := range given {
			want[string(key)] = true
		}
		set := document.NewKeySet(given)
		require.Len(t, set.Keys, len(want))
		for _, key := range slices.Concat(set.Keys, keys.Draw(t, "asked")) {
			at, found := set.Index(key)
			require.Equal(t, want[string(key)], found)
			require.True(t, !found || string(set.Keys[at]) == string(key))
		}
	})
}
