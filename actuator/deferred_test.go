package actuator_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

// deferringRig has one pool, named hooks, whose waiting tasks are dropped when the test ends.
func deferringRig(t *testing.T, cfg executor.Config) (*rig, *executor.Pool) {
	r := newRig(t, everything).start()
	p := r.pool("hooks", cfg)
	t.Cleanup(func() { p.ShutdownNow() })
	time.Sleep(time.Millisecond) // so that no task ties with a sample
	return r, p
}

// submitWith submits n tasks, and ignores rejections.
func submitWith(t *testing.T, p *executor.Pool, n int, opts executor.TaskOptions, task executor.Task) {
	for range n {
		_ = p.ExecuteWith(t.Context(), opts, task)
	}
	synctest.Wait()
}

// feedWith is feed for tasks with options.
func feedWith(t *testing.T, p *executor.Pool, perSecond int, lasting time.Duration, opts executor.TaskOptions, task executor.Task) {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(time.Second / time.Duration(perSecond)) {
		submitWith(t, p, 1, opts, task)
	}
}

func (r *rig) kinds() []string { return slices.Sorted(maps.Keys(r.diagnosis("hooks"))) }

func (r *rig) suggested() float64 {
	return r.get("/executors/hooks").number("sizing/suggestedPoolSize")
}

func refuse(context.Context) error { return errors.New("503") }

var (
	inAnHour  = executor.TaskOptions{Delay: time.Hour}
	retrySoon = executor.TaskOptions{Retry: executor.Retry{Attempts: 1000, Backoff: time.Second, MaxBackoff: time.Second}}
)

func TestDeferredRetriedAndExpiredAreCounted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(1))
		submitWith(t, p, 1, executor.TaskOptions{Retry: executor.Retry{Attempts: 3}}, refuse)
		time.Sleep(time.Second)
		hold(t, p, 2)
		submitWith(t, p, 3, executor.TaskOptions{MaxWait: time.Second}, refuse)
		submitWith(t, p, 4, inAnHour, refuse)
		time.Sleep(4*time.Second - time.Millisecond)

		pool, scrape := r.get("/executors/hooks"), r.get("/prometheus").String()
		for name, want := range map[string]float64{"queued": 5, "deferred": 4, "retried": 2, "expired": 3, "dropped": 3} {
			assert.Equal(t, want, pool.number("counts/"+name), name)
			assert.Equal(t, want, r.get("/metrics/executor."+name).number("measurements/0/value"), name)
			assert.Regexp(t, fmt.Sprintf(`\nexecutor_%s_tasks(_total)?{name="hooks"} %v\n`, name, want), scrape)
		}
		assert.EqualValues(t, 0.4, pool.number("recent/retriedPerSecond"))
		assert.EqualValues(t, 0.6, pool.number("recent/expiredPerSecond"))
	})
}

func TestDelayedTasks(t *testing.T) {
	t.Parallel()
	bubble(t, "are no backlog, and need no workers until they are due", func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(4))
		task := sleeper(t, 100*time.Millisecond)
		for range 20 {
			submitWith(t, p, 500, inAnHour, task)
			feed(t, p, 10, time.Second, task)
			require.Empty(t, r.kinds())
		}
		assert.Regexp(t, `^2 workers: (9\.9|10\.[01]) tasks .*; 10000 deferred tasks are not counted`, r.get("/executors/hooks").text("sizing/message"))
		assert.Zero(t, r.logs.Len())

		time.Sleep(time.Hour - 5*time.Second)
		assert.Regexp(t, `^The queue grew .* That leaves out \d+ deferred tasks\.$`, r.diagnosis("hooks")["backlog"])
		assert.InDelta(t, 500*0.1/0.8, r.suggested(), 7)
	})

	bubble(t, "do not add to the load of a pool that is short of workers", func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(1))
		task := sleeper(t, 100*time.Millisecond)
		for range 20 {
			submitWith(t, p, 500, inAnHour, task)
			feed(t, p, 20, time.Second, task)
		}
		assert.EqualValues(t, 3, r.suggested())
	})

	bubble(t, "can fill a pool whose workers are idle", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 4, QueueCapacity: 100})
		task := sleeper(t, 50*time.Millisecond)
		for range 20 {
			submitWith(t, p, 500, inAnHour, task)
			feed(t, p, 10, time.Second, task)
		}
		const want = "The queue holds 100 of 100, and 100 of those cannot start yet (100 delayed). They need room in the queue, not more workers."
		assert.Equal(t, []string{"deferred", "rejecting"}, r.kinds())
		assert.Equal(t, want, r.diagnosis("hooks")["deferred"])
		assert.Equal(t, []string{want}, r.logged("pool is full of deferred tasks"))
		assert.EqualValues(t, 1, r.suggested())
	})

	bubble(t, "are not batches that are filling, which take no room", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1})
		b, err := batch.New(p, "rows", batch.Config{Size: 10, Wait: time.Hour}, func(context.Context, []int) error { return nil })
		require.NoError(t, err)
		require.NoError(t, b.Add(t.Context(), 1))
		hold(t, p, 1)
		time.Sleep(20 * time.Second)
		assert.Empty(t, r.kinds())
	})
}

func TestOneKey(t *testing.T) {
	t.Parallel()
	const key = "ann@example.com"
	keyed := executor.TaskOptions{Key: key}

	bubble(t, "that has had its share of the queue is found", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100})
		feedWith(t, p, 100, 20*time.Second, keyed, sleeper(t, 100*time.Millisecond))
		assert.Regexp(t, `^(79|80) tasks wait behind one key, which is its share of the queue of 100\.`, r.diagnosis("hooks")["hot-key"])
	})

	bubble(t, "that fills a pool is found, and named only where stacks are", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100, KeyQueueCapacity: 100})
		feedWith(t, p, 100, 20*time.Second, keyed, sleeper(t, 100*time.Millisecond))
		assert.Equal(t, []string{"hot-key", "rejecting"}, r.kinds())
		assert.Regexp(t, `^(99|100) tasks wait behind one key, and fill the queue of 100\. Set keyQueueCapacity`, r.diagnosis("hooks")["hot-key"])
		assert.Len(t, r.logged("pool has a long line behind one key"), 1)
		assert.EqualValues(t, 2, r.suggested(), "one worker is always busy, and no more can be")

		for _, path := range []string{"/executors", "/executors/hooks", "/dashboard/data?open=hooks"} {
			assert.NotContains(t, r.get(path).String(), key, path)
			assert.Equal(t, 1, strings.Count(r.get(path, bearer...).String(), key), path)
		}
		assert.Equal(t, key, r.get("/executors/hooks", bearer...).text("longestKeys/0/key"))
		assert.NotContains(t, r.get("/prometheus", bearer...).String(), key)
		assert.NotContains(t, fmt.Sprint(r.logs.All()), key)
		assert.NotContains(t, rigOn(t, r.pools, actuator.Config{Addr: ":1"}).get("/executors").String(), key)
	})

	bubble(t, "at its own limit is found, with the submitters that it blocks", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100, KeyQueueCapacity: 5, Rejection: executor.Block})
		submitWith(t, p, 6, keyed, waitForLock(t))
		go func() { _ = p.ExecuteWith(t.Context(), keyed, waitForLock(t)) }()
		synctest.Wait()
		assert.Equal(t, map[string]string{"hot-key": "5 tasks wait behind one key, and keyQueueCapacity is 5. " +
			"A key's tasks run one at a time, however many workers there are. 1 submitter is blocked."}, r.diagnosis("hooks"))
	})

	bubble(t, "that is rejected at its own limit does not call for a longer queue", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100, KeyQueueCapacity: 5})
		feedWith(t, p, 100, 10*time.Second+50*time.Millisecond, keyed, sleeper(t, 100*time.Millisecond))
		assert.Regexp(t, `^2 workers: .*; 5 deferred tasks are not counted`, r.get("/executors/hooks").text("sizing/message"))
	})

	bubble(t, "with a long line in a queue with no limit is found once that lasts", func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(8))
		submitWith(t, p, 502, keyed, waitForLock(t))
		feed(t, p, 100, 3*time.Second, sleeper(t, time.Millisecond))
		assert.Empty(t, r.kinds(), "a burst")
		feed(t, p, 100, 4*time.Second, sleeper(t, time.Millisecond))
		assert.Equal(t, []string{"hot-key"}, r.kinds())
		assert.Regexp(t, `^501 tasks wait behind one key\. `, r.diagnosis("hooks")["hot-key"])
	})

	bubble(t, "with a short line is found only if its tasks are slow", func(t *testing.T) {
		for each, want := range map[time.Duration][]string{10 * time.Millisecond: nil, time.Second: {"hot-key"}} {
			r, p := deferringRig(t, executor.Fixed(8))
			submitWith(t, p, 20, keyed, sleeper(t, each))
			feedWith(t, p, int(time.Second/each), 15*time.Second, keyed, sleeper(t, each))
			assert.Equal(t, want, r.kinds(), each)
		}
	})

	bubble(t, "among many that wait for workers is part of a backlog", func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(4))
		for i := range 20 {
			submitWith(t, p, 200, executor.TaskOptions{Key: fmt.Sprint(i)}, sleeper(t, 200*time.Millisecond))
		}
		time.Sleep(20*time.Second + time.Millisecond)
		assert.Equal(t, []string{"backlog"}, r.kinds())
		assert.Regexp(t, `^3596 tasks are queued: at 20\.\d a second, a new one waits about (2m5\d|3m\d)s\.$`, r.diagnosis("hooks")["backlog"])
	})
}

func TestTheLongestFewKeysAreShownClipped(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(8))
		for i, key := range []string{"a", "b", "c", "\xff<b>", strings.Repeat("é", 64), strings.Repeat("é", 1<<20)} {
			submitWith(t, p, i+2, executor.TaskOptions{Key: key}, waitForLock(t))
		}
		assert.JSONEq(t, fmt.Sprintf(`[{"key":"%s…","waiting":6},{"key":"%[1]s","waiting":5},{"key":"\ufffd<b>","waiting":4},
			{"key":"c","waiting":3},{"key":"b","waiting":2}]`, strings.Repeat("é", 64)), r.get("/executors/hooks", bearer...).at("longestKeys"))
	})
}

func TestRetries(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]executor.Config{"a queue": {CorePoolSize: 4, QueueCapacity: 40}, "no queue": {CorePoolSize: 44}} {
		bubble(t, "that fill a pool with "+name+" are a storm", func(t *testing.T) {
			r, p := deferringRig(t, cfg)
			feedWith(t, p, 20, 20*time.Second, retrySoon, refuse)
			assert.Equal(t, []string{"rejecting", "retrying"}, r.kinds())
			assert.Regexp(t, `^44 tasks are in backoff after a failed attempt\. The last 10s had \d\d\d retries, and 0 tasks completed\. `+
				`Tasks in backoff fill the pool`, r.diagnosis("hooks")["retrying"])
			assert.Len(t, r.logged("pool has a storm of retries"), 1)
		})
	}

	bubble(t, "are a storm in a queue with no limit too, however long the backoff", func(t *testing.T) {
		r, p := deferringRig(t, executor.Fixed(4))
		submitWith(t, p, 50, retrySoon, func(ctx context.Context) error { return executor.RetryAfter(refuse(ctx), time.Hour) })
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"retrying"}, r.kinds())
	})

	bubble(t, "that hold up their keys fill a pool with them", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 4, QueueCapacity: 40, KeyQueueCapacity: 40})
		for i := range 4 {
			submitWith(t, p, 10, executor.TaskOptions{Key: fmt.Sprint(i), Retry: retrySoon.Retry}, refuse)
		}
		assert.Contains(t, r.diagnosis("hooks")["deferred"], "(36 behind their keys, 4 in backoff)")
	})

	bubble(t, "of some tasks are no finding, but add to the load", func(t *testing.T) {
		for _, workers := range []int{20, 2} {
			r, p := deferringRig(t, executor.Fixed(workers))
			for i := range 50 * 30 {
				attempts := 0
				submitWith(t, p, 1, retrySoon, func(ctx context.Context) error {
					time.Sleep(100 * time.Millisecond)
					if attempts++; i%2 == 0 && attempts == 1 {
						return refuse(ctx)
					}
					return nil
				})
				time.Sleep(20 * time.Millisecond)
			}
			sized := r.get("/executors/hooks")
			assert.InDelta(t, 50, sized.number("sizing/arrivalsPerSecond"), 1)
			assert.Regexp(t, `^\d+ workers: \([\d.]+ tasks \+ [\d.]+ retries\) a second × 100ms each`, sized.text("sizing/message"))
			if workers == 20 {
				assert.Empty(t, r.kinds())
				assert.EqualValues(t, 10, r.suggested(), "75 attempts a second of 0.1 s each, at 80%")
			} else {
				assert.Equal(t, []string{"backlog"}, r.kinds())
			}
		}
	})
}

func TestWhatBecomesOfTasksIsToldApart(t *testing.T) {
	t.Parallel()
	bubble(t, "expired and cancelled ones are not evicted", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 1, QueueCapacity: 10, Rejection: executor.DiscardOldest, MaxQueueWait: time.Second})
		hold(t, p, 4)
		future, err := executor.Submit(t.Context(), p, func(context.Context) (int, error) { return 0, nil })
		require.NoError(t, err)
		future.Cancel()
		time.Sleep(3 * time.Second)
		assert.Equal(t, map[string]string{"expiring": "3 tasks waited too long to start, and expired in the last 3s."}, r.diagnosis("hooks"))
		assert.Len(t, r.logged("pool's tasks are expiring"), 1)
		assert.Zero(t, r.get("/executors/hooks").number("recent/evictedPerSecond"))

		hold(t, p, 12)
		assert.Regexp(t, `^2 of 17 tasks \(12%\) dropped to make room`, r.diagnosis("hooks")["rejecting"])
		submitWith(t, p, 1, executor.TaskOptions{Priority: -1}, refuse)
		assert.Regexp(t, `^3 of 18 tasks \(17%\) rejected or dropped to make room`, r.diagnosis("hooks")["rejecting"])
	})

	bubble(t, "keyed ones are refused, and not run by the submitter", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns})
		hold(t, p, 1)
		submit(t, p, 1, refuse)
		submitWith(t, p, 3, executor.TaskOptions{Key: "k"}, refuse)
		assert.Equal(t, "4 of 5 tasks (80%) rejected, and 1 of those run by the submitter, in the last 1s.", r.diagnosis("hooks")["rejecting"])
	})
}
