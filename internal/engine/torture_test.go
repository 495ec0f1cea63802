package engine_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/decant/decant/internal/testserver"
)

const tortureAccounts = 200

// torture is a follower in a process of its own, between servers that keep failing.
type torture struct {
	*pair
	mongo    *testserver.Mongo
	postgres *testserver.Postgres
	proxy    *testserver.Proxy
	random   *rand.Rand

	follower *exec.Cmd
	exited   chan struct{}
	log      bytes.Buffer

	writes, consistentReads atomic.Int64
}

func setting(t *testing.T, name, otherwise string) uint64 {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), otherwise), 10, 64)
	require.NoError(t, err, name)
	return n
}

// DECANT_TORTURE_FAULTS and DECANT_TORTURE_SEED choose the length and the schedule of the run.
func TestTorture(t *testing.T) {
	faults, seed := setting(t, "DECANT_TORTURE_FAULTS", "6"), setting(t, "DECANT_TORTURE_SEED", "1")
	x := &torture{
		mongo: testserver.StartMongo(t, testserver.MongoOptions{
			Members: 3, Parameters: map[string]string{"transactionLifetimeLimitSeconds": "3"},
		}),
		postgres: testserver.StartPostgres(t, testserver.PostgresOptions{}),
		random:   rand.New(rand.NewPCG(seed, 0)),
	}
	x.pair, x.proxy = newPair(t, x.mongo, x.postgres.Database(t)), testserver.StartProxy(t, x.postgres.Addr)
	x.insert("accounts", numbered(tortureAccounts)...)
	x.insert("savings", numbered(tortureAccounts)...)
	x.insert("c", `{"_id": 0, "v": 0, "lines": [0]}`)

	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	for writer := range uint64(3) {
		background.Go(func() { x.write(ctx, rand.New(rand.NewPCG(seed, 1+writer))) })
	}
	background.Go(func() { x.read(ctx) })
	x.start()
	t.Cleanup(x.kill)

	kinds := []func(){x.killFollower, x.stepDown, x.crashPostgres, x.cutTarget, x.cutSource, x.killMember}
	var order []int
	for range faults {
		if len(order) == 0 {
			order = x.random.Perm(len(kinds))
		}
		if x.random.IntN(3) > 0 { // otherwise the fault hits the recovery from the last one
			x.awaitProgress()
		}
		time.Sleep(time.Duration(x.random.IntN(300)) * time.Millisecond)
		kinds[order[0]]()
		order = order[1:]
	}
	x.awaitProgress()
	stop()
	background.Wait()
	x.expectSettled()
	t.Logf("%d faults, seed %d: %d writes, %d reads at consistent points", faults, seed, x.writes.Load(), x.consistentReads.Load())
}

// write makes transfers and other changes. Its failures are part of the test.
func (x *torture) write(ctx context.Context, random *rand.Rand) {
	c, whole := x.db.Collection("c"), context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		var err error
		switch id, n := random.IntN(tortureAccounts), random.IntN(100); random.IntN(6) {
		case 0:
			_, err = c.InsertOne(whole, bson.M{"_id": id, "v": n, "lines": bson.A{n}})
		case 1:
			_, err = c.UpdateByID(whole, id, bson.M{"$inc": bson.M{"v": n}, "$push": bson.M{"lines": n}})
		case 2:
			_, err = c.DeleteOne(whole, bson.M{"_id": id})
		default:
			err = x.transfer(whole, id, random.IntN(tortureAccounts), n)
		}
		if err == nil {
			x.writes.Add(1)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// One statement sees one state: whether it claims to be consistent, the total of all accounts,
// and how many documents of c disagree with their child rows.
const tortureQuery = `SELECT (s->>'position')::numeric >= coalesce((s->>'ahead')::numeric, 0), (` + totalQuery + `),
	(SELECT count(*) FROM c FULL JOIN (SELECT _doc_id, sum(value) FROM c__lines GROUP BY 1) l ON _doc_id = _id WHERE v IS DISTINCT FROM sum)
	FROM (SELECT convert_from(value, 'UTF8')::json AS s FROM _decant_state WHERE name = 'mirror/stream') stream`

func (x *torture) read(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		var consistent bool
		var total, broken int
		if x.sql.DB.QueryRowContext(ctx, tortureQuery).Scan(&consistent, &total, &broken) != nil {
			continue
		}
		if broken > 0 || consistent && total != 0 {
			x.Errorf("a reader saw the total %d (consistent: %t), and %d documents in part", total, consistent, broken)
			return
		}
		if consistent {
			x.consistentReads.Add(1)
		}
	}
}

func (x *torture) start() {
	x.follower = exec.Command(testserver.Binary(x), "sync", "--follow", x.url+"?appName=tortured", testserver.Via(x, x.sql.Address, x.proxy.Addr))
	x.log.Reset()
	x.follower.Stderr, x.exited = &x.log, make(chan struct{})
	require.NoError(x, x.follower.Start())
	go func(cmd *exec.Cmd, exited chan struct{}) {
		_ = cmd.Wait() // alive reports an early end
		close(exited)
	}(x.follower, x.exited)
}

func (x *torture) kill() {
	_ = x.follower.Process.Kill() // it may have ended
	<-x.exited
}

// alive fails if the follower gave up. Only a start while a server is down may be refused, as a supervisor would find.
func (x *torture) alive() {
	select {
	case <-x.exited:
		const unavailable = 4
		require.Equal(x, unavailable, x.follower.ProcessState.ExitCode(), x.log.String())
		require.NotContains(x, x.log.String(), "ollowing")
		x.start()
	default:
	}
}

// awaitProgress waits until writes succeed again, and the mirror is consistent at a position later than those.
func (x *torture) awaitProgress() {
	goal := x.writes.Load() + 30
	testserver.Await(x, "the writers to recover", func(context.Context) error {
		if n := x.writes.Load(); n < goal {
			return fmt.Errorf("%d writes of %d", n, goal)
		}
		return nil
	})
	since, reads := time.Now().Truncate(time.Second), x.consistentReads.Load()
	testserver.Await(x, "the follower to recover", func(context.Context) error {
		x.alive()
		at, err := x.query(`SELECT div((convert_from(value, 'UTF8')::json->>'position')::numeric, 4294967296) >= ` +
			fmt.Sprint(since.Unix()) + ` FROM _decant_state WHERE name = 'mirror/stream'`)
		if err == nil && (len(at) == 0 || at[0] != "true" || x.consistentReads.Load() < reads+3) && !x.Failed() {
			return fmt.Errorf("it has not reached %v", since)
		}
		return err
	})
}

func (x *torture) killFollower() {
	x.alive()
	x.kill()
	x.start()
}

func (x *torture) stepDown() {
	testserver.Await(x, "the primary to step down", func(ctx context.Context) error {
		return x.mongo.Client.Database("admin").RunCommand(ctx, x.parse(`{"replSetStepDown": 3, "secondaryCatchUpPeriodSecs": 2}`)).Err()
	})
}

func (x *torture) killMember() {
	member := x.mongo.Nodes[x.random.IntN(len(x.mongo.Nodes))]
	member.Kill(x)
	member.Start(x)
}

func (x *torture) crashPostgres() {
	x.postgres.Kill(x)
	x.postgres.Start(x)
}

func (x *torture) cutTarget() { x.proxy.Cut(x) }

func (x *torture) cutSource() {
	testserver.Await(x, "the failpoint to be set", func(ctx context.Context) error {
		return x.mongo.Client.Database("admin").RunCommand(ctx, x.parse(`{"configureFailPoint": "failCommand", "mode": {"times": 4},
			"data": {"failCommands": ["find", "getMore", "aggregate"], "closeConnection": true, "appName": "tortured"}}`)).Err()
	})
}

func (x *torture) expectSettled() {
	testserver.Await(x, "a primary", func(ctx context.Context) error { return x.mongo.Client.Ping(ctx, readpref.Primary()) })
	x.insert("c", `{"_id": -1, "v": 1, "lines": [1]}`)
	testserver.Await(x, "the last write", func(context.Context) error {
		x.alive()
		if last, err := x.query(`SELECT v FROM c WHERE _id = -1`); len(last) == 0 {
			return cmp.Or(err, os.ErrNotExist)
		}
		return nil
	})
	x.awaitConsistent()
	for _, name := range []string{"accounts", "savings", "c"} {
		x.expectMirrored(name)
	}
	x.expectEqual(options{})
}
