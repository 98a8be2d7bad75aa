package poolfx_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

var mixSeed = flag.Uint64("seed", 0, "run the mixed stress test with only this seed")

// An app with every kind of work is reconfigured, paused and stopped at random. It runs on a fake clock, so
// whatever still waits at the end would wait for ever, and a goroutine that is left fails the bubble.
//
// The seed decides the app and its work, but not the scheduler: repeat one with -seed N -count 100.
func TestStressEverythingAtOnce(t *testing.T) {
	seed, seeds, until := uint64(1), 60, time.Now().Add(*soak)
	switch {
	case *mixSeed != 0:
		seed, seeds = *mixSeed, 1
	case *soak > 0:
		seed = rand.Uint64() >> 16
	}
	for ; seeds > 0 || time.Now().Before(until); seed, seeds = seed+1, seeds-1 {
		if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runMixOrDie(t, seed) }) {
			return
		}
	}
}

// runMixOrDie uses the real clock, since a goroutine that spins or waits for a mutex stops the fake one.
func runMixOrDie(t *testing.T, seed uint64) {
	defer time.AfterFunc(time.Minute, func() { panic(fmt.Sprintf("seed %d hangs:\n%s", seed, allStacks())) }).Stop()
	synctest.Test(t, func(t *testing.T) { runMix(t, rand.New(rand.NewPCG(seed, 0))) })
}

func allStacks() string {
	stacks := make([]byte, 1<<20)
	return string(stacks[:runtime.Stack(stacks, true)])
}

// A mix is one app, and the record of its work.
type mix struct {
	t        *testing.T
	slow     bool // some tasks take seconds
	tangled  bool // tasks may wait for each other in a circle, which only a stop can end
	registry *executor.Registry
	pools    [3]*mixPool
	rows     *batch.Batcher[*parcel] // on the last pool
	commands [2]*command.Command
	job      *schedule.Job

	counter             atomic.Int64 // orders events that the fake clock cannot tell apart
	hookBegan, dbClosed atomic.Bool
	jobRuns             atomic.Bool

	mu          sync.Mutex
	parcels     []*parcel
	submissions []*submission
	futures     []*executor.Future[int]
	story       []string // what was done to the app
}

// A mixPool is a pool, and what its hooks have seen.
type mixPool struct {
	*executor.Pool
	most int     // no configuration lets it run more tasks at once
	rate float64 // that of each configuration that has one

	// Guarded by the mix's mu.
	cfg       executor.Config
	changed   time.Time      // when cfg was
	running   map[string]int // attempts, by worker: one that waits may run others
	lastStart time.Time
	paused    time.Time // since when, or zero
	stopping  bool
	keys      map[string]*keyUse
}

type keyUse struct {
	running     bool
	latestBegan int64 // of the tasks that have started
}

func (m *mix) tell(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.story = append(m.story, time.Now().UTC().Format("05.000 ")+fmt.Sprintf(format, args...))
}

func (p *mixPool) drawConfig(r *rand.Rand) executor.Config {
	c := executor.Config{
		CorePoolSize: r.IntN(p.most + 1), MaxPoolSize: p.most, QueueCapacity: pick(r, 0, 1, 3, 10, 30, executor.Unbounded),
		KeepAlive: pick(r, 0, 10*time.Millisecond), Rejection: executor.Policy(r.IntN(5)), Rate: pick(r, p.rate, p.rate, 0),
		MaxQueueWait: pick(r, 0, 0, 0, 20*time.Millisecond), TaskTimeout: pick(r, 0, 0, 0, 20*time.Millisecond),
		KeyQueueCapacity: pick(r, 0, 0, 2), GrowFirst: r.IntN(3) == 0, Adaptive: r.IntN(5) == 0, DisableTiming: r.IntN(5) == 0,
	}
	c.GrowFirst = c.GrowFirst || c.QueueCapacity == executor.Unbounded
	if c.Rejection == executor.DiscardOldest && c.QueueCapacity == 0 {
		c.Rejection = executor.Block
	}
	if r.IntN(4) == 0 {
		c.MaxPoolSize = max(1, c.CorePoolSize)
	}
	return c
}

// hooks check each start, count each drop, and submit to the last pool.
func (m *mix) hooks(p *mixPool) executor.Option {
	audit := func(ctx context.Context) {
		if s, _ := ctx.Value(submissionKey{}).(*submission); s != nil && s.began%4 == 0 {
			_ = m.pools[2].Execute(context.WithValue(ctx, submissionKey{}, nil), taking(time.Millisecond, nil))
		}
	}
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: func(ctx context.Context) context.Context {
			m.mu.Lock()
			defer m.mu.Unlock()
			now := time.Now()
			assert.False(m.t, !p.paused.IsZero() && now.After(p.paused), "%s started a task while it was paused", p.Name())
			if p.cfg.Rate > 0 && p.lastStart.After(p.changed) { // a pool makes up for a start that is up to 5 ms late
				assert.GreaterOrEqual(m.t, now.Sub(p.lastStart).Seconds(), 1/p.rate-0.0051, "%s exceeded its rate", p.Name())
			}
			p.lastStart = now
			if name := executor.WorkerName(ctx); strings.HasPrefix(name, p.Name()) { // CallerRuns adds other goroutines
				if p.running[name]++; p.running[name] == 1 && now.After(p.changed) {
					assert.LessOrEqual(m.t, len(p.running), p.cfg.MaxPoolSize, "%s ran more than its limit", p.Name())
				}
			}
			return ctx
		},
		AfterExecute: func(ctx context.Context, _ error) {
			audit(ctx)
			name := executor.WorkerName(ctx)
			m.mu.Lock()
			defer m.mu.Unlock()
			if p.running[name]--; p.running[name] <= 0 {
				delete(p.running, name)
			}
		},
		Dropped: func(ctx context.Context, _ error) {
			if s, _ := ctx.Value(submissionKey{}).(*submission); s != nil {
				s.dropped.Add(1)
			}
			audit(ctx)
		},
	})
}

// takeKey checks that a task has its key to itself, and that none has started which was offered after its own yes.
func (m *mix) takeKey(s *submission) (release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	k := s.pool.keys[s.opts.Key]
	assert.False(m.t, k.running, "two tasks of a key ran at once: %v", s)
	if accepted := s.accepted.Load(); accepted != 0 {
		assert.Less(m.t, k.latestBegan, accepted, "a key's tasks ran out of order: %v", s)
	}
	k.running, k.latestBegan = true, max(k.latestBegan, s.began)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		k.running = false
	}
}

func (m *mix) build(r *rand.Rand, registry *executor.Registry) (err error) {
	m.registry = registry
	for i := range m.pools {
		p := &mixPool{most: 1 + r.IntN(5), rate: pick(r, 0, 0, 0, 100., 1000), keys: map[string]*keyUse{"a": {}, "b": {}, "c": {}}}
		cfg := p.drawConfig(r)
		p.cfg, p.running = cfg, map[string]int{}
		m.tell("p%d: %+v", i, cfg)
		p.Pool, err = registry.New(fmt.Sprint("p", i), cfg, m.hooks(p))
		require.NoError(m.t, err)
		m.pools[i] = p
	}
	for i, cfg := range []command.Config{{Pool: "p2"}, {Isolation: command.Semaphore}} {
		cfg.Timeout = pick(r, 12*time.Millisecond, time.Second)
		m.commands[i], err = command.New(registry, fmt.Sprint("c", i), cfg)
		require.NoError(m.t, err)
	}
	m.rows, err = batch.New(m.pools[2].Pool, "rows", batch.Config{
		Size: 1 + r.IntN(8), Wait: 20 * time.Millisecond, Capacity: 8, Concurrency: 1 + r.IntN(2),
		Retry: executor.Retry{Attempts: r.IntN(3), Backoff: time.Millisecond},
	}, m.flush, batch.OnAbandon(m.saveRows))
	require.NoError(m.t, err)

	ofJob := split(r)
	m.job, err = schedule.New(registry, "sweep", schedule.Config{FixedRate: 30 * time.Millisecond, Pool: pick(r, "", "p0")}, func(ctx context.Context) error {
		assert.False(m.t, m.jobRuns.Swap(true), "a job's runs overlapped")
		defer m.jobRuns.Store(false)
		return m.send(ctx, m.newParcel(ofJob), 0)
	})
	return err
}

// split returns a source for another goroutine.
func split(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), 0)) }

// request sends a parcel from a goroutine of its own, as a server would.
func (m *mix) request(r *rand.Rand) {
	p := m.newParcel(r)
	p.outside, p.afterHooks, p.answer = true, m.hookBegan.Load(), errInjected
	go func() {
		defer p.answered.Store(true)
		defer func() { _ = recover() }()
		p.answer = m.send(bg, p, 0)
	}()
}

// sendFarewell is for a stop hook, whose own submissions are acknowledged at once.
func (m *mix) sendFarewell(r *rand.Rand) {
	p := m.newParcel(r)
	h := p.route[0]
	p.route, p.outside, h.way, h.fault, h.takes = p.route[:1], true, way(r.IntN(int(byAdd))), faults, 0
	p.answer = m.send(bg, p, 0)
	p.answered.Store(true)
}

// meddle does one thing that an operator or a tenant's end might.
func (m *mix) meddle(r *rand.Rand, mayEnd bool) {
	p := pick(r, m.pools[:]...)
	ctx, cancel := context.WithTimeout(bg, pick(r, 20*time.Millisecond, time.Second))
	defer cancel()
	act := r.IntN(40)
	if act < 5 && !mayEnd {
		return
	}
	switch {
	case act < 4:
		m.beginStop(p)
		m.tell("%s of %s", [...]string{"Remove", "Close", "Shutdown", "ShutdownNow"}[act], p.Name())
		[...]func(){func() { _ = m.registry.Remove(ctx, p.Name()) }, func() { _ = p.Close(ctx) }, p.Shutdown, func() { p.ShutdownNow() }}[act]()
	case act == 4:
		m.tell("Close of the batcher")
		_ = m.rows.Close(ctx)
	case act < 8:
		_ = m.job.RunNow(ctx)
	case act < 20:
		m.setPaused(p, act < 13)
	case act < 28:
		cfg := p.drawConfig(r)
		m.tell("%s: %+v", p.Name(), cfg)
		m.mu.Lock()
		p.cfg, p.changed = cfg, time.Now()
		m.mu.Unlock()
		assert.NoError(m.t, p.Reconfigure(func(c *executor.Config) { cfg.Paused = c.Paused; *c = cfg }))
	default:
		s := p.Stats()
		assert.EqualValues(m.t, s.Accepted, s.Completed+s.Dropped+uint64(s.Active+s.Queued))
		assert.GreaterOrEqual(m.t, min(s.Active, s.Queued, s.Delayed, s.BehindKeys, s.InBackoff, s.Queued-s.Deferred), 0, "%+v", s)
	}
}

func (m *mix) setPaused(p *mixPool, paused bool) {
	m.tell("%s: paused %t", p.Name(), paused)
	assert.NoError(m.t, p.Reconfigure(func(c *executor.Config) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if c.Paused, p.paused = paused, (time.Time{}); paused && !p.stopping {
			p.paused = time.Now()
		}
	}))
}

// beginStop notes that a pause no longer holds the pools.
func (m *mix) beginStop(pools ...*mixPool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range pools {
		p.paused, p.stopping = time.Time{}, true
	}
}

// every calls step on a goroutine, until it has done so n times or over is set.
func every(d time.Duration, n int, over *atomic.Bool, step func()) {
	go func() {
		for time.Sleep(d); n > 0 && !over.Load(); n-- {
			step()
			time.Sleep(d)
		}
	}()
}

func runMix(t *testing.T, r *rand.Rand) {
	m := &mix{t: t, slow: r.IntN(5) == 0, tangled: r.IntN(3) == 0}
	defer func() {
		if t.Failed() {
			t.Log(strings.Join(m.story, "\n"))
		}
	}()
	var serverStopped, loopStopped, over atomic.Bool
	ofServer, ofLoop, ofOperator, ofHook := split(r), split(r), split(r), split(r)
	gap, mayEnd, hasLoop := pick(r, 2, 8, 8)*int(time.Millisecond), r.IntN(2) == 0, r.IntN(3) == 0
	ordinary := func(start, stop func()) fx.Option {
		return hookOf(fx.StartStopHook(start, func() { m.hookBegan.Store(true); stop() }))
	}
	hooks := []fx.Option{
		ordinary(func() { every(time.Duration(gap), 120, &serverStopped, func() { m.request(ofServer) }) }, func() { serverStopped.Store(true) }),
		ordinary(func() {}, func() { time.Sleep(20 * time.Millisecond); m.dbClosed.Store(true); m.tell("the database closes") }),
		ordinary(func() {}, func() { time.Sleep(100 * time.Millisecond) }),
		ordinary(func() {}, func() { m.sendFarewell(ofHook) }),
		ordinary(func() {
			if !hasLoop {
				return
			}
			require.NoError(t, m.pools[0].Execute(bg, func(ctx context.Context) error {
				for n := 0; !loopStopped.Load() && n < 30; n++ {
					_ = m.send(ctx, m.newParcel(ofLoop), 0)
					time.Sleep(20 * time.Millisecond)
				}
				return nil
			}))
		}, func() { loopStopped.Store(true) }),
	}
	r.Shuffle(len(hooks), func(i, j int) { hooks[i], hooks[j] = hooks[j], hooks[i] })
	app := startApp(t, poolfx.Module, fx.Invoke(func(registry *executor.Registry) error { return m.build(r, registry) }), fx.Options(hooks...))
	m.job.Start()
	every(10*time.Millisecond, 40, &over, func() { m.meddle(ofOperator, mayEnd) })

	time.Sleep(time.Duration(50+r.IntN(200)) * time.Millisecond)
	if !m.tangled && r.IntN(3) == 0 { // all must then end by itself, with no stop to cut a deadlock short
		over.Store(true)
		serverStopped.Store(true)
		loopStopped.Store(true)
		m.job.Stop()
		time.Sleep(time.Minute)
		for _, p := range m.pools {
			m.setPaused(p, false)
		}
		time.Sleep(10 * time.Minute)
		m.checkAtRest()
	}

	m.beginStop(m.pools[:]...)
	m.tell("the app stops")
	took, err := app.stop()
	m.tell("it took %v: %v", took, err)
	over.Store(true)
	assert.Less(t, took, app.StopTimeout())
	time.Sleep(2 * time.Hour)
	m.checkAtRest()
	m.checkEnds(err)
}

func (m *mix) checkAtRest() {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.parcels {
		assert.True(m.t, !p.outside || p.answered.Load(), "a submitter hangs: %v", p.route)
	}
	for _, f := range m.futures {
		select {
		case <-f.Done():
		default:
			m.t.Error("a future hangs")
		}
	}
	for _, p := range m.pools {
		s := p.Stats()
		assert.Equal(m.t, []any{s.Accepted, 0, 0, 0}, []any{s.Completed + s.Dropped, s.Active, s.Queued, s.Blocked}, p.Name())
		assert.LessOrEqual(m.t, s.LargestPoolSize, p.most, p.Name())
	}
	for _, c := range m.commands {
		assert.Zero(m.t, c.Stats().InFlight)
	}
	assert.Zero(m.t, m.rows.Stats().Pending)
	if m.t.Failed() {
		m.t.Fatal(allStacks())
	}
}

func (m *mix) checkEnds(stopErr error) {
	t := m.t
	for _, p := range m.pools {
		assert.Equal(t, executor.Terminated, p.Stats().State)
	}
	for _, s := range m.submissions {
		attempts, succeeded, dropped, abandoned := s.attempts.Load(), s.succeeded.Load(), s.dropped.Load(), s.abandoned.Load()
		what := fmt.Sprintf("%v: %d attempts, %d succeeded, %d dropped, %d abandoned", s, attempts, succeeded, dropped, abandoned)
		most := 1
		if s.withOptions {
			most = max(1, s.opts.Retry.Attempts)
		}
		assert.True(t, succeeded+dropped <= 1 && succeeded+abandoned <= 1 && int(attempts) <= most, "it ended twice: %s", what)
		if refusal := s.refusal.Load(); refusal != nil && !errors.Is(*refusal, executor.ErrUnconfirmed) {
			assert.Zero(t, attempts, "it ran, though its submitter heard %q: %s", *refusal, what)
		}
		if s.accepted.Load() != 0 {
			assert.Positive(t, attempts+dropped, "it vanished: %s", what)
			assert.True(t, succeeded+abandoned == 1 || !s.withOptions || !s.saves || s.cancelled.Load(), "it was not saved: %s", what)
		}
	}
	for _, p := range m.parcels {
		assert.True(t, p.flushed.Load() >= p.batched.Load() || p.tooLate.Load(), "an item was neither flushed nor saved: %v", p.route)
		assert.LessOrEqual(t, p.flushed.Load(), p.notRefused.Load(), "an item was written twice, or after a refusal: %v", p.route)
		if !p.outside || p.answer != nil || p.written.Load() {
			continue
		}
		assert.False(t, p.afterHooks && p.route[0].way <= byAdd, "nil while stop hooks ran, for work that was not done: %v", p.route)
		assert.False(t, p.tooLate.Load() && stopErr == nil, "the stop lost work, and returned nil: %v", p.route)
	}
}
