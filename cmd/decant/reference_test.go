package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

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
	describeChildren(page, root)
	golden.Check(t, "../../docs/commands.md", page.Bytes())
}

func describeCommand(page *bytes.Buffer, command *cobra.Command) {
	about := command.Long
	if about == "" {
		about = command.Short + "."
	}
	fmt.Fprintf(page, "\n## %s\n\n%s\n", command.CommandPath(), about)
	fmt.Fprintf(page, "\n```text\n%s\n```\n", cli.Synopsis(command))
	for _, section := range cli.FlagSections(command) {
		fmt.Fprintf(page, "\n| %s | Meaning |\n|---|---|\n", section.Heading)
		for _, flag := range section.Entries {
			fmt.Fprintf(page, "| `%s` | %s |\n", flag.Name, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(flag.Meaning))
		}
	}
	describeChildren(page, command)
}

func describeChildren(page *bytes.Buffer, command *cobra.Command) {
	for _, child := range cli.Subcommands(command) {
		if child.Name() != "completion" {
			describeCommand(page, child)
		}
	}
}
