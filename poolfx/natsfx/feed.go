package natsfx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A feed ties one consumer to one pool. Between start and stop, its pump does
// the work.
type feed struct {
	cfg    Config
	pool   *executor.Pool
	meters *meters
	wake   chan struct{} // there may be something to settle, or room to pull for

	// Set by wire.
	handler  Handler
	js       jetstream.JetStream
	registry access.Registry
	cutoff   access.Cutoff
	peers    []*feed // all the app's feeds, this one included
	log      *zap.Logger
	logGate  throttle.Gate

	// The steps of a stop. Each is taken only if the one before was not enough.
	ceasing    step // pull no more
	cancelling step // give back what has not started, and cancel what has
	abandoning step // wait no longer for handlers

	done   chan struct{} // closed when the pump has ended
	result error         // the pump's, to be read after that

	mu       sync.Mutex
	finished []*delivery // ended by the pool, and not yet settled
	started  bool
	pullErr  error // of the latest pull
	infoErr  error // of the latest look at the consumer
}

// A step is a context that ends when the step is taken.
type step struct {
	context.Context
	take context.CancelFunc
}

func newStep() step {
	ctx, cancel := context.WithCancel(context.Background())
	return step{ctx, cancel}
}

func (s step) taken() bool { return s.Err() != nil }

func newFeed(cfg Config, pool *executor.Pool) *feed {
	f := &feed{
		cfg: cfg, pool: pool,
		wake: make(chan struct{}, 1), done: make(chan struct{}),
		ceasing: newStep(), cancelling: newStep(), abandoning: newStep(),
	}
	f.meters = newMeters(f)
	return f
}

func (f *feed) start(ctx context.Context) error {
	consumer, err := f.bind(ctx)
	if err != nil {
		return f.cfg.wrap(err)
	}
	// The hold makes the flush before the app's first stop hook wait until the
	// acks have arrived, so even a hook that stops before ours may close the
	// connection. UntilDrain keeps the hold from belonging to our own hook.
	hold, err := f.registry.Hold(context.Background(), "feed "+f.cfg.name())
	if err != nil {
		return f.cfg.wrap(err)
	}
	draining, release := executor.UntilDrain(hold.Context())
	context.AfterFunc(draining, f.ceasing.take)
	unwatchHardStop := context.AfterFunc(hold.Context(), f.cancelling.take)

	f.mu.Lock()
	f.started = true
	f.mu.Unlock()
	f.log.Info("feed started", zap.Uint64("backlog", consumer.CachedInfo().NumPending))

	go func() {
		var watcher sync.WaitGroup
		watcher.Go(func() { f.watch(consumer) })
		f.result = newPump(hold.Context(), f, consumer).run()
		watcher.Wait()
		unwatchHardStop()
		release()
		hold.Release()
		close(f.done)
	}()
	return nil
}

// stop ends the feed by the drain's cutoff. It cannot leave that to the pools'
// own hard stop, which comes after the connection has closed.
func (f *feed) stop(ctx context.Context) error {
	for _, peer := range f.peers {
		peer.ceasing.take() // or it would pull for as long as this one takes
	}
	cutoff := f.cutoff(ctx)
	defer time.AfterFunc(time.Until(cutoff)/10*9, f.cancelling.take).Stop()
	defer time.AfterFunc(time.Until(cutoff), f.abandoning.take).Stop()

	// The last flush may pass the cutoff, but must leave time for later hooks.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, cutoff.Add(deadline.Sub(cutoff)/2))
		defer cancel()
	}
	var err error
	select {
	case <-f.done:
		err = f.result
	case <-ctx.Done():
		f.cancelling.take()
		f.abandoning.take()
		err = errors.New("the broker did not answer in time, so it may deliver some messages again")
	}
	if err != nil {
		// Logged as well as returned: fx drops the hooks' errors if its own timeout ends.
		f.log.Error("feed stopped with messages left", zap.Error(err))
		return f.cfg.wrap(err)
	}
	f.log.Info("feed stopped")
	return nil
}

// finish queues d to be settled. It wakes every feed of the pool, so that the
// one that freed a slot does not always get it back.
func (f *feed) finish(d *delivery) {
	f.mu.Lock()
	f.finished = append(f.finished, d)
	f.mu.Unlock()
	for _, peer := range f.peers {
		if peer.pool == f.pool {
			select {
			case peer.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (f *feed) takeFinished() (finished []*delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	finished, f.finished = f.finished, nil
	return finished
}

// health asks nothing of the broker: the pump and the watcher have.
func (f *feed) health(context.Context) error {
	f.mu.Lock()
	started, err := f.started, errors.Join(f.infoErr, f.pullErr)
	f.mu.Unlock()
	switch {
	case !started:
		return errors.New("not started")
	case !f.js.Conn().IsConnected():
		return f.disconnected()
	case f.ceasing.taken():
		return nil // readiness says that the app is stopping, which is no fault
	}
	if state := f.pool.Stats().State; state != executor.Running {
		return fmt.Errorf("pool %q is %v", f.cfg.Pool, state)
	}
	return err
}

func (f *feed) disconnected() error {
	conn := f.js.Conn()
	return fmt.Errorf("cannot reach NATS at %v: the connection is %v", conn.Servers(), conn.Status())
}

// report logs a failure, unless there have been too many this second.
func (f *feed) report(message string, fields ...zap.Field) {
	suppressed, ok := f.logGate.Pass()
	if !ok {
		return
	}
	if suppressed > 0 {
		fields = append(fields, zap.Int("suppressed", suppressed))
	}
	f.log.Warn(message, fields...)
}
