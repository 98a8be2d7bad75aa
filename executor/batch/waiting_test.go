package batch_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func (s *sink) sizes() (sizes []int) {
	for _, items := range s.read() {
		sizes = append(sizes, len(items))
	}
	return sizes
}

// submitDos submits n tasks, each of which calls Do on the next of the batchers in turn.
func submitDos(t *testing.T, p *executor.Pool, n int, batchers ...*batch.Batcher[int]) {
	for i := range n {
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { return batchers[i%len(batchers)].Do(ctx, i) }))
	}
}

func TestABatchThatEveryWorkerWaitsFor(t *testing.T) {
	t.Parallel()
	large := batch.Config{Size: 500, Wait: time.Hour}
	for name, c := range map[string]struct {
		pool    executor.Config
		workers int
	}{
		"fixed": {executor.Fixed(8), 8}, "single": {executor.Single(), 1},
		"that queues before it grows": {executor.Config{CorePoolSize: 4, MaxPoolSize: 8, QueueCapacity: 100}, 4},
		"that grows first":            {executor.Config{CorePoolSize: 2, MaxPoolSize: 8, QueueCapacity: 100, GrowFirst: true}, 8},
	} {
		for _, where := range []string{"the same pool", "another"} {
			bubble(t, fmt.Sprintf("is flushed at once, from a pool %s to %s", name, where), func(t *testing.T) {
				p, s := executortest.New(t, c.pool), sink{takes: time.Second}
				flusher := p
				if where == "another" {
					flusher = executortest.New(t, executor.Single())
				}
				submitDos(t, p, 32, newBatcher(t, flusher, large, &s))
				time.Sleep(time.Minute)
				assert.Equal(t, slices.Repeat([]int{c.workers}, 32/c.workers), s.sizes())
			})
		}
	}
	bubble(t, "may be one of several", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(8))
		var x, y sink
		submitDos(t, p, 8, newBatcher(t, p, large, &x), newBatcher(t, p, large, &y))
		assert.Equal(t, [][]int{{4}, {4}}, [][]int{x.sizes(), y.sizes()})
	})
	bubble(t, "goes by an adaptive pool's limit", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		var s sink
		limit := p.Stats().Limit
		submitDos(t, p, limit, newBatcher(t, p, large, &s))
		assert.Equal(t, []int{limit}, s.sizes())
	})
	for _, busy := range []int{0, 1} {
		bubble(t, fmt.Sprint("is not one that another could add to, until the pool shrinks; busy: ", busy), func(t *testing.T) {
			p := executortest.New(t, executor.Fixed(4))
			var s sink
			for range busy {
				require.NoError(t, p.Execute(bg, sleepTask(time.Minute)))
			}
			submitDos(t, p, 3, newBatcher(t, p, large, &s))
			assert.Empty(t, s.read())
			require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = 3, 3 }))
			assert.Len(t, s.read(), 1-busy)
			time.Sleep(time.Minute)
			assert.Equal(t, []int{3}, s.sizes())
		})
	}
	bubble(t, "is not cut short again and again by a pool of one, if others fill it", func(t *testing.T) {
		p, s := executortest.New(t, executor.Single()), sink{takes: time.Millisecond}
		b := newBatcher(t, p, batch.Config{Size: 100, Wait: time.Second}, &s)
		var done atomic.Bool
		require.NoError(t, p.Execute(bg, func(ctx context.Context) (err error) {
			for err == nil && !done.Load() {
				err = b.Do(ctx, -1)
			}
			return err
		}))
		for item := range 1000 {
			add(t, b, item)
			time.Sleep(2 * time.Millisecond)
		}
		done.Store(true)
		assert.Less(t, len(s.read()), 20)
	})
}

// A countingContext counts how often its caller has begun to wait.
type countingContext struct {
	context.Context
	waits *atomic.Int64
}

func (c countingContext) Done() <-chan struct{} { c.waits.Add(1); return c.Context.Done() }

func TestBlockedAdders(t *testing.T) {
	t.Parallel()
	bubble(t, "go in turn, and each is woken once", func(t *testing.T) {
		s := sink{takes: time.Second}
		b := newBatcher(t, executortest.New(t, executor.Single()), batch.Config{Size: 10, Wait: time.Hour, Capacity: 10}, &s)
		var adders sync.WaitGroup
		var waits atomic.Int64
		for item := range 1000 {
			adders.Go(func() { assert.NoError(t, b.Add(countingContext{bg, &waits}, item)) })
			synctest.Wait()
		}
		adders.Wait()
		require.NoError(t, b.Close(bg))
		assert.True(t, slices.Equal(upTo(1000), slices.Concat(s.read()...)))
		assert.EqualValues(t, 990, waits.Load())
	})
	bubble(t, "are not held up by a worker among them that is running a flush", func(t *testing.T) {
		workers, start := executortest.New(t, executor.Single()), time.Now()
		b := newBatcher(t, workers, batch.Config{Size: 1, Wait: time.Hour, Capacity: 2}, &sink{takes: time.Minute})
		require.NoError(t, workers.Execute(bg, func(ctx context.Context) error { time.Sleep(time.Millisecond); return b.Add(ctx, 2) }))
		add(t, b, 0)
		go func() { assert.Error(t, doWithin(b, time.Second, 1)) }()
		time.Sleep(2 * time.Millisecond)
		add(t, b, 3)
		assert.Equal(t, time.Second, time.Since(start), "when the item was withdrawn")
		time.Sleep(time.Hour)
	})
	bubble(t, "are not passed by one that adds in a loop, nor held up by one that has left", func(t *testing.T) {
		s := sink{takes: time.Second}
		b := newBatcher(t, executortest.New(t, executor.Single()), batch.Config{Size: 2, Wait: time.Hour, Capacity: 2}, &s)
		add(t, b, 0, 1)
		go func() { assert.Error(t, doWithin(b, time.Millisecond, -1)) }()
		synctest.Wait()
		go add(t, b, 2, 4, 5)
		synctest.Wait()
		go add(t, b, 3)
		time.Sleep(time.Minute)
		assert.Equal(t, [][]int{{0, 1}, {2, 3}, {4, 5}}, s.read())
	})
}
