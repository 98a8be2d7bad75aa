package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

func Example() {
	refreshed := make(chan struct{})
	refresh := func(context.Context) error {
		fmt.Println("refreshed")
		close(refreshed)
		return nil
	}

	pools := executor.NewRegistry()
	job, err := schedule.New(pools, "refresh", schedule.Config{FixedDelay: time.Hour}, refresh)
	if err != nil {
		log.Fatal(err)
	}
	job.Start()

	<-refreshed
	fmt.Println(pools.Close(context.Background()), job.Stats().Runs) // does not wait for the next hour
	// Output:
	// refreshed
	// <nil> 1
}

func ExampleConfig_Next() {
	cfg := schedule.Config{Cron: "0 30 2 * * *", Zone: "America/New_York"}
	next, err := cfg.Next(time.Date(2027, time.March, 14, 0, 0, 0, 0, time.UTC))
	fmt.Println(next, err) // that night has no 02:30
	// Output: 2027-03-14 03:00:00 -0400 EDT <nil>
}

func ExampleJob_Stats() {
	ctx := context.Background()
	pools := executor.NewRegistry()
	job, err := schedule.New(pools, "backup", schedule.Config{Cron: "@daily", Zone: "UTC"},
		func(context.Context) error { return errors.New("disk is full") })
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(job.RunNow(ctx), pools.Close(ctx)); err != nil { // Close waits for the run
		log.Fatal(err)
	}

	stats := job.Stats()
	fmt.Println(stats.Failing, stats.LastError.Message)
	// Output: true disk is full
}
