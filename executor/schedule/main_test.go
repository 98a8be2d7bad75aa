package schedule_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/seam"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	bg      = context.Background()
	errDown = errors.New("the database is down")
)

func nothing(context.Context) error { return nil }

// sleep lets d pass, and whatever is due by then happen.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A rig is a registry on a fake clock, which starts at midnight UTC on 1 January 2000.
type rig struct {
	*testing.T
	pools *executor.Registry
	began time.Time

	mu     sync.Mutex
	starts []time.Duration // of the runs of tasks from taking, since began
	logged []seam.Failure
}

func withRig(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, pools: executor.NewRegistry(), began: time.Now()}
			r.pools.Seam().SetApp(seam.App{Report: func(f seam.Failure) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.logged = append(r.logged, f)
			}})
			t.Cleanup(func() { require.NoError(t, r.pools.Close(bg)) })
			test(r)
		})
	})
}

func (r *rig) job(name string, cfg schedule.Config, task executor.Task, opts ...schedule.Option) *schedule.Job {
	r.Helper()
	j, err := schedule.New(r.pools, name, cfg, task, opts...)
	require.NoError(r, err)
	return j
}

// start starts a job named "sweep".
func (r *rig) start(cfg schedule.Config, task executor.Task, opts ...schedule.Option) *schedule.Job {
	r.Helper()
	j := r.job("sweep", cfg, task, opts...)
	j.Start()
	return j
}

// pool adds the pool "p".
func (r *rig) pool(cfg executor.Config) *executor.Pool {
	p, err := r.pools.New("p", cfg)
	require.NoError(r, err)
	return p
}

// occupy keeps one of p's workers busy for d.
func (r *rig) occupy(p *executor.Pool, d time.Duration) {
	require.NoError(r, p.Execute(bg, func(context.Context) error { time.Sleep(d); return nil }))
	synctest.Wait()
}

// taking returns a task that records its starts, and takes d unless it is cancelled.
func (r *rig) taking(d time.Duration) executor.Task {
	return func(ctx context.Context) error {
		r.mu.Lock()
		r.starts = append(r.starts, time.Since(r.began))
		r.mu.Unlock()
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// requireStarts checks when the runs started, in seconds.
func (r *rig) requireStarts(want ...float64) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []float64
	for _, d := range r.starts {
		got = append(got, d.Seconds())
	}
	require.Equal(r, want, got)
}

func (r *rig) log() []seam.Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.logged)
}

// counts returns Runs, Failed and Skipped.
func counts(j *schedule.Job) [3]uint64 {
	s := j.Stats()
	return [3]uint64{s.Runs, s.Failed, s.Skipped}
}

// slogOf returns what run logs with log/slog.
func slogOf(run func()) string {
	var out bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	run()
	return out.String()
}
