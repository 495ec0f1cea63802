package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/sqlite"
)

func init() {
	plugins = append(plugins, cli.Plugin{Target: &cli.TargetKind{
		Address: cli.Address{Matches: isSQLiteFile, Usage: "a SQLite file, named *.db or *.sqlite"},
		New: func(job *cli.Job) (target.Target, error) {
			if job.Schema != "" {
				return nil, fault.Usage("a SQLite file has no schemas; leave out --schema, and use one file for each mirror")
			}
			return sqlite.New(job.TargetAddress), nil
		},
	}})
}

func isSQLiteFile(address string) bool {
	return cli.IsPath(address) && slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(address)))
}
