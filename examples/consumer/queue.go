package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/poolfx"
)

// queue stands in for a message broker.
type queue struct {
	messages            chan int
	accepted, processed atomic.Int64
}

func newQueue(lc fx.Lifecycle) *queue {
	q := &queue{messages: make(chan int, 50)}
	// poolfx waits for the consumers before it lets this hook run.
	lc.Append(fx.StopHook(func() {
		fmt.Printf("accepted=%d processed=%d\n", q.accepted.Load(), q.processed.Load())
	}))
	return q
}

// startProducer feeds the queue until the app stops.
func startProducer(lc poolfx.Intake, q *queue) {
	ctx, cancel := context.WithCancel(context.Background())
	var producer sync.WaitGroup
	produce := func() {
		for id, tick := 1, time.Tick(100*time.Millisecond); ctx.Err() == nil; id++ {
			select {
			case q.messages <- id:
				q.accepted.Add(1)
				<-tick
			case <-ctx.Done():
			}
		}
	}
	lc.Append(fx.StartStopHook(
		func() { producer.Go(produce) },
		func() { cancel(); producer.Wait() },
	))
}
