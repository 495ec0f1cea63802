// Package airbyte speaks Airbyte's source protocol, in place of its connector for Firebase Realtime Database.
package airbyte

import (
	"bufio"
	"context"
	_ "embed" // for the specification
	"io"

	"github.com/spf13/cobra"

	"github.com/decant/decant/internal/cli"
)

//go:embed spec.json
var specification []byte

const recordSchema = `{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object",
	"properties": {"key": {"type": "string"}, "value": {"type": "string"}}}`

// invocation is one run of a command, with the files that its flags name.
type invocation struct {
	out                    output
	config, catalog, state string
}

// Command returns "airbyte" with its four commands. They write only protocol messages to standard output.
func Command() *cobra.Command {
	var in invocation
	root := &cobra.Command{Use: "airbyte", Short: "Act as Airbyte's source for Firebase Realtime Database"}
	add := func(name, short string, run func(context.Context) error) *cobra.Command {
		command := &cobra.Command{Use: name, Short: short, Args: cli.Arguments(), SilenceUsage: true}
		command.RunE = func(command *cobra.Command, _ []string) error {
			return in.run(command.Context(), command.OutOrStdout(), run)
		}
		if name != "spec" {
			command.Flags().StringVar(&in.config, "config", "", "the connector's settings, a JSON `file`")
		}
		root.AddCommand(command)
		return command
	}
	add("spec", "Describe the settings", in.spec)
	add("check", "Try the settings", in.check)
	add("discover", "Describe the stream", in.discover)
	read := add("read", "Write a record for each child of the node", in.read)
	read.Flags().StringVar(&in.catalog, "catalog", "", "the configured catalog, a JSON `file`")
	read.Flags().StringVar(&in.state, "state", "", "the state of an unfinished read, a JSON `file`")
	return root
}

func (in *invocation) run(ctx context.Context, stdout io.Writer, command func(context.Context) error) error {
	in.out = output{bufio.NewWriterSize(stdout, 256<<10)}
	err := command(ctx)
	if err != nil {
		_ = in.out.failure(err) // the exit code tells of the failure even if this cannot
	}
	return err
}

func (in *invocation) spec(context.Context) error {
	return in.out.send(message{Type: "SPEC", Spec: specification})
}

// check succeeds as a command even when the settings fail, as the protocol asks.
func (in *invocation) check(ctx context.Context) error {
	status := connectionStatus{Status: "SUCCEEDED"}
	if err := in.try(ctx); err != nil {
		status = connectionStatus{"FAILED", err.Error()}
	}
	return in.out.send(message{Type: "CONNECTION_STATUS", ConnectionStatus: &status})
}

func (in *invocation) try(ctx context.Context) error {
	c, err := loadConfig(in.config)
	if err != nil {
		return err
	}
	client, err := c.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	return in.retry(ctx, checkTries, func() (bool, error) { return false, client.Check(ctx) })
}

func (in *invocation) discover(context.Context) error {
	c, err := loadConfig(in.config)
	if err != nil {
		return err
	}
	only := stream{Name: c.streamName(), JSONSchema: []byte(recordSchema), SupportedSyncModes: []string{"full_refresh"}, IsResumable: true}
	return in.out.send(message{Type: "CATALOG", Catalog: &catalog{Streams: []stream{only}}})
}
