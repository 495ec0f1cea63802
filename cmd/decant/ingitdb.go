package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/ingitdb"
)

const ingitdbPrefix = "ingitdb://"

func init() {
	m := new(mirror)
	plugins = append(plugins, cli.Plugin{
		Source: &cli.SourceKind{
			Address: cli.Address{Prefixes: []string{firestorePrefix}, Usage: "firestore://PROJECT or firestore://PROJECT/DATABASE"},
			Open:    m.openSource,
		},
		Target: &cli.TargetKind{
			Address: cli.Address{Prefixes: []string{ingitdbPrefix}, Usage: "ingitdb://FOLDER, for YAML or JSON files"},
			New:     m.newTarget,
		},
		Topic: "Firestore, the mirror policy and inGitDB",
		Flags: func(command string, flags *pflag.FlagSet) {
			m.firestoreFlags(command, flags)
			m.policyFlags(command, flags)
			m.folderFlags(command, flags)
		},
		Around: func(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
			if err := m.applyPolicy(job); err != nil {
				return err
			}
			if !cli.HasScheme(job.TargetAddress, ingitdbPrefix) {
				if err := job.RefuseFlags("an ingitdb:// target", "allow-git", "keep-rejected", "continue-on-long-ids"); err != nil {
					return err
				}
			}
			if !cli.HasScheme(job.SourceAddress, firestorePrefix) {
				return m.runOther(ctx, job, next)
			}
			return m.runFirestore(ctx, job, next)
		},
	})
}

func (m *mirror) folderFlags(command string, flags *pflag.FlagSet) {
	if command == cli.Sync {
		flags.BoolVar(&m.folder.AllowGit, "allow-git", false, "write inGitDB records even where git would track them")
		flags.BoolVar(&m.folder.KeepRejected, "keep-rejected", false, "save the documents that break their inGitDB definition; only masked fields are hidden")
		flags.BoolVar(&m.folder.ContinueOnLongIDs, "continue-on-long-ids", false, "reject a document whose id is too long for a defined file name, instead of failing")
	}
}

func (m *mirror) newTarget(job *cli.Job) (target.Target, error) {
	folder := job.TargetAddress[len(ingitdbPrefix):]
	switch {
	case folder == "":
		return nil, fault.Usage("name a folder, as in ingitdb://backup or ingitdb:///srv/backup")
	case job.Schema != "":
		return nil, fault.Usage("a folder has no schemas; leave out --schema")
	case m.folder.KeepRejected && !job.Options.DryRun:
		job.Logf("Warning: --keep-rejected saves rejected documents with their undeclared fields in clear.")
	}
	if rest, ok := strings.CutPrefix(folder, "~/"); ok { // a shell does not expand it in the middle of a word
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fault.Usage("%w; name the folder without ~", err)
		}
		folder = filepath.Join(home, rest)
	}
	options := m.folder
	options.NewSource = job.Options.NewSource
	return ingitdb.New(folder, options), nil
}
