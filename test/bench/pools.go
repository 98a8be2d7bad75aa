package main

import (
	"context"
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

// A pool is a contender that is bound to one task. submit blocks while the pool
// is full.
type pool struct {
	submit func(context.Context)
	stop   func()
}

// newPool sets a contender up. Peers' tasks take no context, so if withValues
// is set they capture it in a closure, and otherwise they share one function.
func newPool(contender string, workers int, withValues bool, task executor.Task) pool {
	if contender == ours || contender == untimed {
		p, stop := managedPool(executor.Config{
			CorePoolSize: workers, QueueCapacity: queueCapacity, Rejection: executor.Block, DisableTiming: contender == untimed,
		})
		return pool{func(ctx context.Context) { must(p.Execute(ctx, task)) }, stop}
	}
	if contender == errGroup {
		var g errgroup.Group
		g.SetLimit(workers)
		run := func() error { return task(context.Background()) }
		return pool{func(context.Context) { g.Go(run) }, func() { must(g.Wait()) }}
	}

	submit, stop := newPeer(contender, workers)
	if withValues {
		return pool{func(ctx context.Context) { submit(func() { _ = task(ctx) }) }, stop}
	}
	run := func() { _ = task(context.Background()) }
	return pool{func(context.Context) { submit(run) }, stop}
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
		tasks, stop := consume(workers, func(f func()) { f() })
		return func(f func()) { tasks <- f }, stop
	}
}

func consume[T any](workers int, run func(T)) (_ chan<- T, stop func()) {
	tasks := make(chan T, queueCapacity)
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
	tasks, stopWorkers := consume(workers, func(task queued) {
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
