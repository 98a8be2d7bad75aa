package command

import (
	"github.com/threadpool/threadpool/executor"
)

// Stats is a snapshot of a command. Counters start with the command and never
// go down.
type Stats struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	State    State // of the breaker, forced or not
	InFlight int   // calls that hold a slot: queued or running, even past their timeout

	// Each call is counted in exactly one of these.
	Succeeded      uint64
	Failed         uint64 // run returned an error
	Panicked       uint64 // run panicked
	TimedOut       uint64
	Rejected       uint64 // the pool or the semaphore was full
	ShortCircuited uint64 // the breaker was open
	BadRequests    uint64
	Canceled       uint64 // by the caller's context, its deadline included, or by Future.Cancel
	Stopped        uint64 // refused or cut off because the pool was stopping

	// A call that needed its fallback, and had one, is also counted in one of these.
	FallbackSucceeded uint64
	FallbackFailed    uint64 // it returned an error or panicked
	FallbackRejected  uint64 // FallbackMaxConcurrent were running

	// Latency is the time from a call to its outcome, with its wait in the
	// queue and without its fallback. It covers Succeeded, Failed, Panicked,
	// TimedOut and BadRequests.
	Latency executor.Histogram
}

// Stats returns a snapshot. It changes nothing: an open breaker whose sleep
// window is over stays [Open] until a call comes.
func (c *Command) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Stats{
		State:    c.breaker.state,
		InFlight: c.inFlight,

		Succeeded:      c.outcomes[succeeded].Load(),
		Failed:         c.outcomes[failed].Load(),
		Panicked:       c.outcomes[panicked].Load(),
		TimedOut:       c.outcomes[timedOut].Load(),
		Rejected:       c.outcomes[rejected].Load(),
		ShortCircuited: c.outcomes[shortCircuited].Load(),
		BadRequests:    c.outcomes[badRequest].Load(),
		Canceled:       c.outcomes[canceled].Load(),
		Stopped:        c.outcomes[stopped].Load(),

		FallbackSucceeded: c.fallbacks.succeeded.Load(),
		FallbackFailed:    c.fallbacks.failed.Load(),
		FallbackRejected:  c.fallbacks.rejected.Load(),
	}
	c.latency.Age(c.now())
	s.Latency = executor.Histogram(c.latency)
	return s
}
