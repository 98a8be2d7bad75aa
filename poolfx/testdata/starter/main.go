// Starter submits ten tasks while it starts, and then ends the start in the way
// that its argument says.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func main() {
	startTimeout := time.Minute
	if scenario := os.Args[1]; scenario == "timeout" || scenario == "late" || scenario == "overrun" {
		startTimeout = time.Second
	}
	var done atomic.Int32
	app := fx.New(fx.NopLogger, poolfx.Module, fx.StartTimeout(startTimeout), fx.StopTimeout(20*time.Second),
		poolfx.Pool("work", executor.Single()), fx.Supply(&done), fx.Invoke(build))
	poolfx.Run(app)
	fmt.Println("Run returned")
}

type params struct {
	fx.In
	Lifecycle  fx.Lifecycle
	Intake     poolfx.Intake
	Shutdowner fx.Shutdowner
	Pool       *executor.Pool `name:"work"`
	Done       *atomic.Int32
}

func build(in params) {
	in.Lifecycle.Append(fx.StopHook(func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		fmt.Printf("database closed after %d tasks, fresh timeout %v\n", in.Done.Load(), time.Until(deadline) > 5*time.Second)
		if os.Args[1] == "signal, then a failing stop" {
			return errors.New("cannot close")
		}
		return nil
	}))
	in.Intake.Append(fx.StopHook(func() { fmt.Println("intake stopped") }))
	in.Lifecycle.Append(fx.StartHook(func(ctx context.Context) error { return start(ctx, in) }))
}

func start(ctx context.Context, in params) error {
	// The tasks wait until the app stops, so only a drain can finish them.
	err := in.Pool.Execute(ctx, func(ctx context.Context) error {
		ctx, cancel := executor.UntilDrain(ctx)
		defer cancel()
		<-ctx.Done()
		return nil
	})
	for range 10 {
		err = errors.Join(err, in.Pool.Execute(ctx, func(context.Context) error {
			time.Sleep(30 * time.Millisecond)
			fmt.Println("done", in.Done.Add(1))
			return nil
		}))
	}
	if err != nil {
		return err
	}
	fmt.Println("submitted")

	switch os.Args[1] {
	case "signal", "signal, then a failing stop", "timeout":
		<-ctx.Done()
		return ctx.Err()
	case "deaf":
		time.Sleep(time.Hour)
	case "overrun":
		<-ctx.Done()
	case "late":
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline) - 100*time.Millisecond)
		return errors.New("cannot start")
	case "shutdowner":
		_ = in.Shutdowner.Shutdown(fx.ExitCode(3))
		time.Sleep(100 * time.Millisecond)
		fmt.Println("start cancelled:", ctx.Err() != nil)
	}
	return nil
}
