package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/golden"
)

const referenceHead = `# Commands

<!-- Generated from the command tree: DECANT_UPDATE=1 go test ./cmd/decant -run Reference -->

Results go to standard output; progress and errors go to standard error. With ` + "`--json`" + `, standard output is one object,
which has an ` + "`error`" + ` member if the run failed. The first Ctrl-C stops a run cleanly, and a second one at once.
` + "`decant completion bash|zsh|fish|powershell`" + ` prints a completion script.

`

func TestReferenceIsCurrent(t *testing.T) {
	root := cli.New("", plugins).Root()
	page := bytes.NewBufferString(referenceHead)
	fmt.Fprintf(page, "```text\n%s\n```\n", root.Long)
	for _, command := range root.Commands() {
		describeCommand(page, command)
	}
	golden.Check(t, "../../docs/commands.md", page.Bytes())
}

func describeCommand(page *bytes.Buffer, command *cobra.Command) {
	about := command.Long
	if about == "" {
		about = command.Short + "."
	}
	fmt.Fprintf(page, "\n## %s\n\n%s\n", command.CommandPath(), about)
	if command.Runnable() {
		fmt.Fprintf(page, "\n```text\n%s\n```\n", strings.TrimSpace(command.UseLine()+"\n\n"+command.Example))
	}
	heading := "\n| Flag | Meaning |\n|---|---|\n"
	command.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			fmt.Fprintf(page, "%s%s", heading, describeFlag(f))
			heading = ""
		}
	})
	for _, child := range command.Commands() {
		describeCommand(page, child)
	}
}

func describeFlag(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !strings.Contains(" 0 0s false [] ", " "+f.DefValue+" ") && f.DefValue != "" {
		usage += " (default " + f.DefValue + ")"
	}
	return fmt.Sprintf("| `%s` | %s |\n", name, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(usage))
}
