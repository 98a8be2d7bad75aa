package natsfx

import (
	"cmp"
	"maps"
	"time"

	"github.com/threadpool/threadpool/internal/mark"
)

// Failures have two causes that look alike. In an outage every message fails, and the feed should
// wait it out and give up on none. Bad messages fail while others succeed, and must not hold those up.
const (
	// The nth first delivery in a row to fail delays pulling by n times this. So an outage of five
	// seconds touches about a thousand messages, and bad ones among good ones cost nothing.
	streakCost = 10 * time.Microsecond

	// From this delivery on, the feed gives up on a message that fails while others succeed.
	hopelessFrom = 10
)

// failureState is the pump's record of failing messages.
type failureState struct {
	streak int       // first deliveries that have failed since the last success
	pullAt time.Time // no pull is sent before then
	latest time.Time // when an attempt last failed, until the fleet has finished with its message

	history map[key]history
	sweptAt time.Time
}

// A history is what this process remembers of a message that is to be delivered again.
type history struct {
	refusals int             // deliveries on which a breaker was open, which do not count against it
	failure  *earlierFailure // its latest, from the delivery before hopelessFrom on
	expires  time.Time       // by then another process has probably finished with it
}

// An earlierFailure is an attempt that failed, and asked for no wait.
type earlierFailure struct {
	successes uint64 // the feed's, when it began
}

// isHopeless reports whether a failure of the attempt is the message's own: another message has
// succeeded since the earlier failure began. A success after this attempt began proves nothing,
// since an outage may have ended in between.
func (a *attempt) isHopeless() bool {
	return a.earlier != nil && a.successes > a.earlier.successes && a.askedWait == 0 && !a.refused
}

// earlierFailureOf returns d's earlier failure, if the feed may give up on d at the next. It may not where
// the app has said how often to try, or in a partition, whose later messages depend on this one.
func (p *pump) earlierFailureOf(d *delivery) *earlierFailure {
	if d.count < hopelessFrom || p.cfg.Partitions > 0 || d.consumer.info.Config.MaxDeliver > 0 || p.cfg.Settings != nil && p.cfg.Settings.MaxDeliver != 0 {
		return nil
	}
	if h := p.failures.history[d.key]; d.count-h.refusals >= hopelessFrom {
		return h.failure
	}
	return nil
}

// noteFailure takes a delivery whose handler has failed, with an error that is not poison.
func (p *pump) noteFailure(d *delivery) {
	if p.cfg.Partitions > 0 && !d.lease.lapsed() {
		d.consumer.block(d.key.sequence)
		d.consumer.blocked.reason = reason(d.attempt.err)
	}
	if state := &p.failures; d.count == 1 && !d.rested {
		// The pump may wake a whole poll late, and what it oversleeps counts towards the next delay.
		if earliest := time.Now().Add(-pollInterval); state.pullAt.Before(earliest) {
			state.pullAt = earliest
		}
		state.streak++
		state.pullAt = state.pullAt.Add(time.Duration(state.streak) * streakCost)
	}
}

// scheduleRetry returns how long d is to wait for its next delivery, and remembers what that one must know.
func (p *pump) scheduleRetry(d *delivery) time.Duration {
	a, h := d.attempt, p.failures.history[d.key]
	delay := cmp.Or(a.askedWait, p.backoff(d, d.count-h.refusals))
	switch {
	case a.refused:
		h.refusals++
	case a.askedWait == 0 && d.count >= hopelessFrom-1:
		h.failure = &earlierFailure{a.successes}
	}
	if h.refusals > 0 || h.failure != nil {
		h.expires = time.Now().Add(10 * (time.Minute + min(delay, mark.LongestWait)))
		p.failures.history[d.key] = h
	}
	return delay
}

// backoff returns the wait after the given number of failures. The broker sends redeliveries before
// new messages, so the longest wait stretches until they take at most half of the workers' time.
func (p *pump) backoff(d *delivery, failures int) time.Duration {
	delay, info := p.cfg.retryDelay(failures), d.consumer.info
	if delay < p.cfg.MaxRetryDelay {
		return delay
	}
	retries, workers := min(info.NumRedelivered, info.NumAckPending), max(p.slots.Limit(), 1)
	if retries <= workers {
		return delay
	}
	stretched := 2 * float64(retries) * float64(d.attempt.took) / float64(workers)
	return max(delay, time.Duration(min(stretched, float64(mark.LongestWait))))
}

// rest keeps a message that an open breaker has refused, to try it again in this process, and reports
// whether it did. It does so under a MaxDeliver, which naks would use up without one call being made.
func (p *pump) rest(d *delivery) bool {
	if !d.attempt.refused || d.consumer.info.Config.MaxDeliver <= 0 || d.hung || d.orphaned || p.ceasing.taken() {
		return false
	}
	wait := cmp.Or(d.attempt.askedWait, p.cfg.RetryDelay)
	p.resting[d], d.rested = time.Now().Add(wait), true
	p.report("a breaker is open, so the message waits in this process and uses up no delivery", d.fields(d.attempt.err)...)
	return true
}

// pollFailures wakes the resting messages that are due, and forgets old failures.
func (p *pump) pollFailures() {
	now := time.Now()
	for d, until := range p.resting {
		switch {
		case p.ceasing.taken() || d.lease.lapsed():
			delete(p.resting, d)
			p.conclude(d)
		case !now.Before(until):
			delete(p.resting, d)
			p.begin(d)
		}
	}
	if state := &p.failures; now.Sub(state.sweptAt) >= time.Minute {
		state.sweptAt = now
		maps.DeleteFunc(state.history, func(_ key, h history) bool { return now.After(h.expires) })
	}
}
