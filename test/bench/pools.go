package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	pondlib "github.com/alitto/pond/v2"
	gopoollib "github.com/bytedance/gopkg/util/gopool"
	antslib "github.com/panjf2000/ants/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/threadpool/threadpool/executor"
)

const (
	ours         = "poolfx"
	untimed      = "poolfx untimed"
	channel      = "channel"
	instrumented = "channel+prom"
	pond         = "pond"
	gopool       = "gopool"
	ants         = "ants"
	errGroup     = "errgroup"
	goroutine    = "go+channel"
)

const queueCapacity = 1024

// A pool is a contender that is bound to one task. submit is given the task's
// number, and blocks while the pool is full.
type pool struct {
	submit func(ctx context.Context, i int)
	stop   func()
}

// newPool sets a contender up. Peers' tasks take no context, so if withValues
// is set they capture it in a closure, and otherwise they share one function.
func newPool(contender string, workers int, withValues bool, task executor.Task) pool {
	if strings.HasPrefix(contender, ours) {
		return newOurs(contender, workers, task)
	}
	if contender == workQueue {
		return keyedWorkQueue(workers, task)
	}
	if contender == errGroup {
		var g errgroup.Group
		g.SetLimit(workers)
		run := func() error { return task(context.Background()) }
		return pool{func(context.Context, int) { g.Go(run) }, func() { must(g.Wait()) }}
	}

	submit, stop := newPeer(contender, workers)
	if withValues {
		return pool{func(ctx context.Context, _ int) { submit(func() { _ = task(ctx) }) }, stop}
	}
	run := func() { _ = task(context.Background()) }
	return pool{func(context.Context, int) { submit(run) }, stop}
}

func newOurs(contender string, workers int, task executor.Task) pool {
	cfg := executor.Config{CorePoolSize: workers, QueueCapacity: queueCapacity, Rejection: executor.Block}
	switch contender {
	case untimed:
		cfg.DisableTiming = true
	case rated:
		cfg.Rate = 1e9
	case failing:
		succeed, err := task, errors.New("the provider answered 503")
		task = func(ctx context.Context) error { return cmp.Or(succeed(ctx), err) }
	case expiring:
		cfg.MaxQueueWait = time.Minute
	case adaptive:
		cfg.CorePoolSize, cfg.MaxPoolSize, cfg.KeepAlive, cfg.Adaptive = 0, workers, time.Minute, true
	}
	p, stop := managedPool(cfg)
	if options := optionsOf[contender]; options != nil {
		return pool{func(ctx context.Context, i int) { must(p.ExecuteWith(ctx, options(i), task)) }, stop}
	}
	return pool{func(ctx context.Context, _ int) { must(p.Execute(ctx, task)) }, stop}
}

func newPeer(name string, workers int) (submit func(func()), stop func()) {
	switch name {
	case pond:
		p := pondlib.NewPool(workers, pondlib.WithQueueSize(queueCapacity))
		return func(f func()) { must(p.Go(f)) }, p.StopAndWait
	case gopool: // its queue has no bound, and it cannot be stopped
		return gopoollib.NewPool("bench", int32(workers), gopoollib.NewConfig()).Go, func() {}
	case ants: // it has no queue
		p, err := antslib.NewPool(workers)
		must(err)
		return func(f func()) { must(p.Submit(f)) }, func() { must(p.ReleaseTimeout(time.Minute)) }
	case instrumented:
		return instrumentedChannel(workers)
	default:
		tasks, stop := consume(workers, queueCapacity, func(f func()) { f() })
		return func(f func()) { tasks <- f }, stop
	}
}

func consume[T any](workers, capacity int, run func(T)) (_ chan<- T, stop func()) {
	tasks := make(chan T, capacity)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for task := range tasks {
				run(task)
			}
		})
	}
	return tasks, func() { close(tasks); running.Wait() }
}

// instrumentedChannel is what a team writes by hand to see what poolfx shows.
func instrumentedChannel(workers int) (submit func(func()), stop func()) {
	registry := prometheus.NewRegistry()
	metrics := promauto.With(registry)
	active := metrics.NewGauge(prometheus.GaugeOpts{Name: "active"})
	completed := metrics.NewCounter(prometheus.CounterOpts{Name: "completed_total"})
	waits := metrics.NewHistogram(prometheus.HistogramOpts{Name: "wait_seconds"})
	runs := metrics.NewHistogram(prometheus.HistogramOpts{Name: "run_seconds"})

	type queued struct {
		run func()
		at  time.Time
	}
	tasks, stopWorkers := consume(workers, queueCapacity, func(task queued) {
		start := time.Now()
		waits.Observe(start.Sub(task.at).Seconds())
		active.Inc()
		defer func() {
			_ = recover()
			active.Dec()
			completed.Inc()
			runs.Observe(time.Since(start).Seconds())
		}()
		task.run()
	})
	stopScraping := scrape(registry, "completed_total")
	return func(f func()) { tasks <- queued{f, time.Now()} }, func() { stopScraping(); stopWorkers() }
}
