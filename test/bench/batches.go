package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

const (
	batchSize = 500
	batchWait = 10 * time.Millisecond
	ticker    = "channel+ticker"
)

func batchCases() []benchCase {
	return []benchCase{
		{"batches of 1 adder", 2_000_000, []string{ours, ticker}, batches(1), []target{atMost("`batch.Add`, 1 adder", 0.5, ns, ours, ticker)}},
		{"batches of 16 adders", 2_000_000, []string{ours, ticker}, batches(16), []target{atMost("`batch.Add`, 16 adders", 0.8, ns, ours, ticker)}},
	}
}

// batches measures items from their Add to their flush.
func batches(adders int) func(string, int) figures {
	return func(contender string, n int) figures {
		each, flushed, done := n/adders, 0, make(chan struct{})
		flush := func(items []int) {
			if flushed += len(items); flushed == each*adders {
				close(done)
			}
		}
		newBatcher := handWrittenBatcher
		if contender == ours {
			newBatcher = managedBatcher
		}
		add, stop := newBatcher(flush)
		f := timed(each*adders, func() {
			for range adders {
				go func() {
					for i := range each {
						add(i)
					}
				}()
			}
			<-done
		})
		if stop(); flushed != each*adders {
			must(fmt.Errorf("%d items were flushed, of %d", flushed, each*adders))
		}
		return f
	}
}

func managedBatcher(flush func([]int)) (add func(int), stop func()) {
	p, stop := managedPool(executor.Fixed(2))
	b, err := batch.New(p, "bench", batch.Config{Size: batchSize, Wait: batchWait}, func(_ context.Context, items []int) error {
		flush(items)
		return nil
	})
	must(err)
	return func(item int) { must(b.Add(context.Background(), item)) }, stop
}

// handWrittenBatcher is a channel with the batcher's capacity, a ticker and one goroutine.
func handWrittenBatcher(flush func([]int)) (add func(int), stop func()) {
	items, over := make(chan int, 10*batchSize), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		filling := make([]int, 0, batchSize)
		for tick := time.Tick(batchWait); ; {
			select {
			case item := <-items:
				if filling = append(filling, item); len(filling) < batchSize {
					continue
				}
			case <-tick:
			case <-over:
				return
			}
			if len(filling) > 0 {
				flush(filling)
				filling = filling[:0]
			}
		}
	})
	return func(item int) { items <- item }, func() { close(over); running.Wait() }
}
