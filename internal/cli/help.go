package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const exitHelp = `Exit codes:
  0  complete
  1  failed or interrupted
  2  wrong usage or mapping, or a consent is missing
  3  incomplete: rejects, a budget reached, differences found
  4  the source or target cannot be opened`

// topicKey is the annotation that holds the heading of a flag.
const topicKey = "topic"

// underTopic puts the flags that define adds under a heading of their own.
func underTopic(flags *pflag.FlagSet, topic string, define func()) {
	earlier := map[*pflag.Flag]bool{}
	flags.VisitAll(func(f *pflag.Flag) { earlier[f] = true })
	define()
	flags.VisitAll(func(f *pflag.Flag) {
		if !earlier[f] {
			_ = flags.SetAnnotation(f.Name, topicKey, []string{topic}) // the flag exists
		}
	})
}

// Section is a list in the help, of flags or of commands.
type Section struct {
	Heading string
	Entries []Entry
}

// Entry is one line of a Section.
type Entry struct{ Name, Meaning string }

// FlagSections describes the flags of a command: first its own, and then those of each topic.
func FlagSections(command *cobra.Command) (sections []Section) {
	command.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		heading := cmp.Or(strings.Join(f.Annotations[topicKey], ""), "Flags")
		at := slices.IndexFunc(sections, func(s Section) bool { return s.Heading == heading })
		if at < 0 {
			at, sections = len(sections), append(sections, Section{Heading: heading})
		}
		sections[at].Entries = append(sections[at].Entries, describeFlag(f))
	})
	return sections
}

func describeFlag(f *pflag.Flag) Entry {
	value, meaning := pflag.UnquoteUsage(f)
	if value == "int" {
		value = "n"
	}
	name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		meaning += " (default: " + f.DefValue + ")"
	}
	return Entry{name, meaning}
}

// Subcommands returns the commands directly below one, in the order of the help.
func Subcommands(command *cobra.Command) []*cobra.Command {
	rank := func(c *cobra.Command) int { return -slices.Index([]string{Status, Verify, Infer, Sync}, c.Name()) }
	children := slices.DeleteFunc(slices.Clone(command.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
	slices.SortStableFunc(children, func(a, b *cobra.Command) int { return rank(a) - rank(b) })
	return children
}

// Synopsis returns the form of a command, and its examples.
func Synopsis(command *cobra.Command) string {
	if command.HasSubCommands() {
		return command.CommandPath() + " COMMAND"
	}
	form := strings.TrimSuffix(command.UseLine(), " [flags]")
	if FlagSections(command) != nil {
		form += " [flags]"
	}
	return strings.TrimSpace(form + "\n\n" + command.Example)
}

// printUsage writes the part of the help that follows a command's description.
func printUsage(command *cobra.Command) error {
	w := tabwriter.NewWriter(command.OutOrStderr(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Usage: %s\n", Synopsis(command))
	commands := Section{Heading: "Commands"}
	for _, child := range Subcommands(command) {
		commands.Entries = append(commands.Entries, Entry{child.Name(), child.Short})
	}
	for _, section := range append([]Section{commands}, FlagSections(command)...) {
		if len(section.Entries) > 0 {
			fmt.Fprintf(w, "\n%s:\n", section.Heading)
		}
		for _, entry := range section.Entries {
			fmt.Fprintf(w, "  %s\t%s\n", entry.Name, entry.Meaning)
		}
	}
	if command.HasSubCommands() {
		fmt.Fprintf(w, "\nSee `%s COMMAND --help` for a command's flags.\n", command.CommandPath())
	}
	return w.Flush()
}
