package broker_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/test/broker"
)

// A scheduler is a locker with the fleet-wide job "sweep".
type scheduler struct {
	*locker
	*schedule.Job
}

func (r *rig) scheduler(cfg schedule.Config, task executor.Task, opts ...fx.Option) scheduler {
	var s scheduler
	cfg.OncePerFleet = true
	s.locker = r.locker(fx.Supply(task), fx.Options(opts...),
		poolfx.Schedule("sweep", cfg, func(task executor.Task, ctx context.Context) error { return task(ctx) }),
		fx.Populate(fx.Annotate(&s.Job, fx.ParamTags(`name:"sweep"`))))
	return s
}

// cable has apps that start from now on connect through one.
func (r *rig) cable() *broker.Cable {
	c := broker.NewCable(r.t, strconv.Itoa(r.port))
	r.appURL = c.URL
	return c
}

func (g *gate) run(ctx context.Context) error { return g.Handle(ctx, natsfx.Message{}) }

var often = schedule.Config{FixedRate: 300 * time.Millisecond}

func TestLockKeepsRunsFromOverlapping(t *testing.T) {
	t.Parallel()
	for name, opt := range map[string]fx.Option{
		"as it is": fx.Options(),
		"wrapped in a function that ends its context": fx.Decorate(func(lock schedule.Lock) schedule.Lock {
			return func(ctx context.Context, job string, due time.Time) (bool, error) {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				return lock(ctx, "tenant/"+job, due)
			}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var running, runs, overlaps atomic.Int32
			for range 3 {
				r.scheduler(often, func(context.Context) error {
					if running.Add(1) > 1 {
						overlaps.Add(1)
					}
					time.Sleep(time.Second)
					running.Add(-1)
					runs.Add(1)
					return nil
				}, opt)
			}
			r.until(func() bool { return runs.Load() >= 3 })
			assert.Zero(t, overlaps.Load())
		})
	}
}

func TestLockIsHeldUntilItsCallersContextEnds(t *testing.T) {
	r := newRig(t)
	a, b, now := r.locker(), r.locker(), time.Now()
	ctx, end := context.WithCancel(bg)
	defer end()
	won, err := a.lock(ctx, "sweep", now)
	require.NoError(t, err)
	require.True(t, won)
	assert.False(t, a.wins("sweep", now.Add(1)))
	assert.False(t, b.wins("sweep", now.Add(1)))
	assert.True(t, b.wins("other", now))
	end()
	assert.True(t, a.wins("sweep", now.Add(2)), "it does not wait for its own release")
	assert.True(t, b.wins("sweep", now.Add(3)))
}

func TestLockIsHeldThroughAStopAndFreeAfterIt(t *testing.T) {
	r := newRig(t)
	g := newGate()
	defer g.open()
	stopping, other := r.scheduler(often, g.run), r.locker()
	r.until(g.has(1))
	stopped := stopping.stopInBackground()
	time.Sleep(aWhile)
	assert.False(t, other.wins("sweep", time.Now()))
	g.open()
	require.NoError(t, <-stopped)
	assert.True(t, other.wins("sweep", time.Now()))
}

func TestLockOutlastsAnOutageAsLongAsAnElection(t *testing.T) {
	testproc.Slow(t)
	r := newRig(t)
	l := r.locker()
	r.stopBroker()
	var asker sync.WaitGroup
	asker.Go(func() { assert.True(t, l.wins("sweep", time.Now())) })
	time.Sleep(9 * time.Second)
	r.startBroker()
	asker.Wait()
}

func TestLockAnswersWhileTheBrokerReadsNothing(t *testing.T) {
	r := newRig(t)
	cable := r.cable()
	var conn *nats.Conn
	l := r.locker(fx.Populate(&conn))
	var callers sync.WaitGroup
	defer callers.Wait()
	mend := cable.Cut()
	defer mend()

	// The app publishes until a write blocks, with the connection's mutex held.
	var published atomic.Int32
	ctx, enough := context.WithCancel(bg)
	defer enough()
	callers.Go(func() {
		for body := make([]byte, miB/2); ctx.Err() == nil && conn.Publish("x", body) == nil; {
			published.Add(1)
		}
	})
	r.until(func() bool { n := published.Load(); time.Sleep(aWhile); return n > 0 && n == published.Load() })
	enough()

	answer := make(chan error, 1)
	callers.Go(func() {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := l.lock(ctx, "sweep", time.Now())
		answer <- err
	})
	select {
	case err := <-answer:
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	case <-time.After(patience / 3): // the client gives up its write after a minute
		require.FailNow(t, "the lock hangs")
	}
	mend()
	assert.True(t, l.wins("sweep", time.Now()))
}
