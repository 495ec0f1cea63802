package main

import (
	"context"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
)

func init() {
	plugins = append(plugins, cli.Plugin{Source: &cli.SourceKind{
		Address: cli.Address{Matches: cli.IsPath, Usage: "a file or folder of mongodump output or of JSON"},
		Open:    func(_ context.Context, job *cli.Job) (source.Source, error) { return dump.Open(job.SourceAddress) },
	}})
}
