package broker_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/testproc"
)

func idle(context.Context) error { return nil }

// yearly never comes during a test, so a process that has it only watches.
var yearly = schedule.Config{FixedRate: 365 * 24 * time.Hour, InitialDelay: time.Hour}

// shows waits until the job's view of the fleet is as wanted, and returns it.
func (r *rig) shows(s scheduler, wanted func(*schedule.FleetStats) bool) (fleet *schedule.FleetStats) {
	r.t.Helper()
	r.until(func() bool { fleet = s.Stats().Fleet; return fleet != nil && wanted(fleet) })
	return fleet
}

func anything(*schedule.FleetStats) bool { return true }

// store creates the bucket, with a value for the job.
func (r *rig) store(value string) {
	kv, err := r.js.CreateOrUpdateKeyValue(bg, jetstream.KeyValueConfig{Bucket: "B"})
	require.NoError(r.t, err)
	_, err = kv.PutString(bg, "sweep", value)
	require.NoError(r.t, err)
}

func (r *rig) stored() string {
	entry, err := r.bucket().Get(bg, "sweep")
	require.NoError(r.t, err)
	return string(entry.Value())
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func (s scheduler) pause() {
	require.NoError(s.t, s.Reconfigure(func(c *schedule.Config) { c.Paused = true }))
}

func TestLockShowsEveryProcessWhoRanAndHow(t *testing.T) {
	r := newRig(t)
	g, watcher := newGate(), r.scheduler(yearly, idle)
	defer g.open()
	assert.Zero(t, r.shows(watcher, anything).Claimed)
	var mended atomic.Bool
	runner := r.scheduler(often, func(ctx context.Context) error {
		if mended.Load() {
			return nil
		}
		return errors.Join(g.run(ctx), errors.New("no disk "+strings.Repeat("é", 5000)))
	})
	host, _ := os.Hostname()
	process := host + ":" + strconv.Itoa(os.Getpid())

	running := r.shows(watcher, func(f *schedule.FleetStats) bool { return f.Running != nil }).Running
	assert.Equal(t, process, running.Process)
	assert.Regexp(t, timesIn(`^\{"latest":\{"due":T,"id":"\w+","next":T\},"running":\{"due":T,"id":"\w+","process":"`+process+`","began":T,"until":T\}\}$`), r.stored())
	r.until(func() bool { return runner.Stats().Overdue > time.Second }) // the run holds up the whole fleet

	runner.pause()
	g.open()
	fleet := r.shows(watcher, func(f *schedule.FleetStats) bool { return f.Last != nil })
	assert.Nil(t, fleet.Running)
	assert.Equal(t, running.Due, fleet.Last.Due)
	assert.Equal(t, "no disk "+strings.Repeat("é", 508), fleet.Last.Error.Message, "cut to 1 KiB")
	assert.True(t, watcher.Stats().Failing)
	assert.Regexp(t, timesIn(`,"last":\{"due":T,"id":"\w+","process":"`+process+
		`","began":T,"ended":T,"result":"failure","errorType":"\*errors.joinError","error":"no disk é+"\}\}$`), r.stored())

	mended.Store(true)
	require.NoError(t, runner.Reconfigure(func(c *schedule.Config) { c.Paused = false }))
	r.until(func() bool { return !runner.Stats().LastSuccess.IsZero() })
	require.NoError(t, runner.stop())
	assert.Regexp(t, timesIn(`"result":"success"\},"lastSuccess":T\}$`), r.stored(), "and neither the long run nor the pause has missed a time")
	for _, s := range []scheduler{watcher, r.scheduler(yearly, idle)} {
		assert.Nil(t, r.shows(s, func(f *schedule.FleetStats) bool { return !f.LastSuccess.IsZero() }).Unfinished)
		assert.False(t, s.Stats().Failing)
	}
}

func timesIn(pattern string) string {
	return strings.ReplaceAll(pattern, ":T", `:"\d{4}-\d\d-\d\dT[\d:.]+Z"`)
}

func TestLockShowsATimeThatPassedWhileAllWereDown(t *testing.T) {
	r := newRig(t)
	everySecond := schedule.Config{FixedRate: time.Second}
	before := r.scheduler(everySecond, idle)
	r.until(func() bool { return before.Stats().Runs > 0 })
	require.NoError(t, before.stop())
	stopped := time.Now()
	time.Sleep(2 * time.Second)

	after := r.scheduler(everySecond, idle)
	fleet := r.shows(after, func(f *schedule.FleetStats) bool { return f.Claimed.After(stopped) })
	assert.WithinRange(t, fleet.Missed, stopped, fleet.Claimed.Add(-time.Second))
	assert.Contains(t, r.stored(), `"missed":"`+stamp(fleet.Missed), "it outlasts the next run")
}

func TestLockShowsWhatItFindsAtStart(t *testing.T) {
	t.Parallel()
	// The job is daily, at a time that was an hour ago.
	const day = 24 * time.Hour
	today := time.Now().UTC().Add(-time.Hour).Truncate(time.Second)
	daily := schedule.Config{Cron: fmt.Sprintf("%d %d %d * * *", today.Second(), today.Minute(), today.Hour()), Zone: "UTC"}
	claimed := func(due time.Time, more string) string {
		return `{"latest":{"due":"` + stamp(due) + `","id":"A"` + more + `}`
	}
	leased := func(until time.Time) string {
		return claimed(today, "") + `,"running":{"due":"` + stamp(today) + `","id":"A","process":"web-1:7","until":"` + stamp(until) + `"}`
	}
	for name, test := range map[string]struct {
		value      string
		missed     time.Time
		unfinished bool
	}{
		"a value with only a claim":               {value: claimed(today, "")},
		"days with no claim":                      {value: claimed(today.Add(-3*day), ""), missed: today},
		"a job that was weekly until this deploy": {value: claimed(today.Add(-3*day), `,"next":"`+stamp(today.Add(4*day))+`"`)},
		"a lease that has lapsed":                 {value: leased(today.Add(time.Minute)), unfinished: true},
		"a lease from a clock that was wrong":     {value: leased(today.Add(365 * day)), unfinished: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.store(test.value + "}")
			s := r.scheduler(daily, idle)
			fleet := r.shows(s, anything)
			assert.Equal(t, test.missed, fleet.Missed.UTC())
			assert.Equal(t, test.unfinished, fleet.Unfinished != nil)
			assert.Nil(t, fleet.Running)
			assert.True(t, s.wins("sweep", time.Now()))
		})
	}
}

// claimWithoutLease claims a time as a0bf9fc does. It knows only these fields, and so drops the rest.
func claimWithoutLease(t *testing.T, kv jetstream.KeyValue, due time.Time) bool {
	type claim struct {
		Due time.Time `json:"due"`
		ID  string    `json:"id"`
	}
	for {
		var record struct {
			Latest claim `json:"latest,omitzero"`
			Ahead  claim `json:"ahead,omitzero"`
		}
		entry, err := kv.Get(bg, "sweep")
		if !assert.NoError(t, err) || !assert.NoError(t, json.Unmarshal(entry.Value(), &record)) || !due.After(record.Latest.Due) {
			return false
		}
		record.Latest = claim{due.UTC(), rand.Text()}
		value, _ := json.Marshal(record)
		if _, err = kv.Update(bg, "sweep", value, entry.Revision()); !errors.Is(err, jetstream.ErrKeyExists) {
			return assert.NoError(t, err)
		}
	}
}

func TestLockSharesItsBucketWithProcessesThatHaveNoLease(t *testing.T) {
	r := newRig(t)
	now := time.Now()
	r.store(`{"latest":{"due":"` + stamp(now) + `","id":"A"}}`)
	lockers, kv := []*locker{r.locker(), r.locker()}, r.bucket()
	var oldWins, newWins int
	for i := 0; i < 100 || oldWins == 0 || newWins == 0; i++ {
		due := now.Add(time.Duration(i + 1))
		ctx, endRun := context.WithCancel(bg)
		var byOld, byNew atomic.Int32
		var askers sync.WaitGroup
		for _, l := range lockers {
			askers.Go(func() {
				won, err := l.lock(ctx, "sweep", due)
				if assert.NoError(t, err) && won {
					byNew.Add(1)
				}
			})
		}
		askers.Go(func() {
			time.Sleep(time.Duration(i%8) * 200 * time.Microsecond)
			if claimWithoutLease(t, kv, due) {
				byOld.Add(1)
			}
		})
		askers.Wait()
		endRun() // its write races with the next time's
		require.EqualValues(t, 1, byOld.Load()+byNew.Load())
		require.False(t, claimWithoutLease(t, kv, due))
		require.Less(t, i, 5000, "one side never wins")
		oldWins, newWins = oldWins+int(byOld.Load()), newWins+int(byNew.Load())
	}
}

func TestLockPutsBackALeaseThatWasDropped(t *testing.T) {
	r := newRig(t)
	g := newGate()
	defer g.open()
	s, other := r.scheduler(often, g.run), r.locker()
	r.until(g.has(1))
	s.pause()
	held := func() bool { return strings.Contains(r.stored(), `"running"`) }

	require.True(t, claimWithoutLease(t, r.bucket(), time.Now()))
	r.until(held)
	assert.False(t, other.wins("sweep", time.Now()))

	// If another process gets in first, the runs overlap, and both go on.
	ctx, endOther := context.WithCancel(bg)
	defer endOther()
	r.until(func() bool {
		claimWithoutLease(t, r.bucket(), time.Now())
		won, _ := other.lock(ctx, "sweep", time.Now())
		return won
	})
	time.Sleep(3 * time.Second)
	endOther()
	g.open()
	assert.Nil(t, r.shows(s, func(f *schedule.FleetStats) bool { return f.Last != nil }).Last.Error)
}

func TestLockLetsARareJobRideOutALongOutage(t *testing.T) {
	testproc.Slow(t)
	r := newRig(t)
	watcher, cable, g := r.scheduler(yearly, idle), r.cable(), newGate()
	defer g.open()
	runner := r.scheduler(often, g.run)
	r.until(g.has(1))
	require.NoError(t, runner.Reconfigure(func(c *schedule.Config) { c.FixedRate = yearly.FixedRate }))
	time.Sleep(3 * time.Second) // for a renewal to see that

	mend := cable.Cut()
	defer mend()
	r.shows(watcher, func(f *schedule.FleetStats) bool { return f.Unfinished != nil })
	assert.True(t, runner.Stats().Running, "no other process could begin a run, so this one is not cancelled")
	g.open()
	mend()
	fleet := r.shows(watcher, func(f *schedule.FleetStats) bool { return f.Last != nil })
	assert.Nil(t, fleet.Last.Error)
	assert.Nil(t, fleet.Unfinished)
}
