package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/policy"
	"github.com/decant/decant/source/firestore"
	"github.com/decant/decant/target/ingitdb"
)

// mirror holds the flags of Firestore, inGitDB and the policy, which governs both.
type mirror struct {
	policyFile, definitionsDir string
	// plan is nil without a policy or definitions.
	plan *policy.Plan

	source   firestore.Options
	maxReads int64
	space    string
	folder   ingitdb.Options
}

func (m *mirror) policyFlags(command string, flags *pflag.FlagSet) {
	if command != cli.Status {
		flags.StringVar(&m.policyFile, "policy", "", "a mirror policy `file`: which Firestore collections to copy, from which paths, with which masks")
	}
	if command == cli.Sync || command == cli.Verify {
		flags.StringVar(&m.definitionsDir, "definitions", "", "a `folder` of inGitDB definitions to write by, instead of the policy's or inferred ones")
	}
}

// applyPolicy turns the policy and the definitions into options of the job.
func (m *mirror) applyPolicy(job *cli.Job) (err error) {
	if m.space != "" {
		if m.source.Path != "" || strings.Contains(m.space, "/") {
			return fault.Usage("--space ID is short for --path spaces/ID; give one id, and no --path")
		}
		m.source.Path = "spaces/" + m.space
	}
	if m.policyFile == "" && m.definitionsDir == "" {
		return nil
	}
	rules, err := m.readPolicy(job)
	if err != nil {
		return err
	}
	if job.Schema == "destination" { // dbmirror's way of asking for all this
		job.Schema = ""
	}
	job.TargetAddress = asFolder(cmp.Or(job.TargetAddress, rules.Output))
	job.Options.KeepStale = true
	if job.Options.Mapping != nil {
		return nil
	}
	m.plan, err = rules.Plan(policy.Request{
		Definitions: m.folder.Definitions, Files: cli.HasScheme(job.TargetAddress, ingitdbPrefix), Only: job.Options.Only, Path: m.source.Path,
	})
	if err == nil {
		job.Options.Mapping, job.Options.Only, job.Options.AllowAbsent = m.plan.Mapping, m.plan.Only, true
		m.source.Declared = m.plan.Declared
	}
	return err
}

func (m *mirror) readPolicy(job *cli.Job) (rules *policy.Policy, err error) {
	dir := m.definitionsDir
	switch {
	case m.policyFile == "":
	case job.Options.Mapping != nil:
		return nil, fault.Usage("--policy and --map both say what to copy; give one")
	case !cli.HasScheme(job.SourceAddress, firestorePrefix):
		return nil, fault.Usage("--policy needs a firestore:// source; for another, use --map, with --definitions if you have them")
	default:
		if rules, err = policy.Read(m.policyFile); err != nil {
			return nil, err
		}
		dir = cmp.Or(dir, rules.Definitions)
	}
	if dir != "" {
		if m.folder.Definitions, err = ingitdb.LoadDefinitions(dir); err != nil {
			return nil, err
		}
	}
	if rules != nil {
		return rules, nil
	}
	if job.TargetAddress == "" {
		return nil, fault.Usage("--definitions needs a target, such as ingitdb://backup")
	}
	return policy.Everything(m.folder.Definitions), nil
}

// asFolder takes a plain name for a folder, unless it is that of an SQLite file.
func asFolder(address string) string {
	if !cli.IsPath(address) || isSQLiteFile(address) {
		return address
	}
	return ingitdbPrefix + address
}

// runOther runs a job whose source is not Firestore.
func (m *mirror) runOther(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
	if err := job.RefuseFlags("a firestore:// source", "max-reads", "page-size", "snapshot", "path", "space"); err != nil {
		return err
	}
	if m.plan != nil {
		job.Notes = append(job.Notes, m.plan.Skipped()...)
		job.Incomplete = job.Incomplete || job.Command == cli.Sync && len(m.plan.Skipped()) > 0
	}
	return next(ctx)
}
