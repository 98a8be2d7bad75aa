package executor

import (
	"container/list"
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// A taskState is where a task with options is in its life: see deferred.go.
type taskState uint8

const (
	unaccepted taskState = iota
	deferred
	ready
	running
	done
)

// An optionTask is a task from ExecuteWith or SubmitWith, or a batch. A million may
// wait at once, so what few of them use is kept apart, in extras.
type optionTask struct {
	ticket
	entry    entry // the task itself, unless that is in the FIFO or on a runner
	key      string
	priority int
	extras   *extras // may be nil

	delay      time.Duration
	eligibleAt time.Duration // when that ends and the maximum wait begins, on the pool's clock

	line       *keyLine // nil if it has no key
	prev, next *optionTask
	rank       rankLink
	heapIndex  [heapKinds]int32 // its place in each heap, plus one
	attempts   uint32           // begun so far
	cancelled  atomic.Bool      // Future.Cancel was called
	state      taskState
	asleep     bool // its delay or backoff is not over
	hasTurn    bool // on its key
	isBatch    bool // see lane
}

type extras struct {
	maxWait, timeout time.Duration
	retry            Retry
	onAbandon        func(context.Context, error) error
	label            string // of a batch's lane
	parts            uint32 // attempts of a batch that went on to another part, and so do not count

	lastErr          error         // of the latest attempt
	finishBy         time.Duration // when a stop wants its last backoff over, or 0
	backoffShortened bool          // a stop has shortened a backoff

	pauseAsked bool // lastErr set the length of this backoff, with RetryAfter

	savePlace *list.Element // in its line's save order, or nil
	save      *save         // nil unless it has been given one
	saved     bool          // OnAbandon dealt with it, on its runner
}

// init is for a task that is new, or is being reused.
func (t *optionTask) init(p *Pool, o *TaskOptions, work seam.Work) {
	t.pool, t.work, t.options, t.entry.ticket = p, work, t, &t.ticket
	t.key, t.priority, t.delay = o.Key, o.Priority, o.Delay
	if t.extras == nil && (o.MaxWait != 0 || o.Timeout != 0 || o.Retry.Attempts > 0 || o.OnAbandon != nil) {
		t.extras = new(extras)
	}
	if x := t.extras; x != nil {
		x.maxWait, x.timeout, x.retry, x.onAbandon = o.MaxWait, o.Timeout, o.Retry, o.OnAbandon
	}
}

// options returns nil for a plain task.
func (e *entry) options() *optionTask {
	if e.ticket == nil {
		return nil
	}
	return e.ticket.options
}

// waitingEntry returns the entry of a task that is deferred or ready.
func (t *optionTask) waitingEntry() *entry {
	if t.slot != nil {
		return t.slot
	}
	return &t.entry
}

// submitterMayRun reports whether running the task inline would honour its options.
// t may be nil, and has not been accepted.
func (t *optionTask) submitterMayRun() bool {
	return t == nil || t.key == "" && t.delay == 0 && (t.extras == nil || t.extras.retry.Attempts <= 1)
}

// canAbandon reports whether the task has an OnAbandon. t may be nil.
func (t *optionTask) canAbandon() bool {
	return t != nil && t.extras != nil && t.extras.onAbandon != nil
}
