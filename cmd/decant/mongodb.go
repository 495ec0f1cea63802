package main

import (
	"context"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/mongodb"
)

func init() {
	plugins = append(plugins, cli.Plugin{Source: &cli.SourceKind{
		Address: cli.Address{Prefixes: []string{"mongodb://", "mongodb+srv://"}, Usage: "mongodb://HOST/DATABASE or mongodb+srv://HOST/DATABASE"},
		Open: func(ctx context.Context, job *cli.Job) (source.Source, error) {
			return mongodb.Open(ctx, job.SourceAddress)
		},
	}})
}
