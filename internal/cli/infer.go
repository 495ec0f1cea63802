package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
)

type inferFlags struct {
	output              string
	diagram, force, all bool
}

func (a *App) inferCommand() *cobra.Command {
	job := a.NewJob(Infer)
	command := &cobra.Command{
		Use:   "infer [SOURCE]",
		Short: "Write a mapping to edit",
		Long: "Write a mapping to edit, from a sample of each collection.\n" +
			"With --map, what that file says is kept; with --map and no SOURCE, the file is only rewritten as a decant.yaml.",
		Example: "  decant infer mongodb://localhost/shop -o decant.yaml",
	}
	flags, f := command.Flags(), &job.infer
	flags.StringVarP(&f.output, "output", "o", "", "write to this `file` instead of standard output")
	flags.BoolVar(&f.force, "force", false, "replace that file if it exists")
	flags.BoolVar(&f.diagram, "diagram", false, "write the tables as a Mermaid ER diagram instead")
	job.mapFlag(flags, "a mapping `file` to start from")
	flags.IntVar(&job.Options.Sample, "sample", 0, "`documents` to look at in each collection (default: 10000)")
	flags.BoolVar(&f.all, "all", false, "look at every document")
	job.readingFlags(flags)
	return a.jobCommand(job, command, func(args []string) error {
		if f.all {
			job.Options.Sample = -1
		}
		if len(args) == 0 && (job.MapFile == "" || f.diagram) {
			return errNoSource
		}
		if _, err := os.Stat(f.output); !errors.Is(err, fs.ErrNotExist) && f.output != "" && !f.force {
			return fmt.Errorf("%s exists; choose another name, or pass --force to replace it", f.output)
		}
		return takeArguments(args, &job.SourceArgument)
	})
}

// writeInferred writes the mapping or the diagram. With --json, standard output is left to the report.
func (j *Job) writeInferred() (err error) {
	text := diagram(j.Inferred)
	if !j.infer.diagram {
		if text, err = mappingText(j.Inferred); err != nil {
			return err
		}
	}
	switch {
	case j.infer.output != "":
		if err := os.WriteFile(j.infer.output, text, 0o666); err != nil {
			return fault.Usage("write the mapping: %w", err)
		}
		if !j.Quiet {
			j.Logf("%sWrote %s.", sampleLines(j.Inferred, ""), j.infer.output)
		}
	case !j.JSON:
		_, err = j.Stdout.Write(text)
	}
	return err
}

func mappingText(r *report.Infer) ([]byte, error) {
	for i := range r.Mapping.Collections {
		mask.Annotate(&r.Mapping.Collections[i])
	}
	text, err := mapping.Marshal(&r.Mapping)
	if err != nil || len(r.Collections) == 0 {
		return text, err
	}
	const advice = "# A field that is not named here is counted and not copied, except under new_fields: add or keep.\n"
	return append([]byte(sampleLines(r, "# ")+advice), text...), nil
}

func sampleLines(r *report.Infer, prefix string) string {
	var text strings.Builder
	for _, c := range r.Collections {
		extent := "a sample of"
		if c.Whole {
			extent = "the whole collection,"
		}
		fmt.Fprintf(&text, "%s%s: inferred from %s %s.\n", prefix, Printable(c.Name), extent, counted(c.Documents, "document"))
	}
	return text.String()
}

// Mermaid has no escapes, so what it cannot take is replaced.
var (
	notInEntity    = regexp.MustCompile(`[^\pL\pN_ ./-]`)
	notInAttribute = regexp.MustCompile(`[^\pL\pN_]|^$`)
	leadingDigit   = regexp.MustCompile(`^\d`)
)

func entity(name string) string { return `"` + notInEntity.ReplaceAllString(name, "_") + `"` }

func diagram(r *report.Infer) []byte {
	text := bytes.NewBufferString("erDiagram\n")
	for i, c := range r.Collections {
		for _, table := range c.Tables {
			fmt.Fprintf(text, "  %s {\n", entity(table.Name))
			for _, column := range table.Columns {
				name := leadingDigit.ReplaceAllString(notInAttribute.ReplaceAllString(column.Name, "_"), "_$0")
				fmt.Fprintf(text, "    %s %s\n", column.Type, name)
			}
			text.WriteString("  }\n")
		}
		if len(c.Tables) > 0 {
			writeRelations(text, c.Tables[0].Name, r.Mapping.Collections[i].Table.Children)
		}
	}
	return text.Bytes()
}

func writeRelations(text *bytes.Buffer, parent string, children []mapping.Table) {
	for _, child := range children {
		label := strings.TrimPrefix(strings.TrimSuffix(child.From.String(), ".*"), "$")
		fmt.Fprintf(text, "  %s ||--o{ %s : %s\n", entity(parent), entity(child.Name), entity(label))
		writeRelations(text, child.Name, child.Children)
	}
}
