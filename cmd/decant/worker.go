package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"

	"github.com/decant/decant/cluster"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtablecli"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/firestore"
	"github.com/decant/decant/source/rtdb"
	"github.com/decant/decant/target"
)

const (
	temporalFlag, queueFlag, timeoutFlag = "temporal", "task-queue", "worker-timeout"
	bigtablePrefix                       = "bigtable://"
)

// This file's name puts its plugin last, so that runOnWorkers sees the job as the others have left it.
func init() {
	plugins = append(plugins, cli.Plugin{Flags: clusterFlags, Topic: "Several machines", Around: runOnWorkers, Command: workerCommand})
}

func temporalFlags(flags *pflag.FlagSet, usage string) {
	flags.String(temporalFlag, "", usage)
	flags.String(queueFlag, "", "the `name` of the workers' task queue (default: TEMPORAL_TASK_QUEUE, or "+cluster.DefaultQueue+")")
}

func queueOf(flags *pflag.FlagSet) string {
	return cmp.Or(flags.Lookup(queueFlag).Value.String(), os.Getenv("TEMPORAL_TASK_QUEUE"), cluster.DefaultQueue)
}

func dialTemporal(ctx context.Context, flags *pflag.FlagSet, logs slog.Handler) (client.Client, error) {
	return cluster.Dial(ctx, flags.Lookup(temporalFlag).Value.String(), logs)
}

// checkNetworked quotes no address, since on a worker it may be the value of any variable.
func checkNetworked(job *cli.Job) error {
	if cli.IsPath(job.SourceAddress) || cli.HasScheme(job.SourceAddress, rtdb.ExportScheme) {
		return fault.Usage("the source is a local file, which workers on other machines cannot read; leave out --temporal")
	}
	if !cli.HasScheme(job.TargetAddress, "postgres://", "postgresql://", "mysql://", "mariadb://") {
		return fault.Usage("workers on other machines cannot write to a local file or folder; " +
			"name a postgres:// or mysql:// target, or leave out --temporal")
	}
	return nil
}

func workerCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use: "worker", Short: "Take chunks from a Temporal cluster", Args: cli.Arguments(),
		Long: "Read and store chunks for every sync and verify that is run with --temporal on the same task queue.\n" +
			"The worker needs the variables that their env:NAME addresses name, and their DECANT_MASK_KEY.\n" +
			"Namespace, TLS and API key come from Temporal's TEMPORAL_* variables or its temporal.toml.",
		Example: "  decant worker --temporal temporal.internal:7233",
	}
	flags := command.Flags()
	temporalFlags(flags, "the `host:port` of the Temporal server (default: TEMPORAL_ADDRESS, or localhost:7233)")
	readers := flags.Int("readers", 0, "chunks to read at a time (default: one for each core, and at least 2)")
	command.RunE = func(c *cobra.Command, _ []string) error {
		temporal, err := dialTemporal(c.Context(), flags, slog.NewTextHandler(logWriter{app}, &slog.HandlerOptions{Level: slog.LevelWarn}))
		if err != nil {
			return err
		}
		defer temporal.Close()
		options := app.NewJob(cli.Sync).Options
		options.Readers, options.Observe = *readers, func(e report.Event) {
			if e.Kind == report.Retrying {
				app.Logf("Retrying: %v", e.Err)
			}
		}
		return cluster.Worker{
			Client: temporal, Queue: queueOf(flags), Version: app.Version, Options: options, Clean: app.Clean, Logf: app.Logf,
			Open: func(ctx context.Context, job cluster.Job, budget cluster.Budget) (source.Source, target.Target, error) {
				return joinJob(ctx, app.NewJob(cli.Sync), job, budget)
			},
		}.Run(c.Context())
	}
	return command
}

// joinJob opens on a worker the two ends of another process's job.
func joinJob(ctx context.Context, job *cli.Job, given cluster.Job, budget cluster.Budget) (from source.Source, to target.Target, err error) {
	job.SourceArgument, job.TargetArgument, job.Schema = given.Source, given.Target, given.Schema
	if err := job.Resolve(); err != nil {
		return nil, nil, err
	}
	if err := checkNetworked(job); err != nil {
		return nil, nil, err
	}
	if to, err = job.NewTarget(); err != nil {
		return nil, nil, err
	}
	switch {
	case cli.HasScheme(job.SourceAddress, firestorePrefix):
		from, err = firestore.Join(ctx, job.SourceAddress, given.Brief, budget)
	case cli.HasScheme(job.SourceAddress, bigtablePrefix):
		from, err = bigtablecli.Join(ctx, job.SourceAddress, given.Brief)
	default:
		from, _, err = job.OpenSource(ctx)
	}
	return from, to, err
}

// logWriter passes the lines of Temporal's log through the program's, which hides passwords.
type logWriter struct{ app *cli.App }

func (w logWriter) Write(line []byte) (int, error) {
	w.app.Logf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}
