package natsfx

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// counts are the figures that change with each message.
type counts struct {
	outcomes                            [len(outcomeNames)]atomic.Uint64
	redeliveries, pullErrors, ackErrors atomic.Uint64
	held                                atomic.Int64
}

// Stats implements [seam.Feed].
func (f *feed) Stats() seam.FeedStats {
	f.mu.Lock()
	s := f.stats
	s.Blocked, s.Replay = slices.Clone(s.Blocked), f.replay
	f.mu.Unlock()

	s.Stream, s.Consumer, s.Pool = f.cfg.Stream, f.cfg.Consumer, f.cfg.Pool
	s.Partitions, s.KeepsDeadLetters = f.cfg.Partitions, !f.cfg.NoDeadLetters
	s.DeadLetters, s.CountError = f.letters.counted()
	s.Down, s.DeadLetterError = f.health(context.Background()), f.faultOf(deadLetterFault)

	s.Outcomes = f.outcomeReport()

	c := &f.counts
	s.Acked, s.Retried, s.Returned = c.outcomes[acked].Load(), c.outcomes[retried].Load(), c.outcomes[returned].Load()
	s.Poisoned, s.Exhausted = c.outcomes[poisoned].Load(), c.outcomes[exhausted].Load()
	s.Redeliveries, s.PullErrors, s.AckErrors = c.redeliveries.Load(), c.pullErrors.Load(), c.ackErrors.Load()
	s.Held = int(c.held.Load())
	return s
}

// publishStats copies what only the pump may read to where Stats finds it.
func (p *pump) publishStats() {
	p.endStreakIfSettled()
	s := seam.FeedStats{Backlog: p.backlog(), WaitingForBreaker: len(p.resting)}
	for _, c := range p.consumers {
		s.Pending += c.info.NumAckPending
		s.MaxAckPending += c.info.Config.MaxAckPending
		s.Paused, s.Stalled = s.Paused || c.info.Paused, s.Stalled || c.checks.stalled
		if b := c.blocked; b.sequence != 0 {
			s.Blocked = append(s.Blocked, seam.BlockedPartition{Partition: c.partition, Sequence: b.sequence, Since: b.since, Error: b.reason})
		}
	}
	p.counts.held.Store(int64(len(p.held)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats, p.polledAt = s, time.Now()
}

func (p *pump) backlog() (n uint64) {
	for _, c := range p.consumers {
		n += c.info.NumPending
	}
	return n
}

// Refresh implements [seam.Feed].
func (f *feed) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := f.checkAll(ctx); err != nil {
		return f.cfg.wrap(err)
	}
	if !f.cfg.NoDeadLetters {
		// Any other failure is in Stats, as CountError.
		if _, _, err := f.letters.look(ctx); err != nil && ctx.Err() != nil {
			return f.cfg.wrap(err)
		}
	}
	return nil
}

// checkAll waits until each consumer has had a check that began after the call, and Stats has the results.
func (f *feed) checkAll(ctx context.Context) error {
	since := time.Now()
	for {
		fresh, err := onPump(ctx, f, func(p *pump, reply func(bool, error)) { reply(p.checkedSince(since)) })
		if fresh || err != nil {
			return err
		}
		sleep(ctx, 5*time.Millisecond)
	}
}

// checkedSince reports whether each consumer has had a check since the given time, and begins those that are lacking.
func (p *pump) checkedSince(since time.Time) (fresh bool, err error) {
	if !p.link.conn.IsConnected() {
		return false, disconnected(p.link.conn)
	}
	fresh = true
	for _, c := range p.consumers {
		if c.checks.endedFrom.Before(since) {
			c.check()
			fresh = false
		} else {
			err = cmp.Or(err, c.checks.err)
		}
	}
	p.publishStats()
	return fresh, err
}
