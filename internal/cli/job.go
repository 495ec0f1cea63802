package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/decant/decant"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// Job is one sync, infer, verify or status: what was asked for, and what came of it.
type Job struct {
	*App
	Command string
	// Flags tells which flags were given. It is empty for a job that a plugin made.
	Flags *pflag.FlagSet

	// SourceArgument and TargetArgument are as typed, and empty if they were left out.
	SourceArgument, TargetArgument string
	// SourceAddress and TargetAddress have env:NAME resolved. Run sets them.
	SourceAddress, TargetAddress string
	Schema, MapFile              string
	// Options.Observe, if set, is called beside the progress display and the metrics.
	Options decant.Options
	JSON    bool
	Quiet   bool
	Listen  string

	// Source and Target, if a plugin sets them, stand in for the addresses. The plugin closes them.
	Source source.Source
	Target target.Target

	// The report of the job's command is set once it has run, even if it failed.
	Synced    *report.Sync
	Verified  *report.Verify
	Inferred  *report.Infer
	Described *report.Status

	// Report, if set, is what --json prints instead. It must marshal to an object.
	Report any
	// Notes are added to the summary.
	Notes []string
	// Incomplete makes the exit code 3 where it would be 0.
	Incomplete bool

	infer inferFlags
	// summarized says that the last round of a timed sync is printed already.
	summarized bool
}

// NewJob returns a job of one of the commands Sync, Infer, Verify and Status, with the mask key of the environment.
func (a *App) NewJob(command string) *Job {
	job := &Job{App: a, Command: command, Flags: pflag.NewFlagSet(command, pflag.ContinueOnError)}
	if key := os.Getenv(mask.KeyVariable); key != "" {
		job.Options.MaskKey = []byte(key)
	}
	return job
}

// RefuseFlags fails if one of the flags was given, since it has no effect without what it needs.
func (j *Job) RefuseFlags(need string, names ...string) error {
	if i := slices.IndexFunc(names, j.Flags.Changed); i >= 0 {
		return fault.Usage("--%s needs %s; leave it out", names[i], need)
	}
	return nil
}

// Run does the job with its plugins and its progress display, and prints the report.
// Return its error from a command as it is, for the right message and exit code.
func (j *Job) Run(ctx context.Context) error {
	err := j.Execute(ctx)
	if ctx.Err() != nil && err != nil {
		err = j.interrupted()
	}
	if err = errors.Join(err, j.print(err)); err != nil {
		return err
	}
	if j.Incomplete || j.Synced != nil && !j.Synced.Complete && !countedOnly(j.Synced) || j.Verified != nil && !j.Verified.Equal {
		return errReported
	}
	return nil
}

func (j *Job) interrupted() error {
	if j.Command == Sync {
		return fmt.Errorf("%w; what was committed stays, and the same command goes on from there", errInterrupted)
	}
	return errInterrupted
}

// countedOnly reports a dry run that was not meant to read any document.
func countedOnly(r *report.Sync) bool {
	return r.DryRun && r.Stopped == "" && !slices.ContainsFunc(r.Collections, func(c report.Collection) bool { return c.Action != report.Counted })
}

// Execute is Run without the printing of the report.
func (j *Job) Execute(ctx context.Context) error {
	if err := j.Resolve(); err != nil {
		return err
	}
	if err := j.readMapping(); err != nil {
		return err
	}
	run := j.open
	for _, p := range slices.Backward(j.plugins) {
		if next := run; p.Around != nil {
			run = func(ctx context.Context) error { return p.Around(ctx, j, next) }
		}
	}
	return run(ctx)
}

// Resolve sets the addresses from the arguments.
func (j *Job) Resolve() (err error) {
	if j.SourceAddress, err = j.App.Resolve(cmp.Or(j.SourceArgument, j.SourceAddress)); err != nil {
		return err
	}
	j.TargetAddress, err = j.App.Resolve(cmp.Or(j.TargetArgument, j.TargetAddress))
	return err
}

func (j *Job) readMapping() error {
	if j.MapFile == "" {
		return nil
	}
	root, err := mapping.LoadYAML(j.MapFile)
	if err != nil {
		return err
	}
	for _, p := range j.plugins {
		if p.ReadMapping == nil {
			continue
		}
		if j.Options.Mapping, err = p.ReadMapping(j, root); err != nil || j.Options.Mapping != nil {
			return err
		}
	}
	j.Options.Mapping, err = mapping.FromYAML(j.MapFile, root)
	return err
}

// OpenSource returns the job's source, and a function that closes what this call opened.
func (j *Job) OpenSource(ctx context.Context) (from source.Source, done func(), err error) {
	if j.Source != nil {
		return j.Source, func() {}, nil
	}
	kind, address, err := findKind("source", j.SourceAddress, j.sources())
	if err != nil {
		return nil, nil, err
	}
	j.SourceAddress = address
	if from, err = kind.Open(ctx, j); err != nil {
		return nil, nil, err
	}
	return from, func() {
		if closer, ok := from.(io.Closer); ok {
			_ = closer.Close() // a source is only read, so nothing is at stake
		}
	}, nil
}

// NewTarget returns the job's target.
func (j *Job) NewTarget() (target.Target, error) {
	if j.Target != nil {
		return j.Target, nil
	}
	kind, address, err := findKind("target", cmp.Or(j.TargetAddress, defaultTarget), j.targets())
	if err != nil {
		return nil, err
	}
	j.TargetAddress = address
	return kind.New(j)
}

// open is the innermost step of Execute. It checks the target's address first, since a source may be slow to answer.
func (j *Job) open(ctx context.Context) (err error) {
	var to target.Target
	if j.Command == Infer && j.SourceAddress == "" && j.Source == nil && j.Options.Mapping != nil {
		j.Inferred = &report.Infer{Mapping: *j.Options.Mapping}
		return nil
	} else if j.Command != Infer {
		if to, err = j.NewTarget(); err != nil {
			return err
		}
	}
	if j.Command == Status {
		return keep(&j.Described)(decant.Status(ctx, to, j.Options))
	}
	from, closeSource, err := j.OpenSource(ctx)
	if err != nil {
		return err
	}
	defer closeSource()
	return j.run(ctx, from, to)
}

func (j *Job) run(ctx context.Context, from source.Source, to target.Target) error {
	options := j.Options
	observe, stop, err := j.observe()
	if err != nil {
		return err
	}
	defer stop()
	options.Observe = observe
	switch j.Command {
	case Infer:
		return keep(&j.Inferred)(decant.Infer(ctx, from, options))
	case Verify:
		return keep(&j.Verified)(decant.Verify(ctx, from, to, options))
	}
	return keep(&j.Synced)(decant.Sync(ctx, from, to, options))
}

func keep[R any](at **R) func(R, error) error {
	return func(result R, err error) error {
		*at = &result
		return err
	}
}

// observe starts whatever watches the run.
func (j *Job) observe() (observe func(report.Event), stop func(), err error) {
	observers := []func(report.Event){j.Options.Observe}
	stopServing := func() {}
	if j.Listen != "" {
		m := newMonitor()
		if stopServing, err = m.serve(j); err != nil {
			return nil, nil, err
		}
		observers = append(observers, m.observe)
	}
	p := newProgress(j)
	observers = append(observers, p.observe, j.summarizeRound)
	return func(e report.Event) {
			for _, observer := range observers {
				if observer != nil {
					observer(e)
				}
			}
		}, func() {
			p.stop()
			stopServing()
		}, nil
}
