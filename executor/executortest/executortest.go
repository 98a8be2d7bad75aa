// Package executortest provides real pools for tests.
package executortest

import (
	"context"
	"testing"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// New returns a pool named "test" that is drained when the test ends. The test
// fails if cfg is invalid, or if tasks are left ten seconds into the drain.
//
// Inside a [testing/synctest] bubble, the pool runs on the bubble's clock.
func New(tb testing.TB, cfg executor.Config, opts ...executor.Option) *executor.Pool {
	tb.Helper()
	p, err := executor.New("test", cfg, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if err := p.Close(ctx); err != nil {
			tb.Error(err)
		}
	})
	return p
}
