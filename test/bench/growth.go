package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"syscall"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

const (
	small     = "a tenth as many"
	tenfold   = "tenfold"
	watched   = "watched"
	unwatched = "unwatched"
	scrapeNs  = "ns/pool scraped"
)

// growthCases compare poolfx with itself.
func growthCases() []benchCase {
	const flat = 1.5
	scaled := func(name string, n int, measure func(n int) figures, targets ...target) benchCase {
		return benchCase{name, n, []string{small, tenfold}, func(size string, n int) figures {
			if size == tenfold {
				n *= 10
			}
			return measure(n)
		}, targets}
	}
	grows := func(label string, limit float64, unit string) target {
		return atMost(label, limit, unit, tenfold, small)
	}
	return []benchCase{
		scaled("growth from 10,000 workers", 10_000, func(n int) figures { return pileUp(executor.Cached(), n) },
			grows("100,000 workers, time each", flat, ns), grows("100,000 workers, memory each", flat, bytesEach).minor()),
		scaled("growth from 1M queued", 1_000_000, func(n int) figures { return pileUp(executor.Fixed(2), n) },
			grows("10 million queued tasks, time each", flat, ns).minor(), grows("10 million queued tasks, memory each", flat, bytesEach)),
		scaled("growth from 100,000 delayed", 100_000, delayed,
			grows("A million delayed tasks, time each", flat, ns).minor(), atMost("A million delayed tasks, memory each", 256, bytesEach, tenfold)),
		scaled("growth from 100 pools", 100, manyPools,
			grows("1,000 pools, time a task", 1.2, ns).minor(), grows("1,000 pools, time to scrape each", 1.2, scrapeNs),
			grows("1,000 pools, memory each", flat, bytesEach).minor()),
		scaled("closing from 400 busy pools", 400, closeBusyPools, grows("Closing 4,000 busy pools, time each", flat, ns).minor()),
		scaled("flushing from 300 idle pools", 300, flushIdlePools, grows("A stop hook beside 3,000 idle pools", flat, ns).minor()),
		scaled("app from 100 pools", 100, startAndStop, grows("Starting and stopping an app with 1,000 pools, time each", flat, ns)),
		scaled("polling from 100 pools", 100, pollDashboard, grows("The dashboard's poll of 1,000 pools, time each", flat, ns)),
		{"submit beside 100,000 workers", 100_000, []string{watched, unwatched}, submitWhileWatched, []target{
			atMost("A submission beside 100,000 busy workers, while watched", flat, ns, watched, unwatched).minor(),
		}},
		{"idle for a second", 1000, []string{ours}, idle, nil},
	}
}

// pileUp has n tasks in the pool at once, and then lets them run.
func pileUp(cfg executor.Config, n int) figures {
	p, stop := managedPool(cfg)
	tasks, release := newTally(n), make(chan struct{})
	task := func(context.Context) error { <-release; tasks.count(); return nil }

	before := memoryInUse()
	f := repeated(n, func() { must(p.Execute(context.Background(), task)) })
	f[bytesEach] = (memoryInUse() - before) / float64(n)
	f[ns] += timed(n, func() { close(release); tasks.wait() })[ns]
	stop()
	tasks.verify()
	return f
}

// manyPools spreads the same tasks over n pools.
func manyPools(n int) figures {
	const burst = 50
	passes := max(1, 500_000/n/burst)
	total := passes * n * burst
	var registry *executor.Registry
	pools := declarePools(n)
	before := memoryInUse()
	gatherer, stop := startApp(pools, fx.Populate(&registry))
	tasks := newTally(total)
	task := func(context.Context) error { tasks.count(); return nil }

	f := timed(total, func() {
		for range passes {
			for _, p := range registry.Pools() {
				for range burst {
					must(p.Execute(context.Background(), task))
				}
			}
		}
		tasks.wait()
	})
	f[bytesEach] = (memoryInUse() - before) / float64(n)
	// One scrape of few pools would end before the collector had to clear up after it.
	scrapes := max(1, 5000/n)
	f[scrapeNs] = repeated(scrapes, func() { _, err := gatherer.Gather(); must(err) })[ns] / float64(n)
	stop()
	tasks.verify()
	return f
}

// closeBusyPools times a Close during which the pools become idle one after another.
func closeBusyPools(n int) figures {
	registry, turn := executor.NewRegistry(), make(chan struct{})
	first := turn
	for i := range n {
		p, err := registry.New(fmt.Sprintf("pool%06d", i), executor.Single())
		must(err)
		mine, next := turn, make(chan struct{})
		must(p.Execute(context.Background(), func(context.Context) error {
			<-mine
			runtime.Gosched()
			close(next)
			return nil
		}))
		turn = next
	}
	return timed(n, func() {
		close(first)
		must(registry.Close(context.Background()))
	})
}

// flushIdlePools times the stop hooks of an app with n pools, from the first hook to the last.
func flushIdlePools(n int) figures {
	const hooks = 1000
	var began []time.Time
	_, stop := startApp(fx.Invoke(func(lc fx.Lifecycle, registry *executor.Registry) {
		for i := range n {
			_, err := registry.New(fmt.Sprint("pool", i), executor.Single())
			must(err)
		}
		for range hooks + 1 {
			lc.Append(fx.StopHook(func() { began = append(began, time.Now()) }))
		}
	}))
	stop()
	return figures{ns: float64(began[hooks].Sub(began[0])) / hooks}
}

// startAndStop times the whole life of an app that declares n pools, and runs a task on each.
func startAndStop(n int) figures {
	var registry *executor.Registry
	return timed(n, func() {
		_, stop := startApp(declarePools(n), fx.Populate(&registry))
		defer stop()
		runOneOnEach(registry)
	})
}

func declarePools(n int) fx.Option {
	var pools []fx.Option
	for i := range n {
		pools = append(pools, poolfx.Pool(fmt.Sprint("pool", i), executor.Fixed(2)))
	}
	return fx.Options(pools...)
}

func runOneOnEach(registry *executor.Registry) {
	tasks := newTally(len(registry.Pools()))
	for _, p := range registry.Pools() {
		must(p.Execute(context.Background(), func(context.Context) error { tasks.count(); return nil }))
	}
	tasks.wait()
}

// pollDashboard times the request that an open page repeats.
func pollDashboard(n int) figures {
	var registry *executor.Registry
	_, stop := startApp(declarePools(n), fx.Populate(&registry))
	defer stop()
	handler, err := actuator.New(registry, actuator.Config{Expose: []string{"dashboard"}})
	must(err)
	runOneOnEach(registry)
	f := repeated(max(1, 20_000/max(n, 100)), func() {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/actuator/dashboard/data", nil))
		if reply.Code != http.StatusOK {
			must(fmt.Errorf("the poll got %d: %s", reply.Code, reply.Body))
		}
	})
	return figures{ns: f[ns] / float64(n)}
}

// submitWhileWatched submits to a huge pool, while it is or is not scraped and
// asked for its stats a thousand times a second.
func submitWhileWatched(contender string, workers int) figures {
	var registry *executor.Registry
	gatherer, stop := startApp(poolfx.Pool("bench", executor.Fixed(workers+2)), fx.Populate(&registry))
	defer stop()
	p, parked, release := registry.Pools()[0], newTally(workers), make(chan struct{})
	defer close(release)
	for range workers {
		must(p.Execute(context.Background(), func(context.Context) error { parked.count(); <-release; return nil }))
	}
	parked.wait()
	if contender == watched {
		defer scrape(gatherer, poolMetric)()
		defer keepDoing(time.Millisecond, func() { p.Stats() })()
	}

	n := workers * 20
	tasks := newTally(n)
	task := func(context.Context) error { tasks.count(); return nil }
	f := repeated(n, func() { must(p.Execute(context.Background(), task)) })
	tasks.wait()
	return f
}

func idle(_ string, workers int) figures {
	var registry *executor.Registry
	_, stop := startApp(poolfx.Pool("bench", executor.Fixed(workers)), fx.Populate(&registry))
	defer stop()
	registry.Pools()[0].Prestart()
	time.Sleep(200 * time.Millisecond)

	before := cpuTime()
	time.Sleep(time.Second)
	return figures{cpuMs: milliseconds(cpuTime() - before)}
}

// cpuTime returns what the process has used so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
