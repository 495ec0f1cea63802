// Command lookup mirrors examples/offices into lookup.db, with a column that a Go function fills from another collection.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/decant/decant"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/target/sqlite"
)

const mappingFile = `
format: decant/v1
collections:
  offices:
    columns:
      name: text
      region: {expr: 'regionTitle(regionCode)', type: text}
`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	from, err := dump.Open("examples/offices")
	if err != nil {
		return err
	}
	titles, err := readTitles(ctx, from)
	if err != nil {
		return err
	}
	m, err := mapping.Parse("mappingFile", []byte(mappingFile))
	if err != nil {
		return err
	}
	regionTitle := func(arguments ...any) (any, error) { return titles[fmt.Sprint(arguments...)], nil }
	options := decant.Options{Mapping: m, Functions: mapping.Functions{"regionTitle": regionTitle}}
	_, err = decant.Sync(ctx, from, sqlite.New("lookup.db"), options)
	return err
}

// readTitles reads the regions once, since a function must give the same answer all through a run.
func readTitles(ctx context.Context, from source.Source) (map[string]any, error) {
	titles := map[string]any{}
	regions := source.Scan{Selection: source.Selection{Collection: source.Collection{Name: "regions"}}, BatchBytes: 1 << 20}
	return titles, from.Scan(ctx, regions, func(batch source.Batch) error {
		for _, d := range batch.Documents {
			titles[string(d.Field("_id").Text())] = string(d.Field("title").Text())
		}
		return nil
	})
}
