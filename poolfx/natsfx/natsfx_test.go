package natsfx_test

// The tests that need a broker are in test/broker, so that nats-server stays
// out of this module.

import (
	"os/exec"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func validConfig() natsfx.Config { return natsfx.Config{Stream: "S", Consumer: "c", Pool: "p"} }

func TestBadConfigFailsNew(t *testing.T) {
	settings := func(s jetstream.ConsumerConfig) func(*natsfx.Config) {
		return func(c *natsfx.Config) { c.Settings = &s }
	}
	partitions := func(n int, subject string, s *jetstream.ConsumerConfig) func(*natsfx.Config) {
		return func(c *natsfx.Config) { c.Partitions, c.Subject, c.Settings = n, subject, s }
	}
	for want, edit := range map[string]func(*natsfx.Config){
		"Stream is empty":          func(c *natsfx.Config) { c.Stream = "" },
		"Consumer is empty":        func(c *natsfx.Config) { c.Consumer = "" },
		"Pool is empty":            func(c *natsfx.Config) { c.Pool = "" },
		": RetryDelay is -1s":      func(c *natsfx.Config) { c.RetryDelay = -time.Second },
		"MaxRetryDelay is -1s":     func(c *natsfx.Config) { c.MaxRetryDelay = -time.Second },
		"exceed MaxRetryDelay, 1s": func(c *natsfx.Config) { c.RetryDelay, c.MaxRetryDelay = time.Hour, time.Second },
		`another consumer, "x"`:    settings(jetstream.ConsumerConfig{Durable: "x"}),
		"ack policy is AckNone":    settings(jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy}),
		"ack policy is AckAll":     settings(jetstream.ConsumerConfig{AckPolicy: jetstream.AckAllPolicy}),
		"use a pull consumer":      settings(jetstream.ConsumerConfig{DeliverSubject: "push"}),
		"priority groups":          settings(jetstream.ConsumerConfig{PriorityGroups: []string{"a"}}),
		"is HeadersOnly":           settings(jetstream.ConsumerConfig{HeadersOnly: true}),
		"is ReplayOriginal":        settings(jetstream.ConsumerConfig{ReplayPolicy: jetstream.ReplayOriginalPolicy}),
		"Partitions is -1":         partitions(-1, "s.%d", nil),
		"from 0 to 1024":           partitions(1025, "s.%d", nil),
		"without Partitions":       partitions(0, "s.%d", nil),
		`Subject is ""`:            partitions(2, "", nil),
		`Subject is "s.%d.%d"`:     partitions(2, "s.%d.%d", nil),
		"Settings have a filter":   partitions(2, "s.%d", &jetstream.ConsumerConfig{FilterSubject: "s.1"}),
		"MaxAckPending is 2":       partitions(2, "s.%d", &jetstream.ConsumerConfig{MaxAckPending: 2}),
	} {
		cfg := validConfig()
		edit(&cfg)
		assert.ErrorContains(t, fx.New(fx.NopLogger, natsfx.Feed[*Billing](cfg)).Err(), want)
	}
}

func TestWiringMistakesFailNew(t *testing.T) {
	module, pool := poolfx.Module, poolfx.Pool("p", executor.Single())
	handler, conn := fx.Provide(NewBilling), fx.Supply(new(nats.Conn)) // never connected
	feed := natsfx.Feed[*Billing](validConfig())
	require.NoError(t, fx.New(fx.NopLogger, module, pool, handler, conn, feed).Err())

	for want, app := range map[string][]fx.Option{
		"natsfx.Feed needs poolfx.Module":                               {handler, conn, feed},
		`no pool "p": declare it with poolfx.Pool (this app has ["q"])`: {module, poolfx.Pool("q", executor.Single()), handler, conn, feed},
		"missing type: *natsfx_test.Billing":                            {module, pool, conn, feed},
		"provide a *nats.Conn or a jetstream.JetStream":                 {module, pool, handler, feed},
		"twice": {module, pool, handler, conn, feed, feed},
	} {
		assert.ErrorContains(t, fx.New(fx.NopLogger, fx.Options(app...)).Err(), want)
	}
}

func TestOnlyThisPackageLinksNATS(t *testing.T) {
	testproc.NotQuick(t)
	deps := func(packages ...string) string {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, packages...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	assert.NotContains(t, deps("..", "../../actuator", "../../executor/...", "../../examples/consumer"), "nats")
	assert.Contains(t, deps("."), "github.com/nats-io/nats.go/jetstream")
	assert.NotContains(t, deps("-test", "."), "nats-server")
}
