package schedule_test

import (
	"context"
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
