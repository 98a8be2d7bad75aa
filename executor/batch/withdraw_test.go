package batch_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func doWithin(b *batch.Batcher[int], d time.Duration, item int) error {
	ctx, cancel := context.WithTimeout(bg, d)
	defer cancel()
	return b.Do(ctx, item)
}

func TestDoWhoseContextEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before      []int
		patience    time.Duration
		sink        *sink
		unconfirmed bool
		flushes     [][]int
	}{
		"before the call":        {before: []int{1}, sink: &sink{}, flushes: [][]int{{1, 10}}},
		"as it waits for room":   {before: []int{1, 2, 3, 4}, patience: time.Second, sink: &sink{takes: time.Minute}, flushes: [][]int{{1, 2}, {3, 4}, {10}}},
		"as its batch fills":     {patience: time.Second, sink: &sink{}, flushes: [][]int{{10}}},
		"as its batch is queued": {before: []int{1, 2, 3}, patience: time.Second, sink: &sink{takes: time.Minute}, flushes: [][]int{{1, 2}, {3}, {10}}},
		"during the flush":       {before: []int{1}, patience: time.Second, sink: &sink{takes: time.Minute}, unconfirmed: true, flushes: [][]int{{1, 9}, {10}}},
		"in a backoff": {
			before: []int{1}, patience: time.Second, unconfirmed: true, flushes: [][]int{{1, 9}, {1, 9}, {10}, {10}},
			sink: &sink{fail: func([]int) error { return executor.RetryAfter(assert.AnError, time.Minute) }},
		},
	} {
		bubble(t, name, func(t *testing.T) {
			cfg := batch.Config{Size: 2, Wait: time.Hour, Capacity: 4, Retry: executor.Retry{Attempts: 2}}
			b := newBatcher(t, executortest.New(t, executor.Single()), cfg, c.sink)
			add(t, b, c.before...)
			err := doWithin(b, c.patience, 9)
			if require.ErrorIs(t, err, context.DeadlineExceeded); c.unconfirmed {
				require.ErrorIs(t, err, executor.ErrUnconfirmed)
			} else {
				require.Equal(t, context.DeadlineExceeded, err)
			}
			add(t, b, 10)
			time.Sleep(2 * time.Hour)
			assert.Equal(t, c.flushes, c.sink.read())
			assert.Zero(t, b.Stats().Pending)
		})
	}
	bubble(t, "once its own half is written, it succeeds", func(t *testing.T) {
		db := table{bad: []int{1}, takes: time.Second, refuse: permanently}
		b := db.batcher(t, executortest.New(t, executor.Single()), retried(2))
		time.AfterFunc(time.Millisecond, func() { add(t, b, 1) })
		require.NoError(t, doWithin(b, 2500*time.Millisecond, 0))
	})
	bubble(t, "leaves its place to another item", func(t *testing.T) {
		var s sink
		b := newBatcher(t, executortest.New(t, executor.Single()), batch.Config{Size: 3, Wait: time.Hour}, &s)
		add(t, b, 1)
		for range 10 {
			require.Error(t, doWithin(b, time.Second, 9))
		}
		add(t, b, 2, 3)
		assert.Equal(t, [][]int{{1, 2, 3}}, s.read())
	})
	bubble(t, "leaves nothing behind a flush that hangs", func(t *testing.T) {
		p, s := executortest.New(t, executor.Single()), sink{takes: time.Hour}
		b := newBatcher(t, p, batch.Config{Size: 1, Wait: time.Hour}, &s, batch.OnAbandon(s.save))
		add(t, b, 1)
		for range 100 {
			require.Error(t, doWithin(b, time.Second, 9))
		}
		synctest.Wait()
		assert.Equal(t, []int{1, 0}, []int{b.Stats().Pending, p.Stats().Queued})
		require.NoError(t, b.Close(bg))
		assert.Equal(t, [][]int{{1}}, s.read())
		assert.Zero(t, b.Stats().Failed)
	})
}

func TestAFlushThatIsCutShortIsUnconfirmed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, TaskTimeout: time.Second})
		db := table{bad: []int{1}, refuse: func(ctx context.Context, _ error) error { <-ctx.Done(); return ctx.Err() }}
		err := db.batcher(t, p, batch.Config{Size: 1, Wait: time.Hour}).Do(bg, 1)
		require.ErrorIs(t, err, executor.ErrTimeout)
		require.ErrorIs(t, err, executor.ErrUnconfirmed)
	})
}
