package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
)

func quietApp(plugins ...Plugin) (app *App, stdout, stderr *bytes.Buffer) {
	app, stdout, stderr = New("", plugins), new(bytes.Buffer), new(bytes.Buffer)
	app.Stdout, app.Stderr = stdout, stderr
	return app, stdout, stderr
}

func TestPluginReplacesTheReport(t *testing.T) {
	app, stdout, _ := quietApp(Plugin{
		ReadMapping: func(*Job, *yaml.Node) (*mapping.Mapping, error) { return &mapping.Mapping{}, nil },
		Around: func(_ context.Context, job *Job, _ func(context.Context) error) error {
			job.Report, job.Incomplete = map[string]any{"from": job.SourceAddress, "mapped": job.Options.Mapping != nil}, true
			return nil
		},
	})
	t.Setenv("FROM", "somewhere")
	file := filepath.Join(t.TempDir(), "other.yaml")
	require.NoError(t, os.WriteFile(file, []byte("other: format"), 0o600))
	require.Equal(t, exitIncomplete, app.Main([]string{"decant", "sync", "env:FROM", "--map", file, "--json"}))
	require.JSONEq(t, `{"from": "somewhere", "mapped": true}`, stdout.String())
}

func TestPluginCommandAnswersToItsProgramName(t *testing.T) {
	for _, args := range [][]string{{"decant", "other"}, {"/bin/other"}} {
		app, _, stderr := quietApp(Plugin{Program: "other", Command: func(*App) *cobra.Command {
			return &cobra.Command{Use: "other", RunE: func(*cobra.Command, []string) error { return fault.Unavailable("down") }}
		}})
		require.Equal(t, exitUnavailable, app.Main(args))
		require.Equal(t, "decant: down\n", stderr.String())
	}
}

func TestInterruptIsReportedWhateverADriverMakesOfIt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	app, _, _ := quietApp(Plugin{Around: func(context.Context, *Job, func(context.Context) error) error {
		interrupt()
		return fault.Unavailable("use of closed connection")
	}})
	err := app.NewJob(Sync).Run(ctx)
	require.ErrorIs(t, err, errInterrupted)
	require.ErrorContains(t, err, "goes on from there")
	require.Equal(t, exitFailed, exitCode(err))
	require.EqualError(t, app.NewJob(Verify).Run(ctx), "interrupted", "it starts over")
}
