package executor_test

import (
	"flag"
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
	mayMiss  int         // of the 15 loads in a round of the soak
	edit     func(*load) // turns a steady overload into this kind
}

var targets = []target{
	{"no bottleneck, and the load steps ten times up and down", 0.97, 0, 0, func(l *load) {
		l.past, l.demand = noLimit, [3]float64{0.1, 1, 0.1}
	}},
	{"0.7 of the capacity", 0.98, 1.2, 2, func(l *load) { l.demand = [3]float64{0.7, 0.7, 0.7} }},
	{"twice the capacity, from the first second", 0.90, 1.4, 1, func(*load) {}},
	{"twice the capacity, after a calm", 0.90, 1.4, 1, func(l *load) { l.demand[0] = 0.5 }},
	{"the downstream thrashes", 0.85, 1.4, 3, func(l *load) { l.past = thrashes }},
	{"the slots halve, then recover", 0.85, 1.4, 2, func(l *load) {
		l.changes[0] = func(d *downstream) { d.slots = l.slots / 2 }
		l.changes[1] = func(d *downstream) { d.slots = l.slots }
	}},
	{"latency triples with no congestion", 0.92, 0, 1, func(l *load) {
		l.past, l.demand = noLimit, [3]float64{1, 1, 1}
		l.changes[0] = func(d *downstream) { d.slowdown = 3 }
	}},
	{"heavy-tailed run times", 0.80, 1.6, 1, func(l *load) { l.shape = wildShapes[l.seed%2] }},
	{"bimodal run times", 0.80, 1.6, 3, func(l *load) { l.shape = wildShapes[2+l.seed%2] }},
	{"two tasks a second, of 2 s each", 0.99, 0, 0, func(l *load) {
		l.past, l.slots, l.work, l.demand = noLimit, 4, 2*time.Second, [3]float64{1, 1, 1}
	}},
	{"one producer under Block", 0.90, 1.4, 1, func(l *load) { l.blocks = true }},
	{"the downstream fails fast", 0.90, 0, 1, func(l *load) { l.past = failsFast }},
	{"a 30 s hang", 0.97, 0, 4, func(l *load) {
		l.demand, l.hangs = [3]float64{0.7, 0.7, 0.7}, true
		l.changes[0] = func(d *downstream) { d.hungUntil = time.Now().Add(30 * time.Second) }
	}},
	{"30% fail whatever the load", 0.80, 1.4, 1, func(l *load) { l.failRate = 0.3 }},
	{"four pools share the downstream", 0.90, 1.6, 2, func(l *load) { l.pools = 4 }},
}

// mostPerSlot bounds the calls in progress at any moment.
const mostPerSlot = 6

// bestFixed returns the successes of the best fixed size. More workers than slots cost a
// downstream that only queues nothing but time, so there the ceiling cannot be beaten.
func (l load) bestFixed(t *testing.T) int {
	size := loadCeiling
	switch {
	case l.past == thrashes || l.past == failsFast:
		size = l.slots
	case l.hangs:
		// Each worker is then one more place in the queue. A size that breaks mostPerSlot
		// would win by holding tasks that the adaptive pool is not allowed to hold.
		size = min(size, mostPerSlot*l.slots)
	}
	return l.run(t, fixedAt(size)).succeeded
}

// try gives an adaptive pool a load of this kind, and logs how it did.
//
// Four pools start with 32 workers between them, and each then tries 12. That swamps a
// downstream of under 16 slots more often than not. Such a miss is known, if the share is met.
func (g target) try(t *testing.T, l load) (met, knownMiss bool) {
	g.edit(&l)
	got := l.run(t, executor.Adaptive(loadCeiling))
	share := float64(got.succeeded) / float64(l.bestFixed(t))
	failed := float64(got.failed) / float64(got.failed+got.succeeded)
	met = share >= g.share && (g.slowdown == 0 || got.slowdown() <= g.slowdown) &&
		(l.past != failsFast || failed <= 0.1) && (l.past == noLimit || got.peak <= mostPerSlot*l.slots)
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	t.Logf("%s: share %.3f, slowdown %.2f, failed %.3f, peak %.1f times the slots; %v",
		verdict, share, got.slowdown(), failed, float64(got.peak)/float64(l.slots), l)
	return met, !met && share >= g.share && l.pools > 1 && l.slots < 16
}

var loadSeed = flag.Uint64("load", 0, "give adaptive pools the load with this seed, as a soak has logged it")

const soakCapacity = 1000 // tasks a second, at most

func TestAdaptivePoolMeetsItsTargets(t *testing.T) {
	t.Parallel()
	for i, g := range targets {
		t.Run(g.name, func(t *testing.T) {
			l := drawLoad(uint64(i), 80)
			if *loadSeed != 0 {
				l = drawLoad(*loadSeed, soakCapacity)
			}
			met, _ := g.try(t, l)
			assert.True(t, met)
		})
	}
}

// The targets are not always met: the controller works from noisy samples, and docs/sizing.md
// says how often it misses. This logs each miss with a command that repeats its load. It fails
// if a kind, or the whole round, has more than chance explains at those rates.
func TestAdaptivePoolMeetsItsTargetsUnderNewLoads(t *testing.T) {
	t.Parallel()
	if *soak == 0 {
		t.Skip("make soak runs it")
	}
	const loads, mayMissInAll = 15, 10
	repeat(func() {
		missedInAll := 0
		for _, g := range targets {
			t.Run(g.name, func(t *testing.T) {
				missed, known := 0, 0
				for range loads {
					seed := rand.Uint64()
					met, knownMiss := g.try(t, drawLoad(seed, soakCapacity))
					if met {
						continue
					}
					if missed++; knownMiss {
						known++
					}
					t.Logf("to repeat it: go test -v ./executor -run 'ItsTargets$/^%s$' -load %d", g.name, seed)
				}
				t.Logf("met under %d of %d loads", loads-missed, loads)
				missedInAll += missed - known
				assert.LessOrEqual(t, missed-known, g.mayMiss)
			})
		}
		assert.LessOrEqual(t, missedInAll, mayMissInAll)
	})
}
