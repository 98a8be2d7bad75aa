package natsfx

import (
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
		if d.ticket != nil && d.claim() {
			d.err = executor.ErrStopped
			p.end(d)
			// This runs the Dropped hooks, which the pool's close waits for. No answer may.
			go d.ticket.Withdraw(executor.ErrStopped)
		}
	}
}

// mayConclude reports whether a feed that has ceased has nothing left that is
// worth waiting for.
func (p *pump) mayConclude() bool {
	abandoning, connected := p.abandoning.taken(), p.link.conn.IsConnected()
	if len(p.held) > len(p.ended) && !abandoning {
		p.idleSince = time.Time{}
		return false
	}
	if p.idleSince.IsZero() {
		p.idleSince = time.Now()
	}
	pulling := p.pulls.open != nil && (connected || !p.link.drained())
	switch {
	case !pulling && len(p.ended)+p.answers.awaited == 0:
		return true
	case time.Since(p.idleSince) < brokerPatience:
		return false
	case abandoning || !connected:
		return true
	case pulling && p.pulls.open.oversize:
		return false // the message that is on its way explains any silence
	}
	return p.link.silent || !pulling && len(p.ended) > 0 && p.checks.failed
}

// conclude returns what the stop left undone.
func (p *pump) conclude() error {
	unconfirmed := p.answers.unconfirmed + p.answers.awaited
	for _, d := range p.ended {
		if _, _, ok := p.settle(d); ok {
			p.meters.ackErrors.Inc()
			unconfirmed++
		}
	}
	p.meters.ackErrors.Add(float64(p.answers.awaited))
	p.meters.held.Set(float64(len(p.held)))

	// A handler that still runs gets no nak, which would have another process
	// run beside it. The ack wait brings its message back, if any can.
	for d := range p.held {
		if p.isLastDelivery(d.count) && !d.orphaned {
			p.logExhausted(d, executor.ErrStopped)
			p.stranded++
		}
	}

	var errs []error
	if running := len(p.held); p.givenBack+running > 0 || p.stranded > 0 && p.cancelling.taken() {
		errs = append(errs, fmt.Errorf("%w with %d messages given back to the broker and %d still being handled; "+
			"allow more time with poolfx.AwaitTermination and fx.StopTimeout", context.DeadlineExceeded, p.givenBack, running))
	}
	if p.stranded > 0 {
		errs = append(errs, fmt.Errorf("%d unfinished messages have used up MaxDeliver and will not be delivered again: the log names them", p.stranded))
	}
	if unconfirmed > 0 {
		errs = append(errs, fmt.Errorf("the broker did not confirm the last %d acks, so it may deliver those messages again", unconfirmed), p.fault())
	}
	if open := p.pulls.open; open != nil && p.link.conn.IsConnected() {
		const text = "a pull was still open, and any message on its way has used up a delivery"
		if open.oversize || open.messages > 0 || p.info.NumPending > 0 {
			errs = append(errs, errors.New(text))
		} else {
			p.log.Warn(text)
		}
	}
	return errors.Join(errs...)
}
