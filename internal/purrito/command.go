package purrito

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source/mongodb"
)

func newCommand(app *cli.App) *cobra.Command {
	s := new(settings)
	command := &cobra.Command{
		Use:   "purrito",
		Short: "Run with Purrito's flags, files and tables",
		Long: "Copy MongoDB to PostgreSQL with Purrito's flags, setup file, collection map and tables.\n" +
			"A copy of decant, or a link to it, that is named purrito runs this command.",
		Example: "  decant purrito -m -mdb mongodb://localhost:27017 -n shop\n" +
			"  decant purrito -cf collections.yml -pg postgres://localhost/analytics -mdb mongodb://localhost:27017 -n shop -t\n" +
			"  decant purrito -sf setup.yml -cf collections.yml",
		DisableFlagParsing: true,
		RunE: func(c *cobra.Command, args []string) error {
			switch err := parseFlags(c.Flags(), args); {
			case err != nil:
				return fault.Usage("%w\nSee `%s --help`.", err, c.CommandPath())
			case s.help || len(args) == 0:
				return c.Help()
			case s.version:
				_, err := fmt.Fprintln(app.Stdout, "decant", app.Version)
				return err
			}
			return execute(c.Context(), app, s)
		},
	}
	s.define(command.Flags())
	return command
}

func execute(ctx context.Context, app *cli.App, s *settings) (err error) {
	if err := s.complete(noter(app)); err != nil {
		return err
	}
	for _, address := range []*string{&s.Mongo.Connection, &s.Postgres.Connection} {
		if *address, err = app.Resolve(*address); err != nil {
			return err
		}
	}
	if s.generate {
		return generate(ctx, app, s)
	}
	return transfer(ctx, app, s)
}

func noter(app *cli.App) func(string, ...any) {
	return func(format string, args ...any) { app.Logf("Note: "+format, args...) }
}

func (s *settings) openSource(ctx context.Context) (*mongodb.Source, error) {
	address := s.Mongo.Connection
	if !strings.Contains(address, "://") { // Purrito's driver takes a bare host
		address = "mongodb://" + address
	}
	return mongodb.OpenDatabase(ctx, address, s.Mongo.Database)
}
