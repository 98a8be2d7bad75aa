package executor

import "context"

// A scrutiny is how much a member (a pool, or a registry's holds) must know of a submitter before it accepts work.
type scrutiny uint8

const (
	askNothing    scrutiny = iota
	askIfFollowUp          // it is closing
	askWhoAnswers          // the app's first flush has begun: see drain_confirm.go
)

func (t *tracker) scrutiny() scrutiny {
	if !t.stopping.Load() {
		return askNothing
	}
	if app := t.drain.stop.Load(); app != nil && app.confirming.Load() {
		return askWhoAnswers
	}
	if t.closing.Load() {
		return askIfFollowUp
	}
	return askNothing
}

// An admission is one submission's dealings with the drain. A submitter that is blocked may see a
// stop begin, so it calls lock before each try. It calls end and then confirm when it has its answer.
type admission struct {
	tracker *tracker
	pool    *Pool // nil for a hold
	ctx     context.Context

	asked    scrutiny
	followUp bool // it comes from a running task
	ownTask  bool // of the same member
	aborted  bool // the pool was full, and its policy is to say so

	owed   *watch  // the app's watch, while its flushes wait for this submission
	joined *ticket // the task, if it is in a receipt
	waiter *waiter // nil unless the submitter must wait until the task is done
	item   *item   // nil unless it adds to a batch
}

// lock locks the member, and returns why it is not open to e's submitter, or nil.
func (a *admission) lock(e *entry) error {
	t := a.tracker
	if t.scrutiny() == askNothing {
		a.joinByContext(e)
	}
	for t.member.lock(); a.asked < t.scrutiny(); t.member.lock() {
		t.member.unlock()
		a.ask(e)
	}
	switch p := a.pool; {
	case t.closing.Load() && (!a.followUp || t.removing.Load() && !a.ownTask),
		p != nil && (p.state != Running || e.flags&refusedAtStop != 0 && t.stopping.Load()):
		if p == nil {
			return ErrShutdown
		}
		return p.errShut
	case a.waiter != nil:
		return a.waiter.enterLocked()
	}
	return nil
}

// ask finds out where the submission comes from. It costs microseconds, and takes other members' locks.
func (a *admission) ask(e *entry) {
	a.asked = a.tracker.scrutiny()
	own := a.tracker.drain.goroutines.current()
	if own != nil {
		a.follow(own, nil, e)
	}
	// The context may be another task's, such as that of the loop that submitted this one.
	if c, named := taskOf(a.ctx); c != nil && named != own && named.tracker.drain == a.tracker.drain {
		a.follow(named, c, e)
	}
	if a.joinByContext(e); a.asked == askWhoAnswers {
		a.decide(own, e)
	}
}

// follow makes the submission follow-up work of origin. c is the context by which that was found, or nil.
func (a *admission) follow(origin *activity, c ownContext, e *entry) {
	origin.tracker.mu.Lock()
	defer origin.tracker.mu.Unlock()
	if c != nil && !c.isCurrentLocked() {
		return
	}
	a.followUp, a.ownTask = true, a.ownTask || origin.tracker == a.tracker
	if a.asked != askWhoAnswers {
		return
	}
	// Under origin's lock, so that neither a flush nor a receipt can end in between.
	if !origin.unacknowledged && (!origin.isLoop || c != nil) {
		a.acknowledge()
	}
	if r := origin.receipt; r != nil && r.followed == nil && a.joined == nil && !e.ticket.isFollowed() {
		a.join(r, e)
	}
}

// joinByContext adds the task to the receipt that its submitter's context leads to, unless it is in another.
func (a *admission) joinByContext(e *entry) {
	if a.joined == nil && e.joinsReceipt() {
		a.join(e.ticket.receipt, e)
	}
}

// acknowledge has flushes wait for the submission until it is in its member's own counts.
func (a *admission) acknowledge() {
	if a.owed == nil {
		a.owed = &a.tracker.drain.stop.Load().watch
		a.owed.owe(+1)
	}
}

func (a *admission) unacknowledge() {
	if a.owed != nil {
		a.owed.owe(-1)
		a.owed = nil
	}
}

func (a *admission) join(r *receipt, e *entry) {
	if e.ticket == nil {
		e.ticket = &ticket{pool: a.pool}
	}
	if r.add(e.ticket) {
		a.joined = e.ticket
	}
}

// end settles the submission with the flush, its receipt and its waiter, once the member is unlocked again.
// refusal is nil if the member has taken the task.
func (a *admission) end(refusal error) {
	a.unacknowledge()
	switch t := a.joined; {
	case t == nil:
	case refusal != nil || a.item != nil: // an item's ticket only stood for it until it had a batch
		t.receipt.end(t, failure{})
	default:
		t.receipt.submitted()
	}
	if a.joined = nil; refusal != nil && a.waiter != nil {
		a.waiter.leave()
		a.waiter = nil
	}
}

// confirm returns the answer for a submitter whose task was taken. ctx bounds the wait, if there is one.
func (a *admission) confirm(ctx context.Context) error {
	if a.waiter == nil {
		return nil
	}
	return a.waiter.wait(ctx)
}
