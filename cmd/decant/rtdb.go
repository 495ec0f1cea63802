package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decant/decant/internal/airbyte"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/rtdb"
)

func init() {
	plugins = append(plugins, cli.Plugin{
		Source: &cli.SourceKind{
			Address: cli.Address{
				Prefixes: []string{"rtdb://", rtdb.ExportScheme},
				Matches:  rtdb.IsURL,
				Usage:    "rtdb://NAME-OR-HOST[/PATH] or the database's https:// URL\nrtdb+file:EXPORT.json[#PATH]",
			},
			Open: openRTDB,
		},
		Command: func(*cli.App) *cobra.Command { return airbyte.Command() },
		// Airbyte runs an image's entry point as one word.
		Program: "decant-airbyte",
	})
}

func openRTDB(ctx context.Context, job *cli.Job) (source.Source, error) {
	if strings.HasPrefix(job.SourceAddress, rtdb.ExportScheme) {
		return rtdb.OpenExport(ctx, job.SourceAddress)
	}
	return rtdb.Open(ctx, job.SourceAddress, rtdb.Options{})
}
