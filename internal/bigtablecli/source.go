// Package bigtablecli adds Bigtable to the command line: the source with its flags, and `decant bigtable`.
package bigtablecli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/bigtable"
)

const (
	scheme       = "bigtable://"
	mappingFlag  = "bigtable-mapping"
	mappingUsage = "name the cells by this `mapping`: FILE, FILE#VERSION or gs://BUCKET/OBJECT"
)

var sourceFlags = []struct{ name, usage string }{
	{mappingFlag, mappingUsage},
	{"cells", "`which` cells to read: all, for a row per event (the default), or latest, for a row per key"},
	{"prefix", "read only the row keys that start with this `text`"},
	{"since", "read only the events at or after this `time`: RFC 3339, a UTC date, or a span before now such as 24h"},
	{"until", "read only the events before this `time`"},
}

// Plugin is all that Bigtable adds.
var Plugin = cli.Plugin{
	Source:  &cli.SourceKind{Address: cli.Address{Prefixes: []string{scheme}, Usage: scheme + "PROJECT/INSTANCE/TABLE"}, Open: open},
	Topic:   "Bigtable",
	Flags:   addFlags,
	Around:  refuseStrayFlags,
	Command: command,
}

func addFlags(command string, flags *pflag.FlagSet) {
	if command == cli.Status {
		return
	}
	for _, flag := range sourceFlags {
		flags.String(flag.name, "", flag.usage)
	}
}

// refuseStrayFlags keeps another source from being copied whole by someone who believes it narrowed.
func refuseStrayFlags(ctx context.Context, job *cli.Job, next func(context.Context) error) error {
	for _, flag := range sourceFlags {
		if err := job.RefuseFlags("a "+scheme+" source", flag.name); err != nil && !cli.HasScheme(job.SourceAddress, scheme) {
			return err
		}
	}
	return next(ctx)
}

func open(ctx context.Context, job *cli.Job) (source.Source, error) {
	options, err := readOptions(ctx, job.Flags)
	if err != nil {
		return nil, err
	}
	return bigtable.Open(ctx, job.SourceAddress, options)
}

func readOptions(ctx context.Context, flags *pflag.FlagSet) (options bigtable.Options, err error) {
	value := func(name string) string {
		text, _ := flags.GetString(name) // a job that a plugin made has no flags
		return text
	}
	switch cells := value("cells"); strings.ToLower(cells) {
	case "", "all":
	case "latest":
		options.Latest = true
	default:
		return options, fault.Usage("--cells is all or latest, not %q", cells)
	}
	options.Prefix = value("prefix")
	if options.Since, err = parseTime("since", value("since")); err != nil {
		return options, err
	}
	if options.Until, err = parseTime("until", value("until")); err != nil {
		return options, err
	}
	if location := value(mappingFlag); location != "" {
		options.Mapping, err = loadMapping(ctx, location)
	}
	return options, err
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return time.Now().Add(-ago).Truncate(time.Millisecond), nil
	}
	return time.Time{}, fault.Usage("--%s takes a time such as 2024-05-01T10:00:00Z, 2024-05-01 or 24h, not %q", flag, text)
}
