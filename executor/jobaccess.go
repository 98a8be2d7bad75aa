package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// These methods implement [access.JobPool].

func (a poolAccess) Stopping() context.Context { return a.p.tracker.draining }

func (a poolAccess) Log(f access.Failure) { a.p.failures.writeUnlimited(a.p.tracker.drain.report, f) }

func (a poolAccess) OfferRun(ctx context.Context, run access.Work, timeout time.Duration) (access.Ticket, error) {
	if timeout == 0 {
		timeout = -1 // not Config.TaskTimeout either
	}
	return a.offerWithOptions(ctx, run, timeout, neverWaits|refusedAtStop)
}
