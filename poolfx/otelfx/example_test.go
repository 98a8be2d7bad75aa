package otelfx_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

// printingProvider stands for the SDK's. It prints the name of each span.
type printingProvider struct{ noop.TracerProvider }

func (printingProvider) Tracer(string, ...trace.TracerOption) trace.Tracer { return printingTracer{} }

type printingTracer struct{ noop.Tracer }

func (t printingTracer) Start(ctx context.Context, name string, _ ...trace.SpanStartOption) (context.Context, trace.Span) {
	fmt.Println("span", name)
	return t.Tracer.Start(ctx, name)
}

func Example() {
	ctx := context.Background()
	app := fx.New(fx.NopLogger,
		poolfx.Module,
		otelfx.Module,
		fx.Provide(func() trace.TracerProvider { return printingProvider{} }),

		poolfx.Pool("orders", executor.Single()),
		fx.Invoke(fx.Annotate(
			func(pool *executor.Pool) error { return pool.Execute(ctx, func(context.Context) error { return nil }) },
			fx.ParamTags(`name:"orders"`),
		)),
	)
	if err := errors.Join(app.Start(ctx), app.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
	// Output: span orders
}
