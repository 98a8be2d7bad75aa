package main

import (
	"cmp"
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
	queued        = "poolfx queue"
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

const realCommand = "real command"

func commandCases() []benchCase {
	return []benchCase{
		{realCommand, 100_000, []string{thread, queued, semaphore, hystrix, failsafeAsync, failsafeSync}, guardedCalls(realCall, fromRun), []target{
			atMost("Real call, `Thread`", 0.4, ns, thread, hystrix),
			atMost("Real call, `Semaphore`", 0.55, ns, semaphore, failsafeSync),
			atMost("Real call, `Queue` then `Get`", 0.55, ns, queued, failsafeAsync),
		}},
		{"bare command", 100_000, []string{thread, semaphore, hystrix, failsafeAsync, failsafeSync}, guardedCalls(bareCall, fromRun), []target{
			atMost("Bare call, `Thread`", 0.2, ns, thread, hystrix),
			atMost("The same", 0.33, ns, thread, failsafeAsync),
			atMost("Bare call, `Semaphore`", 0.25, ns, semaphore, failsafeSync),
		}},
		{"breaker open", 200_000, []string{thread, hystrix, failsafeSync}, guardedCalls(bareCall, fromFallback), []target{
			atMost("Breaker open", 0.15, ns, thread, failsafeSync),
		}},
	}
}

// guardedCalls measures one caller. For fromFallback, it first has the
// dependency fail until the breaker opens.
func guardedCalls(kind callKind, want int) func(string, int) figures {
	return func(contender string, n int) figures {
		var outage error
		runs := 0
		ctx, cancel := kind.callerContext()
		defer cancel()
		call, stop := newGuard(ctx, contender, func(ctx context.Context) (int, error) {
			runs++
			return fromRun, cmp.Or(outage, kind.check(ctx))
		})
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
func newGuard(ctx context.Context, contender string, run func(context.Context) (int, error)) (call func() (int, error), stop func()) {
	const limit, patience, sleep = 10, 10 * time.Second, time.Hour
	switch contender {
	case hystrix:
		hystrixlib.ConfigureCommand("bench", hystrixlib.CommandConfig{
			Timeout:               int(patience.Milliseconds()),
			SleepWindow:           int(sleep.Milliseconds()),
			MaxConcurrentRequests: 10_000, // at a low limit it rejects even sequential calls
		})
		return func() (result int, _ error) {
			err := hystrixlib.DoC(ctx, "bench",
				func(ctx context.Context) (err error) { result, err = run(ctx); return err },
				func(context.Context, error) error { result = fromFallback; return nil })
			return result, err
		}, hystrixlib.Flush

	case failsafeAsync, failsafeSync:
		guard := failsafe.With[int](
			fallback.NewWithResult(fromFallback),
			circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 20, 10*time.Second).WithDelay(sleep).Build(),
			bulkhead.New[int](limit),
			timeout.New[int](patience),
		)
		return failsafeCall(ctx, guard, contender == failsafeAsync, run), func() {}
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
	otherwise := func(context.Context, error) (int, error) { return fromFallback, nil }
	if contender == queued {
		return func() (int, error) { return command.Queue(ctx, in.Command, run, otherwise).Get(ctx) }, stop
	}
	return func() (int, error) { return command.Execute(ctx, in.Command, run, otherwise) }, stop
}

// failsafeCall gives failsafe-go a context only if the call has one, since that costs it more.
func failsafeCall(ctx context.Context, guard failsafe.Executor[int], async bool, run func(context.Context) (int, error)) func() (int, error) {
	bare := func() (int, error) { return run(ctx) }
	withContext := func(e failsafe.Execution[int]) (int, error) { return run(e.Context()) }
	switch hasContext := ctx.Done() != nil; {
	case hasContext && async:
		return func() (int, error) { return guard.WithContext(ctx).GetAsyncWithExecution(withContext).Get() }
	case hasContext:
		return func() (int, error) { return guard.WithContext(ctx).GetWithExecution(withContext) }
	case async:
		return func() (int, error) { return guard.GetAsync(bare).Get() }
	}
	return func() (int, error) { return guard.Get(bare) }
}
