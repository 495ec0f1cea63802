// Package fault sorts errors into the few classes that callers act on.
// Stores mark their errors with it; the engine and the command line test for them with errors.Is.
package fault

import (
	"errors"
	"fmt"
)

var (
	// ErrUsage marks a wrong option or mapping, or a missing consent. Running again will not help.
	ErrUsage = errors.New("wrong usage")
	// ErrUnavailable marks a source or target that cannot be opened.
	ErrUnavailable = errors.New("cannot be opened")
	// ErrTransient marks a failure that may pass, such as a cut connection. The engine retries it.
	ErrTransient = errors.New("transient failure")
	// ErrIncomplete marks a run that stopped at a limit, such as a budget of reads. Running again goes on from there.
	ErrIncomplete = errors.New("incomplete")
)

// Usage formats an error of the class ErrUsage.
func Usage(format string, args ...any) error { return Mark(fmt.Errorf(format, args...), ErrUsage) }

// Unavailable formats an error of the class ErrUnavailable.
func Unavailable(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), ErrUnavailable)
}

// Mark adds a class to err without changing its text. A nil error stays nil.
func Mark(err, class error) error {
	if err == nil {
		return nil
	}
	return marked{err, class}
}

type marked struct{ err, class error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.class} }
