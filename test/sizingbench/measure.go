package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/threadpool/threadpool/executor"
)

const ceiling = 500

const (
	adaptive  = "Adaptive(500)"
	bestFixed = "Best fixed size"
	fixedAt8  = "Fixed at 8"
	atCeiling = "Fixed at 500"
	failsafe  = "failsafe-go"
)

var contenderNames = []string{adaptive, bestFixed, fixedAt8, atCeiling, failsafe}

func contendersFor(bestSize int) map[string]contender {
	return map[string]contender{
		adaptive: pool(executor.Adaptive(ceiling)), bestFixed: fixed(bestSize),
		fixedAt8: fixed(8), atCeiling: fixed(ceiling), failsafe: newLimiter,
	}
}

// A contender makes a new runner for each run.
type contender func() (runner, error)

type runner struct {
	submit func(context.Context, executor.Task) error // waits for room
	limit  func() int
	stop   func() // returns once no task runs
}

func fixed(size int) contender { return pool(executor.Config{CorePoolSize: size, QueueCapacity: 1024}) }

func pool(cfg executor.Config) contender {
	cfg.Rejection = executor.Block
	return func() (runner, error) {
		p, err := executor.New("sizing", cfg)
		if err != nil {
			return runner{}, err
		}
		stop := func() { _ = p.Close(context.Background()) } // only its context could fail it
		return runner{p.Execute, func() int { return p.Stats().Limit }, stop}, nil
	}
}

// newLimiter has failsafe-go's defaults, apart from the ceiling.
func newLimiter() (runner, error) {
	limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, ceiling, 20).Build()
	var running sync.WaitGroup
	submit := func(ctx context.Context, task executor.Task) error {
		permit, err := limiter.AcquirePermit(ctx)
		if err == nil {
			running.Go(func() {
				defer permit.Record()
				_ = task(ctx) // measure counts its failures
			})
		}
		return err
	}
	return runner{submit, limiter.Limit, running.Wait}, nil
}

// A result is what one run achieved.
type result struct {
	PerSecond  float64 // tasks
	MeanMillis float64 // from a task's start to its end
	Limits     []limitAt
}

type limitAt struct {
	Seconds float64
	Limit   int
}

// measure has one producer keep a new runner supplied with tasks. No task is meant to fail.
func measure(parent context.Context, who contender, task executor.Task, lasts time.Duration) (r result, err error) {
	run, err := who()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)

	var done, ran, took atomic.Int64
	start := time.Now()
	timed := func(context.Context) error {
		began := time.Now()
		if began.Sub(start) >= lasts || ctx.Err() != nil {
			return nil
		}
		if err := task(parent); err != nil {
			cancel(err)
		} else if time.Since(start) < lasts {
			done.Add(1)
		}
		ran.Add(1) // even if it ended late, or the slowest tasks would be left out of the mean
		took.Add(int64(time.Since(began)))
		return nil
	}

	var producer sync.WaitGroup
	producer.Go(func() {
		for time.Since(start) < lasts && ctx.Err() == nil {
			if err := run.submit(ctx, timed); err != nil {
				cancel(err)
			}
		}
	})
	for ; time.Since(start) < lasts && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		r.Limits = append(r.Limits, limitAt{time.Since(start).Seconds(), run.limit()})
	}
	producer.Wait()
	run.stop()

	if err := context.Cause(ctx); err != nil {
		return r, err
	}
	if done.Load() == 0 {
		return r, errors.New("no task ended in time: make -run longer")
	}
	r.PerSecond = float64(done.Load()) / lasts.Seconds()
	r.MeanMillis = float64(took.Load()) / float64(ran.Load()) / 1e6
	return r, nil
}
