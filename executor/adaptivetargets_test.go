package executor_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor"
)

const loadCeiling = 2000

// A target is a kind of load, and what an adaptive pool must achieve under it, from a cold start.
type target struct {
	name     string
	share    float64     // of the successes of the best fixed size, at least
	slowdown float64     // at most; 0 for any
	edit     func(*load) // turns a steady overload into this kind
}

var targets = []target{
	{"no bottleneck, and the load steps ten times up and down", 0.97, 0, func(l *load) {
		l.past, l.demand = noLimit, [3]float64{0.1, 1, 0.1}
	}},
	{"0.7 of the capacity", 0.98, 1.2, func(l *load) { l.demand = [3]float64{0.7, 0.7, 0.7} }},
	{"twice the capacity, from the first second", 0.90, 1.4, func(*load) {}},
	{"twice the capacity, after a calm", 0.90, 1.4, func(l *load) { l.demand[0] = 0.5 }},
	{"the downstream thrashes", 0.85, 1.4, func(l *load) { l.past = thrashes }},
	{"the slots halve, then recover", 0.85, 1.4, func(l *load) {
		l.changes[0] = func(d *downstream) { d.slots = l.slots / 2 }
		l.changes[1] = func(d *downstream) { d.slots = l.slots }
	}},
	{"latency triples with no congestion", 0.92, 0, func(l *load) {
		l.past, l.demand = noLimit, [3]float64{1, 1, 1}
		l.changes[0] = func(d *downstream) { d.slowdown = 3 }
	}},
	{"heavy-tailed run times", 0.80, 1.6, func(l *load) { l.shape = wildShapes[l.seed%2] }},
	{"bimodal run times", 0.80, 1.6, func(l *load) { l.shape = wildShapes[2+l.seed%2] }},
	{"two tasks a second, of 2 s each", 0.99, 0, func(l *load) {
		l.past, l.slots, l.work, l.demand = noLimit, 4, 2*time.Second, [3]float64{1, 1, 1}
	}},
	{"one producer under Block", 0.90, 1.4, func(l *load) { l.blocks = true }},
	{"the downstream fails fast", 0.90, 0, func(l *load) { l.past = failsFast }},
	{"a 30 s hang", 0.97, 0, func(l *load) {
		l.demand = [3]float64{0.7, 0.7, 0.7}
		l.changes[0] = func(d *downstream) { d.hungUntil = time.Now().Add(30 * time.Second) }
	}},
	{"30% fail whatever the load", 0.80, 1.4, func(l *load) { l.failRate = 0.3 }},
	{"four pools share the downstream", 0.90, 1.6, func(l *load) {
		// Each pool starts at 8 and then tries 12, which is too many for fewer slots.
		l.pools, l.slots = 4, max(l.slots, 16)
	}},
}

// mostPerSlot bounds the calls in progress at any moment.
const mostPerSlot = 6

// bestFixed returns the successes of the best fixed size. More workers than slots cost a
// downstream that only queues nothing but time, so there the largest size cannot be beaten.
// That is the largest that keeps to mostPerSlot, since during a hang each further worker
// would serve as one more place in the queue.
func (l load) bestFixed(t *testing.T) int {
	size := l.slots
	switch l.past {
	case queues:
		size = mostPerSlot * l.slots / l.pools
	case noLimit:
		size = loadCeiling
	}
	return l.run(t, fixedAt(size)).succeeded
}

// isMet gives an adaptive pool a load of this kind, and logs how it did.
func (g target) isMet(t *testing.T, l load) bool {
	g.edit(&l)
	got := l.run(t, executor.Adaptive(loadCeiling))
	share := float64(got.succeeded) / float64(l.bestFixed(t))
	failed := float64(got.failed) / float64(got.failed+got.succeeded)
	met := share >= g.share && (g.slowdown == 0 || got.slowdown() <= g.slowdown) &&
		(l.past != failsFast || failed <= 0.1) && (l.past == noLimit || got.peak <= mostPerSlot*l.slots)
	t.Logf("met %v: share %.3f, slowdown %.2f, failed %.3f, peak %.1f times the slots; %v",
		met, share, got.slowdown(), failed, float64(got.peak)/float64(l.slots), l)
	return met
}

func TestAdaptivePoolMeetsItsTargets(t *testing.T) {
	for i, g := range targets {
		t.Run(g.name, func(t *testing.T) { assert.True(t, g.isMet(t, drawLoad(uint64(i), 80))) })
	}
}

// The controller works from noisy samples, so it misses its target under some loads of a
// kind. docs/sizing.md says how many. This fails if it misses under most.
func TestAdaptivePoolMeetsItsTargetsUnderNewLoads(t *testing.T) {
	if *soak == 0 {
		t.Skip("make soak runs it")
	}
	const loads = 15
	repeat(func() {
		for _, g := range targets {
			t.Run(g.name, func(t *testing.T) {
				met := 0
				for range loads {
					if g.isMet(t, drawLoad(rand.Uint64(), 1000)) {
						met++
					}
				}
				t.Logf("met under %d of %d loads", met, loads)
				assert.Greater(t, met, loads/2)
			})
		}
	})
}
