package actuator

import (
	"fmt"
	"sync"
	"time"

	"github.com/threadpool/threadpool/actuator/internal/traceback"
	"github.com/threadpool/threadpool/executor"
)

// stacksFresh spares the app: a dump stops the world, and a dashboard asks each second.
const stacksFresh = 10 * time.Second

// stacks keeps the stacks of busy workers from the last dump.
type stacks struct {
	mu          sync.Mutex
	taken       time.Time
	byGoroutine map[uint64]string
}

// attach gives stuck tasks their stacks.
func (s *stacks) attach(pools *executor.Registry, findings []finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range findings {
		for i, task := range f.Tasks {
			// A dump from before the task began shows some other task.
			if time.Since(s.taken) >= min(stacksFresh, task.of.RunningFor) {
				s.dump(pools)
			}
			f.Tasks[i].Stack = s.byGoroutine[task.of.GoroutineID]
		}
	}
}

func (s *stacks) dump(pools *executor.Registry) {
	s.taken, s.byGoroutine = time.Now(), make(map[uint64]string)
	busy := make(map[uint64]bool)
	for _, p := range pools.Pools() {
		for _, w := range p.Workers() {
			busy[w.GoroutineID] = w.Busy
		}
	}
	for _, g := range traceback.All() {
		if busy[g.ID] {
			s.byGoroutine[g.ID] = fmt.Sprintf("goroutine %d [%s]:\n%s", g.ID, g.Status, g.Stack)
		}
	}
}
