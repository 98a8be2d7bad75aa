package actuator

import (
	"sync"
	"time"
)

const (
	sampleEvery  = time.Second
	recentWindow = 10 * time.Second // of rates, recent percentiles and findings
	chartWindow  = 2 * time.Minute  // of the charts, and the most that sizing looks back
)

// A monitor has every member sample its stats at the same times. Pools and
// commands only count, so rates and trends come from those samples.
type monitor struct {
	kinds []*kind

	mu     sync.Mutex  // also guards each kind's members, and their samples
	sweeps []time.Time // over chartWindow; never empty, and only appended to
}

// A baseline says how to make the first sample of a new member.
type baseline struct {
	at time.Time

	// fromZero is set for a member that appeared after the sweep at that time,
	// and so had done nothing by then. Otherwise it is older than the monitor,
	// and what it has done so far is not recent.
	fromZero bool
}

func newMonitor(kinds []*kind) *monitor {
	m := &monitor{kinds: kinds, sweeps: []time.Time{time.Now()}}
	for _, k := range kinds {
		k.members.update(baseline{at: m.swept()})
	}
	return m
}

// swept returns the time of the last sweep. The caller holds the lock.
func (m *monitor) swept() time.Time { return m.sweeps[len(m.sweeps)-1] }

// records returns the records of a kind's members, in order of name.
func (m *monitor) records(k *kind) []*record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return k.members.update(baseline{at: m.swept(), fromZero: true})
}

// members returns a kind's members, in order of name.
func (m *monitor) members(k *kind) (all []member) {
	for _, r := range m.records(k) {
		all = append(all, r.member)
	}
	return all
}

// drop frees the record of a thing that has gone. A handler that was not started would otherwise
// keep it until the next request.
func (m *monitor) drop(thing any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.kinds {
		k.members.drop(thing)
	}
}

// onDrop has forget called once a member has gone.
func (m *monitor) onDrop(k *kind, gone member, forget func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	k.members.onDrop(gone, forget)
}

// sweep samples every member, unless that was done within the given time.
func (m *monitor) sweep(unlessWithin time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Sub(m.swept()) < unlessWithin {
		return
	}
	for _, k := range m.kinds {
		for _, r := range k.members.update(baseline{at: m.swept(), fromZero: true}) {
			r.member.sample(now)
			i, canTell := r.member.(idler)
			r.idle = canTell && i.idle(now)
		}
	}
	m.sweeps = covering(append(m.sweeps, now), func(at time.Time) bool { return now.Sub(at) < chartWindow })
}

// look calls copyPast under the lock, to copy what a member's sample method writes, and returns
// the times of the sweeps. It first sweeps if nothing else does, as in a handler that was not started.
func (m *monitor) look(copyPast func()) (sweeps []time.Time) {
	m.sweep(sampleEvery * 3 / 2)
	m.mu.Lock()
	defer m.mu.Unlock()
	copyPast()
	return m.sweeps
}

// toJudge returns the members that may have a finding.
func (m *monitor) toJudge() (some []*record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, k := range m.kinds {
		all := k.members.inOrder
		if all == nil { // a member has gone since the sweep
			all = k.members.update(baseline{at: m.swept(), fromZero: true})
		}
		for _, r := range all {
			if !r.idle || r.troubled {
				some = append(some, r)
			}
		}
	}
	return some
}
