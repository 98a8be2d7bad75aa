package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

const (
	gocronV2       = "gocron"
	goroutinesEach = "goroutines/item"
)

func idleJobsCase() benchCase {
	return benchCase{"10,000 idle jobs", 10_000, []string{ours, gocronV2}, idleJobs, []target{
		atMost("10,000 idle jobs, memory each", 1, bytesEach, ours, gocronV2),
	}}
}

// idleJobs measures n cron jobs that have been started, and wait for their first time.
func idleJobs(contender string, n int) figures {
	memory, goroutines := memoryInUse(), runtime.NumGoroutine()
	start := startJobs
	if contender == gocronV2 {
		start = startGocronJobs
	}
	defer start(n, "0 0 3 1 1 *")()
	return figures{
		bytesEach:      (memoryInUse() - memory) / float64(n),
		goroutinesEach: float64(runtime.NumGoroutine()-goroutines) / float64(n),
	}
}

func startJobs(n int, cron string) (stop func()) {
	pools := executor.NewRegistry()
	for i := range n {
		job, err := schedule.New(pools, fmt.Sprint("job", i), schedule.Config{Cron: cron, Zone: "Europe/Paris"}, func(context.Context) error { return nil })
		must(err)
		job.Start()
	}
	return func() { must(pools.Close(context.Background())) }
}

func startGocronJobs(n int, cron string) (stop func()) {
	zone, err := time.LoadLocation("Europe/Paris")
	must(err)
	scheduler, err := gocron.NewScheduler(gocron.WithLocation(zone))
	must(err)
	scheduler.Start()
	for i := range n {
		_, err := scheduler.NewJob(gocron.CronJob(cron, true), gocron.NewTask(func() {}), gocron.WithName(fmt.Sprint("job", i)))
		must(err)
	}
	return func() { must(scheduler.Shutdown()) }
}
