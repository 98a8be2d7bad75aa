package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// A sweeper is the T of a job. It has a hook, and records what happens to it.
type sweeper struct {
	takes time.Duration
	began time.Time

	mu     sync.Mutex
	events []string
}

func newSweeper(takes time.Duration) *sweeper { return &sweeper{takes: takes, began: time.Now()} }

func (s *sweeper) provide() fx.Option {
	return fx.Provide(func(lc fx.Lifecycle) *sweeper {
		lc.Append(fx.StartStopHook(func() { s.record("open") }, func() { s.record("close") }))
		return s
	})
}

func (s *sweeper) record(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, fmt.Sprint(event, " ", time.Since(s.began)))
}

func (s *sweeper) story() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events)
}

func (s *sweeper) Sweep(ctx context.Context) error {
	s.record("run")
	select {
	case <-time.After(s.takes):
		s.record("done")
	case <-ctx.Done():
		s.record("cancelled")
	}
	return ctx.Err()
}

func sweepJob(cfg schedule.Config, opts ...schedule.Option) fx.Option {
	return poolfx.Schedule("sweep", cfg, (*sweeper).Sweep, opts...)
}

type sweepParams struct {
	fx.In
	*schedule.Job `name:"sweep"`
}

func hookOf(h fx.Hook) fx.Option { return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(h) }) }

func takingASecond(context.Context) error { time.Sleep(time.Second); return nil }

// jobWirings put a job into an app in each way.
var jobWirings = map[string]func(job fx.Option) fx.Option{
	"after Module":            func(job fx.Option) fx.Option { return fx.Options(poolfx.Module, job) },
	"before Module":           func(job fx.Option) fx.Option { return fx.Options(job, poolfx.Module) },
	"in an earlier fx.Module": func(job fx.Option) fx.Option { return fx.Options(fx.Module("m", job), poolfx.Module) },
}

func TestJobStartsAndStopsWithTheApp(t *testing.T) {
	t.Parallel()
	for name, wire := range jobWirings {
		bubble(t, name+": it starts after its T, and a run is drained", func(t *testing.T) {
			s := newSweeper(10 * time.Second)
			app := startApp(t, s.provide(), wire(sweepJob(schedule.Config{FixedRate: 2 * time.Second})), hookOf(fx.Hook{OnStart: takingASecond}))
			time.Sleep(time.Second / 2)
			app.requireStopWithin(t, 10*time.Second)
			time.Sleep(time.Minute)
			assert.Equal(t, []string{"open 0s", "run 1s", "done 11s", "close 11s"}, s.story())
			assert.Empty(t, app.logs.FilterMessageSnippet("stop hook,").All())
		})
		bubble(t, name+": an idle job does not delay the stop", func(t *testing.T) {
			startApp(t, newSweeper(0).provide(), wire(sweepJob(schedule.Config{Cron: "@daily"}))).requireStopWithin(t, 0)
		})
		bubble(t, name+": a run is cancelled at the cutoff, and reported", func(t *testing.T) {
			s := newSweeper(time.Hour)
			app := startApp(t, s.provide(), wire(sweepJob(schedule.Config{FixedRate: time.Hour})))
			synctest.Wait()
			_, err := app.stop()
			assert.ErrorContains(t, err, "scheduling-0")
			synctest.Wait()
			assert.ElementsMatch(t, []string{"open 0s", "run 0s", "cancelled 12s", "close 12s"}, s.story())
		})
	}
}

func TestJobUnderModule(t *testing.T) {
	t.Parallel()
	often := sweepJob(schedule.Config{FixedRate: time.Millisecond})
	for name, last := range map[string]func(context.Context) error{
		"fails":     func(context.Context) error { time.Sleep(time.Second); return errors.New("no port") },
		"times out": func(context.Context) error { time.Sleep(3 * time.Second); return nil },
	} {
		bubble(t, "it never runs if the start "+name, func(t *testing.T) {
			s := newSweeper(0)
			app := newApp(poolfx.Module, s.provide(), often, hookOf(fx.Hook{OnStart: last}))
			ctx, cancel := context.WithTimeout(bg, 2*time.Second)
			defer cancel()
			require.Error(t, app.Start(ctx))
			time.Sleep(2 * time.Second)
			_, _ = app.stop()
			assert.NotContains(t, fmt.Sprint(s.story()), "run")
		})
	}
	bubble(t, "it begins no run during slow stop hooks, and causes no warning", func(t *testing.T) {
		var job sweepParams
		app := startApp(t, poolfx.Module, newSweeper(0).provide(), often, fx.Populate(&job), hookOf(fx.Hook{OnStop: takingASecond}),
			fx.Invoke(func(lc poolfx.Intake) { lc.Append(fx.Hook{OnStop: takingASecond}) }))
		time.Sleep(10*time.Millisecond + time.Microsecond)
		app.requireStopWithin(t, 2*time.Second)
		assert.EqualValues(t, 11, job.Stats().Runs)
		assert.Empty(t, app.logs.FilterLevelExact(zap.WarnLevel).All())
	})
	bubble(t, "T may inject its job, and run it from its constructor or its hook", func(t *testing.T) {
		s := newSweeper(time.Second)
		app := startApp(t, poolfx.Module, sweepJob(schedule.Config{Cron: "@yearly"}),
			fx.Provide(func(job sweepParams, lc fx.Lifecycle) (*sweeper, error) {
				lc.Append(fx.StartStopHook(func(ctx context.Context) error {
					time.Sleep(2 * time.Second)
					return job.RunNow(ctx)
				}, func() { s.record("close") }))
				return s, job.RunNow(bg)
			}))
		app.requireStopWithin(t, time.Second)
		assert.Equal(t, []string{"run 0s", "done 1s", "run 2s", "done 3s", "close 3s"}, s.story())
	})
	bubble(t, "a failure is logged once, with the name", func(t *testing.T) {
		app := startApp(t, poolfx.Module, newSweeper(0).provide(),
			poolfx.Schedule("broken", schedule.Config{FixedRate: time.Hour}, func(*sweeper, context.Context) error { panic("boom") }))
		synctest.Wait()
		app.requireStopWithin(t, 0)
		logged := app.logs.FilterLevelExact(zap.ErrorLevel).All()
		require.Len(t, logged, 1)
		assert.Equal(t, "broken", logged[0].ContextMap()["job"])
		assert.Contains(t, logged[0].ContextMap()["stack"], "schedule_test.go")
	})
}

// On the real clock, timers fire at the very moment of the stop.
func TestJobsRacingTheStopCauseNoWarning(t *testing.T) {
	t.Parallel()
	for range 20 {
		s := newSweeper(0)
		opts := []fx.Option{poolfx.Module, s.provide(), hookOf(fx.StopHook(func() { time.Sleep(time.Millisecond) }))}
		for i := range 10 {
			opts = append(opts, poolfx.Schedule(fmt.Sprint(i), schedule.Config{FixedRate: 50 * time.Microsecond}, (*sweeper).Sweep))
		}
		app := startApp(t, opts...)
		time.Sleep(2 * time.Millisecond)
		app.requireStopWithin(t, time.Minute)
		require.Empty(t, app.logs.FilterLevelExact(zap.WarnLevel).All())
		require.Contains(t, s.story()[len(s.story())-1], "close")
	}
}

func TestPoolsOfJobs(t *testing.T) {
	t.Parallel()
	on := func(pool string) fx.Option { return sweepJob(schedule.Config{FixedRate: time.Hour, Pool: pool}) }
	for name, c := range map[string]struct {
		opts  fx.Option
		pools []string
	}{
		"no job":           {fx.Options(), nil},
		"the default":      {on(""), []string{"taskScheduler scheduling-%d"}},
		"the app's own":    {fx.Options(on(""), poolfx.Pool("taskScheduler", executor.Single())), []string{"taskScheduler taskScheduler-%d"}},
		"a declared one":   {fx.Options(on("a"), poolfx.Pool("a", executor.Single())), []string{"a a-%d"}},
		"a command's":      {fx.Options(on("pay"), poolfx.Command("pay", command.Config{})), []string{"pay pay-%d"}},
		"Spring's default": {on("applicationTaskExecutor"), []string{"applicationTaskExecutor task-%d"}},
	} {
		bubble(t, name, func(t *testing.T) {
			var registry *executor.Registry
			defer startApp(t, poolfx.Module, newSweeper(0).provide(), c.opts, fx.Populate(&registry)).requireStopWithin(t, 0)
			synctest.Wait()
			var pools []string
			for _, p := range registry.Pools() {
				pools = append(pools, p.Name()+" "+p.Config().ThreadNameFormat)
				assert.EqualValues(t, 1, p.Stats().Completed)
			}
			assert.Equal(t, c.pools, pools)
		})
	}
}

func TestJobUsesTheAppsLockUnlessItHasItsOwn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		answering := func(won bool) schedule.Lock {
			return func(context.Context, string, time.Time) (bool, error) { return won, nil }
		}
		for runs, opts := range [][]schedule.Option{nil, {schedule.WithLock(answering(true))}} {
			var job sweepParams
			app := startApp(t, poolfx.Module, newSweeper(0).provide(), fx.Supply(answering(false)), fx.Populate(&job),
				sweepJob(schedule.Config{FixedRate: time.Minute, OncePerFleet: true}, opts...))
			time.Sleep(time.Minute + time.Second)
			app.requireStopWithin(t, 0)
			assert.EqualValues(t, runs, job.Stats().Runs)
		}
	})
}

func TestBadJobFailsNew(t *testing.T) {
	t.Parallel()
	daily := schedule.Config{Cron: "@daily"}
	for want, opt := range map[string]fx.Option{
		`job "sweep": Cron is "0 0 25 * * *": the hour is "25"`: sweepJob(schedule.Config{Cron: "0 0 25 * * *"}),
		`job "sweep": Zone is "Mars/Olympus"`:                   sweepJob(schedule.Config{Cron: "@daily", Zone: "Mars/Olympus"}),
		`job "sweep": there is no pool "missing"`:               sweepJob(schedule.Config{Cron: "@daily", Pool: "missing"}),
		`job "sweep": OncePerFleet is set but there is no Lock`: sweepJob(schedule.Config{Cron: "@daily", Zone: "UTC", OncePerFleet: true}),
		`name="sweep"`:    fx.Options(sweepJob(daily), sweepJob(daily)),
		"name is empty":   poolfx.Schedule("", daily, (*sweeper).Sweep),
		"nil function":    poolfx.Schedule[*sweeper]("sweep", daily, nil),
		"type: *time.Tim": poolfx.Schedule("sweep", daily, func(*time.Timer, context.Context) error { return nil }),
	} {
		assert.ErrorContains(t, newApp(poolfx.Module, newSweeper(0).provide(), opt).Err(), want)
	}
	assert.ErrorContains(t, newApp(sweepJob(daily)).Err(), `poolfx.Schedule("sweep") needs poolfx.Module`)
}
