package actuator

import (
	"sync"
	"time"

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
	dumped := false // once is enough, however long that takes
	for _, f := range findings {
		for i, task := range f.Tasks {
			// A dump from before the task began shows some other task.
			if !dumped && time.Since(s.taken) >= min(stacksFresh, task.of.RunningFor) {
				s.dump(pools)
				dumped = true
			}
			f.Tasks[i].Stack = s.byGoroutine[task.of.GoroutineID]
		}
	}
}

func (s *stacks) dump(pools *executor.Registry) {
	s.taken, s.byGoroutine = time.Now(), make(map[uint64]string)
	for _, w := range takeDump(pools).workers {
		if w.busy {
			s.byGoroutine[w.ID] = w.text()
		}
	}
}
