package natsfx

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
)

var errNoDeadLetters = fmt.Errorf("it has NoDeadLetters set, so there are none to replay: %w", errors.ErrUnsupported)

// DeadLetters implements [seam.Feed].
func (f *feed) DeadLetters(ctx context.Context, n int) (letters []seam.DeadLetter, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for from := uint64(1); len(letters) < n && !f.cfg.NoDeadLetters; {
		stored, err := f.letters.next(ctx, from)
		if err != nil {
			return nil, f.cfg.wrap(err)
		}
		if stored == nil {
			break
		}
		l, err := stored.open()
		if err != nil {
			l.reason = err.Error()
		}
		letters = append(letters, seam.DeadLetter{
			Subject: l.Subject, Sequence: l.Sequence, Deliveries: l.Delivery, Error: l.reason, Size: len(stored.Data), Stored: stored.Time,
		})
		from = stored.Sequence + 1
	}
	return letters, nil
}

// Replay implements [seam.Feed].
func (f *feed) Replay(ctx context.Context) error {
	if f.cfg.NoDeadLetters {
		return f.cfg.wrap(errNoDeadLetters)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	count, last, err := f.letters.look(ctx)
	if err == nil {
		// On the pump, which therefore cannot end without having seen the replay.
		_, err = onPump(ctx, f, func(_ *pump, reply func(struct{}, error)) { reply(struct{}{}, f.beginReplay(count, last)) })
	}
	if err != nil {
		return f.cfg.wrap(err)
	}
	return nil
}

func (f *feed) beginReplay(count, last uint64) error {
	if f.ceasing.taken() {
		return errNotRunning
	}
	if f.replayState().Running {
		return nil
	}
	f.noteReplay(func(r *seam.FeedReplay) { *r = seam.FeedReplay{Running: true} })
	f.log.Info("replaying dead letters", zap.Uint64("letters", count))
	f.helpers.Go(func() {
		err := f.replayUpTo(last)
		_, _, _ = f.letters.look(f.ceasing) // so that the count is right once the replay is seen to be over
		state := f.replayState()
		err = errors.Join(err, state.Err)
		f.log.Info("the replay has ended", zap.Int("succeeded", state.Succeeded), zap.Int("failed", state.Failed), zap.Error(err))
		f.noteReplay(func(r *seam.FeedReplay) { r.Running, r.Err = false, err })
		signal(f.wake)
	})
	return nil
}

// replayUpTo runs the handler on each letter up to a sequence of their stream. The next begins when
// the handler has returned, and waits neither for the attempt to be done nor for its letter to be deleted.
func (f *feed) replayUpTo(last uint64) error {
	var settling sync.WaitGroup
	defer settling.Wait()
	for from := uint64(1); from <= last; {
		stored, err := f.letters.next(f.ceasing, from)
		switch {
		case f.ceasing.taken():
			return errNotRunning
		case err != nil, stored == nil, stored.Sequence > last:
			return err
		}
		from = stored.Sequence + 1
		l, err := stored.open()
		if err != nil {
			f.replayFailed(l, err)
			continue
		}

		returned, done := make(chan struct{}), make(chan struct{})
		a := &attempt{
			feed: f, message: l.Message, isLast: true,
			onReturn: func() { close(returned) }, onDone: func() { close(done) },
		}
		a.message.Delivery++
		_, err = onPump(context.Background(), f, func(p *pump, reply func(struct{}, error)) {
			p.enqueue(a)
			reply(struct{}{}, nil)
		})
		if err != nil || !f.await(returned) {
			return errNotRunning
		}
		settling.Go(func() {
			if f.await(done) {
				f.settleReplayed(l, stored.Sequence, a.err)
			}
		})
	}
	return nil
}

// await reports false if the pump ends before c is closed.
func (f *feed) await(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-f.exiting.Done():
		return false
	}
}

// settleReplayed deletes a letter if its work has succeeded.
func (f *feed) settleReplayed(l letter, sequence uint64, workErr error) {
	if workErr != nil {
		f.replayFailed(l, workErr)
		return
	}
	f.outcomes.Succeeded("")
	err := f.letters.remove(context.Background(), sequence)
	if err != nil {
		f.report("a dead letter was replayed but not deleted", zap.String("subject", l.Subject), zap.Uint64("sequence", l.Sequence), zap.Error(err))
	}
	f.noteReplay(func(r *seam.FeedReplay) {
		if r.Succeeded++; err != nil {
			r.Err = err
		}
	})
}

func (f *feed) replayFailed(l letter, err error) {
	f.outcomes.Failed(outcome.Failure{Err: err, Key: l.Subject, Excused: true}) // the letter is still there to show it
	f.report("a dead letter failed again, and is kept", zap.String("subject", l.Subject), zap.Uint64("sequence", l.Sequence), zap.Error(err))
	f.noteReplay(func(r *seam.FeedReplay) { r.Failed++ })
}

func (f *feed) noteReplay(change func(*seam.FeedReplay)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.replay)
}

func (f *feed) replayState() seam.FeedReplay {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replay
}
