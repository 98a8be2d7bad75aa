package poolfx

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
)

// Schedule declares a job that calls run with the app's T, and provides it as a
// *schedule.Job with the tag `name:"<name>"`. T may inject its own job.
//
//	poolfx.Schedule("sweep", schedule.Config{Cron: "0 */5 * * * *"}, (*Sweeper).Sweep)
//
// Invalid settings, a pool that does not exist and a name that is empty or taken fail
// fx.New. A job with OncePerFleet uses the app's [schedule.Lock], unless opts give one.
//
// The job starts once every start hook has succeeded, and begins no run after the app
// has begun to stop. A run in progress is drained like any other task.
func Schedule[T any](name string, cfg schedule.Config, run func(T, context.Context) error, opts ...schedule.Option) fx.Option {
	if run == nil {
		return fx.Error(fmt.Errorf("poolfx.Schedule(%q) got a nil function: pass a method such as (*Sweeper).Sweep", name))
	}
	build := func(in buildParams, cfg schedule.Config) (*schedule.Job, error) { return newJob(in, name, cfg, opts) }
	// The job is built apart from T, which is what lets T inject it.
	bind := func(jobs *appJobs, find finder[*schedule.Job], target T, d *drain) {
		jobs.tasks[name].bind(func(ctx context.Context) error { return run(target, ctx) })
		job, _ := find(name)
		d.lifecycle.jobs = append(d.lifecycle.jobs, job)
	}
	return fx.Options(declare("poolfx.Schedule", name, cfg, build), provide[*schedule.Job](name), fx.Invoke(bind))
}

// scheduleWiring is the part of Module that serves jobs.
var scheduleWiring = fx.Options(fx.Provide(newAppJobs, buildJobs), layerWiring(schedule.Kind))

// appJobs is what an app's declared jobs share. It is written only during fx.New.
type appJobs struct {
	lock  schedule.Lock // nil if the app provides none
	tasks map[string]*jobTask
}

func newAppJobs() *appJobs { return &appJobs{tasks: make(map[string]*jobTask)} }

type jobParams struct {
	fx.In
	Build    buildParams
	Declared declared[*schedule.Job, schedule.Config]
	Lock     schedule.Lock            `optional:"true"`
	Commands finder[*command.Command] // built first, since a job may name a pool that one creates
}

func buildJobs(in jobParams) (finder[*schedule.Job], error) {
	in.Build.Jobs.lock = in.Lock
	return in.Declared.build(in.Build)
}

func newJob(in buildParams, name string, cfg schedule.Config, opts []schedule.Option) (*schedule.Job, error) {
	// Two pools exist only once something needs them, and may be configured.
	pool, _ := schedule.Kind.Pool(name, cfg)
	if cfg.Pool == defaultPoolName {
		pool = defaultPoolName
	}
	if pool != "" {
		if _, _, err := in.poolOnDemand(pool); err != nil {
			return nil, err
		}
	}
	in.Registry.Seam().KeepPool(cmp.Or(pool, cfg.Pool), fmt.Sprintf("the declared job %q runs on it", name))
	task := &jobTask{bound: make(chan struct{})}
	in.Jobs.tasks[name] = task
	return schedule.New(in.Registry, name, cfg, task.run, slices.Insert(slices.Clone(opts), 0, schedule.WithLock(in.Jobs.lock))...)
}

// A jobTask is the task of a declared job, which is known only once T has been built.
type jobTask struct {
	bound chan struct{} // closed when call has been set
	call  executor.Task
}

func (t *jobTask) bind(call executor.Task) {
	t.call = call
	close(t.bound)
}

// run has to wait only if a constructor or an Invoke has called RunNow.
func (t *jobTask) run(ctx context.Context) error {
	select {
	case <-t.bound:
		return t.call(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
