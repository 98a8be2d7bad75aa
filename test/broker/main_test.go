package broker_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/test/broker"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so one for each core is too few. -parallel still wins.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var bg = context.Background()

const (
	patience = time.Minute            // for what must happen
	aWhile   = 400 * time.Millisecond // for what must not; longer than a pull
)

// A rig is a broker with the stream S, and the test's own connection to it.
type rig struct {
	t      *testing.T
	dir    string
	server *server.Server // nil if the broker is a program
	url    string
	port   int
	js     jetstream.JetStream

	program *program // nil if the broker is embedded

	configure []func(*server.Options)
	appURL    string // where apps connect, if not to url
}

func newRig(t *testing.T, configure ...func(*server.Options)) *rig {
	return newRigOn(t, os.Getenv(programVariable), configure...)
}

// newRigOn uses the nats-server of the given name or path, or the embedded one if that is empty.
func newRigOn(t *testing.T, name string, configure ...func(*server.Options)) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir(), port: broker.AnyPort, configure: configure}
	if name != "" {
		r.program = &program{t: t, path: testproc.Tool(t, name)}
	}
	r.startBroker()
	t.Cleanup(r.stopBroker)
	conn, err := connect(r.url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	r.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(patience), jetstream.WithPublishAsyncTimeout(patience))
	require.NoError(t, err)
	_, err = r.js.CreateStream(bg, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	return r
}

func (r *rig) options() *server.Options {
	opts := broker.Options(r.dir, r.port)
	for _, configure := range r.configure {
		configure(opts)
	}
	return opts
}

func (r *rig) startBroker() {
	if r.program != nil {
		r.port = r.program.start(r.options())
		r.url = "nats://127.0.0.1:" + strconv.Itoa(r.port)
		return
	}
	var err error
	r.server, err = broker.Start(r.options())
	require.NoError(r.t, err)
	r.url, r.port = r.server.ClientURL(), r.server.Addr().(*net.TCPAddr).Port
}

func (r *rig) stopBroker() {
	if r.program != nil {
		r.program.stop()
		return
	}
	broker.Stop(r.server)
}

// reload has the broker take up the options as they are now.
func (r *rig) reload() {
	if r.program != nil {
		r.program.reload(r.options())
		return
	}
	require.NoError(r.t, r.server.ReloadOptions(r.options()))
}

// isBefore reports whether the broker is older than 2.minor.
func (r *rig) isBefore(minor int) bool {
	var has int
	_, err := fmt.Sscanf(r.js.Conn().ConnectedServerVersion(), "2.%d", &has)
	require.NoError(r.t, err)
	return has < minor
}

// needs skips the test if the broker is older than 2.minor.
func (r *rig) needs(minor int) *rig {
	if r.isBefore(minor) {
		r.t.Skipf("needs nats-server 2.%d", minor)
	}
	return r
}

func connect(url string) (*nats.Conn, error) {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}) // the default prints each refusal
	return nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(patience), quiet)
}

// connection is the app's constructor for it.
func (r *rig) connection(lc fx.Lifecycle) (*nats.Conn, error) {
	conn, err := connect(cmp.Or(r.appURL, r.url))
	if err == nil {
		lc.Append(fx.StopHook(conn.Close))
		r.t.Cleanup(conn.Close) // if the app never started
	}
	return conn, err
}

// publish returns once the broker has stored n more messages.
func (r *rig) publish(n int) {
	acks := make([]jetstream.PubAckFuture, n)
	for i := range acks {
		var err error
		acks[i], err = r.js.PublishAsync("s.x", []byte(strconv.Itoa(i)))
		require.NoError(r.t, err)
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			require.NoError(r.t, err)
		}
	}
}

// info is the broker's view of the consumer c.
func (r *rig) info() *jetstream.ConsumerInfo {
	r.until(r.js.Conn().IsConnected)
	consumer, err := r.js.Consumer(bg, "S", "c")
	require.NoError(r.t, err)
	return consumer.CachedInfo()
}

func (r *rig) deliveries() int { return int(r.info().Delivered.Consumer) }

// awaitSettled waits until the broker has nothing to deliver and expects no ack.
func (r *rig) awaitSettled() {
	r.t.Helper()
	r.until(func() bool { i := r.info(); return i.NumPending == 0 && i.NumAckPending == 0 })
}

// requireDeliveriesStopAt checks that the broker gets to n and no further.
func (r *rig) requireDeliveriesStopAt(n int) {
	r.t.Helper()
	r.until(func() bool { return r.deliveries() >= n })
	time.Sleep(aWhile)
	require.Equal(r.t, n, r.deliveries())
}

// acks shows the test what apps tell the broker.
func (r *rig) acks() *nats.Subscription { return r.subscribe("$JS.ACK.>") }

func (r *rig) subscribe(subject string) *nats.Subscription {
	sub, err := r.js.Conn().SubscribeSync(subject)
	require.NoError(r.t, err)
	require.NoError(r.t, r.js.Conn().Flush())
	return sub
}

func (r *rig) next(sub *nats.Subscription) string {
	r.t.Helper()
	msg, err := sub.NextMsg(patience)
	require.NoError(r.t, err)
	return string(msg.Data)
}

func (r *rig) until(done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "gave up waiting")
	}
}

// config feeds the pool p from the consumer c of S. No test lasts as long as
// this ack wait, so whatever comes back was given back.
func config() natsfx.Config {
	return natsfx.Config{Stream: "S", Consumer: "c", Pool: "p", Settings: &jetstream.ConsumerConfig{AckWait: time.Hour}}
}

type handler func(context.Context, natsfx.Message) error

func (h handler) Handle(ctx context.Context, msg natsfx.Message) error { return h(ctx, msg) }

func succeed(context.Context, natsfx.Message) error { return nil }

// A gate is a handler that waits until it is opened, or cancelled.
type gate struct {
	entered atomic.Int32
	opened  chan struct{}
	open    func()
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) Handle(ctx context.Context, _ natsfx.Message) error {
	g.entered.Add(1)
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g *gate) has(n int) func() bool { return func() bool { return int(g.entered.Load()) >= n } }

// An app is an fx app whose logs, metrics and pools the test can read.
type app struct {
	*fx.App
	t        *testing.T
	logs     *observer.ObservedLogs
	metrics  *prometheus.Registry
	registry *executor.Registry
}

// keptAfterStop lets a test read the final counts of an app that has stopped.
type keptAfterStop struct{ *prometheus.Registry }

func (keptAfterStop) Unregister(prometheus.Collector) bool { return false }

func newApp(t *testing.T, opts ...fx.Option) *app {
	core, logs := observer.New(zap.InfoLevel)
	a := &app{t: t, logs: logs, metrics: prometheus.NewRegistry()}
	metrics := fx.Provide(func() prometheus.Registerer { return keptAfterStop{a.metrics} })
	a.App = fx.New(fx.NopLogger, fx.Supply(zap.New(core)), metrics, fx.Options(opts...), fx.Populate(&a.registry))
	require.NoError(t, a.Err())
	t.Cleanup(func() { assert.NoError(t, a.stop()) })
	return a
}

// build makes the usual app: Module, the pool p and one feed.
func (r *rig) build(pool executor.Config, cfg natsfx.Config, h handler, opts ...fx.Option) *app {
	return newApp(r.t, poolfx.Module, poolfx.Pool("p", pool), fx.Provide(r.connection), fx.Supply(h),
		natsfx.Feed[handler](cfg), fx.Options(opts...))
}

func (r *rig) start(pool executor.Config, cfg natsfx.Config, h handler, opts ...fx.Option) *app {
	r.t.Helper()
	a := r.build(pool, cfg, h, opts...)
	require.NoError(r.t, a.Start(bg))
	return a
}

func (a *app) stop() error {
	ctx, cancel := context.WithTimeout(bg, patience)
	defer cancel()
	return a.Stop(ctx)
}

func (a *app) stopInBackground() <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- a.stop() }()
	return stopped
}

func (a *app) pool() *executor.Pool {
	p, _ := a.registry.Get("p")
	return p
}

// feed returns the feed of c as the actuator has it.
func (a *app) feed() seam.Feed {
	f, found := catalog.Get[seam.Feed](a.registry.Seam().Catalog(), catalog.Feeds, "S.c")
	require.True(a.t, found)
	return f
}

// stats returns that feed's stats, with fresh figures from the broker.
func (a *app) stats() seam.FeedStats {
	a.t.Helper()
	require.NoError(a.t, a.feed().Refresh(bg))
	return a.feed().Stats()
}

// metric returns the sum of a metric's series, or of those with a label value.
func (a *app) metric(name string, labelValue ...string) (sum int) {
	families, err := a.metrics.Gather()
	require.NoError(a.t, err)
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, m := range family.GetMetric() {
			matches := len(labelValue) == 0
			for _, label := range m.GetLabel() {
				matches = matches || label.GetValue() == labelValue[0]
			}
			if matches {
				sum += int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
			}
		}
		return sum
	}
	require.FailNow(a.t, "there is no metric "+name)
	return 0
}

func (a *app) outcomes(outcome string) int { return a.metric("natsfx_messages_total", outcome) }

// logged reports whether a line of the log, with its fields, contains text.
func (a *app) logged(text string) bool {
	return slices.ContainsFunc(a.logs.All(), func(e observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(e.Message, e.ContextMap()), text)
	})
}

func (a *app) isUp() bool   { return a.metric("natsfx_up") == 1 }
func (a *app) isDown() bool { return !a.isUp() }
