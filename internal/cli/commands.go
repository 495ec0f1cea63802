package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decant/decant"
)

// jobCommand completes a command whose own flags are defined. Prepare takes its arguments; any error is one of usage.
func (a *App) jobCommand(job *Job, command *cobra.Command, prepare func(args []string) error) *cobra.Command {
	job.Flags = command.Flags()
	job.Flags.BoolVar(&job.JSON, "json", false, "print the report as one JSON object")
	for _, p := range a.plugins {
		if p.Flags != nil {
			underTopic(job.Flags, p.Topic, func() { p.Flags(job.Command, job.Flags) })
		}
	}
	job.Flags.SortFlags = false
	command.Args = func(_ *cobra.Command, args []string) error {
		if err := job.checkFlags(); err != nil {
			return err
		}
		return prepare(args)
	}
	command.RunE = func(c *cobra.Command, _ []string) error { return job.Run(c.Context()) }
	return command
}

// checkValues refuses a negative count, and an empty value. That is what an unset shell variable gives, and without
// --map or --only, more is copied.
func checkValues(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		switch list, isList := f.Value.(pflag.SliceValue); {
		case f.Value.String() == "" || isList && len(list.GetSlice()) == 0:
			err = errors.New("--" + f.Name + " is empty")
		case f.Value.Type() == "int" && strings.HasPrefix(f.Value.String(), "-"):
			err = errors.New("--" + f.Name + " cannot be negative")
		}
	})
	return err
}

func (j *Job) checkFlags() error {
	for i, name := range j.Options.Only {
		j.Options.Only[i] = strings.TrimSpace(name)
	}
	if j.Options.Every <= 0 && j.Flags.Changed("every") {
		return errors.New("--every takes a time above zero, such as 5m")
	}
	return checkValues(j.Flags)
}

// takeArguments fills the places that no flag has filled, in order.
func takeArguments(args []string, places ...*string) error {
	for _, place := range places {
		if *place == "" && len(args) > 0 {
			if *place, args = args[0], args[1:]; *place == "" {
				return errors.New("an address is empty")
			}
		}
	}
	if len(args) > 0 {
		return errTooMany
	}
	return nil
}

var (
	errNoSource = errors.New("name a SOURCE")
	errTooMany  = errors.New("there are too many arguments; quote an address that has spaces")
)

// Arguments checks that a command has one argument for each name in its usage, and no empty flag or negative count.
func Arguments(names ...string) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return errors.New("name the " + names[len(args)])
		case len(args) > len(names):
			return errTooMany
		}
		return checkValues(c.Flags())
	}
}

func (j *Job) takeAddresses(args []string) error {
	if err := takeArguments(args, &j.SourceArgument, &j.TargetArgument); err != nil {
		return err
	}
	if j.SourceArgument == "" {
		return errNoSource
	}
	return nil
}

func (j *Job) readingFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&j.Options.Only, "only", nil, "read only these `collections`; name/** adds those below name")
	flags.IntVar(&j.Options.Readers, "readers", 0, "chunks to read at a time (default: by cores and round-trip time)")
	flags.BoolVarP(&j.Quiet, "quiet", "q", false, "show no progress")
}

func (j *Job) schemaFlag(flags *pflag.FlagSet) {
	flags.StringVar(&j.Schema, "schema", "", "the `name` of the target's schema")
}

func (j *Job) mapFlag(flags *pflag.FlagSet, usage string) {
	flags.StringVar(&j.MapFile, "map", "", usage)
}

func (a *App) syncCommand() *cobra.Command {
	job := a.NewJob(Sync)
	command := &cobra.Command{
		Use:   "sync SOURCE [TARGET]",
		Short: "Copy a database, or bring an earlier copy up to date",
		Long: "Copy a database, or bring an earlier copy up to date. TARGET defaults to " + defaultTarget + ".\n" +
			"A sync may be stopped or killed at any moment; the same command goes on from there.",
		Example: "  decant sync mongodb://localhost/shop postgres://localhost/analytics\n" +
			"  decant sync env:MONGO_URL env:POSTGRES_URL --map decant.yaml --follow",
	}
	flags, o := command.Flags(), &job.Options
	job.mapFlag(flags, "a mapping `file`, which replaces the one stored in the target")
	job.schemaFlag(flags)
	job.readingFlags(flags)
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the DDL and counts; write nothing")
	flags.BoolVar(&o.Follow, "follow", false, "then apply changes as they happen (MongoDB)")
	flags.DurationVar(&o.Every, "every", 0, "then repeat at this `interval`, such as 5m")
	ids := flags.StringArray("id", nil, "sync only the document with this `key`; may be repeated")
	flags.StringVar(&job.Listen, "listen", "", "serve /metrics and /healthz on this `host:port`")
	flags.BoolVar(&o.Restart, "restart", false, "begin unfinished scans again instead of resuming them")
	flags.BoolVar(&o.Rescan, "rescan", false, "read every document again, even where the change stream would do")
	flags.IntVar(&o.BatchBytes, "batch-bytes", 0, "`bytes` of documents to a commit (default: 8 MB, shared by the readers)")
	underTopic(flags, "Consents, each asked for by the error that needs it", func() { consentFlags(flags, o) })
	job.otherSpellings(flags)
	return a.jobCommand(job, command, func(args []string) error {
		for _, id := range *ids {
			o.IDs = append(o.IDs, decant.ParseID(id)...)
		}
		if (o.Follow || o.Every > 0) && (o.DryRun || len(*ids) > 0) {
			return errors.New("--dry-run and --id run once; leave out --follow and --every")
		}
		return job.takeAddresses(args)
	})
}

func consentFlags(flags *pflag.FlagSet, o *decant.Options) {
	flags.BoolVar(&o.Adopt, "adopt", false, "allow filling tables that decant did not create")
	flags.BoolVar(&o.AllowDrop, "allow-drop", false, "allow a changed mapping to drop a column or lift a mask")
	flags.BoolVar(&o.Prune, "prune", false, "allow removing rows where decant would stop and ask")
	flags.BoolVar(&o.NewSource, "new-source", false, "allow a source other than the one that the target remembers")
}

// otherSpellings accepts the flag names of dbmirror.
func (j *Job) otherSpellings(flags *pflag.FlagSet) {
	flags.StringVar(&j.SourceArgument, "from", "", "SOURCE")
	flags.StringVar(&j.TargetArgument, "to", "", "TARGET")
	flags.Bool("progress", true, "progress is always shown")
	for _, name := range []string{"from", "to", "progress"} {
		flags.Lookup(name).Hidden = true
	}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "include" || name == "collections" {
			return "only"
		}
		return pflag.NormalizedName(name)
	})
}

func (a *App) verifyCommand() *cobra.Command {
	job := a.NewJob(Verify)
	command := &cobra.Command{
		Use:   "verify SOURCE [TARGET]",
		Short: "Compare a mirror with its source, in both directions",
		Long: "Map the source again by the mapping that the target stores, and compare it with the values read back.\n" +
			"Differences give the exit code 3. It may run beside a sync.",
		Example: "  decant verify mongodb://localhost/shop postgres://localhost/analytics",
	}
	command.Flags().BoolVar(&job.Options.Repair, "repair", false, "mend the documents that differ")
	job.schemaFlag(command.Flags())
	job.readingFlags(command.Flags())
	return a.jobCommand(job, command, job.takeAddresses)
}

func (a *App) statusCommand() *cobra.Command {
	job := a.NewJob(Status)
	command := &cobra.Command{
		Use:     "status [TARGET]",
		Short:   "Show a mirror's tables, position, lag, misfits, rejects and recent runs",
		Example: "  decant status postgres://localhost/analytics",
	}
	job.schemaFlag(command.Flags())
	return a.jobCommand(job, command, func(args []string) error { return takeArguments(args, &job.TargetArgument) })
}
