package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// BenchmarkCall times each way of calling a command, with a fallback.
func BenchmarkCall(b *testing.B) {
	ctx := context.Background()
	healthy := func(context.Context) (string, error) { return "fresh", nil }
	// This one asks for Done, as any call over a network does.
	watchful := func(ctx context.Context) (string, error) {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		default:
			return "fresh", nil
		}
	}
	cached := func(context.Context, error) (string, error) { return "cached", nil }

	for _, mode := range []struct {
		name      string
		isolation command.Isolation
		queued    bool
	}{
		{"thread/execute", command.Thread, false},
		{"thread/queue", command.Thread, true},
		{"semaphore/execute", command.Semaphore, false},
		{"semaphore/queue", command.Semaphore, true},
	} {
		for _, tc := range []struct {
			name string
			open bool
			run  func(context.Context) (string, error)
		}{
			{"success", false, healthy},
			{"done", false, watchful},
			{"open", true, healthy},
		} {
			b.Run(mode.name+"/"+tc.name, func(b *testing.B) {
				pools := executor.NewRegistry()
				defer func() { require.NoError(b, pools.Close(ctx)) }()
				c, err := command.New(pools, "orders", command.Config{Isolation: mode.isolation, Breaker: command.BreakerConfig{ForceOpen: tc.open}})
				require.NoError(b, err)
				b.ReportAllocs()
				for b.Loop() {
					if mode.queued {
						_, err = command.Queue(ctx, c, tc.run, cached).Get(ctx)
					} else {
						_, err = command.Execute(ctx, c, tc.run, cached)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
