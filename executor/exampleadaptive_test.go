package executor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/threadpool/threadpool/executor"
)

func ExampleAdaptive() {
	ctx := context.Background()
	pool, err := executor.New("orders", executor.Adaptive(500))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the limit starts at", pool.Stats().Limit)

	for range 1000 {
		err := pool.Execute(ctx, func(context.Context) error {
			time.Sleep(10 * time.Millisecond) // a call that more workers do not slow down
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := pool.Close(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("it grew:", pool.Stats().LargestPoolSize > 8)
	// Output:
	// the limit starts at 8
	// it grew: true
}

func ExampleConfig_growFirst() {
	cfg := executor.Config{MaxPoolSize: 20, QueueCapacity: 200, KeepAlive: time.Minute, GrowFirst: true}
	pool, drain := mustPool("orders", cfg)
	defer drain()
	release := make(chan struct{})
	defer close(release)

	for range 25 {
		if err := pool.Execute(context.Background(), func(context.Context) error { <-release; return nil }); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(pool.Stats().PoolSize, "workers,", pool.Stats().Queued, "queued")
	// Output: 20 workers, 5 queued
}
