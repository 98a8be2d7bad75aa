package schedule_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

func TestStatsSayWhatAJobIsDoing(t *testing.T) {
	withRig(t, "a run that waits for a worker, runs, and fails", func(r *rig) {
		r.occupy(r.pool(executor.Single()), 90*time.Second)
		j := r.job("sweep", schedule.Config{FixedRate: time.Minute, InitialDelay: 40 * time.Second, Pool: "p"},
			func(context.Context) error { time.Sleep(20 * time.Second); return errors.New("no table") })
		at := func(seconds time.Duration) schedule.Stats {
			time.Sleep(time.Until(r.began.Add(seconds * time.Second)))
			synctest.Wait()
			return j.Stats()
		}
		assert.False(r, j.Stats().Started)
		j.Start()

		s := at(50)
		assert.Equal(r, []bool{true, true, false}, []bool{s.Started, s.Queued, s.Running})
		assert.Equal(r, 10*time.Second, s.Overdue)

		s = at(105)
		assert.Equal(r, []bool{false, true}, []bool{s.Queued, s.Running})
		assert.Equal(r, schedule.SkippedBusy, s.SkipReason)
		assert.Equal(r, 100*time.Second, s.LastSkip.Sub(r.began))

		s = at(115)
		assert.True(r, s.Failing)
		assert.Zero(r, s.LastSuccess)
		assert.Equal(r, 20*time.Second, s.LastDuration)
		assert.Equal(r, &schedule.RunError{Type: "*errors.errorString", Message: "no table"}, s.LastError)

		j.Stop()
		assert.True(r, j.Stats().Stopped)
	})
}
