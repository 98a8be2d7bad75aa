package poolfx_test

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func ExamplePoolFrom() {
	type Settings struct{ Workers int }

	startAndStop(
		poolfx.Module,
		fx.Supply(Settings{Workers: 12}),
		poolfx.PoolFrom("orders", func(s Settings) executor.Config { return executor.Fixed(s.Workers) }),

		fx.Invoke(fx.Annotate(
			func(pool *executor.Pool) { fmt.Println(pool.Config().CorePoolSize) },
			fx.ParamTags(`name:"orders"`),
		)),
	)
	// Output: 12
}

func ExampleCommandFrom() {
	type Settings struct{ BankTimeout time.Duration }

	startAndStop(
		poolfx.Module,
		fx.Supply(Settings{BankTimeout: 3 * time.Second}),
		poolfx.CommandFrom("bank", func(s Settings) command.Config { return command.Config{Timeout: s.BankTimeout} }),

		fx.Invoke(fx.Annotate(
			func(bank *command.Command) { fmt.Println(bank.Config().Timeout) },
			fx.ParamTags(`name:"bank"`),
		)),
	)
	// Output: 3s
}

func Example_slog() {
	withoutTimes := func(_ []string, a slog.Attr) slog.Attr {
		if kind := a.Value.Kind(); kind == slog.KindTime || kind == slog.KindDuration {
			return slog.Attr{}
		}
		return a
	}
	startAndStop(
		poolfx.Module,
		poolfx.Slog,
		fx.Supply(slog.New(slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTimes}))),
	)
	// Output: {"level":"INFO","msg":"pools drained","logger":"poolfx"}
}
