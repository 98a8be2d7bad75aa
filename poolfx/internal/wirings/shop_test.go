// Package wirings_test tests, through the public API alone, that no submission which returned nil is
// lost at a stop, in any order of hooks. WIRINGS_TABLE=1 prints a ROW for each case.
package wirings_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms, sec = time.Millisecond, time.Second

var (
	bg        = context.Background()
	errClosed = errors.New("the database is closed")
)

type orders struct {
	fx.In
	*executor.Pool `name:"orders"`
}

func workers(n int) fx.Option { return poolfx.Pool("orders", executor.Fixed(n)) }

// A shop has a database, and follows each order.
type shop struct {
	handler      func(id int) error // submits an order
	ids          atomic.Int64
	closed       atomic.Bool
	stopping     atomic.Bool
	deregistered atomic.Bool // the load balancer sends no more requests
	balanced     bool        // there is one

	mu                  sync.Mutex
	acked               map[int]bool // true if that was before Stop was called
	written             map[int]bool
	refused, turnedAway int           // got an error; found the server closed
	latency             time.Duration // the worst, of a submission
	took                time.Duration // by Stop
	err                 error         // from Stop
}

func newShop() *shop { return &shop{acked: map[int]bool{}, written: map[int]bool{}} }

// order calls submit for a new order, and records the answer.
func (s *shop) order(submit func(id int) error) error {
	id, began := int(s.ids.Add(1)), time.Now()
	err := submit(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latency = max(s.latency, time.Since(began)); err != nil {
		s.refused++
	} else {
		s.acked[id] = !s.stopping.Load()
	}
	return err
}

func (s *shop) store(ids ...int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return errClosed
	}
	for _, id := range ids {
		s.written[id] = true
	}
	return nil
}

func (s *shop) write(id int, takes time.Duration) executor.Task {
	return func(context.Context) error { time.Sleep(takes); return s.store(id) }
}

// lost counts the orders that got nil and are not written, and those of them from before Stop.
func (s *shop) lost() (all, early int) {
	for id, beforeStop := range s.acked {
		if !s.written[id] {
			if all++; beforeStop {
				early++
			}
		}
	}
	return all, early
}

// Hooks stop in the reverse of the order of these options.
var (
	db     = fx.Invoke(func(lc fx.Lifecycle, s *shop) { lc.Append(s.closeHook(0)) })
	server = fx.Invoke(func(lc fx.Lifecycle, s *shop) { lc.Append(s.serverHook()) })
)

func (s *shop) closeHook(takes time.Duration) fx.Hook {
	return fx.StopHook(func() { s.closed.Store(true); time.Sleep(takes) })
}

func idleHook(takes time.Duration) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { time.Sleep(takes) })) })
}

// deregister sleeps for 3 s, of which the load balancer needs 2 to notice.
var deregister = fx.Invoke(func(lc fx.Lifecycle, s *shop) {
	s.balanced = true
	lc.Append(fx.StopHook(func() { time.Sleep(2 * sec); s.deregistered.Store(true); time.Sleep(sec) }))
})

type listener chan struct{}

// Accept returns true after d, or false once the listener is closed.
func (l listener) Accept(d time.Duration) bool {
	select {
	case <-l:
		return false
	case <-time.After(d):
		return true
	}
}

// serverHook gets 100 requests a second, each of which spends 55 ms before it submits. It stops
// as an http.Server does.
func (s *shop) serverHook() fx.Hook {
	l := make(listener)
	var serving sync.WaitGroup
	listen := func() {
		for l.Accept(10 * ms) {
			if !s.deregistered.Load() {
				serving.Go(func() { time.Sleep(55 * ms); _ = s.order(s.handler) })
			}
		}
		serving.Done()
		for i := 0; s.balanced && !s.deregistered.Load() && i < 1500; i++ {
			time.Sleep(10 * ms)
			s.mu.Lock()
			s.turnedAway++
			s.mu.Unlock()
		}
	}
	return fx.StartStopHook(func() { serving.Add(1); go listen() }, func(ctx context.Context) error {
		close(l)
		return waitFor(ctx, &serving)
	})
}

func waitFor(ctx context.Context, wg *sync.WaitGroup) error {
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type check = func(*testing.T, *shop)

// run serves on a fake clock, and stops within fx's default 15 s, so the cutoff is at 12 s.
func run(t *testing.T, name string, serves time.Duration, check check, opts ...fx.Option) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			s := newShop()
			app := fx.New(fx.NopLogger, fx.Supply(s, zap.NewNop()), poolfx.Module, fx.Options(opts...))
			require.NoError(t, app.Start(bg))
			time.Sleep(serves)
			s.stop(app)
			time.Sleep(time.Hour)
			s.judge(t, check)
		})
	})
}

func (s *shop) stop(app *fx.App) {
	ctx, cancel := context.WithTimeout(bg, app.StopTimeout())
	defer cancel()
	began := time.Now()
	s.stopping.Store(true)
	s.err, s.took = app.Stop(ctx), time.Since(began)
}

func (s *shop) judge(t *testing.T, check check) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if os.Getenv("WIRINGS_TABLE") != "" {
		lost, _ := s.lost()
		fmt.Printf("ROW %s acked=%d written=%d lost=%d refused=%d away=%d latency=%.2f took=%.2f err=%t\n", t.Name(),
			len(s.acked), len(s.written), lost, s.refused, s.turnedAway, s.latency.Seconds(), s.took.Seconds(), s.err != nil)
	}
	assert.NotEmpty(t, s.acked, "acknowledged")
	assert.True(t, s.closed.Load(), "the database's hook ran")
	check(t, s)
}

// lossless holds in any wiring.
func lossless(t *testing.T, s *shop) {
	lost, _ := s.lost()
	assert.Zero(t, lost, "acknowledged and not written")
}

// clean holds where the wiring is sound.
func clean(t *testing.T, s *shop) {
	lossless(t, s)
	assert.Zero(t, s.refused, "refused")
	assert.Zero(t, s.turnedAway, "found the server closed before it had deregistered")
	assert.NoError(t, s.err)
}

// neverWaits holds on Intake.
func neverWaits(t *testing.T, s *shop) { clean(t, s); assert.Less(t, s.latency, 100*ms) }

// backlogWritten is all that can hold for a task that hides its failure.
func backlogWritten(t *testing.T, s *shop) {
	_, early := s.lost()
	assert.Zero(t, early, "acknowledged before Stop and not written")
}

// reported is for work that no order of the other hooks can save.
func reported(t *testing.T, s *shop) {
	lost, _ := s.lost()
	assert.True(t, lost == 0 || s.err != nil, "%d lost, and Stop returned nil", lost)
}
