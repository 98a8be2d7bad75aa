package actuator

import (
	"fmt"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
)

// A queued task is ready if it lacks only a worker, and otherwise deferred. These are the
// findings about deferred tasks, for which more workers are no remedy.

// waiting splits a pool's queued tasks by what they wait for. It leaves out the batches
// that are not ready, which their batcher limits and which take no room in the queue.
type waiting struct {
	ready      int
	behindKeys int // behind the first task of their key
	inBackoff  int
	delayed    int

	longestLine int // the most that are behind one key
}

func (w waiting) deferred() int { return w.behindKeys + w.inBackoff + w.delayed }

func (w waiting) inQueue() int { return w.ready + w.deferred() }

// oneKeyDominates reports whether one key has half of the tasks that are not waiting for a time.
func (w waiting) oneKeyDominates() bool { return 2*w.longestLine >= w.ready+w.behindKeys }

// forWorkers counts the tasks that more workers would get to sooner. If no task is ready,
// every key that can run has a worker already.
func (w waiting) forWorkers() int {
	switch {
	case w.ready == 0:
		return 0
	case w.oneKeyDominates():
		return w.ready + w.behindKeys - w.longestLine
	}
	return w.ready + w.behindKeys
}

// nearly counts nine tenths of a limit as reaching it, since under overload a count
// hovers just below its limit.
func nearly(n, limit int) bool { return n >= limit-limit/10 }

// filledBy reports whether the pool is full, and n deferred tasks are half of its queue.
func (r *reading) filledBy(n int) bool {
	inQueue, capacity := r.now.inQueue(), r.cfg.QueueCapacity
	if capacity == 0 { // only a backoff can defer a task, which then holds a worker's place
		return n > 0 && nearly(r.now.Active+inQueue, r.now.Limit) && 2*n >= r.now.Active+inQueue
	}
	return n > 0 && capacity != executor.Unbounded && nearly(inQueue, capacity) && 2*n >= inQueue
}

// A line is long if it has longLine tasks, or fewestToJudge with a long wait.
const longLine = 100

// hotKey never names the key, since anyone may read its message.
func (r *reading) hotKey() string {
	line, limit := r.now.longestLine, r.cfg.KeyQueueCapacity
	inQueue, capacity := r.now.inQueue(), r.cfg.QueueCapacity
	var consequence string
	switch {
	case limit == 0 && capacity > 0 && 2*line >= inQueue && nearly(line, max(1, seam.KeyShare*(capacity-inQueue))):
		consequence = fmt.Sprintf(", which is its share of the queue of %d", capacity)
	case r.filledBy(line):
		consequence = fmt.Sprintf(", and fill the queue of %d. Set keyQueueCapacity below that to keep room for other keys", capacity)
	case limit > 0 && nearly(line, limit):
		consequence = fmt.Sprintf(", and keyQueueCapacity is %d", limit)
	case !r.longLineHasLasted():
		return ""
	}
	return fmt.Sprintf("%s behind one key%s. A key's tasks run one at a time, however many workers there are.",
		count(line, "task waits", "tasks wait"), consequence)
}

func (r *reading) longLineHasLasted() bool {
	line := r.now.longestLine
	if line < fewestToJudge || r.now.ready > 0 && !r.now.oneKeyDominates() { // that is a backlog, which workers can clear
		return false
	}
	lately := covering(r.samples, func(s *sample) bool { return r.now.at.Sub(s.at) < backlogAfter })
	for _, s := range lately {
		if s.longestLine < fewestToJudge {
			return false
		}
	}
	// A key's tasks take as long as the pool's do, and cannot end more often than all of them.
	_, runs := r.now.since(r.then())
	ended := r.now.Completed + r.now.Dropped - r.then().Completed - r.then().Dropped
	each := max(runs.Mean(), r.window()/time.Duration(max(ended, 1)))
	return r.now.at.Sub(lately[0].at) >= backlogAfter && (line >= longLine || time.Duration(line)*each >= longWait)
}

// retrying finds what failing cannot, which counts only a task's last attempt.
func (r *reading) retrying() string {
	now, then := r.now, r.then()
	retried := int(now.Retried - then.Retried)
	// Each attempt that failed, and was not its task's last, led to a backoff.
	failed := uint64(max(retried+now.inBackoff-then.inBackoff, now.inBackoff))
	fills := r.filledBy(now.inBackoff)
	if !fills && !mostly(failed, failed+now.Completed-then.Completed) {
		return ""
	}
	message := fmt.Sprintf("%s in backoff after a failed attempt. The last %v had %s, and %s completed.", count(now.inBackoff, "task is", "tasks are"),
		r.window().Round(time.Second), count(retried, "retry", "retries"), count(now.Completed-then.Completed, "task", "tasks"))
	if fills {
		message += " Tasks in backoff fill the pool, and leave no room for new ones."
	}
	return message
}

// fullOfDeferred is for a pool that neither one key nor retries alone have filled.
func (r *reading) fullOfDeferred() string {
	now := r.now
	if !r.filledBy(now.inQueue()-now.forWorkers()) || r.filledBy(now.longestLine) || r.filledBy(now.inBackoff) {
		return ""
	}
	var reasons []string
	for i, n := range []int{now.behindKeys, now.inBackoff, now.delayed} {
		if n > 0 {
			reasons = append(reasons, fmt.Sprint(n, []string{" behind their keys", " in backoff", " delayed"}[i]))
		}
	}
	return fmt.Sprintf("The queue holds %d of %d, and %d of those cannot start yet (%s). They need room in the queue, not more workers.",
		now.inQueue(), r.cfg.QueueCapacity, now.deferred(), strings.Join(reasons, ", "))
}

func (r *reading) expiring() string {
	expired := r.now.Expired - r.then().Expired
	if expired == 0 {
		return ""
	}
	return fmt.Sprintf("%s too long to start, and expired in the last %v.", count(expired, "task waited", "tasks waited"), r.window().Round(time.Second))
}
