package natsfx

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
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
	registry seam.Registry
	peers    []*feed // all the app's feeds, this one included
	log      *zap.Logger
	logGate  throttle.Gate

	// The steps of a stop. Each is taken only if the one before was not enough.
	ceasing    step // pull no more
	cancelling step // give back what has not started, and cancel what has
	abandoning step // wait no longer for handlers

	done   chan struct{} // closed when the pump has ended
	result error         // the pump's, to be read after that

	started atomic.Bool
	hung    atomic.Int32 // handlers that run on after their contexts have ended; see keepAlive

	mu       sync.Mutex
	finished []*delivery // ended by the pool, and not yet seen by the pump
	faults   [len(faultLogs)]error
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
	link, err := openLink(f.js.Conn())
	if err != nil {
		return f.cfg.wrap(err)
	}
	// The hold makes the flush before the app's first stop hook wait until the
	// acks have arrived, so even a hook that stops before ours may close the
	// connection.
	hold, err := f.registry.Hold(context.Background(), "feed "+f.cfg.name(), nil)
	if err != nil {
		link.close()
		return f.cfg.wrap(err)
	}
	unwatchDrain := context.AfterFunc(f.registry.Stopping(), f.drainBegan)
	unwatchHardStop := context.AfterFunc(hold.Context(), f.cancelling.take)

	info := consumer.CachedInfo()
	f.meters.backlog.Set(float64(info.NumPending))
	f.started.Store(true)
	f.log.Info("feed started", zap.Uint64("backlog", info.NumPending))

	go func() {
		f.result = newPump(hold.Context(), f, link, info).run()
		link.close()
		unwatchDrain()
		unwatchHardStop()
		hold.Release(nil)
		close(f.done)
	}()
	return nil
}

// finish hands d back to the pump. It wakes every feed of the pool, so that the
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
