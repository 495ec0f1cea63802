package engine

import (
	"context"
	"errors"

	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// Sync is not built yet.
func Sync(context.Context, source.Source, target.Target, Options) (report.Sync, error) {
	return report.Sync{}, errors.ErrUnsupported
}

// Verify is not built yet.
func Verify(context.Context, source.Source, target.Target, Options) (report.Verify, error) {
	return report.Verify{}, errors.ErrUnsupported
}

// Infer is not built yet.
func Infer(context.Context, source.Source, Options) (report.Infer, error) {
	return report.Infer{}, errors.ErrUnsupported
}

// Status is not built yet.
func Status(context.Context, target.Target, Options) (report.Status, error) {
	return report.Status{}, errors.ErrUnsupported
}

// RunTask is not built yet.
func RunTask(context.Context, source.Source, target.Target, Task, Options) error {
	return errors.ErrUnsupported
}
