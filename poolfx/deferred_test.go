package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

// An outbox records what became of each customer's events, in the order that it happened.
type outbox struct {
	db *database

	mu              sync.Mutex
	downstream      *rand.Rand
	accepted, ended map[string][]int
	saved           int
}

// undeliverable events fail every attempt. All are one customer's, and the first five are
// accepted before the pool can fill. Their backoffs keep the fifth waiting until the stop.
func undeliverable(event int) bool { return event%100 == 0 }

func (o *outbox) note(list map[string][]int, customer string, event int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	list[customer] = append(list[customer], event)
}

func (o *outbox) send(p *executor.Pool, customer string, event int) {
	opts := executor.TaskOptions{
		Key: customer, Retry: executor.Retry{Attempts: 3, Backoff: 500 * time.Millisecond},
		OnAbandon: func(context.Context, error) error {
			if o.db.closed.Load() {
				return errors.New("the database is closed")
			}
			o.note(o.ended, customer, event)
			o.mu.Lock()
			defer o.mu.Unlock()
			o.saved++
			return nil
		},
	}
	err := p.ExecuteWith(bg, opts, func(ctx context.Context) error {
		select {
		case <-time.After(40 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
		fails := o.downstream.IntN(5) == 0 || undeliverable(event)
		o.mu.Unlock()
		if fails {
			return assert.AnError
		}
		o.note(o.ended, customer, event)
		return nil
	})
	if err == nil {
		o.note(o.accepted, customer, event)
	}
}

func TestEveryEventIsDeliveredInOrderOrSavedBeforeTheDatabaseCloses(t *testing.T) {
	for name, c := range map[string]struct {
		workers int
		fits    bool
	}{"with time to spare": {16, true}, "past the cutoff": {1, false}} {
		for seed := range uint64(5) {
			bubble(t, name, func(t *testing.T) {
				o := &outbox{db: new(database), downstream: rand.New(rand.NewPCG(seed, 0)), accepted: map[string][]int{}, ended: map[string][]int{}}
				app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Config{CorePoolSize: c.workers, QueueCapacity: 500}), fx.Supply(o.db),
					fx.Invoke(func(lc poolfx.Intake, a poolA) {
						event := 0
						shop{lc: lc}.serve(5*time.Millisecond, func() { event++; o.send(a.Pool, fmt.Sprint(event%10), event) })
					}, closeDatabaseFromInvoke))
				time.Sleep(5 * time.Second)
				o.mu.Lock()
				o.saved = 0
				o.mu.Unlock()
				_, err := app.stop()

				assert.Equal(t, o.accepted, o.ended)
				assert.Positive(t, o.saved, "during the stop")
				assert.Empty(t, app.orderWarnings())
				var left *executor.DrainError
				if c.fits || !errors.As(err, &left) {
					require.NoError(t, err)
				} else {
					assert.Zero(t, left.Pools[0].Dropped, "only the task that was running at the cutoff is reported")
				}
			})
		}
	}
}

func TestTheDrainKnowsOfDeferredWork(t *testing.T) {
	// withDatabase runs work from an Invoke, and stops an app whose database closes last.
	withDatabase := func(t *testing.T, cfg executor.Config, work func(*executor.Pool, *database), opts ...fx.Option) (*database, time.Duration, error) {
		var db *database
		app := startApp(t, poolfx.Module, poolfx.Pool("a", cfg), fx.Options(opts...), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			db = newDatabase(lc)
			work(a.Pool, db)
		}))
		took, err := app.stop()
		return db, took, err
	}
	bubble(t, "a delayed task, in a pool with no worker", func(t *testing.T) {
		db, took, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Delay: 3 * time.Second}, db.order(0)))
		})
		require.NoError(t, err)
		assert.Equal(t, 3*time.Second, took)
		db.requireNothingLost(t)
	})
	bubble(t, "one that is due too late is reported", func(t *testing.T) {
		_, took, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Delay: time.Hour}, db.order(0)))
		})
		require.ErrorContains(t, err, `executor "a": 1 dropped`)
		assert.Zero(t, took)
	})
	bubble(t, "a long run of OnAbandon calls is a backlog that shrinks", func(t *testing.T) {
		db, took, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			for range 100 {
				db.accept(p.ExecuteWith(bg, db.savedIfLate(100*time.Millisecond), failing))
			}
		})
		require.NoError(t, err)
		assert.Equal(t, 10*time.Second, took)
		db.requireNothingLost(t)
	})
	bubble(t, "a task that expires and is saved gets no warning", func(t *testing.T) {
		db := new(database)
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Invoke(func(a poolA) {
			assert.NoError(t, a.Execute(bg, db.order(time.Second)))
			saved := func(context.Context, error) error { return nil }
			assert.NoError(t, a.ExecuteWith(bg, executor.TaskOptions{MaxWait: time.Millisecond, OnAbandon: saved}, failing))
			assert.NoError(t, a.ExecuteWith(bg, executor.TaskOptions{MaxWait: time.Millisecond, OnAbandon: func(_ context.Context, reason error) error { return reason }}, failing))
		}))
		app.requireStopWithin(t, time.Second)
		warnings := app.logs.FilterMessageSnippet("own policy dropped").All()
		require.Len(t, warnings, 1)
		assert.EqualValues(t, 1, warnings[0].ContextMap()["dropped"], "only the one that was not saved")
	})
	bubble(t, "the retry of a task that was running when the flush began", func(t *testing.T) {
		db, _, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}, func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
					time.Sleep(time.Second)
					return assert.AnError
				}
				return db.order(0)(ctx)
			}))
		})
		require.NoError(t, err)
		db.requireNothingLost(t)
	})
	bubble(t, "a flush does not wait for a task that has expired", func(t *testing.T) {
		impatient := executor.Config{CorePoolSize: 1, QueueCapacity: 1, MaxQueueWait: time.Millisecond}
		_, took, err := withDatabase(t, impatient, func(p *executor.Pool, db *database) {
			assert.NoError(t, errors.Join(p.Execute(bg, db.order(time.Second)), p.Execute(bg, failing)))
		})
		require.NoError(t, err)
		assert.Equal(t, time.Second, took)
	})
	bubble(t, "many attempts, with no Intake", func(t *testing.T) {
		db, _, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Retry: executor.Retry{Attempts: 50}}, func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt < 50 {
					return assert.AnError
				}
				return db.order(0)(ctx)
			}))
		})
		require.NoError(t, err)
		db.requireNothingLost(t)
	})
	bubble(t, "a part-filled batch, and an item that a draining task adds to a stranger's", func(t *testing.T) {
		db, took, err := withDatabase(t, executor.Fixed(4), func(p *executor.Pool, db *database) {
			b, err := batch.New(p, "rows", batch.Config{Size: 10, Wait: time.Hour}, func(ctx context.Context, rows []int) error {
				time.Sleep(time.Second)
				for range rows {
					_ = db.order(0)(ctx)
				}
				return nil
			})
			require.NoError(t, err)
			db.accept(b.Add(bg, 1))
			time.AfterFunc(100*time.Millisecond, func() { db.accept(b.Add(bg, 2)) })
			db.accept(p.Execute(bg, func(context.Context) error { time.Sleep(200 * time.Millisecond); return b.Add(bg, 3) }))
		})
		require.NoError(t, err)
		assert.Equal(t, 2*time.Second, took)
		db.requireNothingLost(t)
	})
	bubble(t, "a pool's limits spare commands, and its timeout a hook's loops", func(t *testing.T) {
		limited := executor.Config{CorePoolSize: 2, QueueCapacity: 9, MaxQueueWait: time.Second, TaskTimeout: time.Second}
		var calls []*executor.Future[int]
		outlast := func(ctx context.Context) (int, error) { time.Sleep(2 * time.Second); return 0, ctx.Err() }
		_, _, err := withDatabase(t, limited, func(*executor.Pool, *database) {}, poolfx.Command("a", command.Config{Timeout: time.Hour}),
			fx.Invoke(fx.Annotate(func(lc poolfx.Intake, c *command.Command, p *executor.Pool) {
				calls = append(calls, command.Queue(bg, c, outlast, nil))
				lc.Append(fx.StartHook(func() {
					loop, _ := executor.Submit(bg, p, outlast)
					calls = append(calls, loop, command.Queue(bg, c, outlast, nil))
				}))
			}, fx.ParamTags("", `name:"a"`, `name:"a"`))))
		require.NoError(t, err)
		for _, call := range calls {
			_, err := call.Get(bg)
			require.NoError(t, err)
		}
	})
}

// savedIfLate has a task start in an hour, or be written to the database, which takes d.
func (db *database) savedIfLate(d time.Duration) executor.TaskOptions {
	return executor.TaskOptions{Delay: time.Hour, OnAbandon: func(ctx context.Context, _ error) error { return db.loudOrder(d)(ctx) }}
}

func TestADelayedTaskThatAStartHookSubmitted(t *testing.T) {
	withHook := func(t *testing.T, start func(*executor.Pool), stop func()) (testApp, *executor.Pool) {
		var p *executor.Pool
		return startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			p = a.Pool
			lc.Append(fx.StartStopHook(func() { start(p) }, stop))
		})), p
	}
	late := executor.TaskOptions{Key: "k", Delay: time.Hour}
	bubble(t, "is left for that hook to cancel", func(t *testing.T) {
		var f *executor.Future[int]
		app, _ := withHook(t, func(p *executor.Pool) {
			f, _ = executor.SubmitWith(bg, p, late, func(context.Context) (int, error) { return 0, nil })
		}, func() { f.Cancel() })
		app.requireStopWithin(t, 0)
	})
	bubble(t, "or else is dropped as soon as the pools close", func(t *testing.T) {
		app, _ := withHook(t, func(p *executor.Pool) { assert.NoError(t, p.ExecuteWith(bg, late, failing)) }, func() {})
		took, err := app.stop()
		require.ErrorContains(t, err, "1 dropped")
		assert.Zero(t, took)
	})
	bubble(t, "is saved before that hook closes the database", func(t *testing.T) {
		db := new(database)
		app, _ := withHook(t, func(p *executor.Pool) { db.accept(p.ExecuteWith(bg, db.savedIfLate(time.Second), failing)) }, func() { db.closed.Store(true) })
		app.requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "does not hold up the flush of those behind it on its key", func(t *testing.T) {
		db := new(database)
		app, p := withHook(t, func(p *executor.Pool) { assert.NoError(t, p.ExecuteWith(bg, late, failing)) }, func() { db.closed.Store(true) })
		db.accept(p.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, db.order(0)))
		took, err := app.stop()
		require.ErrorContains(t, err, "1 dropped")
		assert.Zero(t, took)
		db.requireNothingLost(t)
	})
}
