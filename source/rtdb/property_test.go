package rtdb_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source/rtdb"
)

var keys = rapid.OneOf(
	rapid.Map(rapid.IntRange(0, 12), strconv.Itoa),
	rapid.Map(rapid.IntRange(-200, 2000), strconv.Itoa),
	rapid.SampledFrom([]string{
		"007", "00", "-0", "-", "+7", "1e3", "2147483647", "2147483648", "-2147483648", "-2147483649", "0000000000007",
		"-Nx", "A", "b", "\U0001F600", "\uFF5E", "a b", " ", "a+b", "a&b=c", "100%", "%2F", "a?b", `"q"`, `back\slash`, "_id", "value", "null",
	}),
	rapid.StringOfN(rapid.RuneFrom([]rune("ab01- +&é\uE000\U00010000")), 1, 4, -1),
)

func trees(depth int) *rapid.Generator[any] {
	scalars := rapid.SampledFrom([]any{true, false, 0, "", "te\"x\\t}", 1.5, json.Number("9007199254740993")})
	if depth == 0 {
		return scalars
	}
	return rapid.OneOf(scalars, rapid.MapOfN(keys, trees(depth-1), 1, 5).AsAny(), rapid.SliceOfN(trees(depth-1), 1, 4).AsAny())
}

func TestEveryChildIsFoundOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		children := rapid.MapOfN(keys, trees(2), 1, 40).Draw(t, "children")
		data, err := json.MarshalIndent(map[string]any{"c": children}, "", rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent"))
		must(t, err)
		options := testserver.RTDBOptions{
			MaxReply:   rapid.SampledFrom([]int{0, 0, 40, 150}).Draw(t, "largest reply"),
			MaxQueried: rapid.SampledFrom([]int{0, 0, 0, 3}).Draw(t, "largest node to query"),
		}
		options.StrictShallow = options.MaxReply == 0 && rapid.Bool().Draw(t, "strict")
		server := testserver.StartRTDB(t, string(data), options)
		pageSize := rapid.IntRange(1, 45).Draw(t, "page size")

		if got, want := pagedKeys(t, server, pageSize), slices.Sorted(maps.Keys(children)); !slices.Equal(got, want) {
			t.Fatalf("got the keys %q, want %q", got, want)
		}
		fromFile := readAll(t, openExport(t, save(t, string(data))), 1)
		if len(fromFile) != len(children) || strings.Contains(strings.Join(fromFile, "\n"), "rejected") {
			t.Fatalf("the file gave %q for %d children", fromFile, len(children))
		}
		expect(t, readAll(t, open(t, server, "/c", pageSize), rapid.IntRange(1, 4).Draw(t, "readers")), fromFile...)
	})
}

func pagedKeys(t tb, server *testserver.RTDB, pageSize int) (found []string) {
	address, err := rtdb.ParseAddress(home + "/c")
	must(t, err)
	client, err := rtdb.NewClient(address, hosted(t, server, pageSize))
	must(t, err)
	must(t, client.Children(t.Context(), "", func(page []rtdb.Child) error {
		for _, child := range page {
			found = append(found, child.Key)
		}
		return nil
	}))
	slices.Sort(found)
	return found
}
