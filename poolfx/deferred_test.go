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
	t.Parallel()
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
	t.Parallel()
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
	bubble(t, "one that is due just before the cutoff", func(t *testing.T) {
		db, took, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Delay: 11 * time.Second}, db.order(0)))
		})
		require.NoError(t, err)
		assert.Equal(t, 11*time.Second, took)
		db.requireNothingLost(t)
	})
	bubble(t, "follow-up work that is due too late is reported", func(t *testing.T) {
		_, took, err := withDatabase(t, executor.Single(), func(p *executor.Pool, db *database) {
			db.accept(p.Execute(bg, func(ctx context.Context) error {
				time.Sleep(2 * time.Second)
				return p.ExecuteWith(ctx, executor.TaskOptions{Delay: 11 * time.Second}, db.order(0))
			}))
		})
		require.ErrorContains(t, err, `executor "a": 1 dropped`)
		assert.Equal(t, 2*time.Second, took)
	})
	bubble(t, "a long run of OnAbandon calls", func(t *testing.T) {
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
		assert.Equal(t, 1200*time.Millisecond, took, "they are one batch")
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

func TestAStartHooksTaskWithOptionsIsNoLoop(t *testing.T) {
	t.Parallel()
	// withHook has one hook that submits as it starts, and closes db as it stops.
	withHook := func(t *testing.T, cfg executor.Config, db *database, start func(*executor.Pool)) testApp {
		return startApp(t, poolfx.Module, poolfx.Pool("a", cfg), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			lc.Append(fx.StartStopHook(func() { start(a.Pool) }, func() { db.closed.Store(true) }))
		}))
	}
	bubble(t, "it is waited for, however long it has run", func(t *testing.T) {
		db := new(database)
		app := withHook(t, executor.Single(), db, func(p *executor.Pool) {
			db.accept(p.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, db.order(time.Minute)))
		})
		time.Sleep(55 * time.Second)
		app.requireStopWithin(t, 5*time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "it is saved before that hook closes the database", func(t *testing.T) {
		db := new(database)
		withHook(t, executor.Single(), db, func(p *executor.Pool) {
			db.accept(p.ExecuteWith(bg, db.savedIfLate(time.Second), failing))
		}).requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "it keeps the pool's timeout", func(t *testing.T) {
		var f *executor.Future[int]
		app := withHook(t, executor.Config{CorePoolSize: 1, TaskTimeout: time.Second}, new(database), func(p *executor.Pool) {
			f, _ = executor.SubmitWith(bg, p, executor.TaskOptions{Key: "k"}, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
		})
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		_, err := f.Get(ctx)
		assert.ErrorIs(t, err, executor.ErrTimeout)
		app.requireStopWithin(t, 0)
	})
}

func TestADelayLongerThanTheDrainNeedsAnOnAbandon(t *testing.T) {
	t.Parallel()
	for longest, opt := range map[time.Duration]fx.Option{
		12 * time.Second: fx.Options(),
		48 * time.Second: fx.StopTimeout(time.Minute),
		5 * time.Second:  poolfx.AwaitTermination(5 * time.Second),
	} {
		bubble(t, longest.String(), func(t *testing.T) {
			db := new(database)
			app := startApp(t, fx.Module("early", fx.Invoke(func(a poolA) {
				tooLate := executor.TaskOptions{Delay: longest + 1}
				assert.ErrorContains(t, a.ExecuteWith(bg, tooLate, failing), "waits only "+longest.String())
				_, err := executor.SubmitWith(bg, a.Pool, tooLate, func(context.Context) (int, error) { return 0, nil })
				assert.ErrorContains(t, err, "give it an OnAbandon")
				db.accept(a.ExecuteWith(bg, executor.TaskOptions{Delay: longest - 1}, db.order(0)))
				db.accept(a.ExecuteWith(bg, db.savedIfLate(0), failing))
			})), poolfx.Module, twoPools, opt, fx.Supply(db), fx.Invoke(closeDatabaseFromInvoke))
			app.requireStopWithin(t, longest)
			assert.EqualValues(t, 2, db.written.Load())
		})
	}
}
