package actuator

import (
	"time"
)

// A callPoint has the calls that ended between one sweep and the next.
type callPoint struct {
	outcomes []uint32 // in the order of the variable outcomes; nil if no call ended
	timed    bool
	p99      time.Duration
}

func (c *watchedCommand) sample(now time.Time) {
	if before, after := c.sampleChange(now); after != nil {
		times := timesBetween(&before.Latency, &after.Latency)
		p := callPoint{make([]uint32, len(outcomes)), times.Count() > 0, times.Quantile(0.99)}
		for i, o := range outcomes {
			p.outcomes[i] = uint32(o.read(after) - o.read(before))
		}
		c.points.add(now, p)
	}
	c.points.trim(now, chartWindow)
}

// A callChartPoint covers the time since the one before.
type callChartPoint struct {
	Age       float32            `json:"age"`
	PerSecond map[string]float32 `json:"perSecond"` // by outcome, without those that did not happen
	Latency   *float32           `json:"latency"`   // p99; null if no call was timed
}

func (c *watchedCommand) chart() []callChartPoint {
	var points timeline[callPoint]
	sweeps := c.h.monitor.look(func() { points = c.points })
	chart, before := []callChartPoint{}, time.Time{}
	for at, latest := range points.atEach(sweeps) {
		p := callChartPoint{Age: float32(time.Since(at).Seconds()), PerSecond: map[string]float32{}}
		if latest.at.Equal(at) { // or no call has ended since the sweep before
			for i, n := range latest.value.outcomes {
				if n > 0 {
					p.PerSecond[outcomes[i].Name] = float32(n) / float32(max(at.Sub(before), time.Millisecond).Seconds())
				}
			}
			if latest.value.timed {
				p.Latency = new(float32(latest.value.p99.Seconds()))
			}
		}
		if !before.IsZero() {
			chart = append(chart, p)
		}
		before = at
	}
	return chart
}
