package schedule

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No test can set the wall clock or suspend a fake one, so these give a plan its readings.

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// planned starts a plan at noon. advance returns the due time as an offset from noon, or -1.
func planned(t *testing.T, cfg Config) (p *plan, s *settings, advance func(time.Duration) time.Duration) {
	cfg.Zone = "UTC"
	s, problems := parse(cfg)
	require.NoError(t, problems.Err())
	p = new(plan)
	p.begin(s, noon)
	return p, s, func(now time.Duration) time.Duration {
		if due, came := p.advance(s, noon.Add(now)); came {
			return due.Sub(noon)
		}
		return -1
	}
}

func TestOneRunMakesUpForAPause(t *testing.T) {
	for _, cfg := range []Config{{FixedRate: 10 * time.Second}, {FixedRate: 10 * time.Second, OncePerFleet: true}, {Cron: "*/10 * * * * *"}} {
		for _, pause := range []time.Duration{20 * time.Second, time.Hour, 50 * 365 * 24 * time.Hour} {
			p, _, advance := planned(t, cfg)
			assert.Equal(t, pause, advance(pause+3*time.Second), "it stands for the latest time that was missed")
			assert.Negative(t, advance(pause+3*time.Second))
			assert.Equal(t, pause+10*time.Second, p.next.Sub(noon), "the times have not moved")
		}
	}
}

func TestWallClockIsRecheckedEachMinute(t *testing.T) {
	for _, cfg := range []Config{{Cron: "@daily"}, {FixedRate: 24 * time.Hour, OncePerFleet: true}} {
		p, s, _ := planned(t, cfg)
		assert.Equal(t, time.Minute, p.sleep(s, noon))
		p.begin(s, time.Now())
		assert.NotContains(t, p.next.String(), "m=", "it has no monotonic reading")
	}
	p, s, _ := planned(t, Config{FixedRate: time.Hour, InitialDelay: time.Hour})
	assert.Equal(t, time.Hour, p.sleep(s, noon))
	p.begin(s, time.Now())
	p.advance(s, time.Now().Add(time.Hour))
	assert.Contains(t, p.next.String(), "m=", "other jobs keep theirs")
}

func TestWallClockSetBack(t *testing.T) {
	_, _, advance := planned(t, Config{Cron: "@hourly"})
	assert.Equal(t, time.Hour, advance(time.Hour))
	assert.Negative(t, advance(30*time.Minute))
	assert.Negative(t, advance(time.Hour), "a time does not run twice")
	assert.Equal(t, 2*time.Hour, advance(2*time.Hour))

	const year = 365 * 24 * time.Hour
	assert.Equal(t, year, advance(year))
	assert.Negative(t, advance(150*time.Minute))
	assert.Equal(t, 3*time.Hour, advance(3*time.Hour), "a corrected clock does not silence the job for a year")
}

func TestANewTimingAfterTheWallClockWasSetBack(t *testing.T) {
	_, s, _ := planned(t, Config{Cron: "@hourly"})
	last := past{since: noon.Add(-time.Minute), due: noon}
	assert.Equal(t, time.Hour, last.nextByWallClock(s, noon.Add(-30*time.Minute)).Sub(noon), "a time does not run twice")
	assert.Equal(t, -23*time.Hour, last.nextByWallClock(s, noon.Add(-24*time.Hour)).Sub(noon), "a corrected clock does not silence the job")
}
