package airbyte

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v5"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/source/rtdb"
)

// The tries that may fail in a row. Those of a read span about two minutes.
const (
	checkTries = 3
	readTries  = 13
)

func (in *invocation) read(ctx context.Context) error {
	c, err := loadConfig(in.config)
	if err != nil {
		return err
	}
	var configured configuredCatalog
	if err := load("--catalog", in.catalog, &configured); err != nil {
		return err
	}
	if len(configured.Streams) == 0 {
		return fault.Usage("%s selects no stream; select %q", in.catalog, c.streamName())
	}
	chosen := configured.choose(c.streamName())
	for _, other := range configured.Streams {
		if other.Stream != chosen {
			_ = in.out.status(other.Stream, "INCOMPLETE") // a failed write comes back from the next
		}
	}
	r := reading{invocation: in, stream: chosen, at: checkpoint{Node: c.node()}}
	_ = in.out.status(chosen, "STARTED")
	if err := r.run(ctx, c); err != nil {
		_ = in.out.status(chosen, "INCOMPLETE")
		return err
	}
	return in.out.status(chosen, "COMPLETE")
}

// choose falls back on the first stream whatever its name, as the original connector does.
func (c configuredCatalog) choose(name string) descriptor {
	for _, configured := range c.Streams {
		if configured.Stream.Name == name {
			return configured.Stream
		}
	}
	return c.Streams[0].Stream
}

// reading is the read of one stream.
type reading struct {
	*invocation
	stream descriptor
	at     checkpoint
	pages  int
	value  []byte
}

func (r *reading) run(ctx context.Context, c config) error {
	if err := r.resume(); err != nil {
		return err
	}
	client, err := c.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	err = r.retry(ctx, readTries, func() (bool, error) {
		before := r.pages
		err := client.Children(ctx, string(r.at.After), r.emit)
		return r.pages > before, err
	})
	if err != nil {
		return err
	}
	return r.out.state(r.stream, checkpoint{Node: r.at.Node, Complete: true}, 0)
}

// resume takes up the state of an unfinished read of the same node. Any other state means a read from the start.
func (r *reading) resume() error {
	if r.state == "" {
		return nil
	}
	var text json.RawMessage
	if err := load("--state", r.state, &text); err != nil {
		return err
	}
	var states []state
	_ = json.Unmarshal(text, &states) // Airbyte also passes null and {}
	for _, s := range states {
		if s.Stream.Descriptor == r.stream && s.Stream.State.Node == r.at.Node {
			r.at.After = s.Stream.State.After
		}
	}
	return nil
}

func (r *reading) emit(page []rtdb.Child) error {
	if r.pages++; r.pages == 1 {
		_ = r.out.status(r.stream, "RUNNING") // a failed write comes back from the next
	}
	start := recordStart(r.stream)
	for _, child := range page {
		if child.Err != nil {
			return fault.Usage("the child %q cannot be one record: %w", child.Key, child.Err)
		}
		r.value = appendPythonJSON(r.value[:0], child.JSON)
		if err := r.out.record(start, child.Key, r.value); err != nil {
			return err
		}
	}
	r.at.After = []byte(page[len(page)-1].Key)
	return r.out.state(r.stream, r.at, len(page))
}

// retry repeats a step while it fails for a passing reason. The count of tries starts again when it has advanced.
func (in *invocation) retry(ctx context.Context, tries int, step func() (advanced bool, err error)) error {
	pauses := backoff.NewExponentialBackOff()
	for failures := 1; ; failures++ {
		advanced, err := step()
		if advanced {
			failures = 1
			pauses.Reset()
		}
		if !errors.Is(err, fault.ErrTransient) || failures == tries {
			return err
		}
		_ = in.out.send(message{Type: "LOG", Log: &logLine{"WARN", fmt.Sprintf("%v; trying again", err)}})
		if err := clock.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}
