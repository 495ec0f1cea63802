// Package purrito runs the collection maps of Purrito and MoSQL, and stands in for Purrito's command and its tables.
//
// It only translates: every row is copied and followed by the one engine.
package purrito

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/mapping"
)

// databaseFlag chooses among the databases of a map where no address names one.
const databaseFlag = "map-database"

// Plugin adds the command, and lets --map read a collection map.
var Plugin = cli.Plugin{
	Program: "purrito",
	Command: newCommand,
	Topic:   "Purrito and MoSQL maps",
	Flags: func(command string, flags *pflag.FlagSet) {
		if command == cli.Sync || command == cli.Infer {
			flags.String(databaseFlag, "", "the `name` of the database to use from a MoSQL map (default: the one in SOURCE)")
		}
	},
	ReadMapping: readMapping,
	Around: func(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
		if s, ours := job.Target.(*session); ours {
			return s.run(ctx, next)
		}
		if job.Options.Mapping == nil {
			if err := refuseDatabaseFlag(job); err != nil {
				return err
			}
		}
		return next(ctx)
	},
}

func refuseDatabaseFlag(job *cli.Job) error {
	return job.RefuseFlags("--map with a MoSQL map", databaseFlag)
}

func readMapping(job *cli.Job, root *yaml.Node) (*mapping.Mapping, error) {
	if !isCollectionMap(root, 2) {
		return nil, refuseDatabaseFlag(job)
	}
	chosen, _ := job.Flags.GetString(databaseFlag) // a job that a plugin made has no flags
	r := reader{file: job.MapFile}
	collections, err := r.read(root, cmp.Or(chosen, databaseIn(job.SourceAddress)), false)
	if err != nil {
		return nil, err
	}
	var t translator
	m, err := t.translate(collections)
	if err == nil && job.Command != cli.Infer && !cli.HasScheme(job.TargetAddress, "postgres://", "postgresql://") {
		dropSQLTypes(m)
	}
	job.Notes = slices.Concat(job.Notes, r.notes, t.notes)
	return m, err
}

// databaseIn returns the last step of an address's path, which names the database in a URL and in a dump's folder.
func databaseIn(address string) string {
	address, _, _ = strings.Cut(address, "?")
	name, _ := url.PathUnescape(path.Base(strings.ReplaceAll(address, `\`, "/"))) // a bad escape names no database
	return name
}
