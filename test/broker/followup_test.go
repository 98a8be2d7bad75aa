package broker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A submitter is a handler that is also given a second pool.
type submitter func(ctx context.Context, other *executor.Pool) error

// startSubmitting has one worker for the feed, and two in the second pool.
func (r *rig) startSubmitting(cfg natsfx.Config, submit submitter, opts ...fx.Option) *app {
	var other struct {
		fx.In
		Pool *executor.Pool `name:"other"`
	}
	return r.start(executor.Config{CorePoolSize: 1}, cfg, func(ctx context.Context, _ natsfx.Message) error { return submit(ctx, other.Pool) },
		poolfx.Pool("other", executor.Fixed(2)), fx.Populate(&other), fx.Options(opts...))
}

// startBatching has a handler that adds each message's sequence to a batcher, on the feed's own single worker.
func (r *rig) startBatching(cfg natsfx.Config, batches batch.Config, flush func(context.Context, []uint64) error) *app {
	var rows *batch.Batcher[uint64]
	a := r.build(executor.Config{CorePoolSize: 1}, cfg, func(ctx context.Context, msg natsfx.Message) error { return rows.Add(ctx, msg.Sequence) })
	rows, err := batch.New(a.pool(), "rows", batches, flush)
	require.NoError(r.t, err)
	require.NoError(r.t, a.Start(bg))
	return a
}

func (g *gate) task(ctx context.Context) error { return g.Handle(ctx, natsfx.Message{}) }

func returning(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestTheAckWaitsForFollowUpsOfFollowUpsAndTakesNoWorker(t *testing.T) {
	r, g, cfg := newRig(t), newGate(), config()
	cfg.Settings.AckWait = 2 * time.Second
	r.publish(5)
	a := r.startSubmitting(cfg, func(ctx context.Context, other *executor.Pool) error {
		return other.Execute(ctx, func(ctx context.Context) error { return other.Execute(ctx, g.task) })
	})
	r.until(func() bool { return a.pool().Stats().Completed == 5 })
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	assert.Equal(t, 5, r.info().NumAckPending)

	g.open()
	r.until(func() bool { return a.outcomes("acked") == 5 })
	assert.Equal(t, 5, r.deliveries())
}

func TestOneWorkerFillsWholeBatchesAndAStopAcksTheRest(t *testing.T) {
	r, g, sizes := newRig(t), newGate(), make(chan int, 250)
	r.publish(250)
	a := r.startBatching(config(), batch.Config{Size: 100, Wait: time.Hour}, func(ctx context.Context, rows []uint64) error {
		sizes <- len(rows)
		return g.task(ctx)
	})
	r.until(g.has(1))
	time.Sleep(aWhile)
	assert.Zero(t, a.outcomes("acked"))
	g.open()
	r.until(func() bool { return a.outcomes("acked") == 200 && a.feed().Stats().Held == 50 })

	began := time.Now()
	require.NoError(t, a.stop())
	assert.Less(t, time.Since(began), 2*time.Second, "the stop does not wait for the batch to fill")
	assert.Equal(t, []int{100, 100, 50}, []int{<-sizes, <-sizes, <-sizes})
	assert.Equal(t, 250, a.outcomes("acked"))
}

func TestOnlyTheMessageOfABadRowIsRetried(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.RetryDelay = time.Hour
	r.publish(8)
	retry := executor.Retry{Attempts: 2, Backoff: time.Millisecond}
	a := r.startBatching(cfg, batch.Config{Size: 8, Wait: time.Hour, Retry: retry}, func(_ context.Context, rows []uint64) error {
		for _, row := range rows {
			if row == 3 {
				return assert.AnError
			}
		}
		return nil
	})
	r.until(func() bool { return a.metric("natsfx_messages_total") == 8 })
	require.Equal(t, []int{7, 1}, []int{a.outcomes("acked"), a.outcomes("retried")})
	assert.Contains(t, a.feed().Stats().Outcomes.Errors[0].Text, "follow-up work failed: "+assert.AnError.Error())
}

func TestWhichFollowUpWorkDecidesAMessage(t *testing.T) {
	t.Parallel()
	failWith := func(o executor.TaskOptions, err error) submitter {
		return func(ctx context.Context, other *executor.Pool) error {
			return other.ExecuteWith(ctx, o, returning(err))
		}
	}
	onAbandon := func(result error) executor.TaskOptions {
		return executor.TaskOptions{OnAbandon: func(context.Context, error) error { return result }}
	}
	submitFailure := func(ctx context.Context, other *executor.Pool) (*executor.Future[int], error) {
		return executor.Submit(ctx, other, func(context.Context) (int, error) { return 0, assert.AnError })
	}
	for name, test := range map[string]struct {
		outcome string
		submit  submitter
	}{
		"a failure":              {"retried", failWith(executor.TaskOptions{}, assert.AnError)},
		"poison":                 {"retried", failWith(executor.TaskOptions{}, natsfx.ErrPoison)},
		"a failed OnAbandon":     {"retried", failWith(onAbandon(assert.AnError), assert.AnError)},
		"a successful OnAbandon": {"acked", failWith(onAbandon(nil), assert.AnError)},
		"a delayed task":         {"acked", failWith(executor.TaskOptions{Delay: time.Millisecond}, assert.AnError)},
		"a dropped task": {"retried", func(ctx context.Context, other *executor.Pool) error {
			_ = other.Reconfigure(func(c *executor.Config) { c.Paused = true }) // or the outcome is wrong
			return other.ExecuteWith(ctx, executor.TaskOptions{MaxWait: time.Millisecond}, returning(nil))
		}},
		"a retry that succeeds": {"acked", func(ctx context.Context, other *executor.Pool) error {
			var tried atomic.Bool
			return other.ExecuteWith(ctx, executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}, func(context.Context) error {
				if !tried.Swap(true) {
					return assert.AnError
				}
				return nil
			})
		}},
		"an unread future": {"retried", func(ctx context.Context, other *executor.Pool) error {
			_, err := submitFailure(ctx, other)
			return err
		}},
		"a read future": {"acked", func(ctx context.Context, other *executor.Pool) error {
			future, err := submitFailure(ctx, other)
			if err == nil {
				_, _ = future.Get(ctx) // the handler has its own way to deal with it
			}
			return err
		}},
		"a group": {"acked", func(ctx context.Context, other *executor.Pool) error {
			_, _ = executor.Map(ctx, other, []int{1}, func(context.Context, int) (int, error) { return 0, assert.AnError })
			return nil
		}},
		"another context": {"acked", func(_ context.Context, other *executor.Pool) error {
			return other.Execute(bg, returning(assert.AnError))
		}},
		"a loop": {"acked", func(ctx context.Context, other *executor.Pool) error {
			return other.Execute(ctx, func(ctx context.Context) error {
				ctx, cancel := executor.UntilDrain(ctx)
				defer cancel()
				<-ctx.Done()
				return nil
			})
		}},
		"the handler's own poison": {"poisoned", func(ctx context.Context, other *executor.Pool) error {
			_ = other.Execute(ctx, returning(assert.AnError))
			return natsfx.ErrPoison
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.RetryDelay = time.Hour
			a := r.startSubmitting(cfg, test.submit)
			r.publish(1)
			r.until(func() bool { return a.metric("natsfx_messages_total") == 1 })
			assert.Equal(t, 1, a.outcomes(test.outcome))
		})
	}
}

func TestABreakerThatRefusesFollowUpWorkUsesUpNoDeliveries(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay, cfg.Settings.MaxDeliver = time.Millisecond, 1
	r.publish(1)
	var calls atomic.Int32
	a := r.startSubmitting(cfg, func(ctx context.Context, other *executor.Pool) error {
		if calls.Add(1) <= 3 {
			return other.Execute(ctx, returning(command.ErrOpen))
		}
		return nil
	})
	r.until(func() bool { return a.metric("natsfx_messages_total") == 1 })
	assert.Equal(t, 1, a.outcomes("acked"))
}

func TestAPartitionsNextMessageWaitsForFollowUpWork(t *testing.T) {
	r, g := newRig(t).needs(10), newGate()
	r.publishTo("s.0.x", "s.0.x")
	a := r.startSubmitting(partitioned(1), func(ctx context.Context, other *executor.Pool) error { return other.Execute(ctx, g.task) })
	r.until(g.has(1))
	time.Sleep(aWhile)
	assert.EqualValues(t, 1, g.entered.Load())
	g.open()
	r.until(func() bool { return a.outcomes("acked") == 2 })
}

func TestAReplayFillsBatchesAndKeepsTheLettersOfOneThatFails(t *testing.T) {
	r := newRig(t)
	r.publish(6)
	r.poisonAll(6)
	a := r.startBatching(config(), batch.Config{Size: 3, Wait: time.Hour}, func(_ context.Context, rows []uint64) error {
		if rows[0] == 1 {
			return assert.AnError
		}
		return nil
	})
	assert.Equal(t, seam.FeedReplay{Succeeded: 3, Failed: 3}, r.replay(a))
	assert.Len(t, r.letters(), 3)
}

func TestAStopThatCutsFollowUpWorkShortDoesNotAck(t *testing.T) {
	r, g := newRig(t), newGate()
	r.publish(1)
	a := r.startSubmitting(shortAckWait(), func(ctx context.Context, other *executor.Pool) error { return other.Execute(ctx, g.task) },
		poolfx.AwaitTermination(time.Second))
	r.until(g.has(1))
	require.ErrorIs(t, a.stop(), context.DeadlineExceeded)
	assert.Zero(t, a.outcomes("acked"))
	next := r.start(executor.Single(), shortAckWait(), succeed)
	r.until(func() bool { return next.outcomes("acked") == 1 })
}
