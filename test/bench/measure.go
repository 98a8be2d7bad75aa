package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

// A tally checks that each of a number of tasks runs once.
type tally struct {
	want int64
	done chan struct{}
	_    [64]byte
	ran  atomic.Int64
	_    [64]byte
}

func newTally(tasks int) *tally { return &tally{want: int64(tasks), done: make(chan struct{})} }

func (t *tally) count() {
	if t.ran.Add(1) == t.want {
		close(t.done)
	}
}

func (t *tally) wait() {
	select {
	case <-t.done:
	case <-time.After(2 * time.Minute):
		t.verify()
	}
}

func (t *tally) verify() {
	if ran := t.ran.Load(); ran != t.want {
		must(fmt.Errorf("%d tasks ran, of %d", ran, t.want))
	}
}

// timed returns the time and allocations of each of work's n operations.
func timed(n int, work func()) figures {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	work()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	return figures{ns: float64(took) / float64(n), allocs: float64(after.Mallocs-before.Mallocs) / float64(n)}
}

// repeated is timed for n calls of op.
func repeated(n int, op func()) figures {
	return timed(n, func() {
		for range n {
			op()
		}
	})
}

// memoryInUse returns the live heap and stacks, in bytes.
func memoryInUse() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// peakMemory returns the most that the runtime has had from the system, in MB.
func peakMemory() float64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.Sys) / 1e6
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
