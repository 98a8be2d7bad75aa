package batch_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestClose(t *testing.T) {
	pairs := batch.Config{Size: 2, Wait: time.Hour}
	bubble(t, "flushes what was accepted, refuses the rest, and frees the name", func(t *testing.T) {
		p, s, start := executortest.New(t, executor.Single()), sink{takes: time.Second}, time.Now()
		b := newBatcher(t, p, pairs, &s)
		_, err := batch.New(p, b.Name(), pairs, s.flush)
		require.ErrorContains(t, err, "duplicate name")
		add(t, b, 1, 2, 3)

		require.NoError(t, b.Close(bg))
		assert.Equal(t, 2*time.Second, time.Since(start))
		assert.Equal(t, [][]int{{1, 2}, {3}}, s.read())
		require.ErrorIs(t, b.Add(bg, 4), executor.ErrShutdown)
		require.ErrorIs(t, b.Do(bg, 4), executor.ErrShutdown)
		require.NoError(t, b.Close(bg))
		_, err = batch.New(p, b.Name(), pairs, s.flush)
		require.NoError(t, err)
	})
	bubble(t, "returns the error of a batch that is not saved", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		lost, saved := newBatcher(t, p, pairs, &sink{fail: alwaysFail}), newBatcher(t, p, pairs, &sink{fail: alwaysFail}, batch.OnAbandon(new(sink).save))
		add(t, lost, 1)
		add(t, saved, 1)
		require.ErrorIs(t, lost.Close(bg), alwaysFail(nil))
		require.NoError(t, saved.Close(bg))
	})
	for _, saveErr := range []error{nil, assert.AnError} {
		bubble(t, fmt.Sprint("waits for the OnAbandon of a dropped batch, which returns ", saveErr), func(t *testing.T) {
			p, start := executortest.New(t, executor.Single()), time.Now()
			spool := sink{takes: time.Second, fail: func([]int) error { return saveErr }}
			b := newBatcher(t, p, pairs, new(sink), batch.OnAbandon(spool.save))
			add(t, b, 1)
			go p.ShutdownNow()
			synctest.Wait()
			assert.Equal(t, saveErr != nil, errors.Is(b.Close(bg), executor.ErrStopped))
			assert.Equal(t, time.Second, time.Since(start))
			synctest.Wait()
		})
	}
	bubble(t, "from a Dropped hook or an OnAbandon is an error, not a deadlock", func(t *testing.T) {
		var b *batch.Batcher[int]
		var refusals []error
		tryClose := func() { refusals = append(refusals, b.Close(bg)) }
		p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{Dropped: func(context.Context, error) { tryClose() }}))
		b = newBatcher(t, p, pairs, new(sink), batch.OnAbandon(func(context.Context, []int, error) error { tryClose(); return nil }))
		add(t, b, 1)
		p.ShutdownNow()
		require.Len(t, refusals, 2)
		for _, err := range refusals {
			assert.ErrorContains(t, err, "Close has done nothing")
		}
	})
	bubble(t, "its context bounds the wait, and the items are still flushed", func(t *testing.T) {
		s := sink{takes: time.Minute}
		b := newBatcher(t, executortest.New(t, executor.Single()), pairs, &s)
		add(t, b, 1, 2, 3)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorIs(t, b.Close(ctx), context.DeadlineExceeded)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, [][]int{{1, 2}, {3}}, s.read())
	})
	bubble(t, "releases a caller that waits for capacity", func(t *testing.T) {
		b := newBatcher(t, executortest.New(t, executor.Single()), batch.Config{Size: 1, Wait: time.Hour, Capacity: 1}, &sink{takes: time.Minute})
		add(t, b, 1)
		go func() { assert.ErrorIs(t, b.Add(bg, 2), executor.ErrShutdown) }()
		synctest.Wait()
		assert.Equal(t, 1, b.Stats().Blocked)
		require.NoError(t, b.Close(bg))
		assert.Zero(t, b.Stats().Blocked)
	})
	bubble(t, "from the batcher's own flush is an error, not a deadlock", func(t *testing.T) {
		var b *batch.Batcher[int]
		b, err := batch.New(executortest.New(t, executor.Single()), "events", batch.Config{Size: 1, Wait: time.Hour},
			func(ctx context.Context, _ []int) error { return b.Close(ctx) })
		require.NoError(t, err)
		require.ErrorContains(t, b.Do(bg, 1), "a flush cannot wait for its own batcher")
	})
}

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		refuseNegative := func(items []int) error {
			if items[0] < 0 {
				return assert.AnError
			}
			return nil
		}
		cfg := batch.Config{Size: 2, Wait: time.Second, Retry: executor.Retry{Attempts: 2, Backoff: time.Minute}}
		b := newBatcher(t, p, cfg, &sink{fail: refuseNegative}, batch.OnAbandon(new(sink).save))
		add(t, b, 1, 2, -3)
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Batches)
		time.Sleep(2 * time.Second)
		s := b.Stats()
		assert.Equal(t, []int{1, 1}, []int{s.Pending, s.Retrying})
		assert.Equal(t, time.Second, time.Since(s.FailingSince))

		time.Sleep(time.Hour)
		s = b.Stats()
		assert.Equal(t, []batch.Count{{Batches: 1, Items: 2}, {Batches: 1, Items: 1}}, []batch.Count{s.Flushed, s.Failed})
		assert.Equal(t, []uint64{1, 1, 1}, []uint64{s.SavedItems, s.Retries, s.Full})
		assert.Zero(t, s.Pending+s.Retrying)
		atMost := maps.Collect(s.Sizes())
		assert.Equal(t, []uint64{1, 2, 2}, []uint64{atMost[1], atMost[2], atMost[10000]})
	})
}

func TestAStopFlushesBatchesAheadOfABacklogThatDoesNotFit(t *testing.T) {
	for name, items := range map[string][]int{"queued": {1, 2}, "filling": {1}} {
		bubble(t, name, func(t *testing.T) {
			p, err := executor.New("shared", executor.Single())
			require.NoError(t, err)
			var s sink
			b := newBatcher(t, p, batch.Config{Size: 2, Wait: time.Hour}, &s)
			for range 100 {
				require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return nil }))
			}
			add(t, b, items...)

			ctx, cancel := context.WithTimeout(bg, 10*time.Second)
			defer cancel()
			require.ErrorIs(t, p.Close(ctx), context.DeadlineExceeded)
			require.NoError(t, p.AwaitTermination(bg))
			assert.Equal(t, [][]int{items}, s.read())
		})
	}
}
