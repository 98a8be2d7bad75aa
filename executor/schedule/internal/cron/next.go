package cron

import (
	"slices"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// An Expression is a parsed cron expression. It is safe for concurrent use.
//
// It matches readings: what a zone's clocks show, held as the time in UTC that looks
// the same. When clocks go forward some readings never happen, and when they go back
// some happen twice.
type Expression struct{ spec gocron.SpecSchedule }

// Next returns the expression's first time in the zone that is later than after.
//
// An expression that matches every hour simply fires whenever the clocks match it. Any
// other names a time of day, and fires once for each matching reading: at the jump for
// those that are skipped, and at the first of two that are repeated.
func (e *Expression) Next(after time.Time, zone *time.Location) time.Time {
	const allHours = 1<<24 - 1
	timeOfDay := e.spec.Hour&allHours != allHours

	// Search one period at a time, in each of which the offset from UTC is constant.
	for p := periodAt(after.In(zone)); ; {
		from := after.Add(p.offset)
		if timeOfDay {
			if shown := p.lastReadingBefore(); shown.After(from) {
				from = shown
			}
		}
		reading := e.nextReading(from)
		if reading.IsZero() {
			return reading
		}
		if at := reading.Add(-p.offset); p.end.IsZero() || at.Before(p.end) {
			return at.In(zone)
		}
		following := periodAt(p.end)
		if timeOfDay && reading.Before(p.end.Add(following.offset)) {
			return p.end
		}
		after, p = p.end.Add(-time.Second), following
	}
}

// A period is a stretch of time in which a zone's clocks do not change.
type period struct {
	start, end time.Time     // zero if there is none
	offset     time.Duration // from UTC
}

func periodAt(t time.Time) period {
	p := period{offset: offsetAt(t)}
	p.start, p.end = t.ZoneBounds()
	// Beyond a zone's table of changes, ZoneBounds ends each year after 365 days, and
	// so on the last day of a leap year it returns an end that has passed.
	if !p.end.IsZero() && !p.end.After(t) {
		p.end = p.end.Add(24 * time.Hour)
	}
	return p
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// lastReadingBefore returns what the clocks showed a second before the period began.
func (p period) lastReadingBefore() time.Time {
	if p.start.IsZero() {
		return time.Time{}
	}
	before := p.start.Add(-time.Second)
	return before.Add(offsetAt(before))
}

// nextReading returns the first matching reading after the given one, or zero.
func (e *Expression) nextReading(after time.Time) time.Time {
	for limit := after.AddDate(searchYears, 0, 0); after.Before(limit); {
		if after = e.spec.Next(after.UTC()); after.IsZero() || e.springAgrees(after) {
			return after
		}
		after = time.Date(after.Year(), after.Month(), after.Day(), 23, 59, 59, 0, time.UTC)
	}
	return time.Time{}
}

// springAgrees reports whether Spring matches a reading that go-cron does. They differ
// on a day such as 30W in a month that ends on Sunday the 30th. go-cron moves it back to
// Friday. Spring moves a Sunday only forwards, and so has no time in that month.
func (e *Expression) springAgrees(reading time.Time) bool {
	if reading.Weekday() != time.Friday || reading.AddDate(0, 0, 3).Day() != 1 {
		return true
	}
	movedBack := gocron.DomConstraint{Type: gocron.DomNearestWeekday, N: reading.Day() + 2}
	without := e.spec
	without.DomConstraints = slices.DeleteFunc(slices.Clone(without.DomConstraints), func(c gocron.DomConstraint) bool { return c == movedBack })
	return without.Next(reading.Add(-time.Second)).Equal(reading)
}
