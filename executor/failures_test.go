package executor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// failWith runs a task on a key, which may be empty, and waits for it. It succeeds if text is empty.
func failWith(t *testing.T, p *executor.Pool, key, text string) {
	t.Helper()
	require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Key: key}, func(context.Context) error {
		if text == "" {
			return nil
		}
		return errors.New(text)
	}))
	executortest.Wait(t, p)
}

func recentErrorsOf(p *executor.Pool) (texts []string) {
	for _, e := range p.Seam().Outcomes().Errors {
		texts = append(texts, e.Text)
	}
	return texts
}

// A nosyError asks its pool for something whenever it is printed.
type nosyError struct{ pool *executor.Pool }

func (e *nosyError) Error() string {
	e.pool.Seam().Outcomes()
	return "the pool is " + e.pool.Stats().State.String()
}

func TestRecentErrors(t *testing.T) {
	t.Parallel()
	bubble(t, "include attempts that are retried, and outlast a success", func(t *testing.T) {
		p, began := executortest.New(t, executor.Single()), time.Now()
		attempts := 0
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Key: "acme", Retry: executor.Retry{Attempts: 3}}, func(context.Context) error {
			if attempts++; attempts < 3 {
				return errors.New("429")
			}
			return nil
		}))
		executortest.Wait(t, p)
		assert.Equal(t, "acme", p.Seam().Outcomes().Errors[0].Key)
		failWith(t, p, "globex", "429")
		last := time.Now()
		failWith(t, p, "", "")

		all := p.Seam().Outcomes().Errors
		require.Len(t, all, 1)
		assert.Equal(t, []any{"429", uint64(3), began, last, "globex"}, []any{all[0].Text, all[0].Count, all[0].First, all[0].Last, all[0].Key})
	})
	bubble(t, "are the ten latest that differ", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for _, text := range strings.Fields("a b c d e f g h i j a k") {
			failWith(t, p, "", text)
		}
		report := p.Seam().Outcomes()
		assert.Equal(t, strings.Fields("k a j i h g f e d c"), recentErrorsOf(p))
		assert.Equal(t, "a", report.Commonest(time.Time{}).Text)
	})
	bubble(t, "are cut to 1 KiB, between characters", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		failWith(t, p, strings.Repeat("€", 1000), strings.Repeat("€", 1000))
		e := p.Seam().Outcomes().Errors[0]
		assert.Len(t, e.Text, 1023)
		assert.Len(t, e.Key, 255)
		assert.True(t, utf8.ValidString(e.Text+e.Key))
	})
	bubble(t, "come from futures, groups, panics and timeouts", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 5, TaskTimeout: time.Second})
		require.Error(t, get(executor.Submit(bg, p, after(0, 0, errors.New("of a future")))))
		require.Error(t, executor.ForEach(bg, p, slices.Values(upTo(3)), func(context.Context, int) error { return errors.New("of a group") }))
		require.NoError(t, p.Execute(bg, func(context.Context) error { panic("boom") }))
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		executortest.Wait(t, p)
		texts := recentErrorsOf(p)
		require.Len(t, texts, 4)
		for i, want := range []string{executor.ErrTimeout.Error(), "boom", "of a group", "of a future"} {
			assert.Contains(t, texts[i], want)
		}
	})
	bubble(t, "leave out a task that was told to end", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		f := submit(t, p, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return ctx.Err()
		}))
		synctest.Wait()
		f.Cancel()
		require.NoError(t, p.Close(bg))
		assert.Empty(t, recentErrorsOf(p))
	})
	bubble(t, "survive an error that panics, or that uses the pool", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for _, err := range []*nosyError{nil, {p}} {
			require.NoError(t, p.Execute(bg, func(context.Context) error { return err }))
		}
		executortest.Wait(t, p)
		assert.Equal(t, []string{"the pool is RUNNING", "an error of type *executor_test.nosyError, whose methods panic"}, recentErrorsOf(p))
	})
}

func TestAProblemLastsUntilASuccess(t *testing.T) {
	t.Parallel()
	isProblem := func(p *executor.Pool) bool { return p.Seam().Outcomes().Streak.IsProblem() }
	bubble(t, "three failures make one, however far apart", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for range 3 {
			assert.False(t, isProblem(p))
			failWith(t, p, "", "down")
			time.Sleep(100 * time.Hour)
		}
		assert.True(t, isProblem(p))
		require.NoError(t, get(executor.Submit(bg, p, one)))
		assert.False(t, isProblem(p))
		failWith(t, p, "", "down")
		assert.False(t, isProblem(p), "the count starts again")
	})
	bubble(t, "one is enough if it lost work", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{OnAbandon: func(context.Context, error) error { return errors.New("disk full") }}, failAlways))
		executortest.Wait(t, p)
		assert.True(t, isProblem(p))
		assert.Contains(t, p.Seam().Outcomes().Streak.Error, "disk full")
	})
	bubble(t, "a key among healthy ones is one", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for range 3 {
			failWith(t, p, "acme", "403")
			failWith(t, p, "globex", "")
		}
		time.Sleep(100 * time.Hour)
		report := p.Seam().Outcomes()
		require.Len(t, report.Keys, 1)
		assert.Equal(t, []any{"acme", "403", false}, []any{report.Keys[0].Key, report.Keys[0].Error, isProblem(p)})
		failWith(t, p, "acme", "")
		assert.Zero(t, p.Seam().Outcomes().FailingKeys)
	})
	bubble(t, "keys that fail once do not push it out", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for range 3 {
			failWith(t, p, "acme", "403")
		}
		for i := range 5000 {
			failWith(t, p, fmt.Sprint("order ", i), "invalid")
		}
		report := p.Seam().Outcomes()
		require.Len(t, report.Keys, 1)
		assert.Equal(t, "acme", report.Keys[0].Key)
	})
}
