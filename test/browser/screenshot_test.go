package browser

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the page")

// snap saves a picture of the whole page, if -screenshots asks for them.
func (p *page) snap(name string) {
	if *screenshots != "" {
		require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(p.chromium(), chromedp.FullScreenshot(100)), 0o600))
	}
}

// prefer sets the colour scheme, "light" or "dark".
func (p *page) prefer(scheme string) {
	_, err := chromedp.Call(p.chromium().ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(p.t, err)
}

// TestScreenshots makes docs/dashboard.png, as overloaded-light.png. The page
// shows the program's name, hence:
//
//	go test -c -o shop . && ./shop -test.run Screenshots -screenshots .
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("needs -screenshots")
	}
	var charge struct {
		fx.In
		*command.Command `name:"ChargeCard"`
	}
	a := startApp(t,
		withToken,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 4, MaxPoolSize: 8, QueueCapacity: 100, KeepAlive: time.Minute}),
		poolfx.Pool("emails", executor.Fixed(6)),
		poolfx.Pool("payments", executor.Config{CorePoolSize: 16}),
		poolfx.Command("ChargeCard", command.Config{Pool: "payments", Timeout: 250 * time.Millisecond}),
		fx.Populate(&charge),
	)

	ctx, stopLoad := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	arrive := func(perSecond func() float64, submit func()) {
		load.Go(func() {
			for next := time.Now(); ctx.Err() == nil; submit() {
				next = next.Add(time.Duration(rand.ExpFloat64() / perSecond() * float64(time.Second)))
				time.Sleep(time.Until(next))
			}
		})
	}
	work := func(mean time.Duration) { time.Sleep(mean/2 + rand.N(mean)) }
	task := func(mean time.Duration) executor.Task { return func(context.Context) error { work(mean); return nil } }
	var orders atomic.Int64
	var outage atomic.Bool
	orders.Store(65)
	arrive(func() float64 { return float64(orders.Load()) }, func() { _ = a.pool("orders").Execute(ctx, task(45*time.Millisecond)) })
	arrive(func() float64 { return 18 }, func() { _ = a.pool("emails").Execute(ctx, task(120*time.Millisecond)) })
	arrive(func() float64 { return 40 }, func() {
		command.Queue(ctx, charge.Command, func(context.Context) (int, error) {
			if work(70 * time.Millisecond); outage.Load() || rand.N(40) == 0 {
				return 0, errors.New("gateway unavailable")
			}
			return 1, nil
		}, nil)
	})

	time.Sleep(22 * time.Second)
	p := openPage(t, a.dashboard)
	shoot := func(scene string) {
		for _, view := range []struct {
			name, scheme string
			width        int64
		}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"phone", "light", 390}} {
			p.prefer(view.scheme)
			p.do(chromedp.EmulateViewport(view.width, 600, chromedp.EmulateScale(1.5)))
			p.snap(scene + "-" + view.name)
		}
	}
	p.awaitText("#pools .advice", "Suggested")
	shoot("healthy")

	for orders.Add(12) < 270 {
		time.Sleep(time.Second)
	}
	outage.Store(true)
	time.Sleep(12 * time.Second)
	p.do(chromedp.Reload())
	p.awaitText("#problems", "tripped")
	p.awaitText("#pools .advice", "Suggested")
	shoot("overloaded")
}
