package broker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func poison(context.Context, natsfx.Message) error { return natsfx.ErrPoison }
func fail(context.Context, natsfx.Message) error   { return assert.AnError }

func poisonFirstDeliveries(_ context.Context, msg natsfx.Message) error {
	if msg.Delivery == 1 {
		return natsfx.ErrPoison
	}
	return nil
}

func poisonSequence(sequence uint64) handler {
	return func(_ context.Context, msg natsfx.Message) error {
		if msg.Sequence == sequence {
			return natsfx.ErrPoison
		}
		return nil
	}
}

func (r *rig) stream(name string) jetstream.Stream {
	r.t.Helper()
	stream, err := r.js.Stream(bg, name)
	require.NoError(r.t, err)
	return stream
}

// replaceStream makes S anew, with further settings.
func (r *rig) replaceStream(cfg jetstream.StreamConfig) {
	require.NoError(r.t, r.js.DeleteStream(bg, "S"))
	cfg.Name, cfg.Subjects = "S", []string{"s.>"}
	_, err := r.js.CreateStream(bg, cfg)
	require.NoError(r.t, err)
}

// letters returns the dead letters of all the feeds of S.
func (r *rig) letters() (letters []*jetstream.RawStreamMsg) {
	stream, err := r.js.Stream(bg, "S_DEAD")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	require.NoError(r.t, err)
	for sequence := range stream.CachedInfo().State.LastSeq {
		if msg, err := stream.GetMsg(bg, sequence+1); !errors.Is(err, jetstream.ErrMsgNotFound) {
			require.NoError(r.t, err)
			letters = append(letters, msg)
		}
	}
	return letters
}

func TestADeadLetterHasTheDocumentedFormat(t *testing.T) {
	r := newRig(t)
	r.replaceStream(jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, Storage: jetstream.MemoryStorage})
	_, err := r.js.PublishMsg(bg, &nats.Msg{Subject: "s.order", Data: []byte("body"), Header: nats.Header{
		"Tenant": {"a", "b"}, "Nats-Msg-Id": {"id"}, "Nats-Expected-Last-Subject-Sequence": {"0"}, "Poolfx-Error": {"its own"},
	}})
	require.NoError(t, err)
	published, acks := r.stream("S").CachedInfo().State.LastTime, r.acks()
	a := r.start(executor.Single(), config(), func(_ context.Context, msg natsfx.Message) error {
		clear(msg.Data)
		clear(msg.Header)
		return fmt.Errorf("%w:\r\nnot JSON: %s", natsfx.ErrPoison, strings.Repeat("é", 1<<20)) // over max_payload
	})

	require.Equal(t, "+TERM", r.next(acks))
	letters := r.letters()
	require.Len(t, letters, 1, "it is stored before the term")
	letter := letters[0]
	assert.Equal(t, "poolfx.dead.S.c", letter.Subject)
	assert.Equal(t, "body", string(letter.Data))
	assert.Subset(t, letter.Header, nats.Header{
		"Poolfx-Subject": {"s.order"}, "Poolfx-Sequence": {"1"}, "Poolfx-Deliveries": {"1"},
		"Poolfx-Published": {published.UTC().Format(time.RFC3339Nano)},
		"Poolfx-Error":     {"poison message: not JSON: " + strings.Repeat("é", 498) + "?"},
		"Tenant":           {"a", "b"}, "Poolfx-Original-Nats-Msg-Id": {"id"}, "Poolfx-Original-Poolfx-Error": {"its own"},
	})
	made := r.stream("S_DEAD").CachedInfo().Config
	assert.Equal(t, []any{[]string{"poolfx.dead.S.*"}, jetstream.MemoryStorage, jetstream.LimitsPolicy}, []any{made.Subjects, made.Storage, made.Retention})

	r.until(func() bool { return a.metric("natsfx_dead_letters") == 1 && a.outcomes("poisoned") == 1 })
	assert.Equal(t, 1, a.logs.FilterMessage("message is poison and will not be delivered again").Len())
	r.until(func() bool { return r.stream("S").CachedInfo().State.Msgs == 0 })
}

func TestEachFeedKeepsItsOwnLetterOfAMessageWithAnID(t *testing.T) {
	r := newRig(t)
	_, err := r.js.Publish(bg, "s.x", nil, jetstream.WithMsgID("id"), jetstream.WithExpectStream("S"), jetstream.WithExpectLastSequence(0))
	require.NoError(t, err)
	second := config()
	second.Consumer = "d"
	a := r.start(executor.Fixed(2), config(), poison, natsfx.Feed[handler](second))
	r.until(func() bool { return a.outcomes("poisoned") == 2 })
	assert.Len(t, r.letters(), 2)
	assert.EqualValues(t, 1, a.stats().DeadLetters)
}

func TestOnlyTheHandlersOwnPermanentErrorIsPoison(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		err     error
		inTask  bool
		outcome string
	}{
		"its own":             {executor.Permanent(assert.AnError), false, "poisoned"},
		"a task's":            {executor.Permanent(assert.AnError), true, "retried"},
		"ErrPoison in a task": {natsfx.ErrPoison, true, "poisoned"},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.RetryDelay = time.Hour
			var a *app
			var attempts atomic.Int32
			a = r.start(executor.Fixed(2), cfg, func(ctx context.Context, _ natsfx.Message) error {
				task := func(context.Context) (int, error) { attempts.Add(1); return 0, test.err }
				if !test.inTask {
					_, err := task(ctx)
					return err
				}
				future, err := executor.SubmitWith(ctx, a.pool(), executor.TaskOptions{Retry: executor.Retry{Attempts: 3}}, task)
				if err == nil {
					_, err = future.Get(ctx)
				}
				return err
			})
			r.publish(1)
			r.until(func() bool { return a.metric("natsfx_messages_total") == 1 })
			assert.Equal(t, 1, a.outcomes(test.outcome))
			assert.EqualValues(t, 1, attempts.Load())
		})
	}
}

func TestAMessageThatFailsItsLastDeliveryIsKept(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.RetryDelay, cfg.Settings.MaxDeliver = time.Millisecond, 3
	a := r.start(executor.Single(), cfg, func(context.Context, natsfx.Message) error { panic("oops") })
	r.publish(1)
	r.until(func() bool { return a.outcomes("exhausted") == 1 })

	r.awaitSettled()
	assert.Equal(t, 2, a.outcomes("retried"))
	assert.Equal(t, 1, a.logs.FilterMessageSnippet("used up MaxDeliver").Len())
	require.Len(t, r.letters(), 1)
	assert.Subset(t, r.letters()[0].Header, nats.Header{"Poolfx-Deliveries": {"3"}, "Poolfx-Error": {"panic: oops"}})
}

func TestAHungHandlersLastDeliveryIsKept(t *testing.T) {
	r, g, cfg := newRig(t), newGate(), shortAckWait()
	defer g.open()
	cfg.Settings.MaxDeliver = 1
	r.publish(1)
	a := r.start(executor.Single(), cfg, ignoring(g, assert.AnError), timeLimit(t, 10*time.Millisecond))
	r.until(func() bool { return len(r.letters()) == 1 })
	g.open()
	require.NoError(t, a.stop())
	assert.Len(t, r.letters(), 1)
}

func TestNoDeadLettersTerminatesWithoutKeeping(t *testing.T) {
	t.Parallel()
	for outcome, h := range map[string]handler{"poisoned": poison, "exhausted": fail} {
		t.Run(outcome, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.NoDeadLetters, cfg.Settings.MaxDeliver = true, 1
			acks, requests := r.acks(), r.subscribe("$JS.API.STREAM.>")
			a := r.start(executor.Single(), cfg, h)
			r.publish(1)
			assert.Equal(t, "+TERM", r.next(acks))
			r.until(func() bool { return a.outcomes(outcome) == 1 })
			assert.True(t, a.logged("sequence 1 has no dead letter"))
			assert.ErrorIs(t, a.feed().Replay(bg), errors.ErrUnsupported)
			_, err := requests.NextMsg(aWhile)
			assert.Error(t, err, "it needs no permission for streams")
		})
	}
}

func TestAMessageWhoseLetterCannotBeStoredIsNotTerminated(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		missing    string
		maxDeliver int
	}{
		"it is retried":        {mayKeep, 0},
		"the last one is held": {mayKeep, 1},
		"there is no stream":   {"$JS.API.STREAM.CREATE.S_DEAD", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRigWithout(t, test.missing), config()
			cfg.MaxRetryDelay, cfg.Settings.MaxDeliver, cfg.Settings.AckWait = 50*time.Millisecond, test.maxDeliver, 2*time.Second
			r.publish(3)
			a := r.start(executor.Config{CorePoolSize: 1}, cfg, poisonSequence(1))
			r.until(func() bool {
				return a.outcomes("acked") == 2 && strings.Contains(fmt.Sprint(a.feed().Stats().DeadLetterError), `Publish to "`+test.missing)
			})
			time.Sleep(3 * time.Second)
			assert.True(t, a.isDown())
			assert.Equal(t, 1, r.info().NumAckPending)
			assert.Equal(t, test.maxDeliver == 0, a.outcomes("retried") > 0)

			r.allowAllBut()
			r.until(func() bool { return a.outcomes("poisoned") == 1 && a.isUp() })
			assert.Len(t, r.letters(), 1)
			r.awaitSettled()
		})
	}
}

func TestAStopSaysWhichLettersCouldNotBeStored(t *testing.T) {
	r, cfg := newRigWithout(t, mayKeep), config()
	r.replaceStream(jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	cfg.Settings.MaxDeliver = 1
	r.publish(200)
	a := r.start(executor.Config{CorePoolSize: 1}, cfg, poison)
	r.requireDeliveriesStopAt(64)

	assert.ErrorContains(t, a.stop(), "64 messages on their last delivery could not be kept as dead letters")
	assert.Equal(t, 64, a.logs.FilterMessageSnippet("has no dead letter").Len())
	assert.EqualValues(t, 200, r.stream("S").CachedInfo().State.Msgs)
}

func TestAStopWaitsForTheLettersOfItsLastMessages(t *testing.T) {
	r, g := newRig(t), newGate()
	r.publish(4)
	a := r.start(executor.Fixed(2), config(), ignoring(g, natsfx.ErrPoison), fx.Invoke(func(intake poolfx.Intake) {
		intake.Append(fx.StopHook(g.open))
	}))
	r.until(func() bool { return a.metric("natsfx_held_messages") == 4 })
	require.NoError(t, a.stop())
	assert.Len(t, r.letters(), 4)
	assert.Equal(t, 4, a.outcomes("poisoned"))
}

func TestTheLettersStreamIsMadeAgainEvenWhileSomeoneListens(t *testing.T) {
	r := newRig(t)
	r.subscribe("poolfx.dead.>") // so the server cannot say that nobody takes a letter
	a := r.start(executor.Single(), config(), poison)
	for n := 1; n <= 2; n++ {
		r.publish(1)
		r.until(func() bool { return a.outcomes("poisoned") == n })
		assert.Len(t, r.letters(), 1)
		require.NoError(t, r.js.DeleteStream(bg, "S_DEAD"))
	}
}

func TestALetterThatTheBrokerRefusesIsDownWithTheCause(t *testing.T) {
	t.Parallel()
	for cause, test := range map[string]struct {
		stream jetstream.StreamConfig
		size   int
	}{
		"max_payload":           {jetstream.StreamConfig{Name: "S_DEAD", Subjects: []string{"poolfx.dead.S.*"}}, 64 * kiB},
		"exceeds maximum":       {jetstream.StreamConfig{Name: "S_DEAD", Subjects: []string{"poolfx.dead.S.*"}, MaxMsgSize: 100}, 10},
		"stream does not match": {jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"poolfx.>"}}, 10},
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, func(o *server.Options) { o.MaxPayload = 64 * kiB })
			_, err := r.js.CreateStream(bg, test.stream)
			require.NoError(t, err)
			r.publishSizes([]int{test.size})
			a := r.start(executor.Single(), config(), poison)
			r.until(func() bool { return a.outcomes("retried") == 2 })
			assert.ErrorContains(t, a.feed().Stats().Down, cause)
			assert.Zero(t, a.outcomes("poisoned"))
		})
	}
}
