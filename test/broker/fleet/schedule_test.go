package fleet_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A ticker prints the due time of each run, which only the lock is told.
type ticker struct{ due time.Time }

func (t *ticker) Tick(context.Context) error {
	_, err := fmt.Println("ran", t.due.UnixMilli())
	return err
}

// runJob is the main function of a process with a fleet-wide job.
func runJob(url string) {
	t := new(ticker)
	runScheduler(url,
		poolfx.Schedule("tick", schedule.Config{FixedRate: 50 * time.Millisecond, OncePerFleet: true}, (*ticker).Tick),
		fx.Supply(t),
		fx.Decorate(func(lock schedule.Lock) schedule.Lock {
			return func(ctx context.Context, job string, due time.Time) (bool, error) {
				t.due = due
				return lock(ctx, job, due)
			}
		}),
	)
}

// runScheduler runs an app that has the schedule lock.
func runScheduler(url string, jobs ...fx.Option) {
	poolfx.Run(fx.New(
		poolfx.Module,
		natsfx.ScheduleLock("schedules"),
		fx.Options(jobs...),
		fx.Provide(func(lc fx.Lifecycle) (*nats.Conn, error) {
			conn, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
			lc.Append(fx.StopHook(conn.Close))
			return conn, err
		}),
	))
}

var ranLine = regexp.MustCompile(`(?m)^ran (\d+)\n`)

// dueTimes returns those that the processes have run, in milliseconds.
func dueTimes(processes ...*process) (times []int64) {
	for _, p := range processes {
		for _, match := range ranLine.FindAllStringSubmatch(p.output(), -1) {
			due, _ := strconv.ParseInt(match[1], 10, 64)
			times = append(times, due)
		}
	}
	return times
}

func TestFleetNeverRunsADueTimeTwice(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	all := []*process{spawn(t, "scheduler", f.url), spawn(t, "scheduler", f.url), spawn(t, "scheduler", f.url)}
	awaitRuns := func(n int, by ...*process) {
		n += len(dueTimes(by...))
		until(t, "more times have run", func() bool { return len(dueTimes(by...)) >= n })
	}
	signal := func(s syscall.Signal, processes ...*process) {
		for _, p := range processes {
			require.NoError(t, p.cmd.Process.Signal(s))
		}
	}
	for _, p := range all {
		p.await("RUNNING")
	}
	awaitRuns(20, all...)

	// Each process takes its turn alone, and the others then wake up and ask late.
	for _, alone := range all {
		signal(syscall.SIGSTOP, all...)
		signal(syscall.SIGCONT, alone)
		awaitRuns(5, alone)
		signal(syscall.SIGCONT, all...)
		awaitRuns(5, all...)
	}

	all[0].kill()
	awaitRuns(10, all...)
	for _, stop := range []func(*process){(*process).terminate, (*process).kill} {
		stop(f.broker)
		f.startBroker()
		awaitRuns(15, all...)
	}
	all[1].terminate()
	all[2].terminate()

	seen := make(map[int64]bool)
	for _, due := range dueTimes(all...) {
		require.False(t, seen[due], "%d ran twice", due)
		require.Zero(t, due%50)
		seen[due] = true
	}
	t.Logf("%d due times ran, none twice", len(seen))
}
