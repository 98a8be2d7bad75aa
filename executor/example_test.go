package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor"
)

func Example() {
	ctx := context.Background()
	pool, err := executor.New("mail", executor.Config{CorePoolSize: 1, QueueCapacity: 100})
	if err != nil {
		log.Fatal(err)
	}

	err = pool.Execute(ctx, func(ctx context.Context) error {
		fmt.Println("sending on", executor.WorkerName(ctx))
		return nil
	})
	if err != nil {
		log.Fatal(err) // ErrSaturated or ErrShutdown: the task will not run
	}

	if err := pool.Close(ctx); err != nil { // waits for what was accepted
		log.Fatal(err)
	}
	// Output: sending on mail-0
}

// mustPool returns a pool, and a function that drains it.
func mustPool(name string, cfg executor.Config, opts ...executor.Option) (_ *executor.Pool, drain func()) {
	pool, err := executor.New(name, cfg, opts...)
	if err != nil {
		log.Fatal(err)
	}
	return pool, func() {
		if err := pool.Close(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
}

func ExamplePool_Execute_saturated() {
	ctx := context.Background()
	pool, drain := mustPool("reports", executor.Config{CorePoolSize: 1, QueueCapacity: 1})
	defer drain()
	release := make(chan struct{})
	defer close(release)

	for range 3 {
		err := pool.Execute(ctx, func(context.Context) error { <-release; return nil })
		if errors.Is(err, executor.ErrSaturated) {
			fmt.Println(err) // a server would answer 503
		}
	}
	// Output: executor "reports": workers and queue are full (max pool size 1, queue capacity 1)
}

func ExampleSubmit() {
	ctx := context.Background()
	pool, drain := mustPool("prices", executor.Fixed(4))
	defer drain()

	future, err := executor.Submit(ctx, pool, func(context.Context) (int, error) {
		return 6 * 7, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	price, err := future.Get(ctx)
	fmt.Println(price, err)
	// Output: 42 <nil>
}

func ExampleInvokeAll() {
	ctx := context.Background()
	pool, drain := mustPool("words", executor.CPUBound())
	defer drain()
	shout := func(word string) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return strings.ToUpper(word), nil }
	}

	futures, err := executor.InvokeAll(ctx, pool, shout("in"), shout("order"))
	if err != nil {
		log.Fatal(err)
	}
	for _, future := range futures {
		fmt.Println(future.Get(ctx))
	}
	// Output:
	// IN <nil>
	// ORDER <nil>
}

func ExampleInvokeAny() {
	pool, drain := mustPool("mirrors", executor.Fixed(2))
	defer drain()
	slow := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	fast := func(context.Context) (string, error) { return "fast mirror", nil }

	fmt.Println(executor.InvokeAny(context.Background(), pool, slow, fast))
	// Output: fast mirror <nil>
}

func ExamplePool_Reconfigure() {
	pool, drain := mustPool("orders", executor.Config{CorePoolSize: 4, QueueCapacity: 100})
	defer drain()

	err := pool.Reconfigure(func(cfg *executor.Config) {
		cfg.CorePoolSize = 16
		cfg.Rejection = executor.CallerRuns
	})
	fmt.Println(pool.Config().MaxPoolSize, pool.Config().Rejection, err)
	// Output: 16 caller-runs <nil>
}

func ExampleWithHooks() {
	pool, drain := mustPool("sync", executor.Single(), executor.WithHooks(executor.Hooks{
		AfterExecute: func(ctx context.Context, err error) {
			info, _ := executor.TaskInfo(ctx)
			fmt.Println(info.Worker, "ended with", err)
		},
	}))
	defer drain()

	if err := pool.Execute(context.Background(), func(context.Context) error { panic("oops") }); err != nil {
		log.Fatal(err)
	}
	// Output: sync-0 ended with panic: oops
}

func ExampleUntilDrain() {
	pool, drain := mustPool("poller", executor.Single())
	defer drain()
	poll := func(context.Context) {}

	err := pool.Execute(context.Background(), func(ctx context.Context) error {
		stopping, cancel := executor.UntilDrain(ctx)
		defer cancel()
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				poll(ctx) // not with stopping: a poll that has begun should finish
			case <-stopping.Done():
				fmt.Println(context.Cause(stopping))
				return nil
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: pool is shut down
}

// Pools in one registry can pass work to each other until all are idle.
func ExampleRegistry() {
	ctx := context.Background()
	pools := executor.NewRegistry()
	parse, err := pools.New("parse", executor.CPUBound())
	if err != nil {
		log.Fatal(err)
	}
	store, err := pools.New("store", executor.Single())
	if err != nil {
		log.Fatal(err)
	}

	err = parse.Execute(ctx, func(ctx context.Context) error {
		return store.Execute(ctx, func(ctx context.Context) error {
			fmt.Println("stored by", executor.WorkerName(ctx))
			return nil
		})
	})
	if err := errors.Join(err, pools.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	// Output: stored by store-0
}
