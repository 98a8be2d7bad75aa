package actuator

import (
	"slices"
	"sync"
	"time"
)

const (
	sampleEvery  = time.Second
	recentWindow = 10 * time.Second // of rates, recent percentiles and findings
)

// A monitor has every member sample its stats at the same times. Pools and
// commands only count, so rates and trends come from those samples.
type monitor struct {
	kinds []*kind

	mu    sync.Mutex // also guards each kind's members, and their samples
	swept time.Time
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
	m := &monitor{kinds: kinds, swept: time.Now()}
	for _, k := range kinds {
		k.members.update(baseline{at: m.swept})
	}
	return m
}

// records returns the records of a kind's members, in order of name.
func (m *monitor) records(k *kind) []*record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return k.members.update(baseline{at: m.swept, fromZero: true})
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
	if now.Sub(m.swept) < unlessWithin {
		return
	}
	for _, k := range m.kinds {
		for _, r := range k.members.update(baseline{at: m.swept, fromZero: true}) {
			r.member.sample(now)
		}
	}
	m.swept = now
}

// past returns a copy of what a member's sample method writes. It first sweeps
// if nothing else does, as in a handler that was not started.
func past[T any](m *monitor, samples *T) T {
	m.sweep(sampleEvery * 3 / 2)
	m.mu.Lock()
	defer m.mu.Unlock()
	return *samples
}

// covering returns the items within a window and the one before them, which is
// where the window's counts start from.
func covering[T any](items []T, within func(T) bool) []T {
	first := slices.IndexFunc(items, within)
	if first < 0 {
		first = len(items)
	}
	return items[max(0, first-1):]
}

// recent trims samples to the nearest that they come to the recent window.
func recent[S interface{ taken() time.Time }](samples []S, now time.Time) []S {
	return covering(samples, func(s S) bool { return now.Sub(s.taken()) < recentWindow-sampleEvery/2 })
}

// recentStats are a member's stats of type S over the recent window.
type recentStats[S any] struct {
	stats   func() S
	samples []*statsAt[S]
}

type statsAt[S any] struct {
	at    time.Time
	stats S
}

func (s *statsAt[S]) taken() time.Time { return s.at }

func newRecentStats[S any](stats func() S, b baseline) *recentStats[S] {
	first := &statsAt[S]{at: b.at}
	if !b.fromZero {
		first.stats = stats()
	}
	return &recentStats[S]{stats, []*statsAt[S]{first}}
}

func (r *recentStats[S]) sample(now time.Time) {
	r.samples = recent(append(r.samples, &statsAt[S]{now, r.stats()}), now)
}

// read returns the stats at the start of the window and now. The window is at least a second.
func (r *recentStats[S]) read(m *monitor) (then, now *S, window time.Duration) {
	samples := past(m, &r.samples)
	at, now := time.Now(), new(r.stats()) // after the samples, so that no count goes down
	first := recent(samples, at)[0]
	return &first.stats, now, max(at.Sub(first.at), time.Second)
}
