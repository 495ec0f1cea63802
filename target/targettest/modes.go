package targettest

import (
	"context"
	"errors"
	"time"

	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

func lock(s suite) {
	first := s.open(target.Sync)
	for _, mode := range []target.Mode{target.Read, target.Mend, target.Join, target.DryRun} {
		s.open(mode).close()
		_, err := s.subject.Open(s.Context(), target.Options{Mode: target.Sync})
		fails(s.T, "a second sync", err, target.ErrBusy)
	}
	s.another().open(target.Sync)

	s.open(target.Read)
	first.close()
	s.open(target.Sync).put(entry("a", "", 0))
}

func readMode(s suite) {
	sameList(s.T, "a target that does not exist", s.open(target.Read).state(""))

	p := newPair(s)
	reader := s.open(target.Read)
	c := reader.stored("alpha")
	c.holds(p.generation(0)...)

	// Whether the store refuses or ignores it, nothing may change.
	_, _ = reader.Commit(s.Context(), target.Batch{
		Writes: []target.Write{{Collection: c.Collection, Documents: p.generation(1)}},
		State:  []target.Entry{entry("intruder", "", 0)},
	})
	p.isAt(0)

	p.store.commit(p.batch(1))
	c.holds(p.generation(1)...)
}

func dryRun(s suite) {
	first := s.numbered(0, 3, 0)
	copyFirst := func(st store) target.Result {
		defer st.close()
		c := st.prepare(newSpec(mapping.Collection{Name: "things"}, first...))
		result := c.write(target.Write{Method: target.Append, Documents: first})
		c.advance(target.Step{Kind: target.Settle, Whole: shapeOf(idKey, first...)})
		st.put(entry("copied", "", 0))
		return result
	}
	dry := copyFirst(s.open(target.DryRun))
	sameList(s.T, "state after a dry run", s.open(target.Read).state(""))
	sameTotals(s, "a first copy", dry, copyFirst(s.open(target.Sync)))

	second := append(s.numbered(0, 2, 0), s.numbered(2, 4, 1)...)
	dry = s.open(target.DryRun).stored("things").write(target.Write{Method: target.Reconcile, Documents: second})
	c := s.open(target.Sync).stored("things")
	c.holds(first...)
	sameTotals(s, "a second copy", dry, c.write(target.Write{Method: target.Reconcile, Documents: second}))

	before := c.describe().Tables
	s.open(target.DryRun).stored("things").replace(s.documents(`{"_id": 9, "late": [{"a": 1}], "later": true}`)...)
	same(s.T, "tables after a dry Extend", s.open(target.Read).stored("things").describe().Tables, before)
}

func sameTotals(s suite, what string, dry, wet target.Result) {
	s.Helper()
	dryWritten, _ := total(dry)
	written, _ := total(wet)
	same(s.T, "rows that a dry run counts for "+what, dryWritten, written)
}

// join has a second store add a field, which the first must then know of.
func join(s suite) {
	all := append(s.numbered(0, 2, 0), s.documents(`{"_id": 7, "late": [{"a": 1}], "later": true}`)...)
	owner := s.open(target.Sync).prepare(newSpec(mapping.Collection{Name: "things"}, all[0]))
	helper := s.open(target.Join).stored("things")
	helper.extend(all[2])
	helper.write(target.Write{Method: target.Append, Documents: all[2:]})
	owner.write(target.Write{Method: target.Append, Documents: all[:2]})
	owner.advance(target.Step{Kind: target.Settle, Whole: shapeOf(idKey, all...)})
	owner.holds(all...)
}

func mendIsolates(s suite) {
	p := newPair(s)
	mender := s.open(target.Mend)
	c := mender.stored("alpha")
	done := make(chan error, 1)
	must(s.T, mender.Isolate(s.Context(), func(ctx context.Context) error {
		go func() {
			_, err := p.store.Commit(s.Context(), p.batch(1))
			done <- err
		}()
		select {
		case err := <-done:
			return errors.Join(errors.New("the sync did not wait for the mender"), err)
		case <-time.After(200 * time.Millisecond):
		}
		_, err := mender.Commit(ctx, target.Batch{Writes: []target.Write{{Collection: c.Collection, Documents: s.numbered(5, 6, 99)}}})
		return err
	}))
	must(s.T, <-done)
	p.isAt(1)

	must(s.T, mender.Isolate(s.Context(), func(ctx context.Context) error {
		_, err := mender.Commit(ctx, target.Batch{Writes: []target.Write{{Collection: c.Collection, Documents: s.numbered(5, 6, 99)}}})
		return err
	}))
	sameList(s.T, "the mended document", p.first.differences(s.numbered(5, 6, 99)))

	stop := errors.New("stop")
	fails(s.T, "Isolate", mender.Isolate(s.Context(), func(context.Context) error { return stop }), stop)
	p.store.commit(p.batch(2))
	p.isAt(2)
}

func readIsolates(s suite) {
	p := newPair(s)
	reader := s.open(target.Read)
	c := reader.stored("omega")
	must(s.T, reader.Isolate(s.Context(), func(ctx context.Context) error {
		before := reader.stateIn(ctx, "")
		p.store.commit(p.batch(1))
		sameList(s.T, "state", reader.stateIn(ctx, ""), before...)
		differences, err := c.Compare(ctx, p.generation(0), nil)
		same(s.T, "differences from the state at the start", len(differences), 0)
		return err
	}))
	c.holds(p.generation(1)...)
}

func reopen(s suite) {
	documents := s.numbered(0, 6, 0)
	spec := newSpec(mapping.Collection{Name: "things"}, documents...)
	st := s.open(target.Sync)
	st.prepare(spec).write(target.Write{Method: target.Append, Documents: documents[:3]})
	st.close()

	st = s.open(target.Sync)
	c := st.stored("things")
	c.write(target.Write{Method: target.Append, Documents: documents[3:]})
	c.advance(target.Step{Kind: target.Settle, Whole: spec.Sample})
	before := c.describe()
	st.close()

	c = s.open(target.Sync).prepare(newSpec(spec.Mapping, s.documents(`{"_id": 1}`)...))
	c.holds(documents...)
	same(s.T, "the description, given a poorer sample", c.describe(), before)
}
