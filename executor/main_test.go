package executor_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // many tests fail tasks on purpose
	goleak.VerifyTestMain(m)
}

var bg = context.Background()

func noop(context.Context) error { return nil }

type ctxKey struct{}

// stage hands out numbered tasks that run until the test finishes them. It
// must be made inside a synctest bubble, after the pool.
type stage struct {
	t *testing.T

	mu      sync.Mutex
	running map[int]chan struct{}
	started []int
	over    bool
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, running: map[int]chan struct{}{}}
	t.Cleanup(s.finishAll)
	return s
}

func (s *stage) task(id int) executor.Task {
	return func(context.Context) error {
		finish := make(chan struct{})
		s.mu.Lock()
		s.started = append(s.started, id)
		if s.over {
			close(finish)
		} else {
			s.running[id] = finish
		}
		s.mu.Unlock()
		<-finish
		return nil
	}
}

// execute submits tasks that must be accepted, and lets the pool settle after each.
func (s *stage) execute(p *executor.Pool, ids ...int) {
	s.t.Helper()
	for _, id := range ids {
		require.NoError(s.t, p.Execute(bg, s.task(id)))
		synctest.Wait()
	}
}

// finish ends running tasks, and lets the pool settle after each.
func (s *stage) finish(ids ...int) {
	s.t.Helper()
	for _, id := range ids {
		synctest.Wait()
		s.mu.Lock()
		finish, ok := s.running[id]
		delete(s.running, id)
		s.mu.Unlock()
		require.True(s.t, ok, "task %d is not running", id)
		close(finish)
	}
	synctest.Wait()
}

// finishAll ends the running tasks, and has later ones return at once.
func (s *stage) finishAll() {
	s.mu.Lock()
	s.over = true
	for _, finish := range s.running {
		close(finish)
	}
	clear(s.running)
	s.mu.Unlock()
	synctest.Wait()
}

// active returns the running tasks, once the pool has settled.
func (s *stage) active() []int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq([]int{}, slices.Values(slices.Sorted(maps.Keys(s.running))))
}

// order returns all the tasks that have started, in that order.
func (s *stage) order() []int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.started)
}

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// async runs fn on a goroutine of its own until it returns or blocks.
func async(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}

// outcome requires that an async call has returned, and returns its error.
func outcome(t *testing.T, result <-chan error) error {
	t.Helper()
	synctest.Wait()
	require.Len(t, result, 1, "the call is still waiting")
	return <-result
}

func requireWaiting(t *testing.T, result <-chan error) {
	t.Helper()
	synctest.Wait()
	require.Empty(t, result, "the call has returned")
}

// counts is the part of Stats that can be compared.
type counts struct{ Accepted, Completed, Failed, Dropped, Rejected, Active, Queued int }

func countsOf(p *executor.Pool) counts {
	s := p.Stats()
	return counts{int(s.Accepted), int(s.Completed), int(s.Failed), int(s.Dropped), int(s.Rejected), s.Active, s.Queued}
}

func requireCounts(t *testing.T, p *executor.Pool, want counts) {
	t.Helper()
	synctest.Wait()
	require.Equal(t, want, countsOf(p))
}

func submit(t *testing.T, p *executor.Pool, task executor.Task) *executor.Future[int] {
	t.Helper()
	f, err := executor.Submit(bg, p, func(ctx context.Context) (int, error) { return 1, task(ctx) })
	require.NoError(t, err)
	return f
}

// errOf requires that f is complete, and returns its error.
func errOf[T any](t *testing.T, f *executor.Future[T]) error {
	t.Helper()
	select {
	case <-f.Done():
	default:
		require.Fail(t, "the future is not complete")
	}
	_, err := f.Get(bg)
	return err
}

// journal records what hooks see, with the value under ctxKey.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, fmt.Sprintf(format, args...))
}

func (j *journal) read() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

func (j *journal) hooks() executor.Option {
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: func(ctx context.Context) context.Context {
			if v := ctx.Value(ctxKey{}); v != nil {
				j.add("before %v", v)
			}
			return ctx
		},
		AfterExecute: func(ctx context.Context, err error) {
			if v := ctx.Value(ctxKey{}); v != nil {
				j.add("after %v: %v", v, err)
			}
		},
		Dropped: func(ctx context.Context, err error) { j.add("dropped %v: %v", ctx.Value(ctxKey{}), err) },
	})
}

func tagged(v string) context.Context { return context.WithValue(bg, ctxKey{}, v) }
