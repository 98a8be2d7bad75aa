package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/seam"
)

// A task's context leads to its receipt, and what is submitted with that context joins the receipt unless it is
// complete. There are three exceptions. A task with a Delay is meant for later, and a loop is not meant to end, so
// neither they nor what they submit are in it. A task of a group or a command answers to its caller, who may stop
// waiting for it. It is not in the receipt either, but its context leads there, so what it submits is.

// A followedTicket is the ticket of [seam.FollowedWork], together with the receipt that the work waits for.
type followedTicket struct {
	workTicket
	own receipt
}

// newTicket returns a ticket for work, with a receipt if the work wants one.
func (p *Pool) newTicket(work seam.Work) *ticket {
	followed, ok := work.(seam.FollowedWork)
	if !ok {
		return new(workTicket).init(p, work)
	}
	t := &followedTicket{own: receipt{followed: followed}}
	t.own.add(t.init(p, work))
	return &t.ticket
}

// isFollowed reports whether the ticket has a receipt of its own. t may be nil.
func (t *ticket) isFollowed() bool {
	return t != nil && t.receipt != nil && t.work != nil && t.work == seam.Work(t.receipt.followed)
}

// receiptOf returns the receipt that ctx leads to, or nil.
func receiptOf(ctx context.Context) *receipt {
	c, ok := ctx.Value(taskKey{}).(*taskContext)
	if !ok || c.ticket == nil || c.ticket.receipt == nil {
		return nil
	}
	r := c.ticket.receipt
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, isLoop := r.loops[c.ticket]; isLoop || r.complete {
		return nil
	}
	return r
}

// leadTo has the context of a task that is being submitted to p lead to r, which may be nil.
func (e *entry) leadTo(r *receipt, p *Pool) {
	switch t := e.options(); {
	case r == nil, t != nil && t.delay > 0, e.ticket.isFollowed():
	case e.ticket == nil:
		e.ticket = &ticket{pool: p, receipt: r}
	default:
		e.ticket.receipt = r
	}
}

// joinsReceipt reports whether the task's admission must add it to the receipt that it leads to.
func (e *entry) joinsReceipt() bool {
	return e.ticket != nil && e.ticket.receipt != nil && e.flags&neverWaits == 0
}

// leaveReceipt has a receipt no longer wait for a task that has called UntilDrain, and so is a loop. A feed's
// handler, a flush and an OnAbandon may call that too, but they are meant to end, and an ack depends on how.
func leaveReceipt(task ownContext) {
	c, ok := task.(*taskContext)
	if !ok || c.ticket == nil || c.ticket.receipt == nil || c.ticket.isFollowed() {
		return
	}
	t := c.activity.tracker
	t.mu.Lock()
	isSaving := c.isCurrentLocked() && c.activity.inAbandon
	t.mu.Unlock()
	if o := c.ticket.options; isSaving || o != nil && o.isBatch {
		return
	}
	// Once submitters wait, the drain has begun, so the loop is about to end. Its submitter must hear how.
	if t.scrutiny() == askWhoAnswers {
		return
	}
	r := c.ticket.receipt
	r.mu.Lock()
	put(&r.loops, c.ticket, struct{}{})
	r.mu.Unlock()
	r.end(c.ticket, failure{})
}
