package natsfx

import (
	"sync"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/linked"
)

// runningHandlers has the contexts of a feed's running handlers, for a stop to cancel. That is not left to the
// pump, which a broker that does not read can block. A context.AfterFunc for each would cost much more.
type runningHandlers struct {
	mu        sync.Mutex
	contexts  map[*linked.Context]struct{}
	cancelled bool
}

func (h *runningHandlers) add(ctx *linked.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.contexts[ctx] = struct{}{}; h.cancelled {
		ctx.Cancel(executor.ErrStopped)
	}
}

func (h *runningHandlers) remove(ctx *linked.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.contexts, ctx)
}

// cancel also applies to those that are added later.
func (h *runningHandlers) cancel() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cancelled = true
	for ctx := range h.contexts {
		ctx.Cancel(executor.ErrStopped)
	}
}
