package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// startApp starts a real fx app with poolfx in it, and returns its metrics.
func startApp(opts ...fx.Option) (_ *prometheus.Registry, stop func()) {
	registry := prometheus.NewRegistry()
	app := fx.New(fx.NopLogger, poolfx.Module, fx.Supply(zap.NewNop(), registry), fx.Options(opts...))
	must(app.Start(context.Background()))
	return registry, func() { must(app.Stop(context.Background())) }
}

// Metrics that prove a scrape to be reading what is measured.
const (
	poolMetric    = "executor_completed_tasks_total"
	commandMetric = "command_calls_total"
)

// startScrapedApp is startApp with a scrape running.
func startScrapedApp(metric string, opts ...fx.Option) (stop func()) {
	registry, stopApp := startApp(opts...)
	stopScraping := scrape(registry, metric)
	return func() { stopScraping(); stopApp() }
}

// managedPool returns a pool as an app would have it.
func managedPool(cfg executor.Config, opts ...fx.Option) (_ *executor.Pool, stop func()) {
	var in struct {
		fx.In
		Pool *executor.Pool `name:"bench"`
	}
	stop = startScrapedApp(poolMetric, poolfx.Pool("bench", cfg), fx.Populate(&in), fx.Options(opts...))
	return in.Pool, stop
}

// scrape gathers twenty times a second, so that every measurement sees some.
// It fails if the registry has no metric of the given name.
func scrape(registry *prometheus.Registry, want string) (stop func()) {
	gather := func() {
		families, err := registry.Gather()
		must(err)
		if !slices.ContainsFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == want }) {
			must(fmt.Errorf("the scrape has no %s", want))
		}
	}
	gather()
	return keepDoing(50*time.Millisecond, gather)
}

func keepDoing(interval time.Duration, do func()) (stop func()) {
	done := make(chan struct{})
	var doing sync.WaitGroup
	doing.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				do()
			case <-done:
				return
			}
		}
	})
	return func() { close(done); doing.Wait() }
}
