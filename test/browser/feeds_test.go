package browser

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/test/broker"
)

// A billing takes every order but a bad one, until it is mended.
type billing struct {
	mended atomic.Bool
	billed atomic.Int32
}

func (b *billing) Handle(_ context.Context, msg natsfx.Message) error {
	if string(msg.Data) == "bad" && !b.mended.Load() {
		return fmt.Errorf("<i>unknown currency</i>: %w", natsfx.ErrPoison)
	}
	b.billed.Add(1)
	return nil
}

func TestAFeedCanBePausedAndItsDeadLettersReplayed(t *testing.T) {
	server, err := broker.Start(broker.Options(t.TempDir(), broker.AnyPort))
	require.NoError(t, err)
	t.Cleanup(func() { broker.Stop(server) })
	conn, err := nats.Connect(server.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	require.NoError(t, err)
	publish := func(bodies ...string) {
		for _, body := range bodies {
			_, err := js.Publish(t.Context(), "orders.acme", []byte(body))
			require.NoError(t, err)
		}
	}

	const pause, replay = "#feeds [data-part=pause]", "#feeds [data-part=replay]"
	b := new(billing)
	a := startApp(t, withToken, poolfx.Pool("billing", executor.Fixed(2)), fx.Supply(conn, b),
		natsfx.Feed[*billing](natsfx.Config{Stream: "ORDERS", Consumer: "billing", Pool: "billing"}))
	p := openPage(t, a.dashboard)
	p.awaitText("#headline", "All clear")
	p.unfold("#feeds")
	p.awaitText(replay, "Replay")
	assert.Equal(t, 1, p.count(replay+":disabled"))

	publish("good", "bad", "bad", "good")
	p.awaitText("#problems", `ORDERS.billing\s+dead-letters\s+The fleet has given up on 2 messages`)
	p.awaitText("[data-part=lettersPart]", "Enter the token")
	assert.NotRegexp(t, "currency|acme", eval[string](p, `document.body.textContent`))
	p.unlock()
	p.awaitText("[data-part=letters]", `(?s)<i>unknown currency</i>.*orders.acme · message [23] · 1 delivery.*<i>unknown currency</i>`)

	p.click(pause)
	p.awaitText(pause, "Resume")
	publish("good")
	p.awaitText("#problems", "paused for the whole fleet, with a backlog of 1")
	assert.EqualValues(t, 2, b.billed.Load())
	p.snap("feed")
	p.click(pause)
	p.await("the order to be billed", func() bool { return b.billed.Load() == 3 })

	p.do(chromedp.EmulateViewport(360, 700))
	assert.Empty(t, p.illegible())
	assert.False(t, p.scrollsSideways())

	b.mended.Store(true)
	p.click(replay)
	p.awaitText("[data-part=lastReplay]", "^2 succeeded, and 0 failed again")
	p.awaitText("#headline", "All clear")
	assert.EqualValues(t, 5, b.billed.Load())
}
