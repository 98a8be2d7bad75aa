package batch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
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

type rowError int

func (e rowError) Error() string { return fmt.Sprintf("row %d breaks a constraint", int(e)) }

// A table takes all of a batch or, if that has a bad row, none of it.
type table struct {
	bad    []int
	takes  time.Duration
	refuse func(context.Context, error) error // may be nil

	mu          sync.Mutex
	calls       int
	rows, saved []int
	reasons     []error
}

func (db *table) insert(ctx context.Context, rows []int) error {
	time.Sleep(db.takes)
	db.mu.Lock()
	db.calls++
	i := slices.IndexFunc(rows, func(row int) bool { return slices.Contains(db.bad, row) })
	if i < 0 {
		db.rows = append(db.rows, rows...)
	}
	db.mu.Unlock()
	switch {
	case i < 0:
		return nil
	case db.refuse != nil:
		return db.refuse(ctx, rowError(rows[i]))
	}
	return rowError(rows[i])
}

func (db *table) save(_ context.Context, rows []int, reason error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.saved, db.reasons = append(db.saved, rows...), append(db.reasons, reason)
	return nil
}

func (db *table) batcher(t *testing.T, p *executor.Pool, cfg batch.Config) *batch.Batcher[int] {
	b, err := batch.New(p, "rows", cfg, db.insert, batch.OnAbandon(db.save))
	require.NoError(t, err)
	return b
}

func permanently(_ context.Context, err error) error { return executor.Permanent(err) }

func retried(size int) batch.Config {
	return batch.Config{Size: size, Wait: time.Hour, Retry: executor.Retry{Attempts: 3}}
}

// upTo returns the numbers below n, apart from some.
func upTo(n int, except ...int) (numbers []int) {
	for i := range n {
		if !slices.Contains(except, i) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// doEach calls Do with the numbers below n, in order. wait returns the results.
func doEach(b *batch.Batcher[int], n int) (wait func() []error) {
	var callers sync.WaitGroup
	results := make([]error, n)
	for i := range n {
		callers.Go(func() { results[i] = b.Do(bg, i) })
		synctest.Wait()
	}
	return func() []error { callers.Wait(); return results }
}

func TestOnlyTheBadItemsOfABatchAreLost(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]func(context.Context, error) error{
		"an error": nil, "a Permanent": permanently,
		"a panic":   func(_ context.Context, err error) error { panic(err) },
		"a Goexit":  func(context.Context, error) error { runtime.Goexit(); return nil },
		"a timeout": func(ctx context.Context, _ error) error { <-ctx.Done(); return ctx.Err() },
	} {
		for _, bad := range [][]int{{0}, {499}, {0, 1, 2}, {7, 250, 251, 498}} {
			bubble(t, fmt.Sprint(name, bad), func(t *testing.T) {
				p, db := executortest.New(t, executor.Config{CorePoolSize: 4, TaskTimeout: time.Second}), table{bad: bad, refuse: refuse}
				b := db.batcher(t, p, retried(500))
				add(t, b, upTo(1200)...)
				require.NoError(t, b.Close(bg))
				assert.Equal(t, upTo(1200, bad...), db.rows, "each once, and in order")
				assert.Equal(t, bad, db.saved)
				assert.LessOrEqual(t, db.calls, 5+18*len(bad))

				s, lost := b.Stats(), uint64(len(bad))
				assert.Equal(t, []batch.Count{{Batches: 2, Items: 1200 - lost}, {Batches: 1, Items: lost}}, []batch.Count{s.Flushed, s.Failed})
				assert.Equal(t, []uint64{lost, uint64(db.calls - 3)}, []uint64{s.SavedItems, s.Retries})
				assert.Zero(t, s.Pending+s.Retrying)
				assert.Equal(t, []uint64{3, 1}, []uint64{p.Stats().Completed, p.Stats().Failed})
			})
		}
	}
}

func TestHalving(t *testing.T) {
	t.Parallel()
	single := func(t *testing.T) *executor.Pool { return executortest.New(t, executor.Single()) }
	bubble(t, "gives Do its own item's result, and OnAbandon every reason", func(t *testing.T) {
		db := table{bad: []int{2, 5}}
		assert.Equal(t, []error{2: rowError(2), 5: rowError(5), 7: nil}, doEach(db.batcher(t, single(t), retried(8)), 8)())
		require.Len(t, db.reasons, 1)
		assert.ErrorIs(t, db.reasons[0], rowError(2))
		assert.ErrorIs(t, db.reasons[0], rowError(5))
		assert.EqualError(t, db.reasons[0], "2 of 8 items failed: row 2 breaks a constraint; row 5 breaks a constraint")
	})
	bubble(t, "needs Retry, which says that a flush can be repeated", func(t *testing.T) {
		db := table{bad: []int{1}}
		assert.Equal(t, []error{rowError(1), rowError(1)}, doEach(db.batcher(t, single(t), batch.Config{Size: 2, Wait: time.Hour}), 2)())
		assert.Equal(t, 1, db.calls)
	})
	bubble(t, "cures a batch that is only too large", func(t *testing.T) {
		s := sink{fail: func(items []int) error {
			if len(items) > 2 {
				return executor.Permanent(assert.AnError)
			}
			return nil
		}}
		p := single(t)
		b := newBatcher(t, p, retried(4), &s)
		assert.Equal(t, make([]error, 4), doEach(b, 4)())
		assert.Equal(t, [][]int{{0, 1, 2, 3}, {0, 1}, {2, 3}}, s.read())
		assert.Equal(t, batch.Count{Batches: 1, Items: 4}, b.Stats().Flushed)
		assert.Zero(t, p.Stats().Failed)
	})
	bubble(t, "costs an outage few calls", func(t *testing.T) {
		db := table{bad: upTo(500)}
		b := db.batcher(t, single(t), retried(500))
		for _, err := range doEach(b, 500)() {
			require.ErrorAs(t, err, new(rowError))
		}
		assert.Equal(t, 3+18, db.calls)
		assert.Equal(t, upTo(500), db.saved)
	})
	bubble(t, "finds six bad items side by side, wherever they are", func(t *testing.T) {
		p := single(t)
		for first := range 495 {
			bad := upTo(first + 6)[first:]
			b := newBatcher(t, p, retried(500), &sink{fail: func(items []int) error {
				if items[0] <= bad[5] && items[len(items)-1] >= bad[0] {
					return executor.Permanent(assert.AnError)
				}
				return nil
			}})
			add(t, b, upTo(500)...)
			_ = b.Close(bg) // the batch may have ended already
			require.EqualValues(t, 6, b.Stats().Failed.Items)
		}
	})
	bubble(t, "costs none if the error asks for a wait", func(t *testing.T) {
		db := table{bad: []int{0}, refuse: func(_ context.Context, err error) error { return executor.RetryAfter(err, time.Second) }}
		doEach(db.batcher(t, single(t), retried(8)), 8)()
		assert.Equal(t, 3, db.calls)
		assert.Equal(t, upTo(8), db.saved)
	})
	bubble(t, "keeps the attempts that a Permanent left, for an outage that follows", func(t *testing.T) {
		results := []error{executor.Permanent(assert.AnError), assert.AnError, assert.AnError, nil, executor.Permanent(assert.AnError)}
		s := sink{fail: func([]int) (err error) { err, results = results[0], results[1:]; return err }}
		got := doEach(newBatcher(t, single(t), retried(2), &s), 2)()
		assert.Equal(t, [][]int{{0, 1}, {0}, {0}, {0}, {1}}, s.read())
		assert.NoError(t, got[0])
		assert.ErrorIs(t, got[1], assert.AnError)
	})
	bubble(t, "is not misled by a flush that edits its slice", func(t *testing.T) {
		db := table{bad: []int{2}}
		b, err := batch.New(single(t), "rows", retried(4), func(ctx context.Context, rows []int) error {
			defer clear(rows)
			return db.insert(ctx, rows)
		}, batch.OnAbandon(db.save))
		require.NoError(t, err)
		doEach(b, 4)()
		assert.Equal(t, [][]int{{0, 1, 3}, {2}}, [][]int{db.rows, db.saved})
	})
	bubble(t, "goes on during a stop, which does not blame later batches for a bad item", func(t *testing.T) {
		p, db, cfg := single(t), table{bad: []int{1}}, retried(4)
		cfg.Retry.Backoff = time.Hour
		add(t, db.batcher(t, p, cfg), upTo(10)...)
		ctx, cancel := context.WithTimeout(bg, 12*time.Second)
		defer cancel()
		require.NoError(t, p.Close(ctx))
		assert.Equal(t, [][]int{upTo(10, 1), {1}}, [][]int{db.rows, db.saved})
		assert.NotErrorIs(t, db.reasons[0], executor.ErrStopped)
	})
	// The calls are 0-7, 0-3, 0-1, 0, 1, 2-3, 4-7, 4-5 and so on, and each takes a second.
	for calls, written := range map[int][]int{1: nil, 3: nil, 5: {1}, 6: {1, 2, 3}, 7: {1, 2, 3}} {
		bubble(t, fmt.Sprint("abandons only what is not written, at a hard stop in call ", calls), func(t *testing.T) {
			p, db := single(t), table{bad: []int{0, 7}, takes: time.Second, refuse: permanently}
			b := db.batcher(t, p, retried(8))
			wait := doEach(b, 8)
			time.Sleep(time.Duration(calls)*time.Second - time.Millisecond)
			p.ShutdownNow()
			require.NoError(t, p.AwaitTermination(bg))
			assert.Equal(t, calls, db.calls)
			assert.Equal(t, [][]int{written, upTo(8, written...)}, [][]int{db.rows, db.saved})
			assert.ErrorIs(t, db.reasons[0], executor.ErrStopped)
			for item, err := range wait() {
				assert.Equal(t, slices.Contains(written, item), err == nil, "item %d: %v", item, err)
			}
			assert.EqualValues(t, len(written), b.Stats().Flushed.Items)
		})
	}
}

func TestABatchsPermanentDoesNotEndTheRetriesOfItsCaller(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]batch.Config{"whole": {Size: 2, Wait: time.Hour}, "halved": retried(2)} {
		bubble(t, name, func(t *testing.T) {
			p, db, attempts := executortest.New(t, executor.Fixed(2)), table{bad: []int{1}, refuse: permanently}, 0
			b := db.batcher(t, p, cfg)
			f, err := executor.SubmitWith(bg, p, executor.TaskOptions{Retry: executor.Retry{Attempts: 3}}, func(ctx context.Context) (int, error) {
				attempts++
				return 0, errors.Join(b.Add(ctx, 0), b.Do(ctx, 1))
			})
			require.NoError(t, err)
			_, err = f.Get(bg)
			require.ErrorIs(t, err, rowError(1))
			assert.Equal(t, 3, attempts)
		})
	}
}

// Callers, some of them the pool's tasks, race their own deadlines, bad items and each way to stop.
func TestStressEachAnswerOfDoIsTrue(t *testing.T) {
	t.Parallel()
	const items = 60
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			some := func(most int) time.Duration { return time.Duration(r.IntN(most)) * time.Millisecond }
			p, db := executortest.New(t, executor.Fixed(1+r.IntN(4))), table{bad: r.Perm(items)[:5], takes: some(3)}
			retry := executor.Retry{Attempts: 2, Backoff: time.Millisecond}
			b := db.batcher(t, p, batch.Config{Size: 1 + r.IntN(8), Wait: 5 * time.Millisecond, Capacity: 8 + r.IntN(4), Concurrency: r.IntN(3), Retry: retry})
			var callers sync.WaitGroup
			var answers [items]error
			for item := range items {
				after, patience, way := some(20), some(40), r.IntN(3)
				call := func(ctx context.Context) error {
					ctx, cancel := context.WithTimeout(ctx, patience)
					defer cancel()
					answers[item] = []func(context.Context, int) error{b.Do, b.Do, b.Add}[way](ctx, item)
					if way == 2 && answers[item] == nil {
						answers[item] = executor.ErrUnconfirmed // it is to be written or saved
					}
					return nil
				}
				answers[item] = context.DeadlineExceeded // if its task never runs
				callers.Go(func() {
					if time.Sleep(after); way == 0 {
						_ = p.Execute(bg, call)
					} else {
						_ = call(bg)
					}
				})
			}
			time.Sleep(some(80))
			[]func(){p.Shutdown, func() { p.ShutdownNow() }, func() { _ = p.Close(bg) }}[r.IntN(3)]()
			callers.Wait()
			require.NoError(t, p.AwaitTermination(bg))

			ended := slices.Sorted(slices.Values(slices.Concat(db.rows, db.saved)))
			require.Len(t, slices.Compact(slices.Clone(ended)), len(ended), "seed %d", seed)
			for item, err := range answers {
				switch {
				case err == nil:
					require.Contains(t, db.rows, item, "seed %d", seed)
				case errors.Is(err, executor.ErrUnconfirmed):
					require.Contains(t, ended, item, "seed %d", seed)
				case errors.Is(err, context.DeadlineExceeded), errors.Is(err, executor.ErrShutdown):
					require.NotContains(t, ended, item, "seed %d", seed)
				default:
					require.NotContains(t, db.rows, item, "seed %d: %v", seed, err)
				}
			}
			s := b.Stats()
			require.Equal(t, []int{0, 0, len(db.rows), len(db.saved)}, []int{s.Pending, s.Blocked, int(s.Flushed.Items), int(s.Failed.Items)}, "seed %d", seed)
		})
	}
}
