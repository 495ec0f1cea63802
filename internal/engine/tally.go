package engine

import (
	"context"
	"slices"
	"time"

	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

// tally is what a run has done to one unit, over all its rounds.
type tally struct {
	report.Collection
	result target.Result
	// met says that a scan was begun or resumed, scanned that one has ended, and repeated that conflicts called for another.
	met, scanned, repeated bool
	// excused says that Options.From waives the scan that the unit is owed.
	excused bool
}

func (r *run) tally(u *unit) *tally {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.tallies[u.name] == nil {
		r.tallies[u.name] = &tally{Collection: report.Collection{Name: u.name, Action: report.Updated}}
	}
	return r.tallies[u.name]
}

// progressed counts and announces a commit of one unit.
func (r *run) progressed(u *unit, filtered int64, event report.Event) {
	t := r.tally(u)
	r.mutex.Lock()
	t.result.Add(event.Result)
	r.mutex.Unlock()
	r.announceBatch(u, filtered, event)
}

// announceBatch counts and announces the documents of a batch, but not its rows.
func (r *run) announceBatch(u *unit, filtered int64, event report.Event) {
	t := r.tally(u)
	r.mutex.Lock()
	t.Documents += event.Read
	t.Filtered += filtered
	r.mutex.Unlock()
	event.Kind, event.Collection = report.Progressed, u.name
	r.observe(event)
}

// write commits a write of one unit that is not a batch of a scan.
func (r *run) write(ctx context.Context, u *unit, phase report.Phase, w target.Write, cells ...saver) error {
	if weight(w) == 0 {
		return nil
	}
	if err := u.extend(ctx, &u.admitted, w.Documents); err != nil {
		return err
	}
	result, err := r.commit(ctx, target.Batch{Writes: []target.Write{w}}, cells...)
	if err == nil {
		event := report.Event{Phase: phase, Documents: w.Documents, Deletes: w.Deletes, Result: result}
		if phase == report.Follow { // a scan has counted the others
			event.Read = int64(weight(w))
		}
		r.progressed(u, 0, event)
	}
	return err
}

// report sums up a sync. Beside an error, it lacks only what the target could not describe.
func (r *run) report(ctx context.Context, units []*unit) (report.Sync, error) {
	result := report.Sync{
		Source: r.catalog.Identity, Started: r.started.UTC(), DryRun: r.DryRun, Stopped: r.stopReason(), Reads: r.reads(),
		Collections: make([]report.Collection, len(units)), Notes: slices.Clone(r.notes),
	}
	if r.state == nil {
		return result, nil
	}
	result.ReadsTotal, result.Unmapped = r.history.value.Reads+result.Reads, r.unmapped()
	if !r.DryRun {
		result.Stream = r.streamReport()
	}
	indexes := make([]int, len(units))
	for i := range indexes {
		indexes[i], result.Collections[i] = i, r.reportUnit(units[i])
	}
	err := each(ctx, max(r.Readers, 1), indexes, func(ctx context.Context, i int) error {
		return r.addContents(ctx, units[i], &result.Collections[i])
	})
	result.Complete = result.Stopped == "" && !slices.ContainsFunc(result.Collections, func(c report.Collection) bool {
		return c.Rejects > 0 || !c.Complete && c.Action != report.Absent
	})
	result.Seconds = time.Since(r.started).Seconds()
	return result, err
}

func (r *run) reportUnit(u *unit) report.Collection {
	t := r.tally(u)
	c := t.Collection
	c.Live, c.Tables = isLive(u), []report.Table{}
	c.Complete = !u.absent && (c.Complete || t.excused || len(r.IDs) == 0 && !u.record.value.Dirty)
	if u.absent {
		c.Action = report.Absent
	}
	for _, m := range u.mapping.Masks {
		c.Masked = append(c.Masked, m.Path.String())
	}
	return c
}

func (r *run) addContents(ctx context.Context, u *unit, c *report.Collection) error {
	if u.stored == nil {
		return nil
	}
	description, err := u.describe(ctx, target.Outline)
	if err != nil {
		return err
	}
	c.Contents, c.Statements = contents(description), description.Statements
	for i := range c.Tables {
		table := &c.Tables[i]
		var sum target.Result
		for _, result := range []target.Result{r.tally(u).result, r.streamed} {
			if counts := result.Tables[table.Name]; counts != nil {
				sum.Add(target.Result{Tables: map[string]*target.Counts{table.Name: counts}})
			}
		}
		counts := sum.Table(table.Name)
		table.Rows, table.Deleted = counts.Written, counts.Deleted
		table.Misfits, table.Ignored = counts.Misfits, counts.Ignored
	}
	return nil
}

func contents(description target.Description) report.Contents {
	c := report.Contents{
		Tables: []report.Table{}, Rejects: description.Rejects, FirstRejects: description.FirstRejects, Notes: description.Notes,
	}
	for _, table := range description.Tables {
		c.Tables = append(c.Tables, report.Table{Name: table.Name, Columns: len(table.Columns), Rows: table.Rows, Misfits: table.Misfits})
	}
	return c
}
