package poolfx_test

import (
	"fmt"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

// The file sets the pool's core-size to 16 and its rejection to caller-runs, and
// the command's timeout to 200ms.
func ExampleConfigFile() {
	startAndStop(
		poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
		poolfx.Command("payment", command.Config{}),
		poolfx.ConfigFile("testdata/app.yaml"),
		fx.Invoke(func(pools *executor.Registry) {
			orders, _ := pools.Get("orders")
			cfg := orders.Config()
			fmt.Println(cfg.CorePoolSize, cfg.MaxPoolSize, cfg.QueueCapacity, cfg.Rejection)
		}),
		fx.Invoke(fx.Annotate(
			func(payment *command.Command) { fmt.Println(payment.Config().Timeout) },
			fx.ParamTags(`name:"payment"`),
		)),
	)
	// Output:
	// 16 16 100 caller-runs
	// 200ms
}
