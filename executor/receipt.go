package executor

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// A receipt is complete once a task and its follow-up work have ended, and then says whether
// they succeeded. A task has at most one, and passes it on to what it submits. A batch is the work
// of many submitters, so it has a receipt of its own, which each of theirs includes.
//
// Receipts have two users. A submitter waits for one during a stop (drain_confirm.go). All that the task submits
// is then in it, whatever the context. A feed has one for each message, and acks when it is complete. That one cannot
// afford to ask which goroutine is submitting, so it follows only the task's context (receipt_follow.go).
type receipt struct {
	followed seam.FollowedWork // a feed's message, which is told of the end; nil in any other receipt; never changes

	mu       sync.Mutex
	tasks    map[*ticket]struct{}  // that have not ended
	batches  map[*receipt]struct{} // likewise
	loops    map[*ticket]struct{}  // tasks that turned out to be loops, whose contexts no longer lead here
	failures []failure
	complete bool
	started  bool      // an attempt of one of its tasks has started during a stop
	movedAt  time.Time // when a task or an OnAbandon last started or ended
	changed  broadcast // when a task has been submitted or has ended

	// The receipts that include this one, each with the claims on the items that it has in the batch.
	includedIn map[*receipt][]*seam.Claim
}

// A failure is the error of a task that was neither done nor saved.
type failure struct {
	err     error        // nil if the task succeeded, or its error goes to a caller
	read    *atomic.Bool // whether someone has had err from the task's future; nil if it has none
	ofBatch bool         // err is a flush's, so an item may have a result of its own instead
}

// counts reports whether the failure makes its receipt fail. One that was read from a future does not,
// since the reader could deal with it.
func (f failure) counts() bool { return f.err != nil && (f.read == nil || !f.read.Load()) }

// A futureWork is work whose result goes to a future.
type futureWork interface{ errorRead() *atomic.Bool }

// failure returns what a receipt records of a task that has ended with err. t may be nil.
func (t *ticket) failure(err error) failure {
	if t == nil || t.work == nil {
		return failure{err: err}
	}
	if future, ok := t.work.(futureWork); ok {
		return failure{err: err, read: future.errorRead()}
	}
	if t.options != nil && t.options.isBatch {
		return failure{err: err, ofBatch: true}
	}
	return failure{} // groups, commands, jobs and feeds answer for their own tasks
}

// add has the receipt wait for a task, and reports false if it is complete already.
func (r *receipt) add(t *ticket) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.complete {
		return false
	}
	t.receipt = r
	put(&r.tasks, t, struct{}{})
	return true
}

// include has the receipt wait for a batch that has not started. The caller must have a ticket in r, so
// that r is not complete.
func (r *receipt) include(batch *receipt, item *seam.Claim) {
	r.mu.Lock()
	put(&r.batches, batch, struct{}{})
	r.mu.Unlock()
	batch.mu.Lock()
	defer batch.mu.Unlock()
	put(&batch.includedIn, r, append(batch.includedIn[r], item))
}

// begin records that an attempt of one of its tasks has started, or else an OnAbandon. A task that
// only leads to the receipt may start after that is complete, and must then leave it as it is.
func (r *receipt) begin(isAttempt bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.complete {
		r.started, r.movedAt = r.started || isAttempt, time.Now()
	}
}

// submitted wakes whoever may have to run a task that has just been accepted.
func (r *receipt) submitted() {
	r.mu.Lock()
	outer := slices.Collect(maps.Keys(r.includedIn))
	r.changed.wakeAll()
	r.mu.Unlock()
	for _, including := range outer {
		including.submitted()
	}
}

// end records that a task has ended, or was refused. It does nothing if the receipt does not wait for it.
func (r *receipt) end(t *ticket, f failure) {
	r.mu.Lock()
	if _, ok := r.tasks[t]; !ok {
		r.mu.Unlock()
		return
	}
	delete(r.tasks, t)
	r.endPartAndUnlock(f)
}

// endBatch is end for a batch that the receipt includes.
func (r *receipt) endBatch(batch *receipt, started bool, err error) {
	r.mu.Lock()
	delete(r.batches, batch)
	r.started = r.started || started
	r.endPartAndUnlock(failure{err: err})
}

// endPartAndUnlock records how a task or a batch has ended. If that was the last one, it tells those who
// wait for the receipt.
func (r *receipt) endPartAndUnlock(f failure) {
	if f.counts() {
		r.failures = append(r.failures, f)
	}
	r.complete, r.movedAt = len(r.tasks)+len(r.batches) == 0, time.Now()
	r.changed.wakeAll()
	if !r.complete {
		r.mu.Unlock()
		return
	}
	outer := r.includedIn
	r.includedIn = nil
	r.mu.Unlock()

	for including, items := range outer { // a complete receipt no longer changes, so this needs no lock on r
		including.endBatch(r, r.started, r.errorFor(items))
	}
	if r.followed != nil {
		r.followed.Done(r.firstError())
	}
}

// answerWritten is for the receipt of a batch that is being halved, between two flushes. It answers the
// receipts whose items are all written, unless a flush has follow-up work that has yet to succeed.
func (r *receipt) answerWritten() {
	var answered []*receipt
	r.mu.Lock()
	if len(r.tasks)+len(r.batches) == 1 && r.firstError() == nil {
		for including, items := range r.includedIn {
			if !slices.ContainsFunc(items, func(item *seam.Claim) bool { return !item.IsWritten() }) {
				answered = append(answered, including)
				delete(r.includedIn, including)
			}
		}
	}
	r.mu.Unlock()
	for _, including := range answered {
		including.endBatch(r, true, nil)
	}
}

func (r *receipt) firstError() error {
	if i := slices.IndexFunc(r.failures, failure.counts); i >= 0 {
		return r.failures[i].err
	}
	return nil
}

// errorFor is firstError for some of a batch's items. Each has a result of its own, but they all answer
// for the batch's follow-up work.
func (r *receipt) errorFor(items []*seam.Claim) error {
	for _, f := range r.failures {
		for _, item := range items {
			switch own := item.Result(f.err); {
			case !f.counts() || item.IsWithdrawn():
			case !f.ofBatch:
				return f.err
			case own != nil && !item.ReadsResult:
				return own
			}
		}
	}
	return nil
}

// A receiptStatus is a snapshot of a receipt and of those that it includes.
type receiptStatus struct {
	complete bool
	err      error     // if it is complete
	tasks    []*ticket // if it is not
	started  bool
	movedAt  time.Time
	changed  <-chan struct{}
}

func (r *receipt) status() receiptStatus {
	r.mu.Lock()
	s := receiptStatus{
		complete: len(r.tasks)+len(r.batches) == 0, err: r.firstError(), tasks: slices.Collect(maps.Keys(r.tasks)),
		started: r.started, movedAt: r.movedAt, changed: r.changed.next(),
	}
	batches := slices.Collect(maps.Keys(r.batches))
	r.mu.Unlock()
	for _, batch := range batches {
		inner := batch.status()
		s.tasks, s.started = append(s.tasks, inner.tasks...), s.started || inner.started
		s.movedAt = later(s.movedAt, inner.movedAt)
	}
	return s
}
