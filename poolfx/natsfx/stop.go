package natsfx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
)

// brokerPatience is how long a stop waits for a broker that may be restarting.
const brokerPatience = 2 * time.Second

// drainBegan is called before the app's first stop hook, and has the feed take the steps of a
// stop, the last of them at the cutoff. It cannot leave that to the pools' own hard stop, after
// which the connection may close at once.
func (f *feed) drainBegan() {
	f.ceasing.take()
	// A registry that is closed by hand has no cutoff. If its caller's deadline
	// passes, the hard stop cancels the handlers.
	if cutoff, ok := f.registry.Cutoff(); ok {
		// The steps have no effect once the pump has ended, so nothing stops these.
		time.AfterFunc(time.Until(cutoff)/10*9, f.cancelling.take)
		time.AfterFunc(time.Until(cutoff), f.abandoning.take)
	}
}

// stop is the feed's stop hook.
func (f *feed) stop(ctx context.Context) error {
	cutoff, _ := f.registry.Cutoff()

	// The last receipts may come after the cutoff, but must leave time for later hooks.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, cutoff.Add(deadline.Sub(cutoff)/2))
		defer cancel()
	}
	select {
	case <-f.done:
	case <-ctx.Done():
		f.cancelling.take()
		f.abandoning.take()
	}
	err := errors.New("the broker did not answer in time, so it may deliver some messages again")
	select {
	case <-f.done: // it may have ended long before this hook's turn
		err = f.result
	default:
	}
	if err != nil {
		// Logged as well as returned: fx drops the hooks' errors if its own timeout ends.
		f.log.Error("feed stopped with messages left", zap.Error(err))
		return f.cfg.wrap(err)
	}
	f.log.Info("feed stopped")
	return nil
}

// stopState is the pump's record of a stop.
type stopState struct {
	givenBack int       // messages returned because the stop ran out of time
	stranded  int       // messages that it left unfinished on their last delivery
	idleSince time.Time // since when it has waited only for the broker
}

// withdraw gives back to the broker what has not started.
func (p *pump) withdraw() {
	for d := range p.held {
		d.attempt.withdraw(executor.ErrStopped)
	}
}

// abandon keeps the messages that are still being handled, if the broker will not deliver them again.
func (p *pump) abandon() {
	for d := range p.held {
		if !d.concluded && d.isLast() && !d.orphaned {
			p.keep(d)
		}
	}
}

// mayExit reports whether a feed that has ceased has nothing left that is
// worth waiting for.
func (p *pump) mayExit(abandoned bool) bool {
	if len(p.resting) > 0 || !abandoned && (p.working > 0 || p.replayState().Running) {
		p.idleSince = time.Time{}
		return false
	}
	if p.idleSince.IsZero() {
		p.idleSince = time.Now()
	}
	connected := p.link.conn.IsConnected()
	patient := time.Since(p.idleSince) < brokerPatience
	hopeful := !abandoned && connected && !p.link.silent
	for _, state := range p.keeping {
		if patient || hopeful && state.err == nil {
			return false
		}
	}
	for _, c := range p.consumers {
		pulling := c.pulls.open != nil && (connected || !p.link.drained())
		switch {
		case !pulling && len(c.ended)+c.answers.awaited == 0:
		case patient:
			return false
		case !abandoned && connected && pulling && c.pulls.open.oversize:
			return false // the message that is on its way explains any silence
		case hopeful && (pulling || len(c.ended) == 0 || !c.checks.failed):
			return false
		}
	}
	return true
}

// exit returns what the stop left undone.
func (p *pump) exit() error {
	var unconfirmed, running, unkept int
	var pullErr error
	for _, c := range p.consumers {
		unconfirmed += c.giveUpAnswers()
		pullErr = cmp.Or(pullErr, c.giveUpPull())
	}
	// What is still held gets no nak. For a handler or follow-up work that still runs, that would have another
	// process run beside it. The ack wait brings the message back, if any can.
	for d := range p.held {
		switch lost := d.isLast() && !d.orphaned; {
		case d.concluded && lost:
			p.logGivenUp(d, d.attempt.err)
			unkept++
		case d.concluded:
			unconfirmed++
		case lost:
			p.logGivenUp(d, executor.ErrStopped)
			p.stranded++
			running++
		default:
			running++
		}
	}
	p.publishStats()

	var errs []error
	if p.givenBack+running > 0 || p.stranded > 0 && p.cancelling.taken() {
		errs = append(errs, fmt.Errorf("%w with %d messages given back to the broker and %d still being handled; "+
			"allow more time with poolfx.AwaitTermination and fx.StopTimeout", context.DeadlineExceeded, p.givenBack, running))
	}
	if p.stranded > 0 {
		errs = append(errs, fmt.Errorf("%d unfinished messages have used up MaxDeliver and will not be delivered again: the log names them", p.stranded))
	}
	if unkept > 0 {
		errs = append(errs, fmt.Errorf("%d messages on their last delivery could not be kept as dead letters: the log names them", unkept))
	}
	if unconfirmed > 0 {
		errs = append(errs, fmt.Errorf("the broker did not confirm the last %d acks, so it may deliver those messages again", unconfirmed))
	}
	if unkept+unconfirmed > 0 {
		errs = append(errs, p.fault())
	}
	return errors.Join(append(errs, pullErr)...)
}

// giveUpAnswers returns how many answers the stop leaves unconfirmed.
func (c *consumer) giveUpAnswers() int {
	lost := c.answers.awaited
	for _, d := range c.ended {
		if c.settle(d) != "" {
			lost++
		}
	}
	c.counts.ackErrors.Add(uint64(lost))
	return lost + c.answers.unconfirmed
}

// giveUpPull returns an error if the stop leaves a pull open that is likely to bring a message.
func (c *consumer) giveUpPull() error {
	open := c.pulls.open
	if open == nil || !c.link.conn.IsConnected() {
		return nil
	}
	const text = "a pull was still open, and any message on its way has used up a delivery"
	if open.oversize || open.messages > 0 || c.info.NumPending > 0 {
		return errors.New(text)
	}
	c.report(text)
	return nil
}
