package command

import (
	"sync/atomic"
	"time"
)

// A breaker has Hystrix's states. Command.mu guards it, except for the atomics, which may
// be used without. Times are on the command's clock.
//
// It hears of a call only when that has an outcome. Dating the outcome from the call's
// start would never count a timeout that is longer than the window.
type breaker struct {
	shutUntil  atomic.Int64 // calls before this are refused
	nextChange atomic.Int64 // when the sleep ends or the probe times out; never if forced open
	refused    atomic.Int64 // calls, since the state was entered
	moved      atomic.Bool  // changes is not empty

	cfg     BreakerConfig
	opening func() // called before each sleep begins
	state   State
	window  window   // used only while Closed
	changes []change // that the listeners have yet to hear of

	// An outcome counts only in the epoch that admitted its call. So in
	// HalfOpen only the probe's does.
	epoch uint64
}

type change struct{ from, to State }

func (b *breaker) init(cfg BreakerConfig, opening func()) {
	b.cfg, b.opening = cfg, opening
	b.enter(Closed, 0)
	b.takeChanges() // to be born forced open is no change
}

// retune applies new settings.
func (b *breaker) retune(cfg BreakerConfig, now time.Duration) {
	old := b.cfg
	b.cfg = cfg
	switch {
	case cfg.ForceOpen != old.ForceOpen || cfg.ForceClosed != old.ForceClosed:
		b.enter(Closed, now)
	case cfg.Window == old.Window && cfg.SleepWindow == old.SleepWindow:
	case b.state == Closed:
		b.enter(Closed, now)
	default:
		b.enter(Open, now)
	}
}

// enter starts a state afresh, unless the breaker is forced open.
func (b *breaker) enter(to State, now time.Duration) {
	var shutUntil time.Duration
	switch {
	case b.cfg.ForceOpen:
		to, shutUntil = Open, never
	case to == Open:
		shutUntil = after(after(now, b.cfg.SleepWindow), 1) // a probe comes strictly after the sleep
	case to == Closed:
		b.window = newWindow(b.cfg.Window, now)
	}
	if to == Open {
		b.opening()
	}
	if to != b.state {
		b.changes = append(b.changes, change{b.state, to})
		b.moved.Store(true)
	}
	b.state = to
	b.epoch++
	b.refused.Store(0)
	b.nextChange.Store(int64(shutUntil))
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

// allow reports whether a call that times out at expires may proceed. If so, its outcome must be recorded.
func (b *breaker) allow(now, expires time.Duration) bool {
	switch {
	case b.state == Closed:
		return true
	case b.shut(now):
		return false
	}
	b.enter(HalfOpen, now)
	b.nextChange.Store(int64(expires))
	b.shutUntil.Store(int64(never)) // until this probe has an outcome, at its timeout at the latest
	return true
}

// record takes the verdict on a call that was allowed in the given epoch.
func (b *breaker) record(epoch uint64, v verdict, l load, now time.Duration) {
	switch {
	case epoch != b.epoch || b.cfg.ForceClosed:
	case b.state == HalfOpen:
		b.endProbe(v, l, now)
	case v != noVerdict:
		b.count(v, l, now)
	}
}

func (b *breaker) count(v verdict, l load, now time.Duration) {
	recent := &b.window.sum
	switch {
	case v != queuedOut:
	case recent.admittedAreFailing(l):
		v = noRoom
	default: // unlike a refusal it has kept its caller waiting, so it counts if nothing succeeds
		v = cutShort
	}
	b.window.add(v, now)

	// A success too may be the call that reaches MinRequests.
	against := recent.against(l)
	calls := against + recent.successes
	if calls >= int64(b.cfg.MinRequests) && against*100 >= calls*int64(b.cfg.ErrorPercent) {
		b.enter(Open, now)
	}
}

func (b *breaker) endProbe(v verdict, l load, now time.Duration) {
	switch {
	case v == success:
		b.enter(Closed, now)
	case v == noVerdict, v == noRoom && l.hung == 0: // it proved nothing, so the next call is a probe
		b.shutUntil.Store(0)
	default:
		b.enter(Open, now)
	}
}
