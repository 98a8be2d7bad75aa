package natsfx

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// letterFaultGrace is how long after a message was due to come back its letter's fault is forgotten.
const letterFaultGrace = 10 * time.Second

var errUnfinished = errors.New("the handler or its follow-up work had not ended, and the message was on its last delivery")

// letterState is about a delivery that waits for its dead letter to be stored.
type letterState struct {
	err     error     // the latest try's
	retryAt time.Time // zero while a try is under way
}

// A letterFault is the latest failure to store a dead letter. It lasts until the feed has finished with
// that message. If the message went back to the broker and does not return, another process has it.
type letterFault struct {
	key     key
	expires time.Time // zero while the message is held
}

// keep sees to it that d has a dead letter, and reports whether it has to wait for that.
func (p *pump) keep(d *delivery) bool {
	if p.cfg.NoDeadLetters || d.kept {
		return false
	}
	if p.keeping[d] == nil {
		p.keeping[d] = new(letterState)
		p.storeLetter(d)
	}
	return true
}

func (p *pump) storeLetter(d *delivery) {
	cause := errUnfinished
	if d.concluded {
		cause = d.attempt.err
	}
	l, id := letter{d.message, reason(cause)}, letterID(d.consumer.info, d.key)
	l.Delivery = d.count
	p.helpers.Go(func() {
		err := p.letters.store(context.Background(), l, id) // the link fails a request that will get no reply
		select {
		case p.errands <- func(*pump) { p.letterStored(d, err) }:
		case <-p.exiting.Done():
		}
	})
}

// letterStored takes the result of a try.
func (p *pump) letterStored(d *delivery, err error) {
	state := p.keeping[d]
	if state == nil {
		return
	}
	if d.kept = err == nil; d.kept {
		p.letterFaultEnded(d)
	} else {
		p.letterFault = letterFault{key: d.key}
		p.setFault(deadLetterFault, 0, fmt.Errorf("storing a dead letter in the stream %s: %w", p.letters.stream, err))
		if d.isLast() || d.orphaned { // the broker would not deliver it again
			*state = letterState{err, time.Now().Add(time.Second)}
			return
		}
		d.result = retried
		if p.cfg.Partitions > 0 {
			d.consumer.block(d.key.sequence)
			d.consumer.blocked.reason = reason(err)
		}
	}
	delete(p.keeping, d)
	if d.concluded {
		d.queueAnswer()
	}
}

// pollLetters makes the tries that are due.
func (p *pump) pollLetters() {
	now := time.Now()
	for d, state := range p.keeping {
		if !state.retryAt.IsZero() && now.After(state.retryAt) {
			state.retryAt = time.Time{}
			p.storeLetter(d)
		}
	}
	if expires := p.letterFault.expires; !expires.IsZero() && now.After(expires) {
		p.letterFault = letterFault{}
		p.setFault(deadLetterFault, 0, nil)
	}
}

// letterFaultLasts notes that this process has let go of d, which is due to be delivered again after a delay.
func (p *pump) letterFaultLasts(d *delivery, delay time.Duration) {
	if p.letterFault.key == d.key {
		p.letterFault.expires = time.Now().Add(delay + letterFaultGrace)
	}
}

// letterFaultEnded notes that d needs no dead letter stored any more.
func (p *pump) letterFaultEnded(d *delivery) {
	if p.letterFault.key == d.key {
		p.letterFault = letterFault{}
		p.setFault(deadLetterFault, 0, nil)
	}
}
