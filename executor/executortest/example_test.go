package executortest_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// New and Wait need a *testing.T, which an Example function lacks, so their examples are tests.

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

// signUp is the code under test.
func signUp(ctx context.Context, pool *executor.Pool, user string, mail executor.Task) error {
	return pool.ExecuteWith(ctx, executor.TaskOptions{Key: user, Retry: executor.Retry{Attempts: 3}}, mail)
}

func TestSigningUpQueuesAMail(t *testing.T) {
	sent := 0
	mail := func(context.Context) error { sent++; return nil }

	pool := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 10, Paused: true})
	require.NoError(t, signUp(t.Context(), pool, "ada", mail))

	queued := executortest.Waiting(pool)
	require.Len(t, queued, 1)
	require.Equal(t, "ada", queued[0].Key)

	require.NoError(t, pool.Reconfigure(func(cfg *executor.Config) { cfg.Paused = false }))
	executortest.Wait(t, pool)
	require.Equal(t, 1, sent)
}

func ExampleWaiting() {
	pool, err := executor.New("mail", executor.Config{CorePoolSize: 1, QueueCapacity: 10, Paused: true})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close(context.Background())

	mail := func(context.Context) error { return nil }
	if err := signUp(context.Background(), pool, "ada", mail); err != nil {
		log.Fatal(err)
	}
	for _, opts := range executortest.Waiting(pool) {
		fmt.Println(opts.Key, opts.Retry.Attempts)
	}
	// Output: ada 3
}
