package broker_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// replay returns how a replay has ended.
func (r *rig) replay(a *app) seam.FeedReplay {
	r.t.Helper()
	require.NoError(r.t, a.feed().Replay(bg))
	return r.awaitReplay(a)
}

func (r *rig) awaitReplay(a *app) seam.FeedReplay {
	r.until(func() bool { return !a.feed().Stats().Replay.Running })
	return a.feed().Stats().Replay
}

// poisonAll makes dead letters of the stream's n messages, in their order.
func (r *rig) poisonAll(n int) {
	cfg := config()
	cfg.Settings.MaxAckPending = 1
	a := r.start(executor.Single(), cfg, poison)
	r.until(func() bool { return a.outcomes("poisoned") == n })
	require.NoError(r.t, a.stop())
}

// A journal records the messages that a handler gets.
type journal struct {
	mu       sync.Mutex
	messages []natsfx.Message
}

func (j *journal) around(h handler) handler {
	return func(ctx context.Context, msg natsfx.Message) error {
		j.mu.Lock()
		j.messages = append(j.messages, msg)
		j.mu.Unlock()
		return h(ctx, msg)
	}
}

// sequences returns those of the messages on a subject, or of all if that is empty.
func (j *journal) sequences(subject string) (sequences []int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, msg := range j.messages {
		if subject == "" || msg.Subject == subject {
			sequences = append(sequences, int(msg.Sequence))
		}
	}
	return sequences
}

func TestAReplayGivesTheHandlerTheMessageAsItWas(t *testing.T) {
	r, seen := newRig(t), new(journal)
	for _, msg := range []*nats.Msg{
		{Subject: "s.a", Data: make([]byte, 1_000_000)},
		{Subject: "s.b", Data: []byte("x"), Header: nats.Header{
			"Status": {"503"}, "a": {"1", "2"}, "Nats-Msg-Id": {"id"}, "nats-x": {"y"}, "Poolfx-Original-Z": {"z"}, "Poolfx-Subject": {"own"},
		}},
	} {
		_, err := r.js.PublishMsg(bg, msg)
		require.NoError(t, err)
	}
	cfg := config()
	cfg.Settings.MaxAckPending = 1
	a := r.start(executor.Single(), cfg, seen.around(poisonFirstDeliveries))
	r.until(func() bool { return a.outcomes("poisoned") == 2 })

	assert.Equal(t, seam.FeedReplay{Succeeded: 2}, r.replay(a))
	require.Len(t, seen.messages, 4)
	for i, want := range seen.messages[:2] {
		want.Delivery, want.Published = 2, want.Published.UTC()
		assert.Equal(t, want, seen.messages[2+i])
	}
	assert.Zero(t, a.feed().Stats().DeadLetters)
	assert.EqualValues(t, 2, r.stream("S").CachedInfo().State.LastSeq, "nothing is republished")
}

func TestAReplayRunsEachLetterOnceInOrderAndKeepsThoseThatFail(t *testing.T) {
	r, seen := newRig(t), new(journal)
	r.publish(6)
	r.poisonAll(6)
	for _, subject := range []string{"poolfx.dead.S.other", "poolfx.dead.S.c"} { // another feed's, and no letter at all
		_, err := r.js.Publish(bg, subject, nil)
		require.NoError(t, err)
	}
	a := r.start(executor.Fixed(4), config(), seen.around(func(_ context.Context, msg natsfx.Message) error {
		if msg.Sequence == 5 {
			panic("oops")
		}
		return map[uint64]error{2: natsfx.ErrPoison, 3: assert.AnError}[msg.Sequence]
	}))

	assert.Equal(t, seam.FeedReplay{Succeeded: 3, Failed: 4}, r.replay(a))
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, seen.sequences(""))
	assert.EqualValues(t, 4, a.feed().Stats().DeadLetters)
	assert.Len(t, r.letters(), 5)

	oldest, err := a.feed().DeadLetters(bg, 2)
	require.NoError(t, err)
	require.Len(t, oldest, 2)
	assert.Equal(t, seam.DeadLetter{Subject: "s.x", Sequence: 2, Deliveries: 1, Error: "poison message", Size: 1, Stored: r.letters()[0].Time}, oldest[0])
	all, err := a.feed().DeadLetters(bg, 10)
	require.NoError(t, err)
	require.Len(t, all, 4)
	assert.Contains(t, all[3].Error, "lacks a dead letter's headers")
}

func TestThereIsNothingToReplayBeforeTheFirstLetter(t *testing.T) {
	r := newRig(t)
	a := r.build(executor.Single(), config(), succeed)
	assert.ErrorContains(t, a.feed().Replay(bg), "not running")
	require.NoError(t, a.Start(bg))
	assert.Zero(t, r.replay(a))
	letters, err := a.feed().DeadLetters(bg, 5)
	assert.NoError(t, err)
	assert.Empty(t, letters)
	require.NoError(t, a.stop())
	assert.ErrorContains(t, a.feed().Replay(bg), "not running")
}

func TestTwoProcessesMayReplayOneLetter(t *testing.T) {
	r, g := newRig(t), newGate()
	r.publish(1)
	r.poisonAll(1)
	apps := []*app{r.start(executor.Fixed(2), config(), g.Handle), r.start(executor.Fixed(2), config(), g.Handle)}
	for _, a := range append(apps, apps...) {
		require.NoError(t, a.feed().Replay(bg))
	}
	r.until(g.has(2))
	g.open()
	for _, a := range apps {
		assert.Equal(t, seam.FeedReplay{Succeeded: 1}, r.awaitReplay(a))
	}
	assert.EqualValues(t, 2, g.entered.Load(), "one process has one replay at a time")
}

func TestAReplayGetsItsTurnInABusyFeed(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	r.poisonAll(3)
	r.publish(2000)
	a := r.start(executor.Config{CorePoolSize: 1}, config(), func(context.Context, natsfx.Message) error {
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	assert.Equal(t, seam.FeedReplay{Succeeded: 3}, r.replay(a))
	assert.Positive(t, a.stats().Backlog)
}

func TestAStopFinishesTheLetterThatIsBeingReplayed(t *testing.T) {
	r, g := newRig(t), newGate()
	r.publish(3)
	r.poisonAll(3)
	a := r.start(executor.Single(), config(), g.Handle)
	require.NoError(t, a.feed().Replay(bg))
	r.until(g.has(1))
	stopped := a.stopInBackground()
	r.until(func() bool { return a.logs.FilterMessage("draining").Len() > 0 })
	time.Sleep(aWhile)
	g.open()
	require.NoError(t, <-stopped)
	assert.EqualValues(t, 1, g.entered.Load())
	assert.Len(t, r.letters(), 2)
}
