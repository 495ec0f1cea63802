package rtdb

import (
	"slices"
	"testing"
	"unicode/utf8"
)

func TestKeyOrder(t *testing.T) {
	want := []string{"-3", "7", "007", "9", "10", "2147483647", "-Nx", "2147483648", "A", "b", "\U0001F600", "\uFF5E"}
	got := slices.Sorted(slices.Values(want))
	if slices.SortFunc(got, compareKeys); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzMidpointLiesBetween(f *testing.F) {
	f.Add("-Na", "-Nz")
	f.Add("7", "a")
	f.Add("é", "è")
	f.Add("15550001111", "19990001111")
	f.Fuzz(func(t *testing.T, low, high string) {
		if !validKey(low) || !validKey(high) || !utf8.ValidString(low+"/"+high) || compareKeys(low, high) >= 0 {
			return
		}
		if mid := midpoint(low, high); !validKey(mid) || !utf8.ValidString(mid) || !(keyRange{low, high}).holds(mid) {
			t.Errorf("%q does not lie between %q and %q", mid, low, high)
		}
	})
}
