package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// A load is producers that submit as fast as a pool lets them.
type load struct {
	producers, workers int
	spins              int  // the work in each task
	withValues         bool // submit with a request's context
	timeWaits          bool // time each submission
}

func (l load) String() string { return fmt.Sprintf("%d:%d", l.producers, l.workers) }

// spinsPerMicrosecond measures this machine, by its best of several tries.
func spinsPerMicrosecond() int {
	const n = 1_000_000
	best := time.Hour
	for range 50 {
		start := time.Now()
		spin(n)
		best = min(best, time.Since(start))
	}
	return int(n * time.Microsecond / best)
}

//go:noinline
func spin(n int) {
	x := uint64(n)
	for range n {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	runtime.KeepAlive(x)
}

func (l load) measure(contender string, n int) figures {
	each := n / l.producers
	tasks := newTally(each * l.producers)
	p := newPool(contender, l.workers, l.withValues, func(context.Context) error {
		if l.spins > 0 {
			spin(l.spins)
		}
		tasks.count()
		return nil
	})

	ctx := context.Background()
	if l.withValues {
		request, cancel := context.WithCancel(ctx)
		defer cancel()
		ctx = context.WithValue(request, requestKey{}, "trace")
	}
	worst := make([]time.Duration, l.producers)
	produce := func(producer int) {
		for i := producer * each; i < (producer+1)*each; i++ {
			if !l.timeWaits {
				p.submit(ctx, i)
				continue
			}
			start := time.Now()
			p.submit(ctx, i)
			if took := time.Since(start); took > worst[producer] {
				worst[producer] = took
			}
		}
	}

	f := timed(each*l.producers, func() {
		var producers sync.WaitGroup
		for i := range l.producers {
			producers.Go(func() { produce(i) })
		}
		producers.Wait()
		tasks.wait()
	})
	p.stop()
	tasks.verify()
	if l.timeWaits {
		f[worstWait] = milliseconds(slices.Max(worst))
	}
	return f
}

// sleepers is the case that ants is built for: very many tasks that wait.
func sleepers(contender string, n int) figures {
	const workers = 10_000
	tasks := newTally(n)
	task := func(context.Context) error {
		time.Sleep(time.Millisecond)
		tasks.count()
		return nil
	}
	var p pool
	if contender == ours {
		// ants also lets a worker go after a second.
		managed, stop := managedPool(executor.Config{MaxPoolSize: workers, KeepAlive: time.Second, Rejection: executor.Block})
		p = pool{func(ctx context.Context, _ int) { must(managed.Execute(ctx, task)) }, stop}
	} else {
		p = newPool(contender, workers, false, task)
	}
	f := timed(n, func() {
		for i := range n {
			p.submit(context.Background(), i)
		}
		tasks.wait()
	})
	f[peakMB] = peakMemory()
	p.stop()
	tasks.verify()
	return f
}

func rejections(_ string, n int) figures {
	p, stop := managedPool(executor.Config{CorePoolSize: 1})
	defer stop()
	release := make(chan struct{})
	defer close(release)
	task := func(context.Context) error { <-release; return nil }
	must(p.Execute(context.Background(), task))
	return repeated(n, func() {
		if p.Execute(context.Background(), task) == nil {
			must(errors.New("a full pool accepted a task"))
		}
	})
}
