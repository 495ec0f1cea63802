package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/internal/testserver/emulator"
)

// The table has a million cells: each row holds a visitor's events, and each event five cells.
const (
	visitors      = 20_000
	visitorEvents = 10
)

const visitMapping = `{
	"raws": {"u": "url", "s": "session", "ms": "duration_ms"},
	"mapped": {"d": {"name": "device", "values": {"0": "phone", "1": "computer", "2": "tablet"}}},
	"reversed": [{"name": "action", "values": {"0": "view", "1": "add_to_cart", "2": "purchase"}}]
}`

func init() {
	register("copy/events/bigtable-sqlite", func(b *bench) { b.report(b.againstFloor(fromBigtable(b, visitors), toSQLite)) })
}

func fromBigtable(b *bench, visitors int) origin {
	server := emulator.StartBigtable(b)
	server.Create(b, adminpb.Table_MILLIS, "visits")
	random := rand.New(rand.NewPCG(1, 1))
	for i := range scaled(visitors) {
		server.Put(b, visitorCells(random, fmt.Sprintf("visitor#%08d", i))...)
	}
	mapping := filepath.Join(testserver.Dir(b), "mapping.json")
	b.must(os.WriteFile(mapping, []byte(visitMapping), 0o600))
	b.must(os.Setenv("BIGTABLE_EMULATOR_HOST", server.Host))
	return origin{
		address: emulator.Address, documents: scaled(visitors) * visitorEvents, flags: []string{"--bigtable-mapping", mapping},
		discard: func() sample { return timed(func() { discardTable(b, server) }) },
	}
}

func visitorCells(random *rand.Rand, rowKey string) (cells []bigtablemap.Cell) {
	at := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	for range visitorEvents {
		at = at.Add(time.Duration(1+random.IntN(1e7)) * time.Millisecond)
		for qualifier, value := range map[string]string{
			"u":                        fmt.Sprint("https://shop.example/products/", random.IntN(1e5)),
			"s":                        fmt.Sprintf("%016x", random.Uint64()),
			"ms":                       fmt.Sprint(random.IntN(1e4)),
			"d":                        fmt.Sprint(random.IntN(3)),
			fmt.Sprint(random.IntN(3)): "1",
		} {
			cells = append(cells, bigtablemap.Cell{RowKey: rowKey, Family: "visits", Qualifier: qualifier, Time: at, Value: []byte(value)})
		}
	}
	return cells
}

// discardTable is one ReadRows call, with no filter and no rows assembled.
func discardTable(b *bench, server *emulator.Bigtable) {
	stream, err := server.Client.Data.ReadRows(b.ctx, &bigtablepb.ReadRowsRequest{TableName: server.Client.TableName()})
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, io.EOF) {
		b.must(err)
	}
}
