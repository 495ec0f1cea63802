// Package cluster runs the chunks of a sync or a verification on Temporal workers.
//
// The calling process plans and finishes each scan, as in a local run, and passes Scheduler.Schedule as
// decant.Options.Schedule. It also runs the scan's workflow, on a task queue of its own. A Worker runs the
// activities, one for each chunk.
//
// Temporal's history holds only the names of collections, the numbers of chunks and the text of errors. All else that
// a worker needs it asks of the calling process by queries, which Temporal relays and does not store.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/decant/decant/fault"
)

const (
	// DefaultQueue is the task queue that workers take chunks from.
	DefaultQueue = "decant"
	// DefaultTimeout is the silence after which a worker is taken for dead.
	DefaultTimeout = 20 * time.Second
	// MinTimeout is the shortest that Temporal honours.
	MinTimeout = time.Second

	dialPatience = 15 * time.Second
)

// Job tells a worker how to open the two ends of a run.
type Job struct {
	// Source and Target are addresses that mean the same on every worker. They must hold no secret.
	Source, Target string
	Schema         string
	BatchBytes     int
	// Version is that of the program. A worker of another refuses the job, since it might store other rows.
	Version string
	// Brief is set by the Scheduler, from a source that is a Briefer.
	Brief []byte
}

// Briefer is a source that takes more than its address to open on a worker.
type Briefer interface {
	// Brief returns the source's options and present state. They hold no secret.
	Brief() ([]byte, error)
}

// Delegate is a worker's source that learns more than documents.
type Delegate interface {
	// Debrief returns what it has learned since it was opened.
	Debrief() ([]byte, error)
}

// Absorber is a source that takes in what its delegates have learned.
type Absorber interface {
	Absorb(debrief []byte) error
}

// Budget hands out billed reads. If the calling process's source is one, its workers draw on it.
type Budget interface {
	// Reserve sets aside at least one read and at most want. When all are spent, its error is of the class
	// fault.ErrIncomplete.
	Reserve(ctx context.Context, want int64) (granted int64, err error)
	// Settle ends a reservation, and takes back what it did not use.
	Settle(ctx context.Context, granted, used int64) error
}

// Dial connects to Temporal by its usual settings: the TEMPORAL_* variables and the profile in temporal.toml.
// An address that is not empty overrides theirs.
func Dial(ctx context.Context, address string, logs slog.Handler) (client.Client, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fault.Usage("read Temporal's settings: %w", err)
	}
	options.HostPort = cmp.Or(address, options.HostPort, client.DefaultHostPort)
	options.Logger = log.NewStructuredLogger(slog.New(logs))
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fault.Unavailable("cannot reach Temporal at %s: %w; give its HOST:PORT, and check TEMPORAL_TLS and TEMPORAL_API_KEY",
			options.HostPort, err)
	}
	return c, nil
}

// identityFormat names a worker to Temporal. The number of readers lets a run plan enough chunks for all.
const identityFormat = "decant readers=%d %s"

func processName() string {
	host, _ := os.Hostname() // it only helps people find the worker
	return fmt.Sprintf("%d@%s", os.Getpid(), host)
}
