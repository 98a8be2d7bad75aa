package natsfx

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A feed ties one consumer, or one for each partition, to one pool. Between start and
// stop, its pump does the work. It implements [seam.Feed].
type feed struct {
	cfg     Config
	pool    *executor.Pool
	wake    chan struct{}    // there may be something to settle, or room to pull for
	errands chan func(*pump) // see onPump
	letters letterBox

	// Set by wire.
	handler  Handler
	js       jetstream.JetStream
	registry seam.Registry
	peers    []*feed // all the app's feeds, this one included
	log      *zap.Logger

	// Apart, so that a storm of failing messages cannot hide a fault.
	messageGate, faultGate throttle.Gate

	// The steps of a stop. Each is taken only if the one before was not enough.
	ceasing    step // pull no more
	cancelling step // give back what has not started, and cancel what has
	abandoning step // wait no longer for handlers

	exiting step           // the pump has ended
	helpers sync.WaitGroup // goroutines that end with it
	done    chan struct{}  // closed after those
	result  error          // the pump's, to be read after that

	started    atomic.Bool
	unreturned atomic.Int32  // attempts that wait for the pool or are in it
	running    atomic.Int32  // those of them that have started
	hung       atomic.Int32  // handlers that run on after their contexts have ended; see keepAlive
	successes  atomic.Uint64 // attempts that have succeeded
	handlers   runningHandlers
	reserve    reserve
	counts     counts
	outcomes   outcome.Log

	mu       sync.Mutex
	finished []*delivery // those whose attempts are done, and that the pump has yet to see
	faults   map[faultKey]error
	stats    seam.FeedStats // the pump's part of them
	polledAt time.Time      // when it last wrote that
	replay   seam.FeedReplay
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
		cfg: cfg, pool: pool, faults: make(map[faultKey]error),
		wake: make(chan struct{}, 1), errands: make(chan func(*pump)), done: make(chan struct{}),
		ceasing: newStep(), cancelling: newStep(), abandoning: newStep(), exiting: newStep(),
	}
	f.handlers.contexts = make(map[*linked.Context]struct{})
	context.AfterFunc(f.cancelling, f.handlers.cancel)
	f.letters.init(f)
	f.messageGate.LeftOut, f.faultGate.LeftOut = f.logLeftOut, f.logLeftOut
	return f
}

// Name implements [seam.Feed].
func (f *feed) Name() string { return f.cfg.Stream + "." + f.cfg.Consumer }

func (f *feed) start(ctx context.Context) error {
	infos, err := f.bind(ctx)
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

	p := newPump(hold.Context(), f, link, infos)
	f.started.Store(true)
	f.log.Info("feed started", zap.Uint64("backlog", p.backlog()))

	if !f.cfg.NoDeadLetters {
		f.helpers.Go(f.letters.watch)
	}
	go func() {
		f.result = p.run()
		f.exiting.take()
		f.helpers.Wait()
		link.close()
		f.messageGate.Flush()
		f.faultGate.Flush()
		unwatchDrain()
		unwatchHardStop()
		hold.Release(nil)
		close(f.done)
	}()
	return nil
}

// finish hands d back to the pump.
func (f *feed) finish(d *delivery) {
	f.mu.Lock()
	f.finished = append(f.finished, d)
	f.mu.Unlock()
	signal(f.wake)
}

// wakePeers wakes every feed of the pool, so that the one that freed a slot does not always get it back.
func (f *feed) wakePeers() {
	for _, peer := range f.peers {
		if peer.pool == f.pool {
			signal(peer.wake)
		}
	}
}

// signal fills a channel that has room for one, unless it is full.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (f *feed) takeFinished() (finished []*delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	finished, f.finished = f.finished, nil
	return finished
}

// report logs a message's failure, unless there have been too many this second.
func (f *feed) report(message string, fields ...zap.Field) {
	f.warnThrough(&f.messageGate, message, fields...)
}

// logLeftOut has the name in its text, or zap's sampler would take many feeds' lines for one.
func (f *feed) logLeftOut(n int) {
	f.log.Warn(fmt.Sprintf("%q had more failures than are logged", f.cfg.name()), zap.Int("suppressed", n))
}

func (f *feed) warnThrough(gate *throttle.Gate, message string, fields ...zap.Field) {
	suppressed, ok := gate.Pass()
	if !ok {
		return
	}
	if suppressed > 0 {
		fields = append(fields, zap.Int("suppressed", suppressed))
	}
	f.log.Warn(message, fields...)
}
