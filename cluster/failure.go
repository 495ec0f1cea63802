package cluster

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

const classIncomplete = "Incomplete"

// classes are the kinds of error that keep their meaning on the way through Temporal. The first that fits counts.
var classes = []struct {
	name string
	err  error
	// retried says that another attempt may succeed, and kept that the calling process acts on the class.
	retried, kept bool
}{
	{classIncomplete, fault.ErrIncomplete, false, true},
	{"CursorLost", source.ErrCursorLost, false, true},
	{"Usage", fault.ErrUsage, false, true},
	{"Unavailable", fault.ErrUnavailable, true, true},
	{"Conflict", target.ErrConflict, true, false},
	{"Transient", fault.ErrTransient, true, false},
	{"Interrupted", context.Canceled, true, false},
}

// toFailure keeps only an error's class and the given message, since Temporal would store every cause that it wraps.
func toFailure(err error, message string) error {
	for _, class := range classes {
		if errors.Is(err, class.err) {
			return temporal.NewApplicationErrorWithOptions(message, class.name, temporal.ApplicationErrorOptions{NonRetryable: !class.retried})
		}
	}
	return temporal.NewNonRetryableApplicationError(message, "Failed", nil)
}

func retryable(err error) bool {
	failure, failed := errors.AsType[*temporal.ApplicationError](err)
	return temporal.IsTimeoutError(err) || failed && !failure.NonRetryable()
}

func classOf(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Type()
	}
	return ""
}

// fromFailure turns the failure of a scan's workflow into the error of a local run.
func fromFailure(err error) error {
	if temporal.IsTimeoutError(err) {
		return fmt.Errorf("a chunk was tried %d times, and its last worker fell silent; see the workers' logs and memory, and run again", maxAttempts)
	}
	if temporal.IsCanceledError(err) {
		return errors.New("the scan was cancelled in Temporal; the same command goes on from there")
	}
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok {
		// Temporal was out of reach, or the workers ended the scan because this process was.
		return fault.Mark(fmt.Errorf("run a scan on Temporal: %w", err), fault.ErrTransient)
	}
	err = errors.New(failure.Message())
	for _, class := range classes {
		if class.kept && class.name == failure.Type() {
			return fault.Mark(err, class.err)
		}
	}
	return err
}
