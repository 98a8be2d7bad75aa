package poolfx_test

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

type Shop struct {
	fx.In
	Prices *command.Command `name:"GetPrice"`
}

func (s Shop) Price(ctx context.Context) (int, error) {
	lastKnown := func(_ context.Context, reason error) (int, error) { return 100, nil }
	return command.Execute(ctx, s.Prices, fetchPrice, lastKnown)
}

// fetchPrice stands for a call to a service that hangs.
func fetchPrice(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func ExampleCommand() {
	startAndStop(
		poolfx.Module,
		poolfx.Command("GetPrice", command.Config{Timeout: 200 * time.Millisecond}),
		fx.Invoke(func(shop Shop) { fmt.Println(shop.Price(context.Background())) }),
	)
	// Output: 100 <nil>
}
