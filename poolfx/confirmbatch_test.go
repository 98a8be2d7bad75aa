package poolfx_test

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
	"github.com/threadpool/threadpool/executor/batch"
)

func TestEachWaiterGetsItsOwnItemsResult(t *testing.T) {
	t.Parallel()
	const bad = -1
	// begin has one acknowledged item in a batch that goes on filling for a second, and takes another to flush.
	begin := func(t *testing.T, acknowledged int) (s *stopping, rows *batch.Batcher[int], written *[]int) {
		written = new([]int)
		s = beginStop(t, executor.Fixed(2), func(s *stopping) {
			cfg := batch.Config{Size: 10, Wait: time.Hour, Retry: executor.Retry{Attempts: 2}}
			rows, _ = batch.New(s.a, "rows", cfg, func(_ context.Context, items []int) error {
				if slices.Contains(items, bad) {
					return executor.Permanent(assert.AnError)
				}
				time.Sleep(time.Second)
				*written = append(*written, items...)
				return nil
			})
			require.NoError(t, errors.Join(rows.Add(bg, acknowledged), s.b.Execute(bg, taking(time.Second, nil))))
		})
		return s, rows, written
	}
	for name, put := range map[string]func(*stopping, *batch.Batcher[int], int) error{
		"Add": func(_ *stopping, rows *batch.Batcher[int], item int) error { return rows.Add(bg, item) },
		"Do":  func(_ *stopping, rows *batch.Batcher[int], item int) error { return rows.Do(bg, item) },
		"a task that adds": func(s *stopping, rows *batch.Batcher[int], item int) error {
			return s.b.Execute(bg, func(ctx context.Context) error { return errors.Join(rows.Add(ctx, item), rows.Add(ctx, 100)) })
		},
	} {
		bubble(t, name+", beside another waiter's bad item", func(t *testing.T) {
			s, rows, written := begin(t, 1)
			failing, good := request(func() error { return put(s, rows, bad) }), request(func() error { return put(s, rows, 2) })
			require.ErrorIs(t, <-failing, assert.AnError)
			require.NoError(t, <-good)
			assert.Subset(t, *written, []int{1, 2})
			require.NoError(t, s.finish(), "nothing that was acknowledged is lost")
		})
		bubble(t, name+", beside a bad item that was acknowledged", func(t *testing.T) {
			s, rows, _ := begin(t, bad)
			require.NoError(t, <-request(func() error { return put(s, rows, 2) }))
			require.ErrorContains(t, s.finish(), "1 failed during the stop")
		})
	}
	for _, followUp := range []error{nil, assert.AnError} {
		bubble(t, fmt.Sprint("written before a half that hangs until the cutoff, with follow-up work that returns ", followUp), func(t *testing.T) {
			var rows *batch.Batcher[int]
			s := beginStop(t, executor.Fixed(2), func(s *stopping) {
				cfg := batch.Config{Size: 4, Wait: time.Hour, Retry: executor.Retry{Attempts: 2}}
				rows, _ = batch.New(s.a, "rows", cfg, func(ctx context.Context, items []int) error {
					switch {
					case len(items) == 4:
						return executor.Permanent(errors.New("too many rows"))
					case items[0] == 3:
						<-ctx.Done()
						return ctx.Err()
					case followUp != nil:
						return s.b.Execute(ctx, taking(time.Millisecond, followUp))
					}
					return nil
				})
				require.NoError(t, s.b.Execute(bg, taking(time.Second, nil)))
			})
			var answers []<-chan error
			for item, put := range []func(context.Context, int) error{rows.Add, rows.Do, rows.Add, rows.Do} {
				answers = append(answers, request(func() error { return put(bg, item+1) }))
			}
			time.Sleep(10 * time.Second)
			assert.Error(t, s.finish())
			for i, answer := range answers {
				if err := <-answer; i < 2 && followUp == nil {
					assert.NoError(t, err)
				} else {
					assert.ErrorIs(t, err, executor.ErrUnconfirmed)
				}
			}
		})
	}
	for patience, want := range map[time.Duration][]int{500 * time.Millisecond: {1}, 1500 * time.Millisecond: {1, 2}} {
		bubble(t, "Do, whose context ends after "+patience.String(), func(t *testing.T) {
			s, rows, written := begin(t, 1)
			ctx, cancel := context.WithTimeout(bg, patience)
			defer cancel()
			err := <-request(func() error { return rows.Do(ctx, 2) })
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NoError(t, s.finish())
			assert.Equal(t, want, *written)
			assert.Equal(t, len(want) == 2, errors.Is(err, executor.ErrUnconfirmed))
		})
	}
}
