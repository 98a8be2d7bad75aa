package broker_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A locker is an app with a ScheduleLock on the bucket B.
type locker struct {
	*app
	lock schedule.Lock
}

func (r *rig) locker(opts ...fx.Option) *locker {
	l := new(locker)
	l.app = newApp(r.t, poolfx.Module, fx.Provide(r.connection), natsfx.ScheduleLock("B"), fx.Options(opts...), fx.Populate(&l.lock))
	require.NoError(r.t, l.Start(bg))
	return l
}

func (l *locker) wins(job string, due time.Time) bool {
	l.t.Helper()
	won, err := l.lock(bg, job, due)
	assert.NoError(l.t, err)
	return won
}

func (r *rig) bucket() jetstream.KeyValue {
	kv, err := r.js.KeyValue(bg, "B")
	require.NoError(r.t, err)
	return kv
}

func TestLockGivesEachTimeToOneAsker(t *testing.T) {
	r := newRig(t)
	lockers, now := []*locker{r.locker(), r.locker(), r.locker()}, time.Now()
	for i := range 30 {
		var wg sync.WaitGroup
		var winners atomic.Int32
		for _, l := range append(lockers, lockers...) {
			wg.Go(func() {
				if l.wins("sweep", now.Add(time.Duration(i))) {
					winners.Add(1)
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
	r.stopBroker()
	r.startBroker()
	late := r.locker()
	assert.False(t, late.wins("sweep", now.In(time.FixedZone("other", 3600))))
	assert.False(t, late.wins("sweep", now.AddDate(-1, 0, 0)), "however late it asks")
}

func TestLockAndClocks(t *testing.T) {
	l, now := newRig(t).locker(), time.Now()
	for i, step := range []struct {
		due time.Duration
		won bool
	}{
		{0, true},
		{365 * 24 * time.Hour, true}, // a clock that is a year ahead
		{365 * 24 * time.Hour, false},
		{0, false},          // does not make the bucket forget
		{time.Second, true}, // or stop the others
		{-2 * time.Hour, false},
		{2 * time.Second, true},
		{29 * time.Minute, true}, // a clock within the tolerance binds them
		{3 * time.Second, false},
		{29 * time.Minute, false},
	} {
		assert.Equal(t, step.won, l.wins("sweep", now.Add(step.due)), "step %d", i)
	}

	// As if the broker's clock were two hours slow.
	assert.True(t, l.wins("other", now.Add(2*time.Hour)))
	assert.True(t, l.wins("other", now.Add(2*time.Hour+time.Second)))
	assert.False(t, l.wins("other", now.Add(2*time.Hour)))
}

// This is the format that docs/fleet.md gives.
func TestLockBucketFormat(t *testing.T) {
	r := newRig(t)
	l, due := r.locker(), time.Date(2025, 1, 2, 3, 0, 0, 0, time.UTC)
	kv := r.bucket()
	status, err := kv.Status(bg)
	require.NoError(t, err)
	assert.Zero(t, status.TTL())
	assert.EqualValues(t, 1, status.History())

	keys := map[string]string{
		"nightly-Report_2": "nightly-Report_2", "a.b": "a=2Eb", "a=2Eb": "a=3D2Eb", "> *": "=3E=20=2A", "é/": "=C3=A9=2F",
		strings.Repeat("a", 1_000_000): "sha256/cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0",
	}
	for job, key := range keys {
		require.True(t, l.wins(job, due.Add(-time.Hour)))
		require.True(t, l.wins(job, due))
		entry, err := kv.Get(bg, key)
		require.NoError(t, err, key)
		assert.Regexp(t, `^\{"latest":\{"due":"2025-01-02T03:00:00Z","id":"\w+"\}\}$`, string(entry.Value()))
	}
	stored, err := kv.Keys(bg)
	require.NoError(t, err)
	assert.Len(t, stored, len(keys))

	_, err = kv.PutString(bg, "old", `{"latest":{"due":"2025-01-02T03:00:00Z","id":"A"},"ahead":{"due":"2025-01-02T05:00:00Z","id":"B"},"later":1}`)
	require.NoError(t, err)
	assert.False(t, l.wins("old", due))
	assert.True(t, l.wins("old", due.Add(time.Hour)))
	assert.False(t, l.wins("old", due.Add(2*time.Hour)), "the fast clock has run this one")
	assert.True(t, l.wins("old", due.Add(3*time.Hour)))
}

func TestLockRecovers(t *testing.T) {
	r := newRig(t)
	l, now := r.locker(), time.Now()
	_, err := r.bucket().PutString(bg, "sweep", "not JSON")
	require.NoError(t, err)
	_, err = l.lock(bg, "sweep", now)
	assert.ErrorContains(t, err, `natsfx.ScheduleLock("B"): reading the key sweep`)

	require.NoError(t, r.bucket().Delete(bg, "sweep"))
	assert.True(t, l.wins("sweep", now))

	require.NoError(t, r.js.DeleteKeyValue(bg, "B"))
	assert.True(t, l.wins("sweep", now.Add(1)))
	assert.True(t, l.logged("bucket is gone"))

	r.stopBroker()
	ctx, cancel := context.WithTimeout(bg, aWhile)
	defer cancel()
	won, err := l.lock(ctx, "sweep", now.Add(2))
	assert.False(t, won)
	assert.Error(t, err)
	r.startBroker()
	assert.True(t, l.wins("sweep", now.Add(2)))
}

// deafOnce is a bucket whose first write is stored, but gets no answer.
type deafOnce struct {
	jetstream.KeyValue
	done bool
}

func (kv *deafOnce) Create(ctx context.Context, key string, value []byte, opts ...jetstream.KVCreateOpt) (uint64, error) {
	revision, err := kv.KeyValue.Create(ctx, key, value, opts...)
	if !kv.done {
		kv.done, err = true, nats.ErrTimeout
	}
	return revision, err
}

type deafJetStream struct{ jetstream.JetStream }

func (js deafJetStream) KeyValue(ctx context.Context, bucket string) (jetstream.KeyValue, error) {
	kv, err := js.JetStream.KeyValue(ctx, bucket)
	return &deafOnce{KeyValue: kv}, err
}

func TestLockRecognisesItsOwnUnansweredClaim(t *testing.T) {
	r := newRig(t)
	l, now := r.locker(fx.Provide(func() jetstream.JetStream { return deafJetStream{r.js} })), time.Now()
	assert.True(t, l.wins("sweep", now))
	assert.False(t, l.wins("sweep", now))
}

func TestLockAtStart(t *testing.T) {
	r := newRig(t)
	for want, opts := range map[string]fx.Option{
		"there is no connection": natsfx.ScheduleLock("B"),
		"letters, digits":        fx.Options(fx.Provide(r.connection), natsfx.ScheduleLock("a.b")),
	} {
		assert.ErrorContains(t, fx.New(fx.NopLogger, opts).Err(), want)
	}

	_, err := r.js.CreateKeyValue(bg, jetstream.KeyValueConfig{Bucket: "B", History: 5, TTL: time.Hour})
	require.NoError(t, err)
	assert.True(t, r.locker().logged("has a TTL"))
	status, err := r.bucket().Status(bg)
	require.NoError(t, err)
	assert.EqualValues(t, 5, status.History(), "an existing bucket is left as it is")

	a := newApp(t, poolfx.Module, fx.Provide(r.connection), natsfx.ScheduleLock("C"))
	r.stopBroker()
	ctx, cancel := context.WithTimeout(bg, aWhile)
	defer cancel()
	assert.Error(t, a.Start(ctx))
}

func TestTheLocksDocumentedPermissionsAreEnough(t *testing.T) {
	allowed := []string{"$JS.API.INFO", "$JS.API.STREAM.CREATE.KV_B", "$JS.API.STREAM.INFO.KV_B", "$JS.API.DIRECT.GET.KV_B.>", "$KV.B.>"}
	r := newRig(t, users(), func(o *server.Options) { o.Users[1].Permissions.Publish.Allow = allowed })
	r.connectAppsAs("app")
	var conn *nats.Conn
	g, watcher := newGate(), r.scheduler(yearly, idle)
	defer g.open()
	r.scheduler(often, g.run, fx.Populate(&conn))
	r.until(g.has(1))
	claimed := r.stored()
	r.until(func() bool { return r.stored() != claimed }) // renewed
	g.open()
	r.shows(watcher, func(f *schedule.FleetStats) bool { return f.Last != nil })
	assert.NoError(t, conn.LastError())
}
