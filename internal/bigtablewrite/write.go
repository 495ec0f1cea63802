// Package bigtablewrite stores events in Bigtable. It stands apart from the source, which cannot write.
package bigtablewrite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtableapi"
)

const (
	// batchBytes of JSON hold fewer than the 100,000 cells that a request may have.
	batchBytes = 512 << 10
	// batchDelay is how long a line waits for others when the input is slow.
	batchDelay = 200 * time.Millisecond
	maxTries   = 8
	tryTimeout = 2 * time.Minute
)

var errNoAnswer = errors.New("the server did not answer for this line")

// Options shape a write.
type Options struct {
	Mapper *bigtablemap.Mapper
	// Create makes a missing table or family.
	Create bool
	// Failed is told of each line that is not written, in order. The cause holds no value of the line.
	Failed func(line int, cause error)
}

// Result counts the lines that are not blank.
type Result struct{ Written, Failed int }

// Write stores the events of input, one JSON object a line. A line is written whole or not at all, and writing it
// again changes nothing. Of two lines that set one cell, the later stands. A line that fails does not stop the rest;
// an error does.
func Write(ctx context.Context, client *bigtableapi.Client, input io.Reader, options Options) (Result, error) {
	schema, err := openSchema(ctx, client, options.Create)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan *line)
	var readErr error
	// Nothing waits for this goroutine, since a read from a terminal or pipe cannot be interrupted.
	go func() {
		readErr = readLines(ctx, input, options.Mapper, lines)
		close(lines)
	}()
	w := &writer{client: client, schema: schema, failed: options.Failed, events: map[eventKey]bool{}}
	if err := w.run(ctx, lines); err != nil {
		return w.result, fmt.Errorf("stopped after line %d: %w", w.settled, err)
	}
	return w.result, readErr
}

type writer struct {
	client *bigtableapi.Client
	schema *schema
	failed func(line int, cause error)
	result Result
	// settled is the number of the last line that is written or reported.
	settled int

	batch  []*line
	size   int
	events map[eventKey]bool
	due    <-chan time.Time
}

func (w *writer) run(ctx context.Context, lines <-chan *line) (err error) {
	for err == nil {
		select {
		case l, more := <-lines:
			if !more {
				return w.flush(ctx)
			}
			err = w.add(ctx, l)
		case <-w.due:
			err = w.flush(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (w *writer) add(ctx context.Context, l *line) error {
	if err := w.schema.admit(ctx, l); err != nil {
		return err
	}
	// The server applies the entries of a request in any order, so one event must not be in it twice.
	if w.size+l.size > batchBytes || l.err == nil && w.events[l.event] {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	if len(w.batch) == 0 {
		w.due = time.After(batchDelay)
	}
	w.batch, w.size, w.events[l.event] = append(w.batch, l), w.size+l.size, true
	return nil
}

func (w *writer) flush(ctx context.Context) error {
	if err := w.store(ctx, slices.DeleteFunc(slices.Clone(w.batch), func(l *line) bool { return l.err != nil })); err != nil {
		return err
	}
	for _, l := range w.batch {
		if w.settled = l.number; l.err == nil {
			w.result.Written++
			continue
		}
		w.result.Failed++
		w.failed(l.number, l.err)
	}
	w.batch, w.size, w.due = nil, 0, nil
	clear(w.events)
	return nil
}

// store sends lines until each is written or has failed for good. It returns an error if the table is out of reach.
func (w *writer) store(ctx context.Context, lines []*line) error {
	if len(lines) == 0 {
		return nil
	}
	var requestErr error
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = 100*time.Millisecond, 2
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // the outcome is in the lines
		requestErr = w.client.Classify(ctx, "write to", w.send(ctx, lines))
		if lines = unsettled(lines, requestErr); len(lines) > 0 {
			return struct{}{}, errNoAnswer
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries))
	if errors.Is(requestErr, fault.ErrUnavailable) || status.Code(requestErr) == codes.Unavailable {
		return requestErr
	}
	return ctx.Err()
}

// unsettled gives the request's error to the lines that got no answer, and returns those worth another try.
func unsettled(lines []*line, requestErr error) (again []*line) {
	for _, l := range lines {
		if errors.Is(l.err, errNoAnswer) && requestErr != nil {
			l.err = requestErr
		}
		if errors.Is(l.err, fault.ErrTransient) {
			again = append(again, l)
		}
	}
	return again
}

// send makes one request, and leaves each line's outcome in it.
func (w *writer) send(ctx context.Context, lines []*line) error {
	request := &bigtablepb.MutateRowsRequest{TableName: w.client.TableName(), AppProfileId: w.client.AppProfile}
	for _, l := range lines {
		request.Entries, l.err = append(request.Entries, l.entry), errNoAnswer
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	stream, err := w.client.Data.MutateRows(w.client.DataContext(ctx), request)
	for err == nil {
		var response *bigtablepb.MutateRowsResponse
		response, err = stream.Recv()
		for _, entry := range response.GetEntries() {
			if i := entry.GetIndex(); 0 <= i && i < int64(len(lines)) {
				lines[i].err = entryError(entry)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func entryError(entry *bigtablepb.MutateRowsResponse_Entry) error {
	outcome := status.FromProto(entry.GetStatus())
	if outcome.Code() == codes.OK {
		return nil
	}
	err := fmt.Errorf("the server refused it (%s): %q", outcome.Code(), outcome.Message())
	if bigtableapi.Transient(outcome.Code()) {
		return fault.Mark(err, fault.ErrTransient)
	}
	return err
}
