package schedule_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor/schedule"
)

func TestFailuresLeftOutOfTheLogAreCounted(t *testing.T) {
	for name, end := range map[string]func(*schedule.Job){
		"within a second": func(j *schedule.Job) {
			_ = j.Reconfigure(func(c *schedule.Config) { c.Paused = true })
			sleep(time.Second)
		},
		"at the stop": (*schedule.Job).Stop,
	} {
		withRig(t, name, func(r *rig) {
			j := r.start(schedule.Config{FixedRate: 10 * time.Millisecond}, func(context.Context) error { return errDown })
			sleep(495 * time.Millisecond)
			end(j)
			told := 0
			for _, f := range r.log() {
				if told += f.Suppressed; f.Err != nil {
					told++
				}
			}
			assert.Equal(r, 50, told)
			assert.Len(r, r.log(), 11)
		})
	}
}
