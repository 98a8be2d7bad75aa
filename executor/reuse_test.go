package executor_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// A pool shares and reuses what it keeps of tasks' options. None of that may show.
func TestTasksDoNotGetEachOthersOptions(t *testing.T) {
	bubble(t, "however many timeouts and retries there are", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(4))
		p.Prestart()
		var took [40]time.Duration
		for i := range took {
			o := opts{Timeout: time.Duration(i+1) * time.Second, Retry: executor.Retry{Attempts: i%3 + 1}}
			require.NoError(t, p.ExecuteWith(bg, o, func(ctx context.Context) error {
				began := time.Now()
				<-ctx.Done()
				took[i] += time.Since(began)
				return ctx.Err()
			}))
		}
		executortest.Wait(t, p)
		for i := range took {
			assert.Equal(t, time.Duration((i+1)*(i%3+1))*time.Second, took[i])
		}
	})
	bubble(t, "a task has nothing of the one before", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var kept context.Context
		all := opts{Key: "first", Timeout: time.Second, Retry: executor.Retry{Attempts: 3}, OnAbandon: func(context.Context, error) error {
			t.Error("the first task's OnAbandon was called")
			return nil
		}}
		require.NoError(t, p.ExecuteWith(bg, all, func(ctx context.Context) error { kept = ctx; return nil }))
		synctest.Wait()

		runs := 0
		require.NoError(t, p.ExecuteWith(bg, opts{Key: "second"}, func(ctx context.Context) error {
			runs++
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			own, _ := executor.TaskInfo(ctx)
			earlier, _ := executor.TaskInfo(kept)
			assert.Equal(t, "second", own.Key)
			assert.NotEqual(t, "second", earlier.Key)
			return assert.AnError
		}))
		executortest.Wait(t, p)
		assert.Equal(t, 1, runs)
	})
	bubble(t, "a key keeps its order while thousands of others come and go", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(4))
		var steady sync.Mutex
		done := 0
		for i := range 5000 {
			require.NoError(t, p.ExecuteWith(bg, opts{Key: fmt.Sprint(i)}, noop))
			require.NoError(t, p.ExecuteWith(bg, opts{Key: "steady"}, func(context.Context) error {
				if assert.True(t, steady.TryLock()) {
					defer steady.Unlock()
				}
				assert.Equal(t, i, done)
				time.Sleep(time.Millisecond)
				done++
				return nil
			}))
			time.Sleep(time.Duration(i%5) * time.Millisecond / 2)
		}
		executortest.Wait(t, p)
		assert.Equal(t, 5000, done)
	})
}
