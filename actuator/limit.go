package actuator

import (
	"fmt"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// A limitMove is a change of an adaptive pool's limit.
type limitMove struct {
	From       int     `json:"from"`
	To         int     `json:"to"`
	AgeSeconds float64 `json:"ageSeconds"`
	Message    string  `json:"message"`
}

// describeMove returns nil if there was no such move.
func (s *sample) describeMove(m seam.LimitMove) *limitMove {
	if m == (seam.LimitMove{}) {
		return nil
	}
	verb := "rose"
	if m.To < m.From {
		verb = "fell"
	}
	return &limitMove{m.From, m.To, max(0, s.at.Sub(m.At).Seconds()), fmt.Sprintf("The limit %s from %d to %d %s.", verb, m.From, m.To, m.Why)}
}

// ceilingAfter keeps a burst from being a finding.
const ceilingAfter = 5 * time.Second

// atCeiling reports whether only MaxPoolSize has held an adaptive pool back, for a while now.
func (r *reading) atCeiling() bool {
	for i := len(r.samples) - 1; i >= 0 && r.now.adapted.WantsMore && r.samples[i].adapted.WantsMore; i-- {
		if r.now.at.Sub(r.samples[i].at) >= ceilingAfter {
			return true
		}
	}
	return false
}

func (r *reading) ceiling() string {
	if !r.atCeiling() {
		return ""
	}
	return fmt.Sprintf("The pool would grow past its maximum of %d: tasks wait, and more workers have not slowed them down. "+
		"Raise the maximum, if what the tasks call can take more.", r.cfg.MaxPoolSize)
}

// ownLimit returns a sentence to append to a finding of overload, or "". Without it the
// reader would raise a maximum that the pool is not using.
func (r *reading) ownLimit() string {
	if r.heldByRate() {
		return fmt.Sprintf(" More workers would not help: the pool keeps to its rate of %.4g a second.", r.cfg.Rate)
	}
	if knee := r.now.adapted.Knee; knee > 0 && knee < r.cfg.MaxPoolSize {
		return fmt.Sprintf(" More workers would not help: past about %d at once, tasks get slower or fail.", knee)
	}
	return ""
}

// adaptiveSizing stands in for a suggested size. Little's law would ask for workers that
// the pool has found to be of no use.
func (r *reading) adaptiveSizing() sizing {
	message := fmt.Sprintf("the pool sizes itself: its limit is %d, of at most %d", r.now.Limit, r.cfg.MaxPoolSize)
	if knee := r.now.adapted.Knee; knee > 0 {
		message += fmt.Sprintf("; past about %d at once, tasks get slower or fail", knee)
	}
	return sizing{Message: message}
}

// wantsMore is the gauge of it, 1 or 0.
func (s *poolState) wantsMore() int {
	if s.now.adapted.WantsMore {
		return 1
	}
	return 0
}

// heldByRate reports whether tasks wait for the pool's rate, and not for its workers: those are
// not all busy, or they reach the rate.
func (r *reading) heldByRate() bool {
	if r.cfg.Rate == 0 || r.now.ready+r.now.Blocked == 0 && r.now.Rejected == r.then().Rejected {
		return false
	}
	workers := r.now.Limit
	if !r.cfg.Adaptive && !r.cfg.GrowFirst && r.cfg.QueueCapacity != 0 { // it grows only once its queue is full
		workers = max(r.cfg.CorePoolSize, r.now.PoolSize, 1)
	}
	attempts := r.now.Completed + r.now.Retried - r.then().Completed - r.then().Retried
	return r.now.Active < workers && r.now.ready+r.now.Blocked > 0 || float64(attempts) >= 0.9*r.cfg.Rate*r.window().Seconds()
}
