package main

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

const (
	traced  = "otelfx"
	ownSpan = "its own span"
)

func tracingCase() benchCase {
	return benchCase{"tracing 1:2", 300_000, []string{traced, ownSpan}, tracedTasks, []target{
		atMost("Traced and 1% sampled, to a task that starts its own span", 1.7, ns, traced, ownSpan),
	}}
}

func tracedTasks(contender string, n int) figures {
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.TraceIDRatioBased(0.01)))
	tasks, tracer := newTally(n), provider.Tracer("bench")
	task, module := func(context.Context) error { tasks.count(); return nil }, otelfx.Module
	if contender == ownSpan {
		module, task = fx.Options(), func(ctx context.Context) error {
			_, span := tracer.Start(ctx, "bench")
			defer span.End()
			tasks.count()
			return nil
		}
	}
	cfg := executor.Config{CorePoolSize: 2, QueueCapacity: queueCapacity, Rejection: executor.Block}
	p, stop := managedPool(cfg, module, fx.Provide(func() trace.TracerProvider { return provider }))
	defer stop()
	return timed(n, func() {
		for range n {
			must(p.Execute(context.Background(), task))
		}
		tasks.wait()
	})
}
