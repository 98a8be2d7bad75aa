package main

import (
	"context"
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// Ways to load a pool that has a rate.
const (
	rateBacklog = "a backlog"
	rateOneKey  = "one key"
	rateNoQueue = "no queue"
	rateWaiting = "a waiting caller"
)

const (
	highRate    = 5000
	busiestSpan = "starts in the busiest second"
)

// rateCase is a rate whose starts are closer together than a real timer is punctual.
func rateCase() benchCase {
	c := benchCase{name: "rate", n: 6000, contenders: []string{rateBacklog, rateOneKey, rateNoQueue, rateWaiting}, measure: atHighRate}
	for _, load := range c.contenders {
		c.targets = append(c.targets, atMost("A `Rate` of 5,000, with "+load, 204_000, ns, load).minor()) // 98% of the rate
	}
	c.targets[0].isMinor = false
	c.targets = append(c.targets, atMost("The busiest second of that backlog", 1.01*highRate+1, busiestSpan, rateBacklog))
	return c
}

func atHighRate(load string, n int) figures {
	cfg := executor.Config{CorePoolSize: 2, QueueCapacity: executor.Unbounded, Rate: highRate}
	if load == rateNoQueue {
		cfg.QueueCapacity, cfg.Rejection = 0, executor.Block
	}
	p, stop := managedPool(cfg)
	defer stop()

	ctx, tasks, starts, began := context.Background(), newTally(n), make([]time.Duration, n), time.Now()
	f := timed(n, func() {
		for i := range n {
			task := func(context.Context) error { starts[i] = time.Since(began); tasks.count(); return nil }
			switch load {
			case rateOneKey:
				must(p.ExecuteWith(ctx, executor.TaskOptions{Key: "k"}, task))
			case rateWaiting:
				future, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
				must(err)
				<-future.Done()
			default:
				must(p.Execute(ctx, task))
			}
		}
		tasks.wait()
	})
	slices.Sort(starts)
	for first, at := range starts {
		next, _ := slices.BinarySearch(starts, at+time.Second)
		f[busiestSpan] = max(f[busiestSpan], float64(next-first))
	}
	return f
}
