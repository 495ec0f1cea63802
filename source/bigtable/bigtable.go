// Package bigtable reads a Bigtable table. Each column family is a collection, and each event, which is the cells
// of one row and family that share a time, is a document.
package bigtable

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"google.golang.org/api/option"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtableapi"
	"github.com/decant/decant/source"
)

// The fields that every document starts with.
const (
	RowKeyField    = "row_key"
	EventTimeField = "event_time"
)

// Options choose what is read, and how it is named. The zero value reads every event under its qualifiers.
type Options struct {
	// Mapping gives the fields their names and values.
	Mapping bigtablemap.Mapping
	// Latest gives one document for each row key, with the newest value of each field. Its time is that of the newest.
	Latest bool
	// Prefix keeps the rows whose key starts with it.
	Prefix string
	// Since and Until, where set, keep the events from Since up to but not including Until.
	// With Latest, a row is read as it stood before Until, and is kept whole if its time is not before Since.
	Since, Until time.Time
	// Client replaces the emulator that BIGTABLE_EMULATOR_HOST names, and the default credentials.
	Client []option.ClientOption
}

// Source is an open table.
type Source struct {
	client  *bigtableapi.Client
	mapper  *bigtablemap.Mapper
	latest  bool
	rows    span
	times   window
	name    string
	version string
	// rowBytes is how much of a row is held at once.
	rowBytes int
	// oneFamily says that the last catalog listed no other, so the server is spared a filter.
	oneFamily atomic.Bool
	// sampling was begun by the last catalog.
	sampling atomic.Pointer[keySample]
}

const defaultRowBytes = 16 << 20

// Open checks that the table at bigtable://PROJECT/INSTANCE/TABLE[?app_profile=ID] can be reached.
func Open(ctx context.Context, address string, options Options) (*Source, error) {
	mapper, err := bigtablemap.NewMapper(options.Mapping)
	if err != nil {
		return nil, fault.Mark(err, fault.ErrUsage)
	}
	times := newWindow(options.Since, options.Until)
	if times.empty() {
		return nil, fault.Usage("the time range is empty: its end must come after its start, and after 1970")
	}
	if options.Latest && options.Until.Nanosecond()%int(time.Millisecond) != 0 {
		return nil, fault.Usage("Bigtable finds the latest cells only before a whole millisecond; round the end of the time range")
	}
	client, err := bigtableapi.Dial(ctx, address, bigtableapi.ReadScope, options.Client...)
	if err != nil {
		return nil, err
	}
	if _, err := client.FirstSchema(ctx); err != nil {
		_ = client.Close()
		return nil, err
	}
	return &Source{
		client: client, mapper: mapper, latest: options.Latest, rows: prefixSpan(options.Prefix), times: times,
		name: options.identify(client.Address), version: options.fingerprint(times), rowBytes: defaultRowBytes,
	}, nil
}

// identify makes the keys and the names of the fields a part of the source's identity. Otherwise a run that forgot
// the mapping would empty the named columns, and copy masked values in the clear under their qualifiers.
// Codes are left out, so that a mapping can gain them freely.
func (o Options) identify(table bigtableapi.Address) string {
	names := bigtablemap.Mapping{Raws: map[string]string{}}
	for qualifier, codes := range o.Mapping.Mapped {
		names.Raws[qualifier] = codes.Name
	}
	maps.Copy(names.Raws, o.Mapping.Raws)
	for _, codes := range o.Mapping.Reversed {
		names.Reversed = append(names.Reversed, bigtablemap.Codes{Name: codes.Name})
	}
	cells, naming := "all", "no Bigtable mapping"
	if o.Latest {
		cells = "latest"
	}
	if len(names.Raws)+len(names.Reversed) > 0 {
		naming = fmt.Sprintf("Bigtable mapping %08x", hash(names)>>32)
	}
	return fmt.Sprintf("%s (%s cells, %s)", table, cells, naming)
}

// fingerprint changes with the options, so that a copy begun under others is not resumed halfway.
func (o Options) fingerprint(times window) string {
	return fmt.Sprintf("%t %x %d %x", o.Latest, o.Prefix, times, hash(o.Mapping))
}

func hash(m bigtablemap.Mapping) uint64 {
	return xxh3.HashString(strings.Join(bigtablemap.Mapping{}.Diff(m), "\n"))
}

// Close ends the connection.
func (s *Source) Close() error { return s.client.Close() }

// Catalog implements source.Source.
func (s *Source) Catalog(ctx context.Context) (source.Catalog, error) {
	table, err := s.client.Schema(ctx)
	if err != nil {
		return source.Catalog{}, err
	}
	s.sampling.Store(s.beginSampling(ctx))
	s.oneFamily.Store(len(table.GetColumnFamilies()) == 1)
	catalog := source.Catalog{Identity: source.Identity{Kind: "bigtable", Name: s.name}}
	for _, family := range slices.Sorted(maps.Keys(table.GetColumnFamilies())) {
		catalog.Collections = append(catalog.Collections,
			source.Collection{Name: family, Key: s.keyFields(), Version: s.version, Unique: true})
	}
	return catalog, nil
}

func (s *Source) keyFields() []string {
	if s.latest {
		return []string{RowKeyField}
	}
	return []string{RowKeyField, EventTimeField}
}

// Covers implements source.Narrowed.
func (s *Source) Covers(_ string, key document.Key) bool {
	if !s.rows.contains(rowKeyOf(key)) {
		return false
	}
	// A key with no time, as under Latest, cannot tell a row that is gone from one whose time is out of range.
	micros, timed := document.Document(key).Field(EventTimeField).Micros()
	return s.times == always || timed && s.times.contains(micros)
}

func rowKeyOf(key document.Key) []byte {
	v := document.Document(key).Field(RowKeyField)
	if text, ok := v.Verbatim(); ok {
		return text
	}
	switch v.Type {
	case document.String:
		return v.Text()
	case document.Binary:
		_, payload := v.Binary()
		return payload
	}
	return nil
}

func refuseQuery(selection source.Selection) error {
	if selection.Query == nil {
		return nil
	}
	return fault.Usage("%s: Bigtable cannot run a MongoDB query; use where in place of query", selection.Collection.Name)
}
