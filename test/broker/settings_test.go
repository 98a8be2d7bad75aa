package broker_test

import (
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

func (r *rig) makeConsumer(cfg jetstream.ConsumerConfig) {
	cfg.Durable = "c"
	_, err := r.js.CreateConsumer(bg, "S", cfg)
	require.NoError(r.t, err)
}

// configAfter returns the consumer's configuration after an app has run with the settings.
func (r *rig) configAfter(settings *jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	cfg := config()
	cfg.Settings = settings
	require.NoError(r.t, r.start(executor.Single(), cfg, succeed).stop())
	return r.info().Config
}

func TestOnlyTheSettingsThatAreSetChangeAConsumer(t *testing.T) {
	r := newRig(t)
	r.makeConsumer(jetstream.ConsumerConfig{
		FilterSubject: "s.mine", MaxDeliver: 7, MaxAckPending: 50, MaxRequestBatch: 3, MaxWaiting: 9, Description: "the operator's",
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 2, Replicas: 1, Metadata: map[string]string{"owner": "ops"},
	})
	want := r.info().Config
	want.AckWait = time.Minute
	assert.Equal(t, want, r.configAfter(&jetstream.ConsumerConfig{AckWait: time.Minute}))
	assert.Equal(t, want, r.configAfter(&jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy}), "the start position stays")

	r.needs(10)
	want.FilterSubject, want.FilterSubjects, want.Metadata["team"] = "", []string{"s.a", "s.b"}, "billing"
	assert.Equal(t, want, r.configAfter(&jetstream.ConsumerConfig{FilterSubjects: want.FilterSubjects, Metadata: map[string]string{"team": "billing"}}))
}

func TestProcessesWithARelativeStartTimeAllStart(t *testing.T) {
	r := newRig(t)
	var starts sync.WaitGroup
	for range 4 {
		cfg, from := config(), time.Now().Add(-time.Hour)
		cfg.Settings.DeliverPolicy, cfg.Settings.OptStartTime = jetstream.DeliverByStartTimePolicy, &from
		a := r.build(executor.Single(), cfg, succeed)
		starts.Go(func() { assert.NoError(t, a.Start(bg)) })
	}
	starts.Wait()
	assert.Equal(t, jetstream.DeliverByStartTimePolicy, r.info().Config.DeliverPolicy)
}

func TestMaxAckPendingIsRaisedUnlessSomeoneHasChosenIt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		existing, settings *jetstream.ConsumerConfig
		serverLimit, want  int
	}{
		"created":                   {want: 100_000},
		"updated":                   {existing: &jetstream.ConsumerConfig{}, settings: &jetstream.ConsumerConfig{}, want: 100_000},
		"used as it is":             {existing: &jetstream.ConsumerConfig{}, want: 1000},
		"in the settings":           {existing: &jetstream.ConsumerConfig{MaxAckPending: 5}, settings: &jetstream.ConsumerConfig{MaxAckPending: 1000}, want: 1000},
		"created under a limit":     {serverLimit: 500, want: 500},
		"updated under a limit":     {existing: &jetstream.ConsumerConfig{}, settings: &jetstream.ConsumerConfig{}, serverLimit: 5000, want: 1000},
		"chosen for the consumer":   {existing: &jetstream.ConsumerConfig{MaxAckPending: 5}, settings: &jetstream.ConsumerConfig{}, want: 5},
		"unlimited in the settings": {settings: &jetstream.ConsumerConfig{MaxAckPending: -1}, want: -1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(o *server.Options) { o.JetStreamLimits.MaxAckPending = test.serverLimit })
			if test.existing != nil {
				r.makeConsumer(*test.existing)
			}
			assert.Equal(t, test.want, r.configAfter(test.settings).MaxAckPending)
		})
	}
}

func TestAConsumerThatCanExpireOrThatStartsOverIsWarnedOf(t *testing.T) {
	const expires, startsOver = "InactiveThreshold", "on a stream that has messages"
	r := newRig(t).needs(10)
	first := r.start(executor.Single(), config(), succeed)
	assert.False(t, first.logged(expires) || first.logged(startsOver))
	require.NoError(t, first.stop())

	r.replaceStream(jetstream.StreamConfig{ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: time.Hour}})
	r.publish(20)
	second, third := r.start(executor.Single(), config(), succeed), r.start(executor.Single(), config(), succeed)
	assert.Equal(t, []bool{true, true}, []bool{second.logged(expires), second.logged(startsOver)})
	assert.Equal(t, []bool{true, false}, []bool{third.logged(expires), third.logged(startsOver)})
}

func TestAConsumerWithoutBodiesOrAtTheOriginalPaceFailsStart(t *testing.T) {
	t.Parallel()
	for want, existing := range map[string]jetstream.ConsumerConfig{
		"HeadersOnly":    {HeadersOnly: true},
		"ReplayOriginal": {ReplayPolicy: jetstream.ReplayOriginalPolicy},
	} {
		t.Run(want, func(t *testing.T) {
			r, cfg := newRig(t), config()
			r.makeConsumer(existing)
			assert.ErrorContains(t, r.build(executor.Single(), cfg, succeed).Start(bg), want)
			cfg.Settings = nil
			assert.ErrorContains(t, r.build(executor.Single(), cfg, succeed).Start(bg), want)
		})
	}
}
