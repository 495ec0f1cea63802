// Package decant mirrors document databases into tables or files, and keeps the mirror current.
//
// It imports no store: open a source with a package below source, and name a target with one below target.
// Errors are classed by package fault.
package decant

import (
	"context"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/engine"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source"
	"github.com/decant/decant/target"
)

// Sync copies a source into a target, or brings an earlier copy up to date. It may be stopped at any moment,
// and goes on from there when called again.
//
// Rejects and a budget that ran out are not errors: they leave the report incomplete. With Follow or Every, the end
// of the context is no error either, once the first round is done. Beside an error, the report says what was done.
func Sync(ctx context.Context, from source.Source, to target.Target, options Options) (report.Sync, error) {
	return engine.Sync(ctx, from, to, engine.Options(options))
}

// Verify compares a mirror with its source, in both directions, by the mapping that the target stores.
// Differences are not errors.
func Verify(ctx context.Context, from source.Source, to target.Target, options Options) (report.Verify, error) {
	return engine.Verify(ctx, from, to, engine.Options(options))
}

// Infer proposes a full mapping from a sample of the source. It keeps what Options.Mapping already says.
func Infer(ctx context.Context, from source.Source, options Options) (report.Infer, error) {
	return engine.Infer(ctx, from, engine.Options(options))
}

// Status describes a mirror. It takes no lock and needs no source.
func Status(ctx context.Context, of target.Target, options Options) (report.Status, error) {
	return engine.Status(ctx, of, engine.Options(options))
}

// Task names one chunk of a scan by Job, Collection and Chunk. It is small, holds no data and survives JSON:
// the chunk's bounds, checkpoint and results are in the target.
type Task = engine.Task

// RunTask does a task that Options.Schedule was given, in any process. It needs the MaskKey, Functions and Transform
// of the run that planned it. It resumes from the chunk's checkpoint, and fails with target.ErrConflict once
// another attempt has moved that.
func RunTask(ctx context.Context, from source.Source, to target.Target, task Task, options Options) error {
	return engine.RunTask(ctx, from, to, task, engine.Options(options))
}

// ParseID returns the keys that an _id typed by a user may stand for: the text itself, and the ObjectId, UUID,
// number or Extended JSON value that it spells. Syncing a key that no document has does no harm.
func ParseID(text string) []document.Key {
	keys := []document.Key{document.NewKey(document.NewString(text))}
	for _, spelling := range []string{`{"$oid":"` + text + `"}`, `{"$uuid":"` + text + `"}`, text} {
		if id, err := document.ParseJSON([]byte(spelling)); err == nil && (spelling == text || !id.Nested()) {
			keys = append(keys, document.NewKey(id))
		}
	}
	return keys
}
