package actuator

import (
	"fmt"
	"slices"
	"time"
)

const (
	backlogAfter = 5 * time.Second  // a queue that has emptied within this time is a burst
	longWait     = 10 * time.Second // as in the alert PoolQueueWaitHigh
)

// backlog catches what saturated cannot: a queue that is long or has no limit. It counts
// only the tasks that wait for workers.
func (r *reading) backlog() string {
	queued := r.now.forWorkers()
	if queued == 0 {
		return ""
	}
	// From the last time that the queue was empty.
	from := r.then()
	for _, s := range r.samples {
		if s.forWorkers() == 0 {
			from = s
		}
	}
	lasted := r.now.at.Sub(from.at)
	var message string
	switch {
	case lasted < backlogAfter:
		return ""
	case r.longLived() >= r.now.PoolSize:
		return fmt.Sprintf("%s queued, but every worker is held by a long-lived task.", count(queued, "task is", "tasks are"))
	case queued > from.forWorkers()+r.now.PoolSize && queued >= r.samples[len(r.samples)/2].forWorkers():
		message = fmt.Sprintf("The queue grew from %d to %d in the last %v.", from.forWorkers(), queued, lasted.Round(time.Second))
	case r.hasLongQueue():
		message = r.slowQueue()
	}
	if message == "" {
		return ""
	}
	if others := r.now.inQueue() - queued; others > 0 {
		message += fmt.Sprintf(" That leaves out %s.", count(others, "deferred task", "deferred tasks"))
	}
	if r.now.PoolSize < r.cfg.MaxPoolSize && !r.cfg.GrowFirst && !r.cfg.Adaptive && !r.heldByRate() {
		message += fmt.Sprintf(" The pool grows past its core size of %d only once the queue is full.", r.cfg.CorePoolSize)
	}
	return message + r.ownLimit()
}

// slowQueue describes a queue that has a long wait.
//
// The wait is the queue's length over the rate at which tasks leave it. The measured
// waits would not do: they are known only once a task has ended, and not at all
// with timing off.
func (r *reading) slowQueue() string {
	now, queued := r.now.pointAfter(r.now), r.now.forWorkers()
	points := slices.Collect(r.points)
	first := len(points) - 1
	for first > 0 && points[first-1].forWorkers() > 0 &&
		(now.at.Sub(points[first].at) < recentWindow || now.ended-points[first].ended < tasksToSize) {
		first--
	}
	from := points[first]
	window, ended := now.at.Sub(from.at), now.ended-from.ended
	if ended == 0 {
		if window < longWait {
			return ""
		}
		return fmt.Sprintf("%d tasks are queued, and none has finished in the last %v.", queued, window.Round(time.Second))
	}

	perSecond := float64(ended) / window.Seconds()
	wait := float64(queued) / perSecond
	if wait < longWait.Seconds() {
		return ""
	}
	return fmt.Sprintf("%d tasks are queued: at %.1f a second, a new one waits about %v.", queued, perSecond, roundedSeconds(wait))
}
