package executor_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// slowSaver returns an OnAbandon that takes d, and then notes the name.
func (j *journal) slowSaver(name string, d time.Duration) func(context.Context, error) error {
	return func(context.Context, error) error {
		time.Sleep(d)
		j.add("%s", name)
		return nil
	}
}

func TestSavesRunAsWideAsThePoolAndInOrderWithinAKey(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]int{"no keys": 0, "100 keys": 100} {
		bubble(t, name, func(t *testing.T) {
			p := executortest.New(t, executor.Fixed(16))
			var mu sync.Mutex
			saving, most, latest := 0, 0, map[string]int{}
			for i := 1; i <= 10_000; i++ {
				o := opts{Delay: time.Hour}
				if keys > 0 {
					o.Key = strconv.Itoa(i % keys)
				}
				o.OnAbandon = func(context.Context, error) error {
					mu.Lock()
					saving++
					most = max(most, saving)
					mu.Unlock()
					time.Sleep(2 * time.Millisecond)
					mu.Lock()
					defer mu.Unlock()
					assert.True(t, o.Key == "" || latest[o.Key] < i)
					saving, latest[o.Key] = saving-1, i
					return nil
				}
				require.NoError(t, p.ExecuteWith(bg, o, noop))
			}
			took, err := closeWithin(p, 12*time.Second)
			require.NoError(t, err)
			assert.Equal(t, 16, most)
			assert.Less(t, took, 1300*time.Millisecond)
		})
	}
}

func TestAKeysSavesAreInOrderWhateverEndsItsTasks(t *testing.T) {
	t.Parallel()
	slowToNotice := func(ctx context.Context) error { <-ctx.Done(); time.Sleep(2 * time.Second); return ctx.Err() }
	bubble(t, "a running task and then a queued one, at ShutdownNow", func(t *testing.T) {
		p, j := executortest.New(t, executor.Fixed(4)), new(journal)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("1", time.Second)}, slowToNotice)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("2", 0)}, noop)
		submitWith(t, p, opts{Delay: time.Hour, OnAbandon: j.slowSaver("no key", time.Second)}, noop)
		p.ShutdownNow()
		assert.Equal(t, []string{"no key"}, j.read(), "it waits for the saves that it can make")
		require.NoError(t, p.AwaitTermination(bg))
		assert.Equal(t, []string{"no key", "1", "2"}, j.read())
	})
	bubble(t, "unless that never ends", func(t *testing.T) {
		p, j := executortest.New(t, executor.Fixed(4)), new(journal)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("1", 0)}, newStage(t).task(0))
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("2", 0)}, noop)
		p.ShutdownNow()
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"2"}, j.read())
	})
	bubble(t, "three that expire", func(t *testing.T) {
		p, j := executortest.New(t, executor.Fixed(4)), new(journal)
		submitWith(t, p, opts{Key: "k"}, newStage(t).task(0))
		for i, name := range []string{"1", "2", "3"} {
			submitWith(t, p, opts{Key: "k", MaxWait: time.Second, OnAbandon: j.slowSaver(name, time.Duration(3-i)*time.Second)}, noop)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"1", "2", "3"}, j.read())
	})
	bubble(t, "one that expires, and then one that fails", func(t *testing.T) {
		p, j := executortest.New(t, executor.Fixed(4)), new(journal)
		submitWith(t, p, opts{Key: "k"}, func(context.Context) error { time.Sleep(2 * time.Second); return nil })
		submitWith(t, p, opts{Key: "k", MaxWait: time.Second, OnAbandon: j.slowSaver("1", time.Minute)}, noop)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("2", 0)}, failAlways)
		require.NoError(t, p.Close(bg))
		assert.Equal(t, []string{"1", "2"}, j.read())
	})
	bubble(t, "ShutdownNow from an OnAbandon does not wait for itself", func(t *testing.T) {
		p, j := executortest.New(t, executor.Single()), new(journal)
		submitWith(t, p, opts{Key: "k", OnAbandon: func(ctx context.Context, reason error) error {
			time.Sleep(time.Second)
			p.ShutdownNow()
			return j.slowSaver("1", 0)(ctx, reason)
		}}, failAlways)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.slowSaver("2", 0)}, noop)
		require.NoError(t, p.AwaitTermination(bg))
		assert.Equal(t, []string{"1", "2"}, j.read())
	})
}

func TestSavesBehindAStuckTask(t *testing.T) {
	t.Parallel()
	var saved atomic.Int64
	o := opts{Key: "k", OnAbandon: func(context.Context, error) error { saved.Add(1); return nil }}
	bubble(t, "take no room from other keys", func(t *testing.T) {
		p, impatient := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 2}), o
		impatient.MaxWait = time.Second
		submitWith(t, p, o, newStage(t).task(0))
		for range 10 {
			require.NoError(t, p.ExecuteWith(bg, impatient, noop))
			time.Sleep(time.Minute)
		}
	})
	bubble(t, "do not pile up for ever", func(t *testing.T) {
		saved.Store(0)
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 2, Rejection: executor.DiscardOldest})
		s := newStage(t)
		submitWith(t, p, o, s.task(0))
		for range 12_002 {
			require.NoError(t, p.ExecuteWith(bg, o, noop))
		}
		assert.EqualValues(t, 2_000, saved.Load(), "newcomers are discarded instead")
		s.finish(0)
		synctest.Wait()
		assert.EqualValues(t, 12_000, saved.Load())
	})
}
