package main

import (
	"context"
	"time"

	pondlib "github.com/alitto/pond/v2"

	"github.com/threadpool/threadpool/executor"
)

// A callKind says how a call uses contexts.
type callKind bool

const (
	// A real call comes with a request's context, which has a value and a deadline, and its
	// function selects on Done, as any call over a network does.
	realCall callKind = true
	// A bare call comes with context.Background, and its function never looks at a context.
	bareCall callKind = false
)

type requestKey struct{}

// callerContext returns the context that all of a measurement's calls come with.
func (k callKind) callerContext() (context.Context, context.CancelFunc) {
	if k == bareCall {
		return context.Background(), func() {}
	}
	return context.WithTimeout(context.WithValue(context.Background(), requestKey{}, "trace"), time.Hour)
}

// check is what a call's function does with its context.
func (k callKind) check(ctx context.Context) error {
	if k == bareCall {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// roundTrips measures one caller that waits for each result.
func roundTrips(kind callKind) func(string, int) figures {
	return func(contender string, n int) figures {
		ctx, cancel := kind.callerContext()
		defer cancel()
		call, stop := newRoundTrip(ctx, contender, func(ctx context.Context) (int, error) { return 1, kind.check(ctx) })
		defer stop()

		tasks, took := newTally(n), make([]float64, 0, n)
		f := repeated(n, func() {
			start := time.Now()
			one, err := call()
			took = append(took, float64(time.Since(start)))
			must(err)
			tasks.ran.Add(int64(one))
		})
		tasks.verify()
		f[p50] = median(took)
		return f
	}
}

func newRoundTrip(ctx context.Context, contender string, fn func(context.Context) (int, error)) (call func() (int, error), stop func()) {
	switch contender {
	case ours:
		p, stop := managedPool(executor.Config{CorePoolSize: 2, QueueCapacity: queueCapacity})
		return func() (int, error) {
			f, err := executor.Submit(ctx, p, fn)
			must(err)
			return f.Get(ctx)
		}, stop
	case pond:
		p := pondlib.NewResultPool[int](2)
		run := func() (int, error) { return fn(ctx) }
		return func() (int, error) {
			task := p.SubmitErr(run)
			if ctx.Done() != nil { // the caller can give up, as with Get
				select {
				case <-task.Done():
				case <-ctx.Done():
					return 0, ctx.Err()
				}
			}
			return task.Wait()
		}, p.StopAndWait
	}
	return func() (int, error) {
		result := make(chan int, 1)
		go func() { result <- 1 }()
		return <-result, nil
	}, func() {}
}
