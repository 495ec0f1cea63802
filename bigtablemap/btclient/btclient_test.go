package btclient_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"pgregory.net/rapid"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/bigtablemap/btclient"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/internal/testserver/emulator"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func openTable(t *testing.T) *bigtable.Table {
	t.Helper()
	server := emulator.StartBigtable(t)
	server.Create(t, adminpb.Table_MILLIS, "f", "g")
	t.Setenv("BIGTABLE_EMULATOR_HOST", server.Host)
	client, err := bigtable.NewClientWithConfig(t.Context(), server.Client.Project, server.Client.Instance,
		bigtable.ClientConfig{MetricsProvider: bigtable.NoopMetricsProvider{}, DisableDirectAccess: true, DisableSession: true})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client.Open(server.Client.Table)
}

func TestPublishedMappingsGiveTheDocumentedEvents(t *testing.T) {
	table := openTable(t)
	for _, c := range []struct{ file, cells, want string }{
		{"testdata", "ui=12345 oi=1 3=1", "[{is_opted_in true} {order_status processing} {user_id 12345}]"},
		{"example", "u=/cart d=1 2=1", "[{device_type Smartphone} {event_type add_to_cart} {url /cart}]"},
		{"repository", "u=/pay d=2 e=13", "[{device_type Computer} {event_type purchase} {url /pay}]"},
	} {
		mapping, err := bigtablemap.ReadFile(testserver.Data(t, "mapping-files", "bigtable-"+c.file+"-mapping.json"))
		must(t, err)
		mapper, err := bigtablemap.NewMapper(mapping)
		must(t, err)
		mutation := bigtable.NewMutation()
		for cell := range strings.FieldsSeq(c.cells) {
			qualifier, value, _ := strings.Cut(cell, "=")
			mutation.Set("f", qualifier, 1000, []byte(value))
		}
		must(t, table.Apply(t.Context(), c.file, mutation))
		row, err := table.ReadRow(t.Context(), c.file)
		must(t, err)
		if events := btclient.RowEvents(mapper, row); len(events) != 1 || fmt.Sprint(events[0].Fields) != c.want {
			t.Errorf("%s: got %v, want %s", c.file, events, c.want)
		}
	}
}

var anyBytes = rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 4), func(b []byte) string { return string(b) })

// drawMapping returns a mapping, and for each of its names and one more, values that it lists.
func drawMapping(t *rapid.T) (bigtablemap.Mapping, map[string][]string) {
	mapping := bigtablemap.Mapping{Raws: map[string]string{}, Mapped: map[string]bigtablemap.Codes{}}
	listed := map[string][]string{"un:listed": {""}}
	for i := range rapid.IntRange(0, 6).Draw(t, "rules") {
		qualifier := fmt.Sprintf("%d:%s", i, anyBytes.Draw(t, "qualifier"))
		codes := bigtablemap.Codes{Name: fmt.Sprint("name", i), Values: map[string]string{}}
		listed[codes.Name] = rapid.SliceOfNDistinct(anyBytes, 1, 3, rapid.ID).Draw(t, "values")
		for n, value := range listed[codes.Name] {
			codes.Values[fmt.Sprint(qualifier, n)] = value
		}
		switch rapid.IntRange(0, 2).Draw(t, "section") {
		case 0:
			mapping.Raws[qualifier] = codes.Name
		case 1:
			mapping.Mapped[qualifier] = codes
		default:
			mapping.Reversed = append(mapping.Reversed, codes)
		}
	}
	return mapping, listed
}

// drawEvents returns events in the order in which they are read.
func drawEvents(t *rapid.T, prefix string, listed map[string][]string) (events []bigtablemap.Event) {
	names := rapid.SliceOfNDistinct(rapid.SampledFrom(slices.Sorted(maps.Keys(listed))), 1, len(listed), rapid.ID)
	for _, rowKey := range slices.Sorted(slices.Values(rapid.SliceOfNDistinct(anyBytes, 1, 3, rapid.ID).Draw(t, "rows"))) {
		for _, family := range []string{"f", "g"} {
			times := rapid.SliceOfNDistinct(rapid.Int64Range(0, 1<<45), 1, 3, rapid.ID).Draw(t, "times")
			for _, millis := range slices.Sorted(slices.Values(times)) {
				event := bigtablemap.Event{RowKey: prefix + rowKey, Family: family, Time: time.UnixMilli(millis).UTC()}
				for _, name := range slices.Sorted(slices.Values(names.Draw(t, "names"))) {
					value := rapid.OneOf(rapid.SampledFrom(listed[name]), anyBytes).Draw(t, "value")
					event.Fields = append(event.Fields, bigtablemap.Field{Name: name, Value: value})
				}
				events = append(events, event)
			}
		}
	}
	return events
}

func TestEventsComeBackUnchanged(t *testing.T) {
	table, runs := openTable(t), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		prefix := fmt.Sprintf("%06d", runs)
		mapping, listed := drawMapping(t)
		mapper, err := bigtablemap.NewMapper(mapping)
		must(t, err)
		want := drawEvents(t, prefix, listed)
		rowKeys, mutations, err := btclient.Mutations(mapper, want)
		must(t, err)
		rowErrors, err := table.ApplyBulk(t.Context(), rowKeys, mutations)
		must(t, errors.Join(append(rowErrors, err)...))

		var got []bigtablemap.Event
		must(t, table.ReadRows(t.Context(), bigtable.PrefixRange(prefix), func(row bigtable.Row) bool {
			got = append(got, btclient.RowEvents(mapper, row)...)
			return true
		}))
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

func TestMutationsRefuseWhatWouldBeLost(t *testing.T) {
	event := func(micros int64, value string) bigtablemap.Event {
		return bigtablemap.Event{RowKey: "r", Family: "f", Time: time.UnixMicro(micros), Fields: []bigtablemap.Field{{Name: "q", Value: value}}}
	}
	for want, events := range map[string][]bigtablemap.Event{
		"same row and millisecond": {event(1001, "a"), event(1002, "b")},
		"before 1970":              {event(-1, "a")},
	} {
		if _, _, err := btclient.Mutations(new(bigtablemap.Mapper), events); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
