package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

const keptRuns = 20

// begin lists a run, unless an earlier round did. Only one sync runs at a time, so any other has been killed.
func (h *history) begin(started time.Time) {
	if len(h.Runs) > 0 && h.Runs[0].Started.Equal(started) {
		return
	}
	if len(h.Runs) > 0 && h.Runs[0].Outcome == report.Running {
		h.Runs[0].Outcome = report.Interrupted
	}
	h.Runs = append([]report.Run{{Started: started.UTC(), Outcome: report.Running}}, h.Runs[:min(len(h.Runs), keptRuns-1)]...)
}

// close records how the run ended. A run that was refused leaves no trace.
func (s *syncer) close(ctx context.Context, result report.Sync, failure error) error {
	if s.DryRun || !s.opened && result.Stopped == "" {
		return nil
	}
	finished := failure == nil && result.Stopped == ""
	record := func() error {
		if err := s.history.load(ctx, s.store); err != nil {
			return err
		}
		h := &s.history.value
		h.begin(s.started)
		h.Runs[0], h.Reads = s.summary(result, failure), result.ReadsTotal
		if finished {
			h.Reads = 0
		}
		if _, err := s.commit(ctx, target.Batch{State: s.sourceNote(finished)}, &s.history); err != nil || !s.Follow || failure == nil {
			return err
		}
		if err := s.reloadStream(ctx); err != nil {
			return err
		}
		return s.moveStream(ctx, target.Batch{}, func(st *stream) error { st.Beat = time.Time{}; return nil })
	}
	if failure != nil {
		return record()
	}
	if err := s.persist(ctx, record); err != nil {
		return fmt.Errorf("record the end of the run: %w", err)
	}
	return nil
}

func (s *syncer) summary(result report.Sync, failure error) report.Run {
	summary := report.Run{Started: s.started.UTC(), Ended: time.Now().UTC(), Outcome: report.Incomplete, Reads: result.Reads}
	for _, c := range result.Collections {
		summary.Documents += c.Documents
	}
	switch {
	case result.Complete:
		summary.Outcome = report.Succeeded
	case errors.Is(failure, context.Canceled):
		summary.Outcome = report.Interrupted
	case failure != nil:
		summary.Outcome, summary.Error = report.Failed, failure.Error()
	}
	return summary
}
