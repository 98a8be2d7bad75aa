package executor_test

import (
	"context"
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
