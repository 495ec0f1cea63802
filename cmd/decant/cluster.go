package main

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/decant/decant/cluster"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtablecli"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
)

// absentReaders is how many readers a run plans for when its workers have yet to start.
const absentReaders = 16

func clusterFlags(command string, flags *pflag.FlagSet) {
	if command == cli.Sync || command == cli.Verify {
		temporalFlags(flags, "have the chunks read by the workers of the Temporal server at this `host:port`")
		flags.Duration(timeoutFlag, cluster.DefaultTimeout, "offer a worker's chunk to another after this `time` of silence")
	}
}

func runOnWorkers(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
	if !job.Flags.Changed(temporalFlag) {
		if err := job.RefuseFlags("a run with --temporal", queueFlag, timeoutFlag); err != nil {
			return err
		}
		return next(ctx)
	}
	options, err := checkClusterJob(job)
	if err != nil {
		return err
	}
	temporal, err := dialTemporal(ctx, job.Flags, slog.DiscardHandler)
	if err != nil {
		return err
	}
	defer temporal.Close()
	if job.Source == nil {
		if job.Source, err = openForWorkers(ctx, job); err != nil {
			return err
		}
		defer closeSource(job.Source)
	}
	scheduler, err := cluster.NewScheduler(temporal, job.Source, cluster.Job{
		Source: job.SourceArgument, Target: job.TargetArgument, Schema: job.Schema,
		BatchBytes: job.Options.BatchBytes, Version: job.Version,
	}, options)
	if err != nil {
		return err
	}
	defer scheduler.Close()
	readers, err := scheduler.Readers(ctx)
	if err != nil {
		return err
	}
	if readers == 0 {
		job.Logf("No worker is on the task queue %s yet; the chunks will wait for one. Start it with: decant worker", options.Queue)
	}
	if !job.Flags.Changed("readers") {
		job.Options.Readers = cmp.Or(readers, absentReaders)
	}
	job.Options.Schedule = scheduler.Schedule
	return next(ctx)
}

func checkClusterJob(job *cli.Job) (options cluster.Options, err error) {
	options.Queue = queueOf(job.Flags)
	if options.Timeout, err = job.Flags.GetDuration(timeoutFlag); err != nil || options.Timeout < cluster.MinTimeout {
		return options, fault.Usage("--%s must be at least %v", timeoutFlag, cluster.MinTimeout)
	}
	if job.Options.DryRun || len(job.Options.IDs) > 0 {
		return options, fault.Usage("--dry-run and --id run in this process; leave out --temporal")
	}
	for _, argument := range []string{job.SourceArgument, job.TargetArgument} {
		if !strings.HasPrefix(argument, "env:") && job.Clean(argument) != argument {
			return options, fault.Usage("an address holds a password, which must not pass through Temporal; " +
				"put the address in a variable, here and on every worker, and write env:NAME")
		}
	}
	return options, checkNetworked(job)
}

func openForWorkers(ctx context.Context, job *cli.Job) (source.Source, error) {
	if cli.HasScheme(job.SourceAddress, bigtablePrefix) {
		return bigtablecli.OpenBriefer(ctx, job)
	}
	from, _, err := job.OpenSource(ctx)
	return from, err
}

func closeSource(from source.Source) {
	if closer, ok := from.(io.Closer); ok {
		_ = closer.Close() // a source is only read, so nothing is at stake
	}
}
