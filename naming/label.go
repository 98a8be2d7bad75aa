package naming

import (
	"context"
	"runtime/pprof"
)

// Label sets the pprof labels "pool" and "thread" on the calling goroutine,
// and so on the goroutines that it starts from now on.
//
// The returned context carries the labels. [pprof.Do] keeps them if it is given
// that context and erases them otherwise; [pprof.SetGoroutineLabels] puts them
// back.
func Label(ctx context.Context, pool, thread string) context.Context {
	ctx = pprof.WithLabels(ctx, pprof.Labels("pool", pool, "thread", thread))
	pprof.SetGoroutineLabels(ctx)
	return ctx
}
