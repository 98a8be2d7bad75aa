// An adaptive pool
//
// A controller (internal/sizer) chooses the pool's limit. Workers add each attempt's run time
// and result to a few sums, under the lock that they hold anyway. Ten times a second a timer
// gives those to the controller, and applies its answer. The timer is set by a task that starts
// or ends, and is not set again once the pool is idle.
//
// A loop is a task that is meant to keep its worker. It says nothing of how fast work gets done,
// and it must not crowd out the tasks that do. So the controller never hears of loops, and the
// limit is its size plus one for each.

package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/executor/internal/sizer"
	"github.com/threadpool/threadpool/internal/seam"
)

// An adaptation is what an adaptive pool keeps. takeMu guards it.
type adaptation struct {
	pool       *Pool
	controller *sizer.Controller
	loops      int
	moves      limitMoves

	// Since the last tick.
	since      time.Duration
	ended      sizer.Runs
	ignored    int
	turnedAway bool // a task that could have started found no room; putMu guards this instead

	alarm   float64 // so many failures bring the next tick forward
	timer   *time.Timer
	ticking bool
}

// A taskWatch is what an adaptive pool knows of a worker's task. takeMu guards it.
type taskWatch struct {
	started time.Duration
	outrun  time.Duration // how long it has run while other tasks were ending
	ignored bool          // its run time will say nothing
	isLoop  bool
}

const leastAlarm = 3

// applyAdaptiveLocked sets the limit for new settings. A new pool needs no lock.
func (p *Pool) applyAdaptiveLocked() {
	switch {
	case !p.cfg.Adaptive:
		p.adaptive.stop()
		p.adaptive, p.limit = nil, p.cfg.MaxPoolSize
	case p.adaptive != nil:
		p.adaptive.followControllerLocked("because the settings changed")
	default:
		a, running, now := &adaptation{pool: p, alarm: leastAlarm}, 0, p.now()
		for _, w := range p.workers {
			if w.watch = (taskWatch{started: now, ignored: true}); w.running && !w.longLived {
				running++
			}
		}
		a.controller, a.loops = sizer.New(1, p.cfg.MaxPoolSize, max(running, p.cfg.CorePoolSize)), p.busy-running
		p.adaptive = a
		p.adaptive.followControllerLocked("")
		if a.moves = (limitMoves{}); len(p.workers) > 0 {
			p.adaptive.keepTickingLocked(now)
		}
	}
}

// stop does nothing if a is nil.
func (a *adaptation) stop() {
	if a != nil && a.timer != nil {
		a.timer.Stop()
	}
}

// watchTaskLocked notes that w starts a task, and returns the time for Stats. takeMu is enough.
func (a *adaptation) watchTaskLocked(w *worker, now time.Duration) time.Duration {
	if now == 0 { // timing is off, but the controller needs it
		now = a.pool.now()
	}
	w.watch = taskWatch{started: now}
	a.keepTickingLocked(now)
	return a.pool.ifTimedLocked(now)
}

// sampleTaskLocked counts the attempt that w has finished. takeMu is enough.
func (a *adaptation) sampleTaskLocked(w *worker, now time.Duration) {
	switch {
	case now == 0: // it was read just before the pool became adaptive
		a.ignored++
	case w.watch.ignored || w.longLived || w.err == context.Canceled: // errors.Is could run user code
		a.ignored++
		a.keepTickingLocked(now)
	default:
		a.ended.Add(max(0, now-w.watch.started), w.err != nil)
		// One worker that fails fast can use up the whole queue before the next tick.
		if w.err != nil && a.ended.Failed == a.alarm {
			a.timer.Reset(0)
		}
	}
}

// keepTickingLocked sets the timer, unless it is set. takeMu is enough.
func (a *adaptation) keepTickingLocked(now time.Duration) {
	if !a.ticking {
		a.startTickingLocked(now)
	}
}

func (a *adaptation) startTickingLocked(now time.Duration) {
	a.ticking, a.since = true, now
	if a.timer == nil {
		a.timer = time.AfterFunc(sizer.Interval, a.tick)
	} else {
		a.timer.Reset(sizer.Interval)
	}
}

// tick gives the controller a sample, and applies its answer.
func (a *adaptation) tick() {
	p := a.pool
	p.lock()
	defer p.unlock()
	if p.adaptive != a || p.state >= Stop {
		return
	}
	now, loopsBefore := p.now(), a.loops
	s := a.takeSampleLocked(now)
	a.controller.Observe(s)
	if _, hung := a.controller.Stalled(); hung {
		for _, w := range p.workers {
			w.watch.ignored = true
		}
	}

	why := string(a.controller.Reason())
	if a.loops != loopsBefore {
		why = "because long-lived tasks, which each get a worker of their own, began or ended"
	}
	if a.followControllerLocked(why) {
		p.dismissIdleLocked()
		p.resizeGroupsLocked()
	}

	if a.ticking = false; s.Running > 0 || s.Ended.Count > 0 {
		a.startTickingLocked(now)
	}
}

// takeSampleLocked also decides which tasks are loops.
func (a *adaptation) takeSampleLocked(now time.Duration) sizer.Sample {
	p := a.pool
	s := sizer.Sample{
		Wall: time.Duration(time.Now().UnixNano()), Elapsed: now - a.since, Ended: a.ended, Ignored: a.ignored,
		Waiting: max(0, p.backlogLocked()), Behind: p.deferred.keys.behind, Stopping: p.isStoppingLocked(),
	}
	// Feeds and groups submit only what fits, so a short queue hides how much more they have.
	capacity := p.cfg.QueueCapacity
	s.Full = a.turnedAway || p.busy >= p.limit && capacity != Unbounded && s.Waiting >= capacity/2
	if deadline, _ := p.tracker.deadlineLocked(); !deadline.IsZero() {
		s.TimeLeft = time.Until(deadline)
	}
	a.ended, a.ignored, a.turnedAway, a.alarm = sizer.Runs{}, 0, false, leastAlarm+2*a.ended.Failed

	stalled, _ := a.controller.Stalled()
	patience := a.controller.Patience()
	a.loops = 0
	for _, w := range p.workers {
		if !w.running {
			continue
		}
		k := &w.watch
		age := max(0, now-k.started)
		if !stalled {
			k.outrun += min(age, s.Elapsed)
		}
		// A start hook may submit ordinary tasks too, and a loop may not say what it is.
		if k.isLoop = k.isLoop || w.longLived || w.owner != 0 && age >= patience || k.outrun >= 5*patience; k.isLoop {
			k.ignored = true
			a.loops++
			continue
		}
		if s.Running++; !k.ignored {
			s.Ages += age
		}
	}
	s.Full = s.Full && a.loops < p.limit
	if p.gate.isBottleneck(now, s.Elapsed) { // more workers would start nothing sooner
		s.Waiting, s.Behind, s.Full = 0, 0, false
	}
	return s
}

// followControllerLocked sets the limit, and reports whether that has changed it. The caller then starts or
// dismisses workers to match.
func (a *adaptation) followControllerLocked(why string) (changed bool) {
	p := a.pool
	most := p.cfg.MaxPoolSize
	a.controller.SetBounds(max(1, p.cfg.CorePoolSize-a.loops), max(1, most-a.loops))
	limit := min(a.controller.Size()+a.loops, most)
	if limit == p.limit {
		return false
	}
	a.moves.add(seam.LimitMove{At: time.Now(), From: p.limit, To: limit, Why: why})
	p.limit = limit
	return true
}

// sizingLocked implements [seam.Pool.Sizing]. takeMu is enough.
func (a *adaptation) sizingLocked() seam.Sizing {
	if a == nil {
		return seam.Sizing{}
	}
	return seam.Sizing{LastMove: a.moves.large, LastFall: a.moves.largeFall, Knee: a.controller.Knee(), WantsMore: a.ticking && a.controller.WantsMore()}
}

// limitMoves keeps the moves that explain the limit. The controller makes small ones all the time.
type limitMoves struct{ latest, large, largeFall seam.LimitMove }

func (m *limitMoves) add(next seam.LimitMove) {
	// A fall may take several ticks, and is one move.
	if last := m.latest; isFall(last) && isFall(next) && next.Why == last.Why && next.At.Sub(last.At) < time.Second {
		next.From = last.From
	}
	m.latest = next
	if outweighs(next, m.large) {
		m.large = next
	}
	if isFall(next) && isLarge(next) && outweighs(next, m.largeFall) {
		m.largeFall = next
	}
}

func isFall(m seam.LimitMove) bool    { return m.To < m.From }
func distanceOf(m seam.LimitMove) int { return max(m.To-m.From, m.From-m.To) }
func isLarge(m seam.LimitMove) bool   { return distanceOf(m) >= max(2, max(m.From, m.To)/3) }

// outweighs reports whether next takes the place of kept. For a minute it must be half as far too,
// or the first step of a recovery, from 4 to 8, would hide the fall from 100.
func outweighs(next, kept seam.LimitMove) bool {
	return !isLarge(kept) || distanceOf(next) >= distanceOf(kept) ||
		isLarge(next) && (2*distanceOf(next) >= distanceOf(kept) || next.At.Sub(kept.At) >= time.Minute)
}
