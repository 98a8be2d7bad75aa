package executor

import (
	"sync/atomic"
	"time"
)

// Timeout and Retry do not matter until a task starts, or fails. So a task that has no other option takes the
// fast path as a plain one, and becomes an optionTask only if it has to be retried. Its entry has no room for
// the options themselves. But an app uses only a few combinations, so the pool numbers them.

// terms are one combination of Timeout and Retry.
type terms struct {
	timeout             time.Duration
	attempts            int
	backoff, maxBackoff time.Duration
}

// A termsNumber is an index in a termsTable, plus one. 0 means that the task has no terms.
type termsNumber uint8

// A termsTable holds the combinations that a pool has seen. None is ever removed, so once it is full
// a task with a new one is an optionTask from the start.
type termsTable [16]atomic.Pointer[terms]

// numberFor returns the number of o's terms, and adds them if they are new. It returns 0 if o has
// other options too, or the table is full.
func (table *termsTable) numberFor(o *TaskOptions) termsNumber {
	if o.Key != "" || o.Priority != 0 || o.Delay != 0 || o.MaxWait != 0 || o.OnAbandon != nil {
		return 0
	}
	want := terms{o.Timeout, o.Retry.Attempts, o.Retry.Backoff, o.Retry.MaxBackoff}
	for i := range table {
		if table[i].Load() == nil {
			table[i].CompareAndSwap(nil, new(want))
		}
		if *table[i].Load() == want {
			return termsNumber(i + 1)
		}
	}
	return 0
}

// at returns the terms that have the number n, or zero terms if that is 0.
func (table *termsTable) at(n termsNumber) terms {
	if n == 0 {
		return terms{}
	}
	return *table[n-1].Load()
}

func (t terms) options() TaskOptions {
	return TaskOptions{Timeout: t.timeout, Retry: Retry{Attempts: t.attempts, Backoff: t.backoff, MaxBackoff: t.maxBackoff}}
}

// giveOptions turns the running task, which has terms and has failed, into what it would have been as an optionTask.
func (r *runner) giveOptions() {
	t, opts := new(optionTask), r.pool.terms.at(r.task.terms).options()
	t.init(r.pool, &opts, nil)
	t.state, t.attempts, t.hasTurn = running, 1, true
	r.pool.takeMu.Lock()
	defer r.pool.takeMu.Unlock()
	r.options, r.task.ticket, r.task.terms = t, &t.ticket, 0
}
