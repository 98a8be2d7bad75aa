package actuator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/threadpool/threadpool/actuator/internal/traceback"
	"github.com/threadpool/threadpool/executor"
)

// A dump has the stacks of the goroutines at one time. It does not change once taken.
type dump struct {
	taken   time.Time
	workers []dumpedWorker        // by pool
	others  []traceback.Goroutine // by ID
	omitted int                   // goroutines that did not fit
}

type dumpedWorker struct {
	traceback.Goroutine
	pool, thread string
	busy         bool
}

func takeDump(pools *executor.Registry) *dump {
	all, omitted := traceback.All()
	d := &dump{taken: time.Now(), omitted: omitted}
	byID := make(map[uint64]traceback.Goroutine, len(all))
	for _, g := range all {
		byID[g.ID] = g
	}
	for _, p := range pools.Pools() {
		for _, w := range p.Workers() {
			if g, found := byID[w.GoroutineID]; found { // or else it is new, or did not fit
				d.workers = append(d.workers, dumpedWorker{g, p.Name(), w.Name, w.Busy})
				delete(byID, g.ID)
			}
		}
	}
	d.others = slices.DeleteFunc(all, func(g traceback.Goroutine) bool { return byID[g.ID].ID == 0 })
	slices.SortFunc(d.others, func(a, b traceback.Goroutine) int { return cmp.Compare(a.ID, b.ID) })
	return d
}

// notice says what a dump that was cut lacks.
func (d *dump) notice() string {
	return fmt.Sprintf("This dump was cut at %d MiB: about %d goroutines are left out.", traceback.Limit>>20, d.omitted)
}

// text returns the stack under its header, and shares no memory with the dump.
func (w dumpedWorker) text() string {
	return strings.TrimSpace(fmt.Sprintf("goroutine %d [%s]:\n%s", w.ID, w.Status, w.Stack))
}

// mostDumps is two so that one stalled client does not make the others' dumps stale.
const mostDumps = 2

// sharedDumps bounds the memory that clients can hold by reading slowly.
type sharedDumps struct {
	mu      sync.Mutex
	readers map[*dump]int // the dumps that are being sent
}

// borrow takes a new dump or, if mostDumps are being sent, shares the newest of them.
func (s *sharedDumps) borrow(pools *executor.Registry) (d *dump, giveBack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.readers) < mostDumps {
		d = takeDump(pools)
	}
	for other := range s.readers {
		if d == nil || other.taken.After(d.taken) {
			d = other
		}
	}
	if s.readers == nil {
		s.readers = make(map[*dump]int)
	}
	s.readers[d]++
	return d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.readers[d]--; s.readers[d] == 0 {
			delete(s.readers, d)
		}
	}
}
