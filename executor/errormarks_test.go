package executor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestRetryAfterIsKeptWithinReason(t *testing.T) {
	t.Parallel()
	const unixTime = 55 * 365 * 24 * time.Hour
	for name, c := range map[string]struct{ asked, maxBackoff, least, most time.Duration }{
		"no header":                   {asked: 0, least: 50 * time.Millisecond, most: 100 * time.Millisecond},
		"a date that has passed":      {asked: -time.Minute, least: 50 * time.Millisecond, most: 100 * time.Millisecond},
		"seconds without their unit":  {asked: 30, least: 50 * time.Millisecond, most: 100 * time.Millisecond},
		"a Unix time":                 {asked: unixTime, least: time.Hour, most: time.Hour},
		"a MaxBackoff above an hour":  {asked: unixTime, maxBackoff: 6 * time.Hour, least: 6 * time.Hour, most: 6 * time.Hour},
		"a MaxBackoff below the wait": {asked: time.Minute, maxBackoff: time.Second, least: time.Minute, most: time.Minute},
	} {
		bubble(t, name, func(t *testing.T) {
			p, start := executortest.New(t, executor.Single()), time.Now()
			_, err := submitWith(t, p, opts{Retry: executor.Retry{Attempts: 2, MaxBackoff: c.maxBackoff}}, func(context.Context) error {
				return executor.RetryAfter(assert.AnError, c.asked)
			}).Get(bg)
			require.ErrorIs(t, err, assert.AnError)
			assert.WithinRange(t, time.Now(), start.Add(c.least), start.Add(c.most))
		})
	}
}

type statusError struct{ status int }

func (e *statusError) Error() string { return fmt.Sprint("status ", e.status) }

func TestPermanentIsSpentByTheTaskThatReturnsIt(t *testing.T) {
	t.Parallel()
	notFound := &statusError{404}
	inner := func(context.Context) (int, error) { return 0, executor.Permanent(notFound) }
	get := func(f *executor.Future[int], err error) error {
		if err == nil {
			_, err = f.Get(bg)
		}
		return err
	}
	for name, wait := range map[string]func(context.Context, *executor.Pool) error{
		"Submit": func(ctx context.Context, p *executor.Pool) error { return get(executor.Submit(ctx, p, inner)) },
		"SubmitWith": func(ctx context.Context, p *executor.Pool) error {
			return get(executor.SubmitWith(ctx, p, opts{Retry: executor.Retry{Attempts: 9}}, inner))
		},
		"a panic": func(ctx context.Context, p *executor.Pool) error {
			return get(executor.Submit(ctx, p, func(context.Context) (int, error) { panic(executor.Permanent(notFound)) }))
		},
		"ForEach": func(ctx context.Context, p *executor.Pool) error {
			return executor.ForEach(ctx, p, slices.Values([]int{1}), func(context.Context, int) error { return executor.Permanent(notFound) })
		},
		"InvokeAny": func(ctx context.Context, p *executor.Pool) error {
			_, err := executor.InvokeAny(ctx, p, inner)
			return err
		},
	} {
		for outer, c := range map[string]struct {
			mark     func(error) error
			attempts int
		}{
			"wrapped":      {func(err error) error { return fmt.Errorf("lookup: %w", err) }, 3},
			"marked again": {executor.Permanent, 1},
			"joined":       {func(err error) error { return errors.Join(err, executor.Permanent(assert.AnError)) }, 1},
		} {
			bubble(t, name+", "+outer, func(t *testing.T) {
				p, attempts := executortest.New(t, executor.Fixed(2)), 0
				_, err := submitWith(t, p, opts{Retry: executor.Retry{Attempts: 3}}, func(ctx context.Context) error {
					attempts++
					return c.mark(wait(ctx, p))
				}).Get(bg)
				assert.Equal(t, c.attempts, attempts)
				assert.EqualValues(t, c.attempts-1, p.Stats().Retried, "the inner task is not retried")
				require.ErrorIs(t, err, notFound)
				require.ErrorAs(t, err, new(*statusError))
				assert.ErrorContains(t, err, "status 404")
			})
		}
	}
}
