package executor_test

import (
	"context"
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/threadpool/threadpool/executor"
)

var configs = rapid.Custom(func(t *rapid.T) executor.Config {
	c := executor.Config{
		CorePoolSize:  rapid.IntRange(0, 3).Draw(t, "core"),
		QueueCapacity: rapid.SampledFrom([]int{1, 0, 2, 3, executor.Unbounded}).Draw(t, "queue"),
		KeepAlive:     time.Duration(rapid.IntRange(0, 3).Draw(t, "keepAlive")) * time.Second,
		Rejection:     executor.Block - executor.Policy(rapid.IntRange(0, 4).Draw(t, "policy")),
	}
	c.MaxPoolSize = max(c.CorePoolSize, 1)
	c.GrowFirst = rapid.IntRange(0, 2).Draw(t, "growth") == 2
	if c.QueueCapacity != executor.Unbounded || c.GrowFirst {
		c.MaxPoolSize += rapid.IntRange(0, 2).Draw(t, "extra")
	}
	if c.QueueCapacity == 0 && c.Rejection == executor.DiscardOldest {
		c.Rejection = executor.Block
	}
	c.AllowCoreTimeout = c.KeepAlive > 0 && rapid.Bool().Draw(t, "coreTimeout")
	return c
})

var gatedConfigs = rapid.Custom(func(t *rapid.T) executor.Config {
	c := configs.Draw(t, "config")
	c.CorePoolSize = c.MaxPoolSize
	c.Rate = rapid.SampledFrom([]float64{1, 0, 0.5}).Draw(t, "rate")
	c.Paused = rapid.IntRange(0, 3).Draw(t, "paused") == 1
	return c
})

// subject is a real pool, with a record of what became of each task.
type subject struct {
	pool *executor.Pool

	mu       sync.Mutex
	finish   map[int]chan struct{}
	giveUp   map[int]context.CancelFunc
	futures  map[int]*executor.Future[int]
	returned map[int]error
	ended    map[int]error
	endings  int
}

func newSubject(cfg executor.Config) (s *subject, err error) {
	s = &subject{
		finish: map[int]chan struct{}{}, giveUp: map[int]context.CancelFunc{}, futures: map[int]*executor.Future[int]{},
		returned: map[int]error{}, ended: map[int]error{},
	}
	end := func(ctx context.Context, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ended[ctx.Value(ctxKey{}).(int)] = err
		s.endings++
	}
	s.pool, err = executor.New("model", cfg, executor.WithHooks(executor.Hooks{AfterExecute: end, Dropped: end}))
	return s, err
}

func (s *subject) submit(id int, asFuture bool) {
	ctx, cancel := context.WithCancel(context.WithValue(bg, ctxKey{}, id))
	s.giveUp[id] = cancel
	task := func(ctx context.Context) error {
		if executor.WorkerName(ctx) != "" {
			finish := make(chan struct{})
			s.mu.Lock()
			s.finish[id] = finish
			s.mu.Unlock()
			<-finish
		}
		return nil
	}
	go func() {
		var f *executor.Future[int]
		var err error
		if asFuture {
			f, err = executor.Submit(ctx, s.pool, func(ctx context.Context) (int, error) { return id, task(ctx) })
		} else {
			err = s.pool.Execute(ctx, task)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.returned[id] = err
		if f != nil {
			s.futures[id] = f
		}
	}()
}

func (s *subject) release(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.finish[id])
	delete(s.finish, id)
}

func (s *subject) requireLike(t *rapid.T, m *model) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.pool.Stats()
	require.ElementsMatch(t, m.running, slices.Collect(maps.Keys(s.finish)), "running")
	require.Equal(t, m.counts, countsOf(s.pool))
	require.Equal(t, m.state, stats.State)
	require.Equal(t, len(m.blocked), stats.Blocked, "blocked")
	if !m.gated {
		require.Equal(t, []int{m.size(), m.largest}, []int{stats.PoolSize, stats.LargestPoolSize}, "size, largest")
	}

	require.Equal(t, m.ended, s.ended)
	require.Len(t, m.ended, s.endings, "a task ended twice")
	require.Len(t, s.returned, len(m.returned))
	for id, want := range m.returned {
		require.ErrorIs(t, s.returned[id], want, "submission of %d", id)
	}
	expired, cancel := context.WithTimeout(bg, 0)
	defer cancel()
	for id, f := range s.futures {
		want, ended := m.ended[id]
		if !ended {
			want = context.DeadlineExceeded
		}
		_, err := f.Get(expired)
		require.ErrorIs(t, err, want, "future of %d", id)
	}
}

func TestPoolMatchesTheModel(t *testing.T)                  { checkModel(t, configs) }
func TestPoolWithARateOrAPauseMatchesTheModel(t *testing.T) { checkModel(t, gatedConfigs) }

func checkModel(t *testing.T, from *rapid.Generator[executor.Config]) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" && *soak == 0 {
		require.NoError(t, seed.Value.Set("1"))
	}
	repeat(func() {
		rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, func(t *rapid.T) { matchModel(t, from) }) })
	})
}

func matchModel(t *rapid.T, from *rapid.Generator[executor.Config]) {
	m := &model{cfg: from.Draw(t, "config"), gated: from == gatedConfigs, returned: map[int]error{}, ended: map[int]error{}}
	s, err := newSubject(m.cfg)
	require.NoError(t, err)
	defer func() {
		s.pool.ShutdownNow()
		synctest.Wait()
		for id := range s.finish {
			s.release(id)
		}
	}()

	next := 0
	submit := func(t *rapid.T) {
		next++
		m.submit(next)
		s.submit(next, rapid.Bool().Draw(t, "future"))
	}
	pick := func(t *rapid.T, ids []int) int {
		if len(ids) == 0 {
			t.Skip("no such task")
		}
		return rapid.SampledFrom(ids).Draw(t, "task")
	}
	finish := func(t *rapid.T) {
		id := pick(t, m.running)
		m.finish(id)
		s.release(id)
	}
	t.Repeat(map[string]func(*rapid.T){
		// Repeated names weight the choice, so that pools fill up.
		"submit": submit, "submit 2": submit, "submit 3": submit, "submit 4": submit,
		"finish": finish, "finish 2": finish,
		"cancel": func(t *rapid.T) {
			id := pick(t, slices.Sorted(maps.Keys(s.futures)))
			if slices.Contains(m.queue, id) {
				m.drop(id, context.Canceled)
			}
			s.futures[id].Cancel()
		},
		"give up": func(t *rapid.T) {
			id := pick(t, m.blocked)
			m.blocked = without(m.blocked, id)
			m.reject(id, context.Canceled)
			s.giveUp[id]()
		},
		"resize": func(t *rapid.T) {
			cfg := from.Draw(t, "config")
			m.reconfigure(cfg)
			require.NoError(t, s.pool.Reconfigure(func(c *executor.Config) { *c = cfg }))
		},
		"sleep": func(*rapid.T) {
			m.now += time.Second
			time.Sleep(time.Second)
		},
		"stop": func(t *rapid.T) {
			if next < 12 {
				t.Skip("too early to be interesting")
			}
			if rapid.Bool().Draw(t, "gently") {
				m.state = max(m.state, executor.Shutdown)
				s.pool.Shutdown()
				return
			}
			m.state = max(m.state, executor.Stop)
			require.Equal(t, len(m.queue), s.pool.ShutdownNow())
			for len(m.queue) > 0 {
				m.drop(m.queue[0], executor.ErrStopped)
			}
		},
		"": func(t *rapid.T) {
			m.settle()
			s.requireLike(t, m)
		},
	})
}
