package command

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// A breaker gives gobreaker Hystrix's rules. Command.mu guards it, except for
// the atomics, which may be read without.
//
// gobreaker hears of a call only when it has an outcome. Its two-step form would
// date the outcome from the call's start, and so never count a timeout that is
// longer than the window.
type breaker struct {
	shutUntil atomic.Int64 // on the command's clock; calls before it are refused
	moved     atomic.Bool  // changes is not empty

	now     func() time.Duration
	cfg     BreakerConfig
	machine *gobreaker.CircuitBreaker[struct{}] // idle while forced
	state   State
	changes []change // that the listeners have yet to hear of
	suspect bool     // the window may hold an error
	opening bool     // the next error opens the breaker, whatever the counts

	// An outcome counts only in the epoch that admitted its call. So in
	// HalfOpen only the probe's does.
	epoch uint64
}

type change struct{ from, to State }

const windowBuckets = 10

var errCounted = errors.New("an outcome that counts against the breaker")

func (b *breaker) init(cfg BreakerConfig, now func() time.Duration) {
	b.now, b.cfg = now, cfg
	b.restart(false)
	b.takeChanges() // to be born forced open is no change
}

// retune applies new settings. gobreaker's windows are fixed, so changing one
// takes a new machine.
func (b *breaker) retune(cfg BreakerConfig) {
	old := b.cfg
	b.cfg = cfg
	switch {
	case cfg.ForceOpen != old.ForceOpen || cfg.ForceClosed != old.ForceClosed:
		b.restart(false)
	case cfg.Window != old.Window || cfg.SleepWindow != old.SleepWindow:
		b.restart(b.state != Closed)
	}
}

func (b *breaker) restart(open bool) {
	bucket := min(max(b.cfg.Window/windowBuckets, 1), never/(2*windowBuckets)) // gobreaker adds to it
	b.machine = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Interval:      bucket * windowBuckets,
		BucketPeriod:  bucket,
		Timeout:       b.cfg.SleepWindow,
		ReadyToTrip:   func(counts gobreaker.Counts) bool { return b.opening || b.unhealthy(counts) },
		OnStateChange: func(_ string, _, to gobreaker.State) { b.follow(to) },
	})
	switch {
	case b.cfg.ForceOpen:
		b.enter(Open, never)
	case open:
		b.trip()
	default:
		b.enter(Closed, 0)
	}
}

func (b *breaker) unhealthy(counts gobreaker.Counts) bool {
	errs := int64(counts.TotalFailures)
	total := errs + int64(counts.TotalSuccesses)
	return total >= int64(b.cfg.MinRequests) && errs*100 >= total*int64(b.cfg.ErrorPercent)
}

// trip opens a closed machine.
func (b *breaker) trip() {
	b.opening = true
	b.feed(errCounted)
	b.opening = false
}

func (b *breaker) feed(err error) {
	_, _ = b.machine.Execute(func() (struct{}, error) { return struct{}{}, err }) // returns err
}

func (b *breaker) follow(to gobreaker.State) {
	switch to {
	case gobreaker.StateClosed:
		b.enter(Closed, 0)
	case gobreaker.StateOpen:
		b.enter(Open, after(b.now(), b.cfg.SleepWindow))
	case gobreaker.StateHalfOpen:
		b.enter(HalfOpen, 0)
	}
}

func (b *breaker) enter(to State, shutUntil time.Duration) {
	if to != b.state {
		b.changes = append(b.changes, change{b.state, to})
		b.moved.Store(true)
	}
	b.state = to
	b.epoch++
	b.shutUntil.Store(int64(shutUntil))
}

func (b *breaker) takeChanges() []change {
	changes := b.changes
	b.changes = nil
	b.moved.Store(false)
	return changes
}

// shut reports whether a call is sure to be refused. It needs no lock.
func (b *breaker) shut(now time.Duration) bool { return int64(now) < b.shutUntil.Load() }

// allow reports whether a call may proceed. If so, its outcome must be recorded.
func (b *breaker) allow(now time.Duration) bool {
	if b.state == Closed {
		return true
	}
	if b.shut(now) || b.machine.State() == gobreaker.StateOpen {
		return false
	}
	b.shutUntil.Store(int64(never)) // until this probe has an outcome, at its timeout at the latest
	return true
}

// record takes the outcome of a call that was allowed in the given epoch.
func (b *breaker) record(epoch uint64, o outcome) {
	switch {
	case epoch != b.epoch || b.cfg.ForceClosed:
	case o.isError():
		b.suspect = true
		b.feed(errCounted)
	case o == succeeded:
		b.feed(nil)
		// gobreaker judges only after an error, but a success may be the call
		// that reaches MinRequests.
		if b.suspect {
			counts := b.machine.Counts()
			b.suspect = counts.TotalFailures > 0
			if b.unhealthy(counts) {
				b.trip()
			}
		}
	case b.state == HalfOpen: // the probe proved nothing, so the next call is one
		b.shutUntil.Store(0)
	}
}
