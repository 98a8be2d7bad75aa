package broker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A database counts its uses, and those while it was not open.
type database struct {
	open          atomic.Bool
	uses, misuses atomic.Int32
}

func (db *database) use() {
	if db.uses.Add(1); !db.open.Load() {
		db.misuses.Add(1)
	}
}

func (db *database) constructor(lc fx.Lifecycle) *database {
	lc.Append(fx.StartStopHook(func() { db.open.Store(true) }, func() { db.open.Store(false) }))
	return db
}

func (db *database) handler() handler {
	return func(context.Context, natsfx.Message) error {
		time.Sleep(20 * time.Millisecond)
		db.use()
		return nil
	}
}

type poolP struct {
	fx.In
	*executor.Pool `name:"p"`
}

// requireCleanStop stops a busy app. Every message that left the broker must
// have been handled once with the database open, and acked.
func (r *rig) requireCleanStop(a *app, db *database) {
	r.t.Helper()
	r.until(func() bool { return db.uses.Load() >= 2 })
	require.NoError(r.t, a.stop())
	require.Zero(r.t, db.misuses.Load())
	require.Zero(r.t, a.metric("natsfx_ack_errors_total"))
	require.EqualValues(r.t, db.uses.Load(), a.outcomes("acked"))
	r.until(func() bool { return r.info().NumAckPending == 0 })
	require.Positive(r.t, r.info().NumPending, "it stopped pulling while there was more")
}

func TestStopOrderHoldsInEveryWiring(t *testing.T) {
	r := newRig(t)
	r.publish(1000)
	random, handled := rand.New(rand.NewPCG(1, uint64(len(t.Name())))), 0
	// One constructor for each order of parameters, with the options shuffled.
	for i, constructor := range []any{
		func(db *database) handler { return db.handler() },
		func(db *database, _ poolP, _ *nats.Conn) handler { return db.handler() },
		func(db *database, _ *nats.Conn, _ poolP) handler { return db.handler() },
		func(_ poolP, db *database, _ *nats.Conn) handler { return db.handler() },
		func(_ poolP, _ *nats.Conn, db *database) handler { return db.handler() },
		func(_ *nats.Conn, db *database, _ poolP) handler { return db.handler() },
		func(_ *nats.Conn, _ poolP, db *database) handler { return db.handler() },
	} {
		db, feed := new(database), natsfx.Feed[handler](config())
		if i%2 == 1 {
			feed = fx.Module("feature", feed) // so it is invoked early
		}
		opts := []fx.Option{
			poolfx.Module, feed, poolfx.Pool("p", executor.Fixed(2)),
			fx.Provide(constructor, db.constructor, r.connection),
			fx.Invoke(func(*database) {}), fx.Invoke(func(*nats.Conn) {}),
		}
		random.Shuffle(len(opts), func(i, j int) { opts[i], opts[j] = opts[j], opts[i] })
		a := newApp(t, opts...)
		require.NoError(t, a.Start(bg))
		r.requireCleanStop(a, db)
		handled += int(db.uses.Load())
		require.Equal(t, handled, r.deliveries(), fmt.Sprint(opts))
	}
}

func TestUnderModuleEvenALaterHookMayCloseTheConnection(t *testing.T) {
	r := newRig(t)
	r.publish(500)
	db := new(database)
	db.open.Store(true)
	a := r.start(executor.Fixed(2), config(), db.handler(), fx.Invoke(func(lc fx.Lifecycle, conn *nats.Conn) {
		lc.Append(fx.StopHook(func() {
			db.open.Store(false)
			conn.Close()
		}))
	}))
	r.requireCleanStop(a, db)
}

func TestStopPullsNoMoreAndFinishesWhatIsHeld(t *testing.T) {
	r := newRig(t)
	r.publish(20)
	g, second := newGate(), config()
	second.Consumer, second.Pool = "d", "q"
	a := newApp(t, poolfx.Module, poolfx.Pool("p", executor.Fixed(2)), poolfx.Pool("q", executor.Fixed(2)),
		fx.Provide(r.connection), fx.Supply(g), natsfx.Feed[*gate](config()), natsfx.Feed[*gate](second))
	require.NoError(t, a.Start(bg))
	r.until(func() bool { return a.metric("natsfx_held_messages") == 8 })

	stopped := a.stopInBackground()
	r.until(func() bool { return a.logs.FilterMessage("draining").Len() > 0 })
	g.open()
	require.NoError(t, <-stopped)
	assert.Equal(t, 8, a.outcomes("acked"), "neither feed pulled again")
	r.until(func() bool { return r.info().NumAckPending == 0 })
	assert.Equal(t, 4, r.deliveries())
}

func TestAStopOutOfTimeGivesMessagesBackBeforeTheConnectionCloses(t *testing.T) {
	r := newRig(t)
	r.publish(4)
	g, causes := newGate(), make(chan error, 4)
	h := handler(func(ctx context.Context, msg natsfx.Message) error {
		causes <- g.Handle(ctx, msg)
		return ctx.Err()
	})
	a := newApp(t, natsfx.Feed[handler](config()), poolfx.Module, poolfx.Pool("p", executor.Fixed(2)),
		fx.Provide(r.connection), fx.Supply(h), poolfx.AwaitTermination(4*time.Second))
	require.NoError(t, a.Start(bg))
	r.until(func() bool { return g.has(2)() && a.metric("natsfx_held_messages") == 4 })

	err := a.stop()
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "4 messages given back to the broker and 0 still being handled")
	assert.Len(t, causes, 2, "the queued ones never started")
	assert.ErrorIs(t, <-causes, executor.ErrStopped)

	next := r.start(executor.Single(), config(), succeed)
	r.awaitSettled()
	assert.Equal(t, 4, next.metric("natsfx_redeliveries_total"))
}

func TestAHandlerThatIgnoresTheStopDoesNotHoldUpLaterHooks(t *testing.T) {
	r := newRig(t)
	r.publish(2)
	g := newGate()
	defer g.open()
	var conn *nats.Conn
	a := r.start(executor.Single(), config(), func(_ context.Context, msg natsfx.Message) error { return g.Handle(bg, msg) },
		poolfx.AwaitTermination(time.Second), fx.Populate(&conn))
	r.until(func() bool { return g.has(1)() && a.metric("natsfx_held_messages") == 2 })

	assert.ErrorContains(t, a.stop(), "1 messages given back to the broker and 1 still being handled")
	assert.True(t, conn.IsClosed())
	r.start(executor.Single(), config(), succeed)
	r.requireDeliveriesStopAt(3) // not the one that still runs
}

func TestAnswersDoNotWaitForDroppedHooks(t *testing.T) {
	r := newRig(t)
	r.publish(4)
	acks, running, finishing, dropped := r.acks(), newGate(), newGate(), newGate()
	defer finishing.open()
	defer dropped.open()
	a := r.start(executor.Config{CorePoolSize: 2, QueueCapacity: 2}, config(), func(ctx context.Context, msg natsfx.Message) error {
		_ = running.Handle(ctx, msg) // until the stop runs out of time
		return finishing.Handle(bg, msg)
	}, poolfx.AwaitTermination(5*time.Second), hooks(executor.Hooks{Dropped: func(context.Context, error) {
		_ = dropped.Handle(bg, natsfx.Message{})
	}}))
	r.until(func() bool { return running.has(2)() && a.pool().Stats().Queued == 2 })

	stopped := a.stopInBackground()
	r.until(dropped.has(2))
	finishing.open()
	answers := []string{r.next(acks), r.next(acks), r.next(acks), r.next(acks)}
	assert.ElementsMatch(t, []string{"+ACK", "+ACK", "-NAK", "-NAK"}, answers)
	dropped.open()
	assert.ErrorContains(t, <-stopped, "2 messages given back to the broker and 0 still being handled")
}

func TestAnIdleFeedStopsWithoutItsBroker(t *testing.T) {
	r := newRig(t)
	a := r.start(executor.Single(), config(), succeed)
	r.publish(1)
	r.awaitSettled()
	pulls := r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.c")
	for range 3 { // so one has begun and ended since the ack
		r.next(pulls)
	}
	r.stopBroker()
	assert.NoError(t, a.stop())
}

func TestStopSaysIfAcksDidNotArrive(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	a := r.start(executor.Config{CorePoolSize: 1}, config(), g.Handle)
	r.until(g.has(1))
	r.stopBroker()
	r.until(func() bool { return a.metric("natsfx_up") == 0 })
	g.open()
	assert.ErrorContains(t, a.stop(), "the broker did not confirm the last 1 acks")
}

func TestStopSaysWhichMessagesWillNotComeBack(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	g, cfg := newGate(), config()
	defer g.open()
	cfg.Settings.MaxDeliver = 1
	a := r.start(executor.Fixed(2), cfg, func(ctx context.Context, msg natsfx.Message) error {
		if msg.Sequence == 1 {
			ctx = bg // it outlasts the stop
		}
		return g.Handle(ctx, msg)
	}, poolfx.AwaitTermination(3*time.Second))
	r.until(func() bool { return g.has(2)() && a.metric("natsfx_held_messages") == 3 })

	err := a.stop()
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "0 messages given back to the broker and 1 still being handled")
	assert.ErrorContains(t, err, "3 unfinished messages have used up MaxDeliver and will not be delivered again")
	assert.Equal(t, 3, a.logs.FilterMessageSnippet("message has used up MaxDeliver").Len(), "each is named")
	assert.Len(t, r.letters(), 3, "whether it was queued, cancelled or left running")
}

func TestALongStopHookDoesNotDelayTheCancellingOfHandlers(t *testing.T) {
	r := newRig(t)
	r.publish(4)
	g, acks := newGate(), r.acks()
	a := r.start(executor.Fixed(2), config(), g.Handle, poolfx.AwaitTermination(2*time.Second), fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StopHook(func() error { // it runs ahead of the feed's, and ends only when the feed has answered
			for range 4 {
				if _, err := acks.NextMsg(patience / 2); err != nil {
					return err
				}
			}
			return nil
		}))
	}))
	r.until(func() bool { return g.has(2)() && a.metric("natsfx_held_messages") == 4 })

	err := a.stop()
	assert.NotErrorIs(t, err, nats.ErrTimeout)
	assert.ErrorContains(t, err, "4 messages given back to the broker and 0 still being handled")
}

func TestAFlushToTheCutoffLeavesNoHandlerRunningAsTheDatabaseCloses(t *testing.T) {
	r := newRig(t)
	r.publish(4)
	g, db := newGate(), new(database)
	db.open.Store(true)
	a := r.start(executor.Fixed(2), config(), func(ctx context.Context, msg natsfx.Message) error {
		defer db.use()
		defer time.Sleep(50 * time.Millisecond) // a rollback, say
		return g.Handle(ctx, msg)
	}, poolfx.AwaitTermination(8*time.Second), fx.Invoke(func(intake poolfx.Intake, lc fx.Lifecycle, conn *nats.Conn) {
		intake.Append(fx.StopHook(func() {}))
		lc.Append(fx.StopHook(func() {
			db.open.Store(false)
			conn.Close()
		}))
	}))
	r.until(func() bool { return g.has(2)() && a.metric("natsfx_held_messages") == 4 })

	assert.ErrorContains(t, a.stop(), "4 messages given back to the broker and 0 still being handled")
	assert.Zero(t, db.misuses.Load())
	assert.Equal(t, 4, a.outcomes("returned"))
}

func TestClosingTheRegistryByHandDoesNotStartTheAppsClock(t *testing.T) {
	r := newRig(t)
	r.publish(10)
	const budget = 500 * time.Millisecond
	g := newGate()
	a := r.start(executor.Single(), config(), g.Handle, poolfx.AwaitTermination(budget))
	r.until(func() bool { return a.metric("natsfx_held_messages") == 2 })

	closed := make(chan error, 1)
	go func() { closed <- a.registry.Close(bg) }()
	time.Sleep(3 * budget)
	g.open()
	require.NoError(t, <-closed)
	assert.Equal(t, []int{2, 0}, []int{a.outcomes("acked"), a.outcomes("returned")})
	assert.Equal(t, 2, r.deliveries())
}
