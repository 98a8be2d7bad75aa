package actuator_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/seam"
)

// kindsThatFail each make a member named "it" whose work is the task, and return a function that has it make one attempt.
var kindsThatFail = map[string]struct {
	toBeAProblem int // failures in a row
	headline     string
	make         func(*rig, executor.Task) func()
}{
	"executors": {3, "pool's tasks are failing", func(r *rig, task executor.Task) func() {
		p := r.pool("it", executor.Single())
		return func() { submit(r.t, p, 1, task) }
	}},
	"commands": {3, "command's calls are failing", func(r *rig, task executor.Task) func() {
		c, err := command.New(r.pools, "it", command.Config{})
		require.NoError(r.t, err)
		return func() {
			_, _ = command.Execute(r.t.Context(), c, func(ctx context.Context) (int, error) { return 0, task(ctx) }, nil)
		}
	}},
	"batchers": {1, "batcher is failing", func(r *rig, task executor.Task) func() {
		b := r.batcher("it", batch.Config{Size: 10, Wait: 30 * time.Second}, func(ctx context.Context, _ []int) error { return task(ctx) })
		return func() { addItems(r.t, b, 1) }
	}},
	"scheduledtasks": {1, "job is failing", func(r *rig, task executor.Task) func() {
		j := r.job("it", schedule.Config{Cron: "0 0 0 29 2 MON"}, task)
		return func() { require.NoError(r.t, j.RunNow(r.t.Context())) }
	}},
}

func TestEveryKindIsJudgedByItsOutcomes(t *testing.T) {
	t.Parallel()
	for endpoint, kind := range kindsThatFail {
		bubble(t, endpoint, func(t *testing.T) {
			r, path := jobRig(t).start(), "/"+endpoint+"/it"
			results := make(chan error, 1)
			attempt := kind.make(r, func(context.Context) error { return <-results })
			end := func(err error) {
				results <- err
				attempt()
				after(time.Hour)
			}

			for range kind.toBeAProblem {
				assert.Empty(t, r.findingsAt(path))
				end(errors.New("no such table"))
			}
			assert.Contains(t, r.findingsAt(path), "failing", "an hour later")
			assert.NotContains(t, r.get(path).String(), "no such table")
			assert.Contains(t, r.get(path, bearer...).text("diagnosis/0/message"), "“no such table”")
			require.Len(t, r.logged(kind.headline), 1, "it is not logged again until it fails again")
			assert.Contains(t, r.logged(kind.headline)[0], "no such table")

			end(errors.New("no such table"))
			end(errors.New("disk full"))
			assert.Contains(t, r.get(path, bearer...).text("diagnosis/0/message"), "“no such table”", "the commonest, not the latest")
			assert.Len(t, r.logged(kind.headline), 3)

			end(nil)
			assert.Empty(t, r.findingsAt(path))
			shown := r.get(path, bearer...)
			assert.Equal(t, []string{"disk full", "no such table"}, []string{shown.text("recentErrors/0/message"), shown.text("recentErrors/1/message")})
			assert.EqualValues(t, kind.toBeAProblem+1, shown.number("recentErrors/1/count"))
			assert.Less(t, shown.text("recentErrors/1/first"), shown.text("recentErrors/1/last"))
			assert.NotContains(t, r.get("/prometheus", bearer...).String(), "no such table")
			if endpoint != "executors" {
				assert.NotContains(t, r.get("/executors").String(), `"kind"`, "its pool is not blamed too")
			}
		})
	}
}

func TestAFailingKeyAmongHealthyOnes(t *testing.T) {
	t.Parallel()
	bubble(t, "is named until it succeeds", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("hooks", executor.Config{CorePoolSize: 8, QueueCapacity: 1000})
		var up atomic.Bool
		for range 41 {
			require.NoError(t, p.ExecuteWith(t.Context(), executor.TaskOptions{Key: "acme", Retry: retrySoon.Retry}, func(ctx context.Context) error {
				if up.Load() {
					return nil
				}
				return refuse(ctx)
			}))
		}
		feed(t, p, 200, 4*time.Second, sleeper(t, time.Millisecond))
		const public = `^One key is failing. It has had no success in \d attempts, the first 4s ago, and 40 tasks wait behind it\.`
		assert.Regexp(t, public+"$", r.diagnosis("hooks")["failing-key"])
		assert.Regexp(t, public+" Key “acme” fails with “503”.$", r.get("/executors/hooks", bearer...).text("diagnosis/0/message"))
		assert.Equal(t, "acme", r.get("/executors/hooks", bearer...).text("recentErrors/0/key"))
		assert.Contains(t, strings.Join(r.logged("pool has a failing key"), ""), "Key “acme” fails with “503”.")
		up.Store(true)
		after(2 * time.Second)
		assert.Empty(t, r.diagnosis("hooks"))
	})
}

func TestWhatIsNoSignOfAProblem(t *testing.T) {
	t.Parallel()
	bubble(t, "bad requests", func(t *testing.T) {
		r, c := commandRig(t, command.Config{})
		for range 5 {
			require.Error(t, call(c, command.BadRequest(errors.New("no such user"))))
		}
		assert.Empty(t, r.findingsAt("/commands/pay"))
		assert.Equal(t, "no such user", r.get("/commands/pay", bearer...).text("recentErrors/0/message"))
	})
	bubble(t, "one batch that was saved, or whose caller was told", func(t *testing.T) {
		r, cfg := jobRig(t).start(), batch.Config{Size: 1, Wait: time.Second}
		addItems(t, r.batcher("saved", cfg, refuseNegative, batch.OnAbandon(func(context.Context, []int, error) error { return nil })), -1)
		require.Error(t, r.batcher("told", cfg, refuseNegative).Do(t.Context(), -1))
		after(time.Minute)
		assert.Empty(t, r.batcherFindings("saved"))
		assert.Empty(t, r.batcherFindings("told"))
	})
}

func TestAnItemLostByHalvingStaysAProblem(t *testing.T) {
	t.Parallel()
	bubble(t, "though the rest of its batch was written", func(t *testing.T) {
		r := jobRig(t).start()
		addItems(t, r.batcher("rows", batch.Config{Size: 4, Wait: time.Second, Retry: executor.Retry{Attempts: 2}}, refuseNegative), -1, 1, 2, 3)
		after(time.Hour)
		assert.Contains(t, r.batcherFindings("rows")["failing"], "Work was lost")
	})
}

func TestAnOpenBreakersRefusalsAreNotListedOverTheirCause(t *testing.T) {
	t.Parallel()
	bubble(t, "in the pool whose tasks make the calls", func(t *testing.T) {
		r, c := commandRig(t, command.Config{})
		submit(t, r.pool("mail", executor.Single()), 500, func(context.Context) error { return call(c, errors.New("declined")) })
		after(time.Second)
		shown := r.get("/executors/mail", bearer...)
		assert.Equal(t, "declined", shown.text("recentErrors/0/message"))
		assert.Equal(t, `command "pay": circuit breaker is open: calls were failing with: declined`, shown.text("recentErrors/1/message"))
		assert.Contains(t, shown.text("diagnosis/0/message"), "“declined”")
	})
}

func TestAFleetsRecordShowsInEveryProcess(t *testing.T) {
	t.Parallel()
	bubble(t, "until a run succeeds", func(t *testing.T) {
		r := jobRig(t).start()
		lose := schedule.WithLock(func(context.Context, string, time.Time) (bool, error) { return false, nil })
		j := r.job("report", schedule.Config{Cron: "0 0 0 29 2 MON", Zone: "UTC", OncePerFleet: true}, sleeper(t, 0), lose)
		hoursAgo := func(n time.Duration) time.Time { return time.Now().Add(-n * time.Hour) }
		record := seam.FleetRecord{
			AsOf: time.Now(), Missed: hoursAgo(1), Unfinished: &seam.FleetRun{Process: "web-1:7", Began: hoursAgo(2)},
			Last: &seam.FleetRun{Process: "web-2:9", Began: hoursAgo(3), Ended: hoursAgo(3), Error: &seam.RunError{Message: secret}},
		}
		j.Seam().Show(record)
		assert.Equal(t, map[string]string{
			"failing":    "The latest run failed, in web-2:9.",
			"unfinished": "web-1:7 began a run 2h0m0s ago, and died or was cut off before it ended. No run has succeeded since.",
			"missed":     "No process ran the time that was due 1h0m0s ago. No run has succeeded since.",
		}, r.findingsAt("/scheduledtasks/report"))
		assert.NotContains(t, r.get("/scheduledtasks/report").String(), secret)
		assert.Equal(t, secret, r.get("/scheduledtasks/report", bearer...).text("fleet/last/exception/message"))

		record.LastSuccess, record.Last = time.Now(), &seam.FleetRun{Process: "web-1:8", Began: time.Now(), Ended: time.Now()}
		j.Seam().Show(record)
		assert.Empty(t, r.findingsAt("/scheduledtasks/report"))
	})
}

func TestPauseAndRate(t *testing.T) {
	t.Parallel()
	bubble(t, "a paused pool is a finding, however idle, and is not told to grow", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("mail", executor.Fixed(2))
		after(time.Minute)
		r.post("/executors/mail", `{"paused":true}`)
		after(2 * time.Second)
		assert.Len(t, r.logged("pool is paused"), 1)
		feed(t, p, 100, 20*time.Second, sleeper(t, 0))
		assert.Equal(t, map[string]string{"paused": "The pool is paused, and starts no task. It has 2000 queued."}, r.diagnosis("mail"))
		assert.Equal(t, "no advice: the pool is paused", r.get("/executors/mail").text("sizing/message"))
		assert.Contains(t, r.get("/prometheus").String(), `executor_pool_paused{name="mail"} 1`)
	})

	for _, workers := range []int{2, 20} { // the rate keeps two busy
		bubble(t, fmt.Sprint("a pool of ", workers, " that its rate holds back is not told to grow"), func(t *testing.T) {
			r := newRig(t, everything).start()
			feed(t, r.pool("mail", executor.Config{CorePoolSize: workers, MaxPoolSize: 50, QueueCapacity: 10_000, Rate: 10}), 100, 20*time.Second, sleeper(t, 195*time.Millisecond))
			assert.Regexp(t, `^The queue grew [^.]+\. More workers would not help: the pool keeps to its rate of 10 a second\.$`, r.diagnosis("mail")["backlog"])
			assert.Empty(t, r.get("/executors/mail").at("sizing/suggestedPoolSize"))
		})
	}

	bubble(t, "one that cannot reach its rate is told what would", func(t *testing.T) {
		r := newRig(t, everything).start()
		feed(t, r.pool("mail", executor.Config{CorePoolSize: 2, QueueCapacity: 10_000, Rate: 40}), 200, 20*time.Second, sleeper(t, 200*time.Millisecond))
		assert.NotContains(t, r.diagnosis("mail")["backlog"], "would not help")
		assert.InDelta(t, 10, r.get("/executors/mail").number("sizing/suggestedPoolSize"), 0, "40 a second × 200ms, at 80% use")
	})
}

func TestAChangeCanExpectValues(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	p := r.pool("mail", executor.Config{CorePoolSize: 2, MaxPoolSize: 9})
	change := func(expect string) int {
		return r.post("/executors/mail?expect="+url.QueryEscape(expect), `{"corePoolSize":4}`).Code
	}
	assert.Equal(t, http.StatusConflict, change(`{"corePoolSize":3}`))
	assert.Equal(t, http.StatusBadRequest, change(`{"coreSize":2}`))
	assert.Equal(t, http.StatusBadRequest, change(`2`))
	assert.Equal(t, 2, p.Config().CorePoolSize)
	assert.Equal(t, http.StatusOK, change(`{"corePoolSize":2,"paused":false}`))
	assert.Equal(t, 4, p.Config().CorePoolSize)
}
