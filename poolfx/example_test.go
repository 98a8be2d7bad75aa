package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// DB stands for a resource that tasks use.
type DB struct{}

func NewDB(lc fx.Lifecycle) *DB {
	lc.Append(fx.StopHook(func() { fmt.Println("database closed") }))
	return new(DB)
}

func (*DB) Save(ctx context.Context) error {
	fmt.Println("saved by", executor.WorkerName(ctx))
	return nil
}

// startAndStop is App.Run with the signal already sent.
func startAndStop(opts ...fx.Option) {
	app := fx.New(fx.NopLogger, fx.Options(opts...))
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	if err := app.Stop(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func Example() {
	type Params struct {
		fx.In
		Pool *executor.Pool `name:"orders"`
		DB   *DB
	}

	startAndStop(
		poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
		fx.Provide(NewDB),
		fx.Invoke(func(lc fx.Lifecycle, in Params) {
			lc.Append(fx.StartHook(func(ctx context.Context) error {
				return in.Pool.Execute(ctx, in.DB.Save)
			}))
		}),
	)
	// Output:
	// saved by orders-0
	// database closed
}

func ExampleIntake() {
	startAndStop(
		poolfx.Module,
		poolfx.Pool("orders", executor.Single()),
		fx.Invoke(fx.Annotate(
			func(lc poolfx.Intake, pool *executor.Pool) {
				lc.Append(fx.StopHook(func(ctx context.Context) error {
					fmt.Println("server stopping")
					return pool.Execute(ctx, new(DB).Save) // a last request
				}))
			},
			fx.ParamTags("", `name:"orders"`),
		)),
		fx.Invoke(NewDB), // built after the server, and yet closed after it too
	)
	// Output:
	// server stopping
	// saved by orders-0
	// database closed
}

// A real app runs until SIGINT or SIGTERM. This one asks to stop.
func ExampleRun() {
	poolfx.Run(fx.New(
		fx.NopLogger,
		poolfx.Module,
		poolfx.Pool("orders", executor.Single()),
		fx.Provide(NewDB),
		fx.Invoke(fx.Annotate(
			func(pool *executor.Pool, db *DB, app fx.Shutdowner) error {
				return errors.Join(pool.Execute(context.Background(), db.Save), app.Shutdown())
			},
			fx.ParamTags(`name:"orders"`),
		)),
	))
	// Output:
	// saved by orders-0
	// database closed
}

func ExampleAwaitTermination() {
	startAndStop(
		poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
		poolfx.AwaitTermination(20*time.Second),
		fx.StopTimeout(25*time.Second),

		fx.Provide(NewDB),
		fx.Invoke(fx.Annotate(
			func(pool *executor.Pool, db *DB) error { return pool.Execute(context.Background(), db.Save) },
			fx.ParamTags(`name:"orders"`),
		)),
	)
	// Output:
	// saved by orders-0
	// database closed
}

// Tracer stands for a tracing library.
type Tracer struct{}

func (*Tracer) Start(ctx context.Context, name string) context.Context {
	fmt.Println("span", name)
	return ctx
}

func (*Tracer) End(_ context.Context, err error) { fmt.Println("span ended:", err) }

func ExampleHooks() {
	startAndStop(
		poolfx.Module,
		poolfx.Hooks(func(tracer *Tracer) executor.Hooks {
			return executor.Hooks{
				BeforeExecute: func(ctx context.Context) context.Context {
					info, _ := executor.TaskInfo(ctx)
					return tracer.Start(ctx, info.Pool)
				},
				AfterExecute: tracer.End,
			}
		}),

		fx.Supply(new(Tracer)),
		fx.Invoke(fx.Annotate(
			func(pool *executor.Pool) error {
				return pool.Execute(context.Background(), func(context.Context) error { return nil })
			},
			fx.ParamTags(`name:"applicationTaskExecutor"`),
		)),
	)
	// Output:
	// span applicationTaskExecutor
	// span ended: <nil>
}

// A server that is not on Intake may get a request while it stops. Execute then waits for the
// task, and reports its failure.
func Example_unconfirmed() {
	startAndStop(
		poolfx.Module,
		poolfx.Pool("orders", executor.Single()),
		fx.Invoke(fx.Annotate(
			func(lc fx.Lifecycle, pool *executor.Pool) {
				request := func() {
					err := pool.Execute(context.Background(), func(context.Context) error { return errors.New("connection reset") })
					switch {
					case errors.Is(err, executor.ErrUnconfirmed):
						fmt.Println("it had started, so look before you try again")
					case errors.Is(err, executor.ErrShutdown):
						fmt.Println("it never ran, so try another replica")
					}
				}
				stopping := make(chan struct{})
				var server sync.WaitGroup
				lc.Append(fx.StartStopHook(
					func() { server.Go(func() { <-stopping; request() }) },
					func() { close(stopping); server.Wait() }, // as a server's Shutdown waits for requests
				))
			},
			fx.ParamTags("", `name:"orders"`),
		)),
	)
	// Output: it had started, so look before you try again
}
