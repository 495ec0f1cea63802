package bigtable

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtableapi"
	"github.com/decant/decant/internal/testserver/emulator"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/sourcetest"
)

var shop = bigtablemap.Mapping{
	Raws:     map[string]string{"ui": "user_id"},
	Mapped:   map[string]bigtablemap.Codes{"oi": {Name: "is_opted_in", Values: map[string]string{"0": "false", "1": "true"}}},
	Reversed: []bigtablemap.Codes{{Name: "order_status", Values: map[string]string{"1": "pending_payment", "3": "processing"}}},
}

// start gives a table with the family "f", which keeps microseconds.
func start(t *testing.T, options ...grpc.ServerOption) *emulator.Bigtable {
	t.Helper()
	server := emulator.StartBigtable(t, options...)
	server.Create(t, adminpb.Table_MICROS, "f")
	return server
}

func open(t *testing.T, server *emulator.Bigtable, options Options) *Source {
	t.Helper()
	options.Client = server.Options()
	s, err := Open(t.Context(), emulator.Address, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// cells makes the cells of one event in family "f" from qualifiers and values.
func cells(rowKey string, micros int64, pairs ...string) (all []bigtablemap.Cell) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, bigtablemap.Cell{RowKey: rowKey, Family: "f", Qualifier: pair[0], Time: time.UnixMicro(micros), Value: []byte(pair[1])})
	}
	return all
}

func doc(rowKey string, micros int64, pairs ...string) document.Document {
	value := func(text string) document.Value {
		if utf8.ValidString(text) {
			return document.NewString(text)
		}
		return document.NewBinary(document.SubtypeGeneric, []byte(text))
	}
	fields := []document.Field{{Name: "row_key", Value: value(rowKey)}, {Name: "event_time", Value: document.NewTime(micros)}}
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, document.Field{Name: pair[0], Value: value(pair[1])})
	}
	return document.New(fields...)
}

func scanOf(batchBytes int) source.Scan {
	return source.Scan{Selection: source.Selection{Collection: source.Collection{Name: "f"}}, BatchBytes: batchBytes}
}

func readAll(t *testing.T, s *Source) []document.Document {
	t.Helper()
	batches, err := sourcetest.Read(t.Context(), s, scanOf(1<<20))
	if err != nil {
		t.Fatal(err)
	}
	return sourcetest.Documents(batches)
}

func show(documents []document.Document) string {
	var text []byte
	for _, d := range documents {
		text = append(document.AppendJSON(text, d.Value(), document.Exact), '\n')
	}
	return string(text)
}

func expect(t *testing.T, got []document.Document, want ...document.Document) {
	t.Helper()
	if show(got) != show(want) {
		t.Fatalf("got\n%.2000swant\n%.2000s", show(got), show(want))
	}
}

func TestConformance(t *testing.T) {
	for name, latest := range map[string]bool{"events": false, "latest": true} {
		t.Run(name, func(t *testing.T) {
			server := emulator.StartBigtable(t, sampling(chunkBytes, "row10", "row20\x00", "row30", "\xff"))
			server.Create(t, adminpb.Table_MICROS, "f", "f.x", "f-x", "empty")
			want := map[string][]document.Document{"empty": nil}
			for _, rowKey := range []string{"\x00", "row10", "row15", "row20", "row20\x00", "row30", "é", "\xff", "\xff\xff"} {
				for _, micros := range []int64{0, 1000, 1001} {
					server.Put(t, cells(rowKey, micros, "1", "1", "oi", "1", "ui", fmt.Sprint(micros), "x:y", "\xfe")...)
					if !latest || micros == 1001 {
						want["f"] = append(want["f"],
							doc(rowKey, micros, "order_status", "pending_payment", "is_opted_in", "true", "user_id", fmt.Sprint(micros), "x:y", "\xfe"))
					}
				}
			}
			for _, family := range []string{"f.x", "f-x"} {
				server.Put(t, bigtablemap.Cell{RowKey: "row10", Family: family, Time: time.UnixMicro(7), Value: []byte(family)})
				want[family] = []document.Document{doc("row10", 7, "", family)}
			}
			missing, _ := document.AppendKey(nil, doc("row11", 0), (&Source{latest: latest}).keyFields())
			sourcetest.Run(t, sourcetest.Fixture{
				Open:    func(t *testing.T) source.Source { return open(t, server, Options{Mapping: shop, Latest: latest}) },
				Want:    want,
				Missing: map[string]document.Key{"f": missing},
			})
		})
	}
}

func TestCellsWithOneNameAreAllKept(t *testing.T) {
	server := start(t)
	server.Put(t, cells("r", 5000, "1", "1", "3", "1", "event_time", "noon", "row_key", "k", "ui", "7", "user_id", "8")...)
	expect(t, readAll(t, open(t, server, Options{Mapping: shop})), doc("r", 5000,
		"order_status", "pending_payment", "order_status", "processing", "f:event_time", "noon", "f:row_key", "k", "user_id", "7", "user_id", "8"))
}

func TestAFamilyAddedAfterTheCatalogStaysOut(t *testing.T) {
	server := start(t)
	s := open(t, server, Options{})
	if _, err := s.Catalog(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, err := server.Client.Admin.ModifyColumnFamilies(t.Context(), &adminpb.ModifyColumnFamiliesRequest{
		Name: server.Client.TableName(),
		Modifications: []*adminpb.ModifyColumnFamiliesRequest_Modification{
			{Id: "e", Mod: &adminpb.ModifyColumnFamiliesRequest_Modification_Create{Create: new(adminpb.ColumnFamily)}},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	server.Put(t, append(cells("b", 1, "q", "v"),
		bigtablemap.Cell{RowKey: "b", Family: "e", Time: time.UnixMicro(1)}, bigtablemap.Cell{RowKey: "a", Family: "e", Time: time.UnixMicro(1)})...)
	expect(t, readAll(t, s), doc("b", 1, "q", "v"))
}

func TestLatestKeepsTheNewestValueOfEachField(t *testing.T) {
	server := start(t)
	server.Put(t, slices.Concat(
		cells("a", 1000, "3", "1", "ui", "7", "oi", "0"), cells("a", 2000, "1", "1"), cells("a", 3000, "oi", "1"), cells("b", 1000, "ui", "8"))...)
	a, b := doc("a", 3000, "order_status", "pending_payment", "is_opted_in", "true", "user_id", "7"), doc("b", 1000, "user_id", "8")
	expect(t, readAll(t, open(t, server, Options{Mapping: shop, Latest: true})), a, b)
	expect(t, readAll(t, open(t, server, Options{Mapping: shop, Latest: true, Since: time.UnixMilli(3)})), a)
	expect(t, readAll(t, open(t, server, Options{Mapping: shop, Latest: true, Until: time.UnixMilli(2)})),
		doc("a", 1000, "order_status", "processing", "is_opted_in", "false", "user_id", "7"), b)
}

func TestNarrowingReadsAndCoversTheSameEvents(t *testing.T) {
	server := start(t)
	var all []document.Document
	for _, rowKey := range []string{"a", "b", "b\xff", "b\xff\xff", "c", "\xff", "\xff1"} {
		for _, micros := range []int64{999, 1000, 1500, 2000} {
			server.Put(t, cells(rowKey, micros, "q", "v")...)
			all = append(all, doc(rowKey, micros, "q", "v"))
		}
	}
	for _, c := range []struct {
		options Options
		want    int
	}{
		{Options{}, 28},
		{Options{Prefix: "b"}, 12},
		{Options{Prefix: "b\xff"}, 8},
		{Options{Prefix: "\xff"}, 8},
		{Options{Prefix: "z"}, 0},
		{Options{Since: time.UnixMicro(1000), Until: time.UnixMicro(2000)}, 14},
		{Options{Since: time.UnixMicro(1001)}, 14},
		{Options{Prefix: "a", Until: time.UnixMicro(1500)}, 2},
		{Options{Prefix: "a", Since: time.Unix(0, 999001), Until: time.Unix(0, 1500001)}, 2},
	} {
		s := open(t, server, c.options)
		covered := slices.DeleteFunc(slices.Clone(all), func(d document.Document) bool {
			key, _ := document.AppendKey(nil, d, s.keyFields())
			return !s.Covers("f", key)
		})
		if expect(t, readAll(t, s), covered...); len(covered) != c.want {
			t.Errorf("%+v gives %d events, want %d", c.options, len(covered), c.want)
		}
	}
}

func TestOtherOptionsVoidCursors(t *testing.T) {
	server, versions := start(t), map[string]bool{}
	all := []Options{{}, {Latest: true}, {Prefix: "a"}, {Since: time.Unix(1, 0)}, {Until: time.Unix(1, 0)}, {Mapping: shop}}
	for _, options := range all {
		catalog, err := open(t, server, options).Catalog(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		versions[catalog.Collections[0].Version] = true
	}
	if len(versions) != len(all) {
		t.Errorf("%d sets of options have %d versions", len(all), len(versions))
	}
}

func TestOnlyKeysAndNamesTellSourcesApart(t *testing.T) {
	table := bigtableapi.Address{Project: "p", Instance: "i", Table: "t"}
	moreCodes := shop
	moreCodes.Mapped = map[string]bigtablemap.Codes{"oi": {Name: "is_opted_in", Values: map[string]string{"2": "unknown"}}}
	moreCodes.Reversed = []bigtablemap.Codes{{Name: "order_status", Values: map[string]string{"9": "lost"}}}
	// Targets store this text.
	const want = "p/i/t (all cells, Bigtable mapping b38ddfeb)"
	for _, options := range []Options{{Mapping: shop}, {Mapping: moreCodes, Prefix: "a", Since: time.Unix(1, 0)}} {
		if got := options.identify(table); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	renamed := shop
	renamed.Raws = map[string]string{"ui": "uid"}
	for _, options := range []Options{{}, {Mapping: renamed}, {Mapping: shop, Latest: true}} {
		if options.identify(table) == want {
			t.Errorf("%+v passes for the same source", options)
		}
	}
}

func TestSplitFollowsTheSampledKeys(t *testing.T) {
	for step, want := range map[int64][]string{chunkBytes: {"-b2", "b2-b4", "b4-b6", "b6-"}, chunkBytes / 3: {"-b4", "b4-"}, 1: {"-"}} {
		server := start(t, sampling(step, "a", "b1", "b2", "b3", "b4", "b5", "b6", "b7", "c"))
		chunks, err := open(t, server, Options{Prefix: "b"}).Split(t.Context(), source.Selection{}, 1)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, chunk := range chunks {
			rows, _ := parseChunk(chunk)
			got = append(got, fmt.Sprintf("%s-%s", rows.start, rows.end))
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %d bytes between keys, got %q, want %q", step, got, want)
		}
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	server := start(t)
	for _, c := range []struct {
		address string
		options Options
		class   error
		text    string
	}{
		{"bigtable://project/table", Options{}, fault.ErrUsage, "PROJECT/INSTANCE/TABLE"},
		{"bigtable://project/instance/tabel", Options{}, fault.ErrUnavailable, "tabel"},
		{emulator.Address, Options{Since: time.Unix(2, 0), Until: time.Unix(2, 0)}, fault.ErrUsage, "time range is empty"},
		{emulator.Address, Options{Until: time.Unix(0, 0)}, fault.ErrUsage, "time range is empty"},
		{emulator.Address, Options{Latest: true, Until: time.UnixMicro(1500)}, fault.ErrUsage, "whole millisecond"},
		{emulator.Address, Options{Mapping: bigtablemap.Mapping{Raws: map[string]string{"a": "x", "b": "x"}}}, fault.ErrUsage, "ambiguous"},
	} {
		c.options.Client = server.Options()
		if _, err := Open(t.Context(), c.address, c.options); !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: got %v, want %v with %q", c.address, err, c.class, c.text)
		}
	}
}
