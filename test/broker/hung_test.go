package broker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// timeLimit ends each task's context after d.
func timeLimit(t *testing.T, d time.Duration) fx.Option {
	return hooks(executor.Hooks{BeforeExecute: func(ctx context.Context) context.Context {
		ctx, cancel := context.WithTimeout(ctx, d)
		t.Cleanup(cancel)
		return ctx
	}})
}

// ignoring is a handler that waits for g whatever its context says.
func ignoring(g *gate, result error) handler {
	return func(_ context.Context, msg natsfx.Message) error {
		_ = g.Handle(bg, msg)
		return result
	}
}

func shortAckWait() natsfx.Config {
	cfg := config()
	cfg.Settings.AckWait = time.Second
	return cfg
}

func TestAHungHandlersMessagesGoToAnotherProcess(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		pool executor.Config
		held int
	}{
		"no queue":             {executor.Config{CorePoolSize: 1}, 1},
		"an empty queue":       {executor.Single(), 1},
		"one queued behind it": {executor.Single(), 2},
		"a pool that may grow": {executor.Config{CorePoolSize: 1, MaxPoolSize: 2, QueueCapacity: 10}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish(test.held)
			g := newGate()
			defer g.open()
			hung := r.start(test.pool, shortAckWait(), ignoring(g, nil), timeLimit(t, 600*time.Millisecond))
			r.until(func() bool { return hung.metric("natsfx_held_messages") == test.held })

			other := r.start(executor.Fixed(2), shortAckWait(), succeed)
			r.until(func() bool { return other.outcomes("acked") == test.held })
			assert.True(t, hung.logged("still running after its context ended"))
		})
	}
}

func TestAHungHandlersMessageIsTriedAgainOnAnotherWorker(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	hung, second, cfg := newGate(), newGate(), shortAckWait()
	defer hung.open()
	a := r.start(executor.Fixed(2), cfg, func(ctx context.Context, msg natsfx.Message) error {
		if msg.Delivery == 1 {
			return ignoring(hung, assert.AnError)(ctx, msg)
		}
		return ignoring(second, nil)(ctx, msg)
	}, timeLimit(t, 10*time.Millisecond))
	r.until(second.has(1))
	second.open()
	r.awaitSettled()

	// A nak now would disturb whoever has the message.
	acks := r.acks()
	hung.open()
	require.NoError(t, a.stop())
	_, err := acks.NextMsg(aWhile)
	assert.Error(t, err, "an answer was sent")
	assert.Zero(t, a.outcomes("retried"))
}

func TestABacklogStillGrowsAPoolWhoseWorkerHangs(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	defer g.open()
	a := r.start(executor.Config{CorePoolSize: 1, MaxPoolSize: 2, QueueCapacity: 4}, shortAckWait(), func(ctx context.Context, msg natsfx.Message) error {
		if msg.Sequence == 1 && msg.Delivery == 1 {
			return ignoring(g, nil)(ctx, msg)
		}
		return nil
	}, timeLimit(t, 10*time.Millisecond))
	r.until(a.isDown)
	r.publish(20)
	r.until(func() bool { return a.outcomes("acked") > 0 })
}

func TestAFeedWhoseWorkersAllHangIsDownAndUsesUpNoDeliveries(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	defer g.open()
	a := r.start(executor.Single(), shortAckWait(), ignoring(g, nil), timeLimit(t, 10*time.Millisecond))
	r.until(a.isDown)
	time.Sleep(2 * time.Second)
	assert.Equal(t, 1, r.deliveries())

	g.open()
	r.awaitSettled() // its work is done, however late
	r.until(a.isUp)
}
