package wirings_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func (s *shop) submit(p orders, n int, takes time.Duration) {
	for range n {
		_ = s.order(func(id int) error { return p.Execute(bg, s.write(id, takes)) })
	}
}

// A consumer takes a message every 5 ms, and ignores the error of its submission.
func TestConsumers(t *testing.T) {
	consumer := func(onPool bool, waits bool) fx.Option {
		return fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
			var quit atomic.Bool
			var running sync.WaitGroup
			loop := func(context.Context) error {
				defer running.Done()
				for ; !quit.Load(); time.Sleep(5 * ms) {
					s.submit(p, 1, 20*ms)
				}
				return context.Canceled
			}
			lc.Append(fx.StartStopHook(func() {
				if running.Add(1); onPool {
					_ = p.Execute(bg, loop)
				} else {
					go func() { _ = loop(bg) }()
				}
			}, func() {
				time.Sleep(100 * ms) // it takes a moment to unsubscribe
				if quit.Store(true); waits {
					running.Wait()
				}
			}))
		})
	}
	for name, c := range map[string]fx.Option{
		"goroutine": consumer(false, true), "goroutine-not-awaited": consumer(false, false),
		"loop": consumer(true, true), "loop-not-awaited": consumer(true, false),
	} {
		sound := clean
		if name == "goroutine-not-awaited" { // its last submission races the database
			sound = lossless
		}
		run(t, "sound/"+name, 2*sec, sound, workers(8), db, c, idleHook(sec))
		run(t, "wrong/"+name, 2*sec, lossless, workers(8), c, idleHook(sec), db)
	}
}

// The handler acknowledges an order once it is in a channel, which has a backlog at the stop.
func TestChannels(t *testing.T) {
	channel := func(left int, consume func(s *shop, p orders, ids <-chan int) (wait func())) fx.Option {
		return fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
			ids := make(chan int, 5000)
			s.handler = func(id int) error { ids <- id; return nil }
			var wait func()
			lc.Append(fx.StartStopHook(func() { wait = consume(s, p, ids) }, func() { close(ids); wait() }))
			time.AfterFunc(2*sec-ms, func() {
				for range left {
					_ = s.order(s.handler)
				}
			})
		})
	}
	fiveLoops := channel(200, func(s *shop, p orders, ids <-chan int) func() {
		for range 5 {
			_ = p.Execute(bg, func(ctx context.Context) error {
				for id := range ids {
					_ = s.write(id, 20*ms)(ctx)
				}
				return nil
			})
		}
		return func() {}
	})
	dispatcher := channel(1000, func(s *shop, p orders, ids <-chan int) func() {
		var running sync.WaitGroup
		running.Go(func() {
			for id := range ids {
				time.Sleep(ms)
				_ = p.Execute(bg, s.write(id, 20*ms))
			}
		})
		return running.Wait
	})
	quick := func(t *testing.T, s *shop) { clean(t, s); assert.Less(t, s.took, 2*sec) }
	run(t, "sound/five-loops", 2*sec, quick, workers(5), db, fiveLoops, server)
	run(t, "sound/dispatcher", 2*sec, clean, workers(8), db, dispatcher, server)
}

// Loops that an Invoke submits belong to no hook, so the drain cannot know what ends them.
func TestLoopsFromAnInvoke(t *testing.T) {
	loops := fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
		ids := make(chan int, 5000)
		s.handler = func(id int) error { ids <- id; return nil }
		for range 5 {
			_ = p.Execute(bg, func(ctx context.Context) error {
				for id := range ids {
					_ = s.write(id, 20*ms)(ctx)
				}
				return nil
			})
		}
		lc.Append(fx.StopHook(func() { close(ids) }))
	})
	run(t, "other/five-loops", 2*sec, reported, workers(5), db, loops, server)
}

func TestHooksThatSubmit(t *testing.T) {
	atStart := func(n int, takes time.Duration) fx.Option {
		return fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
			lc.Append(fx.StartStopHook(func() { s.submit(p, n, takes) }, func() {}))
		})
	}
	atStop := func(n int, takes time.Duration) fx.Option {
		return fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) { lc.Append(fx.StopHook(func() { s.submit(p, n, takes) })) })
	}
	hogs := fx.Invoke(func(lc fx.Lifecycle, p orders) {
		quit := make(chan struct{})
		lc.Append(fx.StartStopHook(func() {
			for range 4 {
				_ = p.Execute(bg, func(context.Context) error { <-quit; return nil })
			}
		}, func() { close(quit) }))
	})
	run(t, "wrong/start-hook-replays-a-backlog", 100*ms, clean, workers(4), atStart(400, 20*ms), db)
	run(t, "wrong/start-hook-submits-3s-tasks", 100*ms, reported, workers(4), atStart(4, 3*sec), db)
	run(t, "wrong/loops-hold-every-worker", sec, reported, workers(4), hogs, db, server, writes(ms))
	run(t, "sound/stop-hook-fans-out", 0, clean, workers(64), db, atStop(64, sec))
	run(t, "wrong/stop-hook-submits-one", 0, reported, workers(4), atStop(1, ms), db)
	run(t, "sound/invoke-submits-an-11s-task", 0, clean, workers(4), db, fx.Invoke(func(s *shop, p orders) { s.submit(p, 1, 11*sec) }))
}

// Queue returns no error, so only Stop can tell of a future that nobody reads.
func TestUnreadCommand(t *testing.T) {
	queue := fx.Options(poolfx.Command("write", command.Config{}), fx.Invoke(fx.Annotate(func(s *shop, c *command.Command) {
		s.handler = func(id int) error {
			command.Queue(bg, c, func(ctx context.Context) (int, error) { return 0, s.write(id, 20*ms)(ctx) }, nil)
			return nil
		}
	}, fx.ParamTags("", `name:"write"`))))
	run(t, "sound/queue", serves, clean, queue, db, server)
	run(t, "wrong/queue", serves, reported, queue, server, db)
}

// This is how an app keeps its own decorator of the lifecycle.
func TestOwnDecorator(t *testing.T) {
	type own struct{ fx.Lifecycle }
	run(t, "wrong/decorated", serves, lossless, workers(8), writes(20*ms),
		fx.Module("app", fx.Decorate(func(lc fx.Lifecycle) fx.Lifecycle { return own{lc} }), server, db),
	)
}
