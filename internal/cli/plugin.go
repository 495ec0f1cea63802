package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// The commands that run a Job.
const (
	Sync   = "sync"
	Infer  = "infer"
	Verify = "verify"
	Status = "status"
)

// Plugin adds a store or a feature to the command line. Every field is optional.
type Plugin struct {
	Source *SourceKind
	Target *TargetKind

	// Flags adds flags to one of the commands above, which the help lists under Topic.
	Flags func(command string, flags *pflag.FlagSet)
	Topic string
	// Around wraps each job once its addresses are resolved and its mapping is read. Next opens the stores that
	// the job does not have yet, runs it, sets its report and closes what it opened; it may be called many times,
	// or never. The report is printed after Around returns.
	Around func(ctx context.Context, job *Job, next func(context.Context) error) error
	// ReadMapping translates a --map file of another format. It returns nil, and no error, for one that is not its own.
	ReadMapping func(job *Job, root *yaml.Node) (*mapping.Mapping, error)

	// Command returns a further command. Its errors give exit codes by their class in package fault.
	// One that only holds others needs no Args or RunE.
	Command func(app *App) *cobra.Command
	// Program is a name of the binary under which it runs that command alone.
	Program string
}

// SourceKind is a kind of source address.
type SourceKind struct {
	Address
	// Open opens job.SourceAddress. A source that is an io.Closer is closed after the run.
	Open func(ctx context.Context, job *Job) (source.Source, error)
}

// TargetKind is a kind of target address.
type TargetKind struct {
	Address
	// New returns the target at job.TargetAddress, in job.Schema.
	New func(job *Job) (target.Target, error)
}

// Address says which addresses belong to a store.
type Address struct {
	// Prefixes are in lower case, such as "mongodb://". They match in any case.
	Prefixes []string
	// Matches, if set, is asked about the addresses that no store's prefix claims.
	Matches func(address string) bool
	// Usage shows the form in the help, such as "mongodb://HOST/DATABASE".
	Usage string
}
