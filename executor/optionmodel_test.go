package executor_test

import (
	"context"
	"errors"
	"flag"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/threadpool/threadpool/executor"
)

// A modelTask is one task with options: what the rules say of it, and what was seen.
type modelTask struct {
	opts   executor.TaskOptions
	future *executor.Future[int]
	giveUp context.CancelFunc
	way    way

	// By the rules.
	phase                phase
	acceptedIn, readyIn  int // steps; readyIn is 0 while it is deferred
	acceptedAt, asleepTo time.Duration
	number, attempts     int // the first is 0 until it is accepted
	cancelled            bool
	wantDrop             error
	wantAbandon          bool

	// As seen. optionModel.mu guards these.
	returned          bool
	submitErr         error
	starts, abandoned int
	drops             []error
	finish            chan error
}

// A way is how a task is submitted. The pool has a path for each, and the rules are the same for all.
type way int

const (
	withFuture way = iota
	withoutFuture
	onlyRetry // and with no future or OnAbandon
)

type phase int

const (
	blocked phase = iota
	waiting
	active
	over
)

// optionModel holds a real pool to the rules for tasks with options. It does not predict
// how many workers there are, but checks that there are enough and not too many.
type optionModel struct {
	pool           *executor.Pool
	cfg            executor.Config
	state          executor.State
	now, stoppedAt time.Duration
	step           int
	all            []*modelTask
	inOrder        []*modelTask // waiting or active, in the order accepted
	want           executor.Stats
	mu             sync.Mutex
}

var errModel = errors.New("this attempt fails")

func (m *optionModel) count(match func(*modelTask) bool) (n int) {
	for _, k := range m.inOrder {
		if match(k) {
			n++
		}
	}
	return n
}

func (m *optionModel) line(key string) (tasks []*modelTask) {
	for _, k := range m.inOrder {
		if key != "" && k.opts.Key == key {
			tasks = append(tasks, k)
		}
	}
	return tasks
}

func (m *optionModel) isDeferred(k *modelTask) bool {
	line := m.line(k.opts.Key)
	return k.phase == waiting && (m.now < k.asleepTo || len(line) > 0 && line[0] != k)
}

func (m *optionModel) isRunnable(k *modelTask) bool { return k.phase == waiting && !m.isDeferred(k) }

// The limits, for a newcomer.
func (m *optionModel) keyFull(o executor.TaskOptions) bool {
	waiting := len(m.line(o.Key)) - 1
	if m.cfg.KeyQueueCapacity > 0 {
		return waiting >= m.cfg.KeyQueueCapacity
	}
	room := min(m.cfg.QueueCapacity-m.count(m.isDeferred), m.cfg.MaxPoolSize+m.cfg.QueueCapacity-len(m.inOrder))
	return room > 0 && waiting >= 4*room
}

func (m *optionModel) deferredFull(o executor.TaskOptions) bool {
	return m.cfg.QueueCapacity >= 0 && (o.Delay > 0 || len(m.line(o.Key)) > 0) && m.count(m.isDeferred) >= m.cfg.QueueCapacity
}

func (m *optionModel) full(o executor.TaskOptions) bool {
	return m.keyFull(o) || m.deferredFull(o) || m.cfg.QueueCapacity >= 0 && len(m.inOrder) >= m.cfg.MaxPoolSize+m.cfg.QueueCapacity
}

// overfull reports whether a resize or retries have left the pool past its limits.
func (m *optionModel) overfull() bool {
	running := m.count(func(k *modelTask) bool { return k.phase == active })
	return running > m.cfg.MaxPoolSize || m.cfg.QueueCapacity >= 0 && m.count(m.isRunnable) > m.cfg.QueueCapacity
}

func (m *optionModel) accept(k *modelTask) {
	k.phase, k.acceptedIn, k.acceptedAt, k.asleepTo = waiting, m.step, m.now, m.now+k.opts.Delay
	m.inOrder = append(m.inOrder, k)
	m.want.Accepted++
	k.number = int(m.want.Accepted)
}

func (m *optionModel) end(k *modelTask) {
	k.phase = over
	m.inOrder = slices.DeleteFunc(m.inOrder, func(other *modelTask) bool { return other == k })
}

func (m *optionModel) drop(k *modelTask, reason error) {
	m.end(k)
	k.wantDrop, k.wantAbandon = reason, !k.cancelled
	m.want.Dropped++
}

// victim returns the task that DiscardOldest drops for a newcomer, or nil.
func (m *optionModel) victim(o executor.TaskOptions) (victim *modelTask) {
	for _, k := range m.inOrder {
		helps := true
		if line := m.line(k.opts.Key); m.keyFull(o) {
			helps = k.opts.Key == o.Key
		} else if m.deferredFull(o) && !m.isDeferred(k) {
			helps = len(line) > 1 && m.now >= line[1].asleepTo || len(line) == 1 && k.opts.Key == o.Key && o.Delay == 0
		}
		if helps && k.attempts == 0 && k.opts.Priority <= o.Priority && (victim == nil || k.opts.Priority < victim.opts.Priority) {
			victim = k
		}
	}
	return victim
}

func (m *optionModel) submit(t *rapid.T) {
	seconds := func(name string, most int) time.Duration {
		return time.Duration(max(0, rapid.IntRange(-most, most).Draw(t, name))) * time.Second
	}
	k := &modelTask{opts: executor.TaskOptions{
		Key:      rapid.SampledFrom([]string{"a", "", "b", "a"}).Draw(t, "key"),
		Priority: rapid.IntRange(-1, 1).Draw(t, "priority"),
		Delay:    seconds("delay", 2),
		MaxWait:  seconds("maxWait", 3),
		Retry:    executor.Retry{Attempts: rapid.IntRange(1, 3).Draw(t, "attempts")},
	}}
	if k.way = way(rapid.IntRange(0, int(onlyRetry)).Draw(t, "way")); k.way == onlyRetry {
		k.opts = executor.TaskOptions{Retry: k.opts.Retry}
	}
	o := k.opts
	if slices.ContainsFunc(m.all, func(b *modelTask) bool { return b.phase == blocked && o.Key != "" && b.opts.Key == o.Key }) {
		t.Skip("two submitters of one key could be let in together, in an order that the test cannot see")
	}
	unsure := m.overfull()
	m.start(k)
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()

	refuse := func(want error) {
		k.phase = over
		m.want.Rejected++
		require.True(t, k.returned)
		require.ErrorIs(t, k.submitErr, want)
	}
	wasAccepted := m.pool.Stats().Accepted > m.want.Accepted && m.pool.Stats().Dropped == m.want.Dropped
	switch policy := m.cfg.Rejection; {
	case m.state != executor.Running:
		refuse(executor.ErrShutdown)
	case !m.full(o) && !unsure || unsure && wasAccepted:
		m.accept(k)
	case policy == executor.Abort, o.Delay > 0 && m.cfg.QueueCapacity == 0,
		policy == executor.CallerRuns && (o.Key != "" || o.Delay > 0 || o.Retry.Attempts > 1):
		refuse(executor.ErrSaturated)
	case policy == executor.CallerRuns:
		refuse(nil)
		k.attempts = 1
		m.want.CallerRan++
	case policy == executor.DiscardOldest && m.victim(o) != nil:
		m.drop(m.victim(o), executor.ErrDiscarded)
		m.want.Evicted++
		m.accept(k)
	case policy != executor.Block:
		refuse(nil)
		k.wantDrop, k.wantAbandon = executor.ErrDiscarded, true
	}
}

func (m *optionModel) start(k *modelTask) {
	m.all = append(m.all, k)
	seen := func(note func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		note()
	}
	opts := k.opts
	if k.way != onlyRetry {
		opts.OnAbandon = func(context.Context, error) error { seen(func() { k.abandoned++ }); return nil }
	}
	var ctx context.Context
	ctx, k.giveUp = context.WithCancel(context.WithValue(bg, ctxKey{}, k))
	task := func(ctx context.Context) error {
		finish := make(chan error, 1)
		seen(func() { k.starts, k.finish = k.starts+1, finish })
		if executor.WorkerName(ctx) == "" {
			return nil
		}
		return <-finish
	}
	go func() {
		var f *executor.Future[int]
		var err error
		if k.way == withFuture {
			f, err = executor.SubmitWith(ctx, m.pool, opts, func(ctx context.Context) (int, error) { return 0, task(ctx) })
		} else {
			err = m.pool.ExecuteWith(ctx, opts, task)
		}
		seen(func() { k.returned, k.future, k.submitErr = true, f, err })
	}()
}

func (m *optionModel) pick(t *rapid.T, phases ...phase) *modelTask {
	var indexes []int
	for i, k := range m.all {
		if slices.Contains(phases, k.phase) {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) == 0 {
		t.Skip("no such task")
	}
	return m.all[rapid.SampledFrom(indexes).Draw(t, "task")]
}

func (m *optionModel) finish(t *rapid.T) {
	k, fails := m.pick(t, active), rapid.Bool().Draw(t, "fails")
	if fails && k.attempts < k.opts.Retry.Attempts && !k.cancelled && m.state < executor.Stop {
		k.phase, k.readyIn, k.asleepTo = waiting, 0, m.now+time.Second
	} else {
		m.end(k)
		m.want.Completed++
		if fails {
			m.want.Failed++
			k.wantAbandon = !k.cancelled
		}
	}
	if fails {
		k.finish <- executor.RetryAfter(errModel, time.Second)
	} else {
		k.finish <- nil
	}
}

func (m *optionModel) expire() {
	for _, k := range slices.Clone(m.inOrder) {
		limit := k.opts.MaxWait
		if limit == 0 {
			limit = m.cfg.MaxQueueWait
		}
		if k.attempts == 0 && limit > 0 && m.now >= k.acceptedAt+k.opts.Delay+limit {
			m.drop(k, executor.ErrExpired)
			m.want.Expired++
		}
	}
}

// saveMustWait reports whether an earlier task of k's key may yet need saving.
func (m *optionModel) saveMustWait(k *modelTask) bool {
	outOfPatience := m.state == executor.Stop && m.now >= m.stoppedAt+5*time.Second
	return k.opts.Key != "" && !outOfPatience && slices.ContainsFunc(m.inOrder, func(other *modelTask) bool {
		return other.opts.Key == k.opts.Key && other.number < k.number
	})
}

// check takes in what the pool did by itself, and holds all of it to the rules.
func (m *optionModel) check(t *rapid.T) {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.all {
		if k.phase == blocked && k.returned && k.submitErr == nil {
			require.False(t, m.keyFull(k.opts), "a blocked submitter was let in past its key's limit")
			m.accept(k)
		} else if k.phase == blocked && k.returned {
			k.phase = over
			m.want.Rejected++
		}
	}
	for _, k := range m.inOrder {
		if k.readyIn == 0 && m.isRunnable(k) {
			k.readyIn = m.step
		}
	}
	m.checkStarts(t)
	m.checkPool(t)
	for i, k := range m.all {
		require.Equal(t, k.attempts, k.starts, "attempts of %d", i)
		require.Equal(t, k.wantAbandon && k.way != onlyRetry && !m.saveMustWait(k), k.abandoned == 1, "OnAbandon of %d ran %d times", i, k.abandoned)
		require.Equal(t, k.wantDrop != nil, len(k.drops) == 1, "drops of %d: %v", i, k.drops)
		if k.wantDrop != nil {
			require.ErrorIs(t, k.drops[0], k.wantDrop)
			require.Equal(t, k.attempts > 0, errors.Is(k.drops[0], errModel))
		}
		if k.future != nil {
			require.Equal(t, k.phase == over, isClosed(k.future.Done()), "future of %d", i)
		}
		if k.phase == blocked {
			require.Equal(t, executor.Running, m.state)
			require.True(t, m.full(k.opts) || m.overfull(), "submitter %d is blocked, though there is room for it", i)
		}
	}
	m.step++
}

func (m *optionModel) checkStarts(t *rapid.T) {
	var started []*modelTask
	for _, k := range m.inOrder {
		if k.starts > k.attempts {
			require.True(t, m.isRunnable(k), "a task started out of turn or too early")
			started = append(started, k)
		}
	}
	for _, k := range started {
		k.phase = active
		if k.attempts++; k.attempts > 1 {
			m.want.Retried++
		}
	}
	for _, k := range started {
		require.LessOrEqual(t, m.count(func(k *modelTask) bool { return k.phase == active }), m.cfg.MaxPoolSize)
		for _, other := range m.inOrder {
			if m.isRunnable(other) && other.acceptedIn < m.step {
				require.GreaterOrEqual(t, k.opts.Priority, other.opts.Priority)
				require.False(t, k.opts.Priority == other.opts.Priority && other.readyIn < k.readyIn, "a later task went first")
			}
		}
	}
}

func (m *optionModel) checkPool(t *rapid.T) {
	got, want := m.pool.Stats(), m.want
	want.Active = m.count(func(k *modelTask) bool { return k.phase == active })
	want.Limit = m.cfg.MaxPoolSize
	want.Queued, want.Deferred = len(m.inOrder)-want.Active, m.count(m.isDeferred)
	for _, k := range m.inOrder {
		switch line := m.line(k.opts.Key); {
		case !m.isDeferred(k):
		case len(line) > 0 && line[0] != k:
			want.BehindKeys++
		case k.attempts > 0:
			want.InBackoff++
		default:
			want.Delayed++
		}
	}
	for _, k := range m.all {
		if k.phase == blocked {
			want.Blocked++
		}
	}
	if want.State = m.state; m.state != executor.Running && len(m.inOrder) == 0 {
		want.State = executor.Terminated
	}
	want.PoolSize, want.LargestPoolSize, want.QueueWait, want.RunTime = got.PoolSize, got.LargestPoolSize, got.QueueWait, got.RunTime
	require.Equal(t, want, got)

	if want.Queued > want.Deferred {
		require.Equal(t, got.PoolSize, got.Active, "a task waits beside an idle worker")
		require.GreaterOrEqual(t, got.PoolSize, max(m.cfg.CorePoolSize, 1), "a task waits below the core size")
		if m.cfg.GrowFirst {
			require.GreaterOrEqual(t, got.PoolSize, got.Limit, "a task waits below the limit")
		}
		if m.cfg.QueueCapacity >= 0 && want.Queued > m.cfg.QueueCapacity && want.Deferred > 0 {
			require.GreaterOrEqual(t, got.PoolSize, m.cfg.MaxPoolSize, "a task waits in a full queue below the maximum size")
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func drawOptionConfig(t *rapid.T) executor.Config {
	cfg := configs.Draw(t, "config")
	if cfg.QueueCapacity > 0 { // enough for a key to have had its share while there is room
		cfg.QueueCapacity += rapid.IntRange(0, 3).Draw(t, "moreRoom")
	}
	cfg.KeyQueueCapacity = rapid.IntRange(0, 2).Draw(t, "keyQueue")
	cfg.MaxQueueWait = rapid.SampledFrom([]time.Duration{0, 2 * time.Second}).Draw(t, "maxQueueWait")
	cfg.DisableTiming = rapid.Bool().Draw(t, "untimed")
	return cfg
}

func TestTasksWithOptionsMatchTheModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" && *soak == 0 {
		require.NoError(t, seed.Value.Set("1"))
	}
	repeat(func() { rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, matchOptionModel) }) })
}

func matchOptionModel(t *rapid.T) {
	m := &optionModel{cfg: drawOptionConfig(t), step: 1}
	var err error
	m.pool, err = executor.New("model", m.cfg, executor.WithHooks(executor.Hooks{Dropped: func(ctx context.Context, reason error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		k := ctx.Value(ctxKey{}).(*modelTask)
		k.drops = append(k.drops, reason)
	}}))
	require.NoError(t, err)
	defer func() {
		m.pool.ShutdownNow()
		synctest.Wait()
		for _, k := range m.all {
			if k.finish != nil {
				close(k.finish)
			}
		}
	}()

	sleep := func(*rapid.T) {
		m.now += time.Second
		m.expire()
		time.Sleep(time.Second)
	}
	t.Repeat(map[string]func(*rapid.T){
		// Repeated names weight the choice, so that pools fill up.
		"submit": m.submit, "submit 2": m.submit, "submit 3": m.submit, "submit 4": m.submit, "submit 5": m.submit,
		"finish": m.finish, "finish 2": m.finish, "sleep": sleep, "sleep 2": sleep,
		"cancel": func(t *rapid.T) {
			k := m.pick(t, waiting, active)
			if k.way != withFuture {
				t.Skip("it has no future")
			}
			if k.cancelled = true; k.phase == waiting {
				m.drop(k, context.Canceled)
			}
			k.future.Cancel()
		},
		"give up": func(t *rapid.T) { m.pick(t, blocked).giveUp() },
		"resize": func(t *rapid.T) {
			cfg := drawOptionConfig(t)
			if cfg.MaxQueueWait > 0 && m.cfg.MaxQueueWait == 0 { // as a step of its own, since a new worker could race an expiry
				cfg = m.cfg
				cfg.MaxQueueWait = 2 * time.Second
			}
			m.cfg = cfg
			m.expire()
			require.NoError(t, m.pool.Reconfigure(func(c *executor.Config) { *c = cfg }))
		},
		"stop": func(t *rapid.T) {
			if len(m.all) < 12 {
				t.Skip("too early to be interesting")
			}
			if rapid.Bool().Draw(t, "gently") {
				m.state = max(m.state, executor.Shutdown)
				m.pool.Shutdown()
				return
			}
			if m.state != executor.Stop {
				m.state, m.stoppedAt = executor.Stop, m.now
			}
			for _, k := range slices.Clone(m.inOrder) {
				if k.phase == waiting {
					m.drop(k, executor.ErrStopped)
				}
			}
			m.pool.ShutdownNow()
		},
		"": m.check,
	})
}
