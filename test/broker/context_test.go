package broker_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func hooks(h executor.Hooks) fx.Option { return poolfx.Hooks(func() executor.Hooks { return h }) }

func TestAContextEndedByAHookIsAFailureAndNoStop(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		derive func(context.Context) (context.Context, context.CancelFunc)
		want   error
	}{
		"timeout": {func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, 10*time.Millisecond)
		}, context.DeadlineExceeded},
		"cancellation": {func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(10*time.Millisecond, cancel)
			return ctx, cancel
		}, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			acks, cfg := r.acks(), config()
			cfg.RetryDelay = time.Hour
			a := r.start(executor.Single(), cfg, func(ctx context.Context, _ natsfx.Message) error {
				<-ctx.Done()
				assert.Equal(t, test.want, ctx.Err())
				return ctx.Err()
			}, hooks(executor.Hooks{BeforeExecute: func(ctx context.Context) context.Context {
				ctx, cancel := test.derive(ctx)
				t.Cleanup(cancel)
				return ctx
			}}))
			r.publish(1)

			assert.Equal(t, `-NAK {"delay": 3600000000000}`, r.next(acks))
			require.NoError(t, a.stop())
			assert.Equal(t, []int{1, 0}, []int{a.outcomes("retried"), a.outcomes("returned")})
			assert.Equal(t, 1, a.logs.FilterMessageSnippet("message failed").Len())
		})
	}
}

func TestThePoolsTaskTimeoutFailsAHandler(t *testing.T) {
	r := newRig(t)
	acks, cfg := r.acks(), config()
	cfg.RetryDelay = time.Hour
	pool := executor.Config{CorePoolSize: 1, TaskTimeout: 10 * time.Millisecond}
	a := r.start(pool, cfg, func(ctx context.Context, _ natsfx.Message) error {
		<-ctx.Done()
		assert.Equal(t, executor.ErrTimeout, context.Cause(ctx))
		return ctx.Err()
	})
	r.publish(1)

	assert.Equal(t, `-NAK {"delay": 3600000000000}`, r.next(acks))
	require.NoError(t, a.stop())
	assert.Equal(t, 1, a.outcomes("retried"))
}

func TestACommandQueuedByAHandlerOutlivesIt(t *testing.T) {
	r := newRig(t)
	r.publish(5)
	var mail struct {
		fx.In
		*command.Command `name:"mail"`
	}
	g := newGate()
	a := r.start(executor.Single(), config(), func(ctx context.Context, msg natsfx.Message) error {
		command.Queue(ctx, mail.Command, func(ctx context.Context) (int, error) { return 0, g.Handle(ctx, msg) }, nil)
		return nil
	}, poolfx.Command("mail", command.Config{Timeout: time.Hour}), fx.Populate(&mail))

	r.awaitSettled()
	g.open()
	require.NoError(t, a.stop())
	assert.EqualValues(t, 5, mail.Stats().Succeeded)
}

func TestAHandlersContextIsNotKept(t *testing.T) {
	r := newRig(t)
	const n = 20
	r.publish(n)
	var collected atomic.Int32
	r.start(executor.Single(), config(), func(ctx context.Context, _ natsfx.Message) error {
		// Only ctx refers to the marker, which it would keep for as long as it lives.
		marker := new([32]byte)
		context.AfterFunc(ctx, func() { runtime.KeepAlive(marker) })
		runtime.AddCleanup(marker, func(count *atomic.Int32) { count.Add(1) }, &collected)
		return nil
	})
	r.awaitSettled()
	r.until(func() bool { runtime.GC(); return collected.Load() == n })
}
