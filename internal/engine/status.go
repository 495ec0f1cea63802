package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

var errNoMirror = fault.Usage("this target holds no mirror; check its address and schema, or run decant sync first")

// Status is decant.Status.
func Status(ctx context.Context, of target.Target, options Options) (status report.Status, err error) {
	options.Mapping = nil
	err = withStore(ctx, of, target.Read, options, func(store target.Store) error {
		return store.Isolate(ctx, func(ctx context.Context) (err error) {
			status, err = newRun(nil, store, options).status(ctx)
			return err
		})
	})
	return status, err
}

func (r *run) status(ctx context.Context) (status report.Status, err error) {
	if r.state, err = loadState(ctx, r.store); err != nil {
		return status, err
	}
	if !r.mirror.exists() {
		return status, errNoMirror
	}
	status = report.Status{
		Source: r.mirror.value.Source, Complete: true, Stream: r.streamReport(),
		Collections: []report.Stored{}, Runs: append([]report.Run{}, r.history.value.Runs...),
	}
	var units []*unit
	for _, c := range r.current() {
		if m := c.value.Mapping; r.selects(m) {
			units = append(units, &unit{name: m.Name, id: unitID(m.Name), record: c})
		}
	}
	if err := r.reopen(ctx, units); err != nil {
		return status, err
	}
	for _, u := range units {
		description, err := u.describe(ctx, target.Misfits)
		if err != nil {
			return status, err
		}
		rec := u.record.value
		stored := report.Stored{Name: u.name, Live: rec.Live, LastRead: rec.LastRead, Contents: contents(description)}
		stored.Complete = rec.Filled && !rec.Dirty && !description.Stale && !r.replaced[replacedPrefix+u.id]
		if rec.Absent {
			stored.Notes = append(stored.Notes, "the source no longer has this collection")
		}
		status.Collections = append(status.Collections, stored)
		status.Complete = status.Complete && (stored.Complete || rec.Absent)
	}
	return status, nil
}

// current returns, by name, the records of the mapping in force.
func (r *run) current() (records []*cell[record]) {
	for _, entry := range r.entries() {
		if c := r.records[recordPrefix+unitID(entry.Name)]; c != nil {
			records = append(records, c)
		}
	}
	slices.SortFunc(records, func(a, b *cell[record]) int { return cmp.Compare(a.value.Mapping.Name, b.value.Mapping.Name) })
	return records
}

// streamReport is nil for a mirror that has no position.
func (r *run) streamReport() *report.Stream {
	if r.stream.value.Position == 0 {
		return nil
	}
	return r.stream.value.report(r.inStep())
}

// inStep reports whether every live unit is whole and moves with the stream.
func (r *run) inStep() bool {
	return !slices.ContainsFunc(r.current(), func(c *cell[record]) bool {
		return c.value.Live && (c.value.Dirty || c.value.Behind != 0)
	})
}

func (s stream) report(inStep bool) *report.Stream {
	return &report.Stream{
		Position: s.Position, Time: s.Position.Time(), LagSeconds: max(time.Since(s.Position.Time()).Seconds(), 0),
		Consistent: inStep && s.exact(), Following: s.following(),
	}
}
