package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	hystrixlib "github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/timeout"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

const (
	thread        = "poolfx thread"
	semaphore     = "poolfx semaphore"
	hystrix       = "hystrix-go"
	failsafeAsync = "failsafe async"
	failsafeSync  = "failsafe sync"
)

// What a guarded call returns.
const (
	fromRun = iota + 1
	fromFallback
)

func commandCases() []benchCase {
	return []benchCase{
		{"command succeeds", 100_000, []string{thread, semaphore, hystrix, failsafeAsync, failsafeSync}, guardedCalls(fromRun), []target{
			atMost(0.2, ns, thread, hystrix), atMost(0.33, ns, thread, failsafeAsync), atMost(0.25, ns, semaphore, failsafeSync),
		}},
		{"breaker open", 200_000, []string{thread, hystrix, failsafeSync}, guardedCalls(fromFallback), []target{
			atMost(0.15, ns, thread, failsafeSync),
		}},
	}
}

// guardedCalls measures one caller. For fromFallback, it first has the
// dependency fail until the breaker opens.
func guardedCalls(want int) func(string, int) figures {
	return func(contender string, n int) figures {
		var outage error
		runs := 0
		call, stop := newGuard(contender, func() (int, error) { runs++; return fromRun, outage })
		defer stop()
		if want == fromFallback {
			outage = errors.New("down")
			for before := -1; runs != before; time.Sleep(time.Millisecond) { // hystrix-go counts in the background
				before = runs
				_, err := call()
				must(err)
			}
		}

		runs = 0
		f := repeated(n, func() {
			if got, err := call(); got != want || err != nil {
				must(errors.Join(err, fmt.Errorf("a call returned %d, not %d", got, want)))
			}
		})
		if want == fromRun && runs != n || want == fromFallback && runs != 0 {
			must(fmt.Errorf("%d of %d calls ran", runs, n))
		}
		return f
	}
}

// newGuard puts run behind a concurrency limit, a timeout, a breaker that stays
// open once it has opened, and a fallback.
func newGuard(contender string, run func() (int, error)) (call func() (int, error), stop func()) {
	const limit, patience, sleep = 10, 10 * time.Second, time.Hour
	switch contender {
	case hystrix:
		hystrixlib.ConfigureCommand("bench", hystrixlib.CommandConfig{
			Timeout:               int(patience.Milliseconds()),
			SleepWindow:           int(sleep.Milliseconds()),
			MaxConcurrentRequests: 10_000, // at a low limit it rejects even sequential calls
		})
		return func() (result int, _ error) {
			err := hystrixlib.Do("bench",
				func() (err error) { result, err = run(); return err },
				func(error) error { result = fromFallback; return nil })
			return result, err
		}, hystrixlib.Flush

	case failsafeAsync, failsafeSync:
		guard := failsafe.With[int](
			fallback.NewWithResult(fromFallback),
			circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(sleep).Build(),
			bulkhead.New[int](limit),
			timeout.New[int](patience),
		)
		if contender == failsafeAsync {
			return func() (int, error) { return guard.GetAsync(run).Get() }, func() {}
		}
		return func() (int, error) { return guard.Get(run) }, func() {}
	}

	cfg := command.Config{MaxConcurrent: limit, Timeout: patience, Breaker: command.BreakerConfig{SleepWindow: sleep}}
	if contender == semaphore {
		cfg.Isolation = command.Semaphore
	}
	var in struct {
		fx.In
		Command *command.Command `name:"bench"`
	}
	stop = startScrapedApp(commandMetric, poolfx.Command("bench", cfg), fx.Populate(&in))
	primary := func(context.Context) (int, error) { return run() }
	otherwise := func(context.Context, error) (int, error) { return fromFallback, nil }
	return func() (int, error) { return command.Execute(context.Background(), in.Command, primary, otherwise) }, stop
}
