package batch_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestDoCollapsesManyCallsIntoFewAndAnswersEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type lookup struct{ id, answer int }
		var sizes []int
		b, err := batch.New(executortest.New(t, executor.Fixed(2)), "lookups", batch.Config{Size: 100, Wait: 10 * time.Millisecond},
			func(_ context.Context, lookups []*lookup) error {
				sizes = append(sizes, len(lookups))
				for _, l := range lookups {
					l.answer = 2 * l.id
				}
				return nil
			})
		require.NoError(t, err)

		start := time.Now()
		var callers sync.WaitGroup
		for id := range 250 {
			callers.Go(func() {
				l := &lookup{id: id}
				assert.NoError(t, b.Do(bg, l))
				assert.Equal(t, 2*id, l.answer)
			})
		}
		callers.Wait()
		assert.Equal(t, []int{100, 100, 50}, sizes)
		assert.Equal(t, 10*time.Millisecond, time.Since(start))
	})
}
