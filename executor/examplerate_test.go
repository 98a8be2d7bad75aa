package executor_test

import (
	"context"
	"fmt"
	"time"

	"github.com/threadpool/threadpool/executor"
)

func ExampleConfig_rate() {
	cfg := executor.Config{CorePoolSize: 8, QueueCapacity: 500, Rate: 50}
	pool, drain := examplePool(cfg)

	began := time.Now()
	for range 6 {
		check(pool.Execute(context.Background(), func(context.Context) error { return nil }))
	}
	drain()
	fmt.Println("one start every 20 ms:", time.Since(began) >= 5*20*time.Millisecond)
	// Output: one start every 20 ms: true
}

func ExampleConfig_paused() {
	pool, drain := examplePool(executor.Single())
	defer drain()

	err := pool.Reconfigure(func(cfg *executor.Config) { cfg.Paused = true })
	check(err)
	check(pool.Execute(context.Background(), say("sent")))
	fmt.Println("queued:", pool.Stats().Queued)

	check(pool.Reconfigure(func(cfg *executor.Config) { cfg.Paused = false }))
	// Output:
	// queued: 1
	// sent
}
