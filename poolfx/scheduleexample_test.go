package poolfx_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

type Sweeper struct{}

func NewSweeper() *Sweeper { return new(Sweeper) }

func (s *Sweeper) Sweep(context.Context) error   { return nil }
func (s *Sweeper) Report(context.Context) error  { return nil }
func (s *Sweeper) Refresh(context.Context) error { return nil }

type Admin struct {
	fx.In
	Sweep *schedule.Job `name:"sweep"`
}

func ExampleSchedule() {
	var admin Admin
	app := fx.New(
		poolfx.Module,
		fx.Provide(NewSweeper),
		poolfx.Schedule("sweep", schedule.Config{Cron: "0 */5 * * * *"}, (*Sweeper).Sweep),

		poolfx.Schedule("report", schedule.Config{Cron: "0 30 9 * * MON-FRI", Zone: "Europe/Paris"}, (*Sweeper).Report),
		poolfx.Schedule("refresh", schedule.Config{FixedDelay: time.Minute, Timeout: 20 * time.Second}, (*Sweeper).Refresh),

		fx.Populate(&admin), fx.NopLogger,
	)
	ctx := context.Background()
	err := admin.Sweep.RunNow(ctx) // executor.ErrSaturated if it is running already
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Start(ctx); err != nil {
		log.Fatal(err)
	}
	err = app.Stop(ctx) // waits for that run, and not for the next
	fmt.Println(err, admin.Sweep.Stats().Last.IsZero())
	// Output: <nil> false
}
