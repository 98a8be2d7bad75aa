package command

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/mark"
)

// fallbacks limits and counts a command's fallbacks. It takes no lock: instant
// fallbacks that waited for one to leave would fill the limit.
type fallbacks struct {
	running                     atomic.Int64
	succeeded, failed, rejected atomic.Uint64
}

func (f *fallbacks) enter(limit int) bool {
	for {
		n := f.running.Load()
		if n >= int64(limit) {
			f.rejected.Add(1)
			return false
		}
		if f.running.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// fallBack replaces a call's error with the fallback's result. It writes
// through pointers so that there is a result even after runtime.Goexit.
func fallBack[T any](ctx context.Context, c *Command, fallback func(context.Context, error) (T, error), value *T, err *error) {
	reason, s := *err, c.settings.Load()
	if !c.fallbacks.enter(s.FallbackMaxConcurrent) {
		*err = fmt.Errorf("%w; %w", reason, s.errFallbacksFull)
		return
	}

	returned := false
	defer func() {
		c.fallbacks.running.Add(-1)
		if !returned {
			*err = c.bothFailed(reason, c.recovered("fallback", recover()))
		}
		if *err == nil {
			c.fallbacks.succeeded.Add(1)
		} else {
			c.fallbacks.failed.Add(1)
		}
	}()
	result, failure := fallback(ctx, reason)
	if failure != nil {
		if r := resourceOf(result, failure); r.closer != nil {
			c.discard(r.closer)
		}
	}
	switch {
	case failure == nil:
		*value, *err = result, nil
	case errors.Is(failure, reason): // it declined, and passed the reason on
		*err = failure
	default:
		*err = c.bothFailed(reason, failure)
	}
	returned = true
}

// bothFailed leaves it to reason to say whether and when to try again: the next attempt may
// succeed even if the fallback never will.
func (c *Command) bothFailed(reason, failure error) error {
	return fmt.Errorf("%w; the fallback of command %q failed too: %w", reason, c.name, mark.Spend(failure))
}
