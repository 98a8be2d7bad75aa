package executortest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// This file is the package's example. An Example function has no *testing.T.

func TestAnHourPassesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := executortest.New(t, executor.Single())
		future, err := executor.Submit(t.Context(), pool, func(context.Context) (string, error) {
			time.Sleep(time.Hour)
			return "done", nil
		})
		require.NoError(t, err)

		result, err := future.Get(t.Context())
		require.NoError(t, err)
		require.Equal(t, "done", result)
	})
}
