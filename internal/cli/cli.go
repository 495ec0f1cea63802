// Package cli is decant's command line. It knows no store: cmd/decant plugs them in.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
)

// The exit codes.
const (
	exitComplete = iota
	exitFailed
	exitUsage
	exitIncomplete
	exitUnavailable
)

// App is one run of the program.
type App struct {
	// Stdout takes results, and Stderr progress. Prefer Logf to Stderr: it hides passwords.
	Stdout, Stderr io.Writer
	// Version is that of the program.
	Version string

	plugins []Plugin
	secrets secrets
	// started says that the command line was understood.
	started bool
}

// New returns the program. An empty version is taken from the build.
func New(version string, plugins []Plugin) *App {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	return &App{Stdout: os.Stdout, Stderr: os.Stderr, Version: version, plugins: plugins}
}

// Main runs a command line, whose first word is the program's name, and returns the exit code.
// The first interrupt stops the run cleanly; a second one ends the process.
func (a *App) Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	for _, arg := range args[1:] {
		a.Hide(arg)
	}
	root := a.program(strings.TrimSuffix(filepath.Base(args[0]), ".exe"))
	root.SetArgs(args[1:])
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err != nil && !a.started:
		err = fault.Usage("%s\nSee `%s --help`.", strings.TrimSpace(err.Error()), command.CommandPath())
		if slices.Contains(args, "--json") {
			_ = a.NewJob("").printJSON(err) // the message on standard error remains
		}
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = errInterrupted
	}
	if err != nil && !errors.Is(err, errReported) {
		a.Logf("decant: %v", err)
	}
	return exitCode(err)
}

var (
	errInterrupted = errors.New("interrupted")
	// errReported ends a run whose report has said why it is incomplete.
	errReported = fault.Mark(errors.New("see the report"), fault.ErrIncomplete)
)

func exitCode(err error) int {
	switch {
	case err == nil:
		return exitComplete
	case errors.Is(err, fault.ErrUsage):
		return exitUsage
	case errors.Is(err, fault.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, fault.ErrIncomplete):
		return exitIncomplete
	}
	return exitFailed
}

// Logf writes a line to Stderr, without passwords or control characters.
func (a *App) Logf(format string, args ...any) {
	fmt.Fprintln(a.Stderr, a.Clean(fmt.Sprintf(format, args...)))
}

// Clean makes a message fit to show: it hides passwords, and escapes control characters other than the line feed.
func (a *App) Clean(message string) string { return printableLines(a.secrets.hide(message)) }

// Hide keeps the passwords in an address out of all messages. Arguments and resolved addresses are known already.
func (a *App) Hide(address string) { a.secrets.learn(address) }

// Root returns the tree of commands.
func (a *App) Root() *cobra.Command { return a.program("decant") }

func (a *App) program(name string) *cobra.Command {
	root := &cobra.Command{
		Use:     "decant",
		Short:   "Mirror document databases into tables, and keep them current",
		Long:    "Mirror document databases into tables, and keep them current.\n\n" + a.addressHelp() + "\n" + exitHelp,
		Version: a.Version,
	}
	root.SetVersionTemplate("decant {{.Version}}\n")
	root.AddCommand(a.syncCommand(), a.inferCommand(), a.verifyCommand(), a.statusCommand(), a.schemaCommand(), a.versionCommand())
	for _, p := range a.plugins {
		if p.Command != nil && p.Program == name {
			root = p.Command(a)
			break
		} else if p.Command != nil {
			root.AddCommand(p.Command(a))
		}
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetUsageFunc(printUsage)
	root.InitDefaultCompletionCmd()
	a.noteStart(root)
	return root
}

// noteStart tells cobra's own errors, which are all of usage, from those of a command that ran.
func (a *App) noteStart(command *cobra.Command) {
	if !command.Runnable() && command.HasParent() { // left to cobra, a mistyped command below it would print the help and succeed
		command.Args, command.RunE = cobra.NoArgs, func(c *cobra.Command, _ []string) error { return c.Help() }
	}
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			a.started = true
			return run(c, args)
		}
	}
	for _, child := range command.Commands() {
		a.noteStart(child)
	}
}

func (a *App) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "mapping-schema", Short: "Print the JSON Schema of decant.yaml, for editors", Args: Arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := a.Stdout.Write(mapping.JSONSchema())
			return err
		},
	}
}

func (a *App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: Arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.Stdout, "decant", a.Version)
			return err
		},
	}
}
