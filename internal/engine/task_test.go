package engine_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target"
)

// onWorkers runs each task as a worker would, from its JSON form. The first worker is overtaken by a second.
func (p *pair) onWorkers(done *[]decant.Task) options {
	return options{Schedule: func(ctx context.Context, tasks []decant.Task) error {
		text, err := json.Marshal(tasks)
		require.NoError(p, err)
		require.NoError(p, json.Unmarshal(text, &tasks))
		o := options{BatchBytes: 200}
		for _, task := range tasks {
			commits := 0
			slow := p.through(func(_ target.Batch, commit func() error) error {
				if commits++; commits == 2 {
					require.NoError(p, decant.RunTask(ctx, p.from, p.to, task, o))
				}
				return commit()
			})
			require.ErrorIs(p, decant.RunTask(ctx, p.from, slow.to, task, o), target.ErrConflict)
			require.NoError(p, decant.RunTask(ctx, p.from, p.to, task, o))
		}
		*done = append(*done, tasks...)
		return nil
	}}
}

func TestWorkersCopyReconcileAndVerify(t *testing.T) {
	p := postgresPair(t, standalone(t))
	p.insert("c", append(numbered(100), `{"_id": 100, "v": 1, "late": [1]}`)...)
	_, err := p.through(crashAfter(2, hasWrites)).trySync(options{BatchBytes: 200})
	require.ErrorIs(t, err, errCrash)

	var done []decant.Task
	o := p.onWorkers(&done)
	c := p.sync(o).Collections[0]
	require.True(t, c.Resumed)
	require.EqualValues(t, 101, c.Earlier+c.Documents)
	p.expectMirrored("c")
	p.expect(`SELECT value FROM c__late`, "1")
	require.ErrorIs(t, decant.RunTask(t.Context(), p.from, p.to, done[0], options{}), target.ErrConflict)

	p.remove("c", "5")
	p.set("c", "6", `{"v": 6}`)
	before := p.everything()
	require.Equal(t, []string{"5 extra", "6 changed c.v"}, differences(p.verify(o)))
	require.Equal(t, before, p.everything())
	p.sync(o)
	p.expectMirrored("c")
}

func TestASchedulerThatSkipsWorkIsCaught(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", numbered(3)...)
	_, err := p.trySync(options{Schedule: func(context.Context, []decant.Task) error { return nil }})
	require.ErrorContains(t, err, "unfinished")
	require.False(t, p.status().Complete)
}
