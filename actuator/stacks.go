package actuator

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// stacks keeps the stacks of busy workers from the last dump. A dump stops the world, so
// only a request that asks for stacks takes one: never the watcher, a list or the page's poll.
type stacks struct {
	pools *executor.Registry

	mu          sync.Mutex
	taken       time.Time
	byGoroutine map[uint64]string
}

// of returns a worker's stack, or "" if it had no task. It takes a dump unless one was
// taken since the given time.
func (s *stacks) of(goroutine uint64, since time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.taken.After(since) {
		d := takeDump(s.pools)
		s.taken, s.byGoroutine = d.taken, make(map[uint64]string)
		for _, w := range d.workers {
			if w.busy {
				s.byGoroutine[w.ID] = w.text()
			}
		}
	}
	return s.byGoroutine[goroutine]
}

// stuckStacksEvery limits the dumps for a pool in which one task after another gets stuck.
const stuckStacksEvery = 10 * time.Second

// attach gives stuck tasks their stacks. Any dump since a task got stuck will do, so a
// client that polls causes none for a task that it has seen.
func (s *stacks) attach(all findings, now time.Time, stuckAfter time.Duration) {
	for _, f := range all {
		for i, task := range f.Tasks {
			oldest := min(task.runningFor, max(task.runningFor-stuckAfter, stuckStacksEvery)) // an older one shows another task
			f.Tasks[i].Stack.read = func() string { return s.of(task.Goroutine, now.Add(-oldest)) }
		}
	}
}

// serve answers the page, when someone unfolds a stuck task.
func (s *stacks) serve(w http.ResponseWriter, r *http.Request) {
	goroutine, err := strconv.ParseUint(r.URL.Query().Get("goroutine"), 10, 64)
	if err != nil {
		fail(w, r, http.StatusBadRequest, "name the worker: ?goroutine={id}")
		return
	}
	stack := private[string]{read: func() string { return s.of(goroutine, time.Now().Add(-time.Second)) }}
	reply(w, r, http.StatusOK, object{{"stack", stack}})
}
