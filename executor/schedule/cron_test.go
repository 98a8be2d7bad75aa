package schedule_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/schedule"
)

// nextTimes returns n times of an expression, in RFC 3339.
func nextTimes(t *testing.T, cron, zone, from string, n int) (times []string) {
	t.Helper()
	at, err := time.Parse(time.RFC3339, from)
	require.NoError(t, err)
	for range n {
		at, err = schedule.Config{Cron: cron, Zone: zone}.Next(at)
		require.NoError(t, err)
		times = append(times, at.Format(time.RFC3339))
	}
	return times
}

func TestCronAgreesWithSpring(t *testing.T) {
	file, err := os.ReadFile("testdata/cron-vectors.jsonl")
	require.NoError(t, err)
	lines := slices.Collect(bytes.Lines(file))
	require.Len(t, lines, 300)
	for _, line := range lines {
		var v struct {
			Cron, From string
			Next       []string
		}
		require.NoError(t, json.Unmarshal(line, &v))
		assert.Equal(t, v.Next, nextTimes(t, v.Cron, "UTC", v.From, 5), v.Cron)
	}
}

func TestCronDays(t *testing.T) {
	// January 2027 begins on a Friday.
	for cron, want := range map[string]string{
		"0 0 0 13 * FRI":         "2027-08-13 2028-10-13", // six fields: both
		"0 0 13 * FRI":           "01-08 01-13 01-15",     // five: either
		"0 0 1-31 * MON":         "01-02 01-03",
		"0 0 */2 * MON":          "01-11 01-25 02-01", // unless one starts with *
		"0 0 4 * */2":            "02-04 03-04 04-04",
		"0 0 13 * *":             "01-13 02-13",
		"0 0 ? * FRI":            "01-08 01-15",
		"0 0 0 * * */2":          "01-03 01-04 01-06 01-08", // Spring counts from Monday
		"0 0 * * */2":            "01-02 01-03 01-05 01-07", // and crontab from Sunday
		"0 0 0 * * 0/3":          "01-02 01-03 01-06",
		"0 0 0 * * 7":            "01-03 01-10",
		"0 0 0 * * SUN-TUE":      "01-03 01-04 01-05 01-10",
		"0 0 * * sun-tue":        "01-03 01-04 01-05 01-10",
		"0 0 * * sun":            "01-03 01-10",
		"0 0 * * fri-sun":        "01-02 01-03 01-08",
		"0 0 0 * * 1L,5L":        "01-25 01-29 02-22",
		"0 0 0 * * SUNL,7#1,WED": "01-03 01-06 01-13 01-20 01-27 01-31",
		"0 0 0 * * MON#5":        "03-29 05-31",
		"0 0 0 1,L * *":          "01-31 02-01 02-28",
		"0 0 0 28W * *":          "01-28 03-29", // February ends on Sunday the 28th
		"0 0 0 28W,LW * *":       "01-28 01-29 02-26",
		"*/60 */60 */24 * * *":   "01-02 01-03",
		"0 0 0 30/5 JAN,jul *":   "01-30 07-30",
		" @DAILY\n":              "01-02 01-03",
		"@midnight":              "01-02",
		"@annually":              "2028-01-01",
		"0\t0  0 29 2 MON":       "2044-02-29 2072-02-29 2112-02-29", // 40 years across 2100
	} {
		var times []string
		for day := range strings.FieldsSeq(want) {
			if len(day) == len("01-02") {
				day = "2027-" + day
			}
			times = append(times, day+"T00:00:00Z")
		}
		assert.Equal(t, times, nextTimes(t, cron, "UTC", "2027-01-01T00:00:00.5Z", len(times)), cron)
	}
}

func TestBadCronSaysWhatIsWrong(t *testing.T) {
	for cron, want := range map[string]string{
		"@every 5m":                 "fixed rate",
		"-":                         "pause it",
		"@reboot":                   "the macros are",
		"TZ=UTC 0 0 * * *":          "remove TZ=",
		"CRON_TZ=UTC 0 0 0 * * *":   "remove TZ=",
		" ":                         "has 0",
		"* * * *":                   "has 4",
		"0 0 0 * * ? 2030":          "has 7",
		"0 0 0 30 2 *":              "never fires",
		"0 0 31 4,6 *":              "never fires",
		"0 0 0 1 * MON#2":           "never fires",
		"0 0 0 30W 2 *":             "never fires",
		"60 * * * * *":              `the second is "60": a value must be from 0 to 59`,
		"0 24 * * *":                `the hour is "24"`,
		"0 0 0 0 * *":               "from 1 to 31",
		"0 0 0 * JUNE *":            "a name such as JAN",
		"0 0 0 * * 8":               "from 0 to 7",
		"0 0 0 * * 8L":              "from 0 to 7",
		"0 0 0 * * MON#6":           "FRI#5",
		"0 0 0 * * L":               "FRIL",
		"0 0 22-2 * * *":            "backwards",
		"0 0 0 * * FRI-MON":         "backwards",
		"*/0 * * * * *":             "positive",
		"1,,2 * * * * *":            "commas",
		"? * * * * *":               "commas",
		"H * * * *":                 "from 0 to 59",
		"0 0 0 31W * *":             "write LW",
		"0 0 0 32W * *":             "from 1 to 31",
		"0 0 0 L-28 * *":            "-1 to -27",
		"0 0 0 W * *":               "15W",
		strings.Repeat("1,", 1<<20): "longer than 512",
	} {
		_, err := schedule.Config{Cron: cron}.Next(time.Now())
		if assert.ErrorContains(t, err, want, "%.40s", cron) {
			assert.Less(t, len(err.Error()), 300)
		}
	}
	_, err := schedule.Config{FixedRate: time.Second}.Next(time.Now())
	assert.ErrorContains(t, err, "Cron is empty")
}

func TestDaysOnWhichClocksChange(t *testing.T) {
	const newYork, saoPaulo, lordHowe = "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe"
	for _, c := range []struct{ zone, cron, times string }{ // the first time is where the search starts
		// 02:00 becomes 03:00.
		{newYork, "0 30 2 * * *", "2027-03-13T02:30:00-05:00 2027-03-14T03:00:00-04:00 2027-03-15T02:30:00-04:00"},
		{newYork, "0 */20 2,3 * * *", "2027-03-14T01:59:59-05:00 2027-03-14T03:00:00-04:00 2027-03-14T03:20:00-04:00"},
		{newYork, "0 30 * * * *", "2027-03-14T01:30:00-05:00 2027-03-14T03:30:00-04:00"},
		// 02:00 becomes 01:00.
		{newYork, "0 30 1 * * *", "2027-11-06T12:00:00-04:00 2027-11-07T01:30:00-04:00 2027-11-08T01:30:00-05:00"},
		{newYork, "0 30 1 * * *", "2027-11-07T01:10:00-05:00 2027-11-08T01:30:00-05:00"},
		{newYork, "0 0 2 * * *", "2027-11-07T00:00:00-04:00 2027-11-07T02:00:00-05:00"},
		{newYork, "30 0-23 * * *", "2027-11-07T01:00:00-04:00 2027-11-07T01:30:00-04:00 2027-11-07T01:30:00-05:00 2027-11-07T02:30:00-05:00"},
		// Midnight becomes 01:00, and in February 23:00.
		{saoPaulo, "@daily", "2018-11-03T00:00:00-03:00 2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00"},
		{saoPaulo, "0 30 23 * * *", "2018-02-17T12:00:00-02:00 2018-02-17T23:30:00-02:00 2018-02-18T23:30:00-03:00"},
		{saoPaulo, "@daily", "2018-02-17T00:00:00-02:00 2018-02-18T00:00:00-03:00 2018-02-19T00:00:00-03:00"},
		// 02:00 becomes 02:30, and in April 01:30.
		{lordHowe, "0 0 9 * * *", "2027-10-02T09:00:00+10:30 2027-10-03T09:00:00+11:00 2027-10-04T09:00:00+11:00"},
		{lordHowe, "0 15 2 * * *", "2027-10-02T02:15:00+10:30 2027-10-03T02:30:00+11:00 2027-10-04T02:15:00+11:00"},
		{lordHowe, "0 45 1 * * *", "2027-04-04T00:00:00+11:00 2027-04-04T01:45:00+11:00 2027-04-05T01:45:00+10:30"},
		{lordHowe, "@hourly", "2027-04-04T01:00:00+11:00 2027-04-04T02:00:00+10:30"},
		// Samoa had no 30 December 2011.
		{"Pacific/Apia", "0 0 12 * * *", "2011-12-29T12:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		// The end of a leap year, beyond the zone's table.
		{newYork, "0 0 12 * * *", "2040-12-30T12:00:00-05:00 2040-12-31T12:00:00-05:00 2041-01-01T12:00:00-05:00"},
		{newYork, "0 0 0 29 2 MON", "2072-02-29T00:00:00-05:00 2112-02-29T00:00:00-05:00"},
	} {
		times := strings.Fields(c.times)
		assert.Equal(t, times[1:], nextTimes(t, c.cron, c.zone, times[0], len(times)-1), "%s in %s", c.cron, c.zone)
	}
}

// The model watches the clocks a quarter of an hour at a time, around each change in a year.
func TestCronAgreesWithAModelOfTheClocks(t *testing.T) {
	const tick = 15 * time.Minute
	for name, year := range map[string]int{"America/New_York": 2041, "America/Sao_Paulo": 2018, "Australia/Lord_Howe": 2027, "Europe/Dublin": 2027} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		reading := func(at time.Time) time.Time {
			_, offset := at.In(zone).Zone()
			return at.UTC().Add(time.Duration(offset) * time.Second)
		}
		_, first := time.Date(year, 1, 2, 0, 0, 0, 0, zone).ZoneBounds()
		_, second := first.ZoneBounds()
		for _, change := range []time.Time{first, second} {
			for _, hour := range []string{"*", "23", "0", "1", "2", "3"} {
				for minute := 0; minute < 60; minute += 15 {
					matches := func(r time.Time) bool { return r.Minute() == minute && (hour == "*" || hour == fmt.Sprint(r.Hour())) }
					cfg := schedule.Config{Cron: fmt.Sprintf("%d %s * * *", minute, hour), Zone: name}
					start := change.Add(-4 * time.Hour)
					highest, asked := reading(start), start
					for now := start.Add(tick); now.Before(change.Add(28 * time.Hour)); now = now.Add(tick) {
						fires := hour == "*" && matches(reading(now))
						for hour != "*" && highest.Before(reading(now)) {
							highest = highest.Add(tick)
							fires = fires || matches(highest)
						}
						for ; fires && asked.Before(now); asked = asked.Add(tick) {
							if asked.After(change.Add(2*time.Hour)) && asked.Minute() != minute {
								continue // far from the change, once an hour is enough
							}
							got, err := cfg.Next(asked)
							require.NoError(t, err)
							require.True(t, got.Equal(now), "%s in %s after %v: got %v, want %v", cfg.Cron, name, asked, got, now)
						}
					}
				}
			}
		}
	}
}

func TestEmptyZoneIsTheLocalOne(t *testing.T) {
	next, err := schedule.Config{Cron: "0 0 9 * * *"}.Next(time.Date(2027, 1, 1, 0, 0, 0, 0, time.FixedZone("other", 12345)))
	require.NoError(t, err)
	assert.Same(t, time.Local, next.Location())
	assert.Equal(t, "09:00:00", next.Format(time.TimeOnly))
}
