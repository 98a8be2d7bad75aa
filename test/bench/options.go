package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"

	"github.com/threadpool/threadpool/executor"
)

// Contenders that use one of the pool's features.
const (
	keyed      = "poolfx keyed"
	ranked     = "poolfx ranked"
	timeLimit  = "poolfx timeout"
	retrying   = "poolfx retry"
	failing    = "poolfx failing"
	rated      = "poolfx rate"
	expiring   = "poolfx expiring"
	adaptive   = "poolfx adaptive"
	mapped     = "poolfx Map"
	streamed   = "poolfx ForEach"
	ownTimeout = "context.WithTimeout"
	workQueue  = "workqueue"
)

func optionCases() (cases []benchCase) {
	for _, l := range smallAndLarge {
		contenders := []string{ours, timeLimit, retrying, ranked, keyed, workQueue, failing, rated, expiring, adaptive}
		cases = append(cases, benchCase{"options " + l.String(), 500_000, contenders, l.measure, []target{
			atMost("`Timeout` that does not fire", 2.5, ns, timeLimit, ours),
			atMost("`Retry` that is not needed", 1.5, ns, retrying, ours),
			atMost("Three priorities", 3, ns, ranked, ours),
			atMost("777 keys", 3, ns, keyed, ours),
			atMost("777 keys, to `workqueue`", 1, ns, keyed, workQueue),
			atMost("A task that fails, with its error kept", 4, ns, failing, ours),
			atMost("`Rate` that is never reached", 1.5, ns, rated, ours),
			atMost("`MaxQueueWait`", 1.3, ns, expiring, ours),
			atMost("`Adaptive`", 1.3, ns, adaptive, ours),
		}})
	}
	return append(cases, benchCase{"real timeout 1:2", 300_000, []string{timeLimit, ownTimeout}, realTimeouts, []target{
		atMost("`Timeout` and a `select` on `Done`, to a task that calls `context.WithTimeout`", 1, ns, timeLimit, ownTimeout),
	}})
}

// realTimeouts measures tasks that use their deadline, as any call over a network does.
func realTimeouts(contender string, n int) figures {
	tasks := newTally(n)
	task := func(ctx context.Context) error {
		if contender == ownTimeout {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Minute)
			defer cancel()
		}
		select {
		case <-ctx.Done():
		default:
			tasks.count()
		}
		return nil
	}
	p := newOurs(contender, 2, task)
	defer p.stop()
	return timed(n, func() {
		for i := range n {
			p.submit(context.Background(), i)
		}
		tasks.wait()
	})
}

// optionsOf gives the options of a contender's task by its number.
var optionsOf = map[string]func(i int) executor.TaskOptions{
	keyed:     func(i int) executor.TaskOptions { return executor.TaskOptions{Key: keys[i%len(keys)]} },
	ranked:    func(i int) executor.TaskOptions { return executor.TaskOptions{Priority: i%3 - 1} },
	timeLimit: func(int) executor.TaskOptions { return executor.TaskOptions{Timeout: time.Minute} },
	retrying:  func(int) executor.TaskOptions { return executor.TaskOptions{Retry: executor.Retry{Attempts: 3}} },
}

// keys are what the keyed cases count through.
var keys = func() (keys [777]string) {
	for i := range keys {
		keys[i] = fmt.Sprint("customer-", i)
	}
	return keys
}()

// keyedWorkQueue runs tasks in order for each key, on client-go's workqueue. That holds
// only keys, so each has a list of its tasks beside it. Keys take turns, as in poolfx, but
// nothing is bounded.
func keyedWorkQueue(workers int, task executor.Task) pool {
	queue := workqueue.NewTyped[string]()
	var mu sync.Mutex
	waiting := map[string][]executor.Task{}
	take := func(key string) (next executor.Task, more bool) {
		mu.Lock()
		defer mu.Unlock()
		tasks := waiting[key]
		switch len(tasks) {
		case 0: // the key was added again for a task that has run since
			return nil, false
		case 1:
			delete(waiting, key)
		default:
			waiting[key] = tasks[1:]
		}
		return tasks[0], len(tasks) > 1
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, over := queue.Get(); !over; key, over = queue.Get() {
				next, more := take(key)
				if next != nil {
					must(next(context.Background()))
				}
				if more {
					queue.Add(key)
				}
				queue.Done(key)
			}
		})
	}
	submit := func(_ context.Context, i int) {
		key := keys[i%len(keys)]
		mu.Lock()
		waiting[key] = append(waiting[key], task)
		mu.Unlock()
		queue.Add(key)
	}
	return pool{submit, func() { queue.ShutDown(); running.Wait() }}
}

func groupCases() (cases []benchCase) {
	for _, l := range smallAndLarge {
		cases = append(cases, benchCase{
			fmt.Sprint("group of ", l.workers), 300_000, []string{mapped, streamed, errGroup}, group(l.workers), []target{
				atMost(fmt.Sprintf("`Map`, %d workers", l.workers), 0.6, ns, mapped, errGroup),
				atMost(fmt.Sprintf("`ForEach`, %d workers", l.workers), 0.6, ns, streamed, errGroup).minor(),
			},
		})
	}
	return cases
}

// group measures one call with n items.
func group(workers int) func(string, int) figures {
	return func(contender string, n int) figures {
		ctx, tasks, items := context.Background(), newTally(n), make([]int, n)
		defer tasks.verify()
		fn := func(context.Context, int) error { tasks.count(); return nil }
		if contender == errGroup {
			return timed(n, func() {
				g, ctx := errgroup.WithContext(ctx)
				g.SetLimit(workers)
				for _, item := range items {
					g.Go(func() error { return fn(ctx, item) })
				}
				must(g.Wait())
			})
		}
		p, stop := managedPool(executor.Config{CorePoolSize: workers, QueueCapacity: queueCapacity})
		defer stop()
		if contender == streamed {
			return timed(n, func() { must(executor.ForEach(ctx, p, slices.Values(items), fn)) })
		}
		return timed(n, func() {
			_, err := executor.Map(ctx, p, items, func(ctx context.Context, item int) (int, error) { return item, fn(ctx, item) })
			must(err)
		})
	}
}

// delayed has n tasks wait at once, with delays in no order, and then drops them.
func delayed(n int) figures {
	p, stop := managedPool(executor.Fixed(2), fx.StopTimeout(3*time.Hour)) // or each would need an OnAbandon
	defer stop()
	task := func(context.Context) error { return nil }
	random := rand.New(rand.NewPCG(1, 2))

	before := memoryInUse()
	f := repeated(n, func() {
		delay := time.Hour + time.Duration(random.Int64N(int64(time.Hour)))
		must(p.ExecuteWith(context.Background(), executor.TaskOptions{Delay: delay}, task))
	})
	f[bytesEach] = (memoryInUse() - before) / float64(n)
	if waiting := p.Stats().Deferred; waiting != n {
		must(fmt.Errorf("%d tasks wait, of %d", waiting, n))
	}
	p.ShutdownNow()
	return f
}
