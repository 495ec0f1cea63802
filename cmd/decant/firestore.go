package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/policy"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/firestore"
)

const (
	firestorePrefix = "firestore://"
	// firestoreReaders suits a source that is limited by round trips, not by cores.
	firestoreReaders = 16
	// firestoreBatchBytes keeps the memory of so many readers small.
	firestoreBatchBytes = 1 << 20
)

func (m *mirror) firestoreFlags(command string, flags *pflag.FlagSet) {
	m.maxReads = firestore.DefaultMaxReads
	if command == cli.Status {
		return
	}
	flags.Int64Var(&m.maxReads, "max-reads", firestore.DefaultMaxReads, "stop before Firestore bills more than `N` reads; 0 is no limit")
	flags.IntVar(&m.source.PageSize, "page-size", 0, "ask Firestore for `N` documents at a time (default: 300, growing while pages are quick)")
	flags.BoolVar(&m.source.Snapshot, "snapshot", false, "read every Firestore document as it was when the run began")
	flags.StringVar(&m.source.Path, "path", "", "keep to the Firestore documents at or below this `path`")
	flags.StringVar(&m.space, "space", "", "short for --path spaces/`ID`")
}

func (m *mirror) openSource(ctx context.Context, job *cli.Job) (source.Source, error) {
	from, err := m.openFirestore(ctx, job, firestore.NewBudget(m.maxReads))
	if err != nil {
		return nil, err
	}
	return from, nil
}

func (m *mirror) openFirestore(ctx context.Context, job *cli.Job, budget firestore.Budget) (*firestore.Source, error) {
	if m.maxReads < 0 {
		return nil, fault.Usage("--max-reads must be a number of reads, or 0 for no limit")
	}
	options := m.source
	options.Budget, options.Restart = budget, job.Options.Restart
	options.ReadAhead = m.maxReads == 0 && !job.Options.DryRun && len(job.Options.IDs) == 0
	if mapped := job.Options.Mapping; m.plan == nil && mapped != nil {
		for _, c := range mapped.Collections {
			if err := checkMasksSpareIDs(c); err != nil {
				return nil, err
			}
			options.Only = append(options.Only, c.SourceName())
		}
	} else if m.plan == nil {
		options.Only = job.Options.Only
	}
	return firestore.Open(ctx, job.SourceAddress, options)
}

func checkMasksSpareIDs(c mapping.Collection) error {
	ids := firedoc.NewEnvelope(c.SourceName()).IDs
	for _, mask := range c.Masks {
		if len(mask.Path) > 0 && slices.Contains(ids, mask.Path[0]) {
			return mask.Place.Errorf("%s cannot be masked, since the key %s holds it too; leave the mask or the collection out", mask.Path, firedoc.PathField)
		}
	}
	return nil
}

// runFirestore runs a job on one source, whose findings the report needs afterwards.
func (m *mirror) runFirestore(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
	budget := &roundBudget{firestore.NewBudget(m.maxReads)}
	from, err := m.openFirestore(ctx, job, budget)
	if err != nil {
		return err
	}
	defer from.Close()
	job.Source, m.folder.Firestore = from, policy.Identity(from.Database())
	job.Options.Readers = cmp.Or(job.Options.Readers, firestoreReaders)
	job.Options.BatchBytes = cmp.Or(job.Options.BatchBytes, firestoreBatchBytes)
	if job.Command == cli.Infer {
		return next(ctx)
	}
	if job.Target, err = job.NewTarget(); err != nil {
		return err
	}
	outcome := func(result report.Sync, failure error) policy.Outcome {
		return policy.Outcome{
			Plan: m.plan, Definitions: m.folder.Definitions, Source: from, Target: job.Target, Path: m.source.Path,
			MaxReads: m.maxReads, Sync: result, Failure: failure,
		}
	}
	if job.Options.Every > 0 {
		job.Options.Observe = afterEachRound(job.Options.Observe, func(result report.Sync) {
			if err := m.report(ctx, job, outcome(result, nil)); err != nil {
				job.Logf("Warning: %v", err)
			}
			budget.Budget = firestore.NewBudget(m.maxReads)
		})
		return next(ctx)
	}
	err = runToEnd(ctx, job, from, next)
	if job.Synced == nil || len(job.Options.IDs) > 0 || err != nil && (len(job.Synced.Collections) == 0 || ctx.Err() != nil) {
		return err
	}
	return errors.Join(err, m.report(ctx, job, outcome(*job.Synced, err)))
}

// runToEnd goes on whenever a run has stopped for a collection that came to light.
func runToEnd(ctx context.Context, job *cli.Job, from *firestore.Source, next func(context.Context) error) error {
	err := next(ctx)
	for err == nil && from.Findings().Grew {
		job.Options.Restart, job.Options.NewSource = false, false
		if err = next(ctx); job.Synced != nil {
			job.Synced.Reads = from.Reads()
		} else if job.Verified != nil {
			job.Verified.Reads = from.Reads()
		}
	}
	return err
}

func (m *mirror) report(ctx context.Context, job *cli.Job, outcome policy.Outcome) error {
	result, err := outcome.Report(ctx)
	if result != nil {
		job.Notes, job.Incomplete = result.Notes(), !result.Complete
		if m.plan != nil {
			job.Report = result
		}
	}
	return err
}

func afterEachRound(observe func(report.Event), do func(report.Sync)) func(report.Event) {
	return func(e report.Event) {
		if observe != nil {
			observe(e)
		}
		if e.Kind == report.Synced {
			do(*e.Sync)
		}
	}
}

// roundBudget lets each round of a timed sync have the whole of --max-reads.
// It is replaced between rounds, when no request is under way.
type roundBudget struct{ firestore.Budget }
