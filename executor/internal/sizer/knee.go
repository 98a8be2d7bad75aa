package sizer

import "math"

// The knees that a belief considers are 3% apart, from 1 to over 150,000.
const (
	kneeStep = 0.03
	knees    = 400
)

// What a belief expects of the world. Sizes and costs are logarithms, so 0.02 is about 2%.
const (
	jumpsPerSecond    = 0.008 // how often the knee jumps
	jumpDown          = 0.7   // how far, on average
	jumpUp            = 0.8
	firstUp           = 2.6  // how far above the first size it is, on average: that size is a low guess
	blurShare         = 0.3  // how much of a guess goes to its neighbours at each reading
	mistakesPerSecond = 0.02 // how often all the earlier readings turn out to have misled
	thrashing         = 0.25 // the share of downstreams that thrash

	baseJumps  = 0.01  // the odds that the base jumps between two readings
	baseDrift  = 0.014 // how far it moves otherwise
	leastNoise = 0.02  // of any reading
	slopeError = 0.4   // by what share the true slope may differ from a guess's, as when replicas move too
)

// Past its knee a downstream that queues slows down in proportion to its load. One that
// thrashes slows down faster, and so serves fewer tasks in all.
const queues, thrashes = 0, 1

var slopes = [...]float64{queues: 1, thrashes: 2}

// A belief holds a guess for each possible knee and slope. A guess predicts that
//
//	cost = base + slope × max(0, ln(concurrency / knee))
//
// where base is the cost with no congestion. That is unknown too, so each guess has its own
// estimate of it. A reading makes the guesses that predicted it more likely, by Bayes's rule,
// and corrects each one's base, as a Kalman filter does.
type belief struct {
	guesses [len(slopes)][knees]guess // those at index i have the knee exp(i × kneeStep)
	last    reading
}

// A guess keeps its base's mean and mean square multiplied by its weight, so that guesses
// are merged by adding them.
type guess struct{ weight, base, baseSquared float64 }

func newGuess(weight, base, variance float64) guess {
	return guess{weight, weight * base, weight * (base*base + variance)}
}

func (g guess) plus(o guess) guess {
	return guess{g.weight + o.weight, g.base + o.base, g.baseSquared + o.baseSquared}
}

func (g guess) times(f float64) guess { return guess{g.weight * f, g.base * f, g.baseSquared * f} }

// mix replaces a share of g with o.
func (g guess) mix(o guess, share float64) guess { return g.times(1 - share).plus(o.times(share)) }

// raised returns g with a higher base.
func (g guess) raised(by float64) guess {
	return guess{g.weight, g.base + by*g.weight, g.baseSquared + by*(2*g.base+by*g.weight)}
}

// congestion is what a guess adds to its base, at the logarithm of a concurrency.
func congestion(kind, knee int, at float64) float64 {
	return slopes[kind] * max(0, at-float64(knee)*kneeStep)
}

// reset forgets all but that the knee is around a size, or far above it. A belief that expected
// it nearby would find it in the noise of the first few tasks, and keep the pool small.
func (b *belief) reset(size float64) {
	*b = belief{last: reading{concurrency: size}}
	b.guesses[queues][0] = newGuess(1, 0, 1e4)
	b.scatter(1, around(size, firstUp), 0)
}

// around returns how likely each knee is, if all that is known is that it is around a size.
// If it is above, up says how far on average.
func around(size, up float64) (odds [knees]float64) {
	at, total := math.Log(size), 0.0
	for i := range odds {
		distance := float64(i)*kneeStep - at
		odds[i] = math.Exp(min(distance/jumpDown, -distance/up))
		total += odds[i]
	}
	for i := range odds {
		odds[i] /= total
	}
	return odds
}

// doubt allows, with the given probability, that the knee has jumped to somewhere around a size.
func (b *belief) doubt(probability, size float64) { b.scatter(probability, around(size, jumpUp), 0) }

// reconsider allows, with the given probability, that the knee never was where it seemed.
// Unlike a jump, that would not change the cost at the latest size. Without it, one unlucky
// reading could keep the pool alternating around a false knee for minutes.
func (b *belief) reconsider(probability float64) {
	b.scatter(probability, around(b.last.concurrency, jumpUp), math.Log(b.last.concurrency))
}

// scatter spreads a share of the weight over the knees, by their odds. What is moved goes on
// predicting the same cost at the concurrency exp(at).
func (b *belief) scatter(share float64, odds [knees]float64, at float64) {
	var all guess
	for kind := range slopes {
		for i, g := range &b.guesses[kind] {
			all = all.plus(g.raised(congestion(kind, i, at)))
		}
	}
	for kind, prior := range [...]float64{queues: 1 - thrashing, thrashes: thrashing} {
		for i, g := range &b.guesses[kind] {
			b.guesses[kind][i] = g.mix(all.raised(-congestion(kind, i, at)).times(prior*odds[i]), share)
		}
	}
}

// blur allows that the knee has moved a little.
func (b *belief) blur() {
	for kind := range slopes {
		g := &b.guesses[kind]
		for i := 1; i < knees; i++ {
			g[i] = g[i].mix(g[i-1], blurShare)
		}
		for i := knees - 2; i >= 0; i-- {
			g[i] = g[i].mix(g[i+1], blurShare)
		}
	}
}

// learn takes in a reading that was made over so many seconds.
func (b *belief) learn(r reading, seconds float64) {
	b.reconsider(min(0.2, mistakesPerSecond*max(seconds, 0.5)))
	b.doubt(min(0.2, jumpsPerSecond*max(seconds, 0.5)), r.concurrency)
	b.blur()

	jumps := baseJumps
	if r.spread > 2*b.last.spread+1 { // earlier readings had not seen the long tasks
		jumps = 10
	}
	at, before := math.Log(r.concurrency), math.Log(b.last.concurrency)
	noise, total := r.variance+leastNoise*leastNoise, 0.0
	for kind := range slopes {
		for i, g := range &b.guesses[kind] {
			added, base := congestion(kind, i, at), g.base/g.weight
			misfit := slopeError * (added - congestion(kind, i, before))
			variance := max(0, g.baseSquared/g.weight-base*base) + baseDrift*baseDrift + misfit*misfit

			surprise := r.cost - added - base
			corrected := func(prior, variance float64) guess {
				expected := variance + noise
				likelihood := math.Exp(-surprise*surprise/(2*expected)) / math.Sqrt(expected)
				return newGuess(max(prior*likelihood, 1e-100), base+surprise*variance/expected, variance*noise/expected)
			}
			// Either the base is about what it was, or the tasks have become slower or faster.
			g = corrected(g.weight, variance).plus(corrected(g.weight*jumps, variance+1))
			b.guesses[kind][i], total = g, total+g.weight
		}
	}
	for kind := range slopes {
		for i, g := range &b.guesses[kind] {
			b.guesses[kind][i] = g.times(1 / total)
		}
	}
	b.last = r
}

// quantile returns the size that the knee is below with the given probability.
func (b *belief) quantile(probability float64) float64 {
	i := 0
	for ; i < knees-1; i++ {
		if probability -= b.guesses[queues][i].weight + b.guesses[thrashes][i].weight; probability <= 0 {
			break
		}
	}
	return math.Exp(float64(i) * kneeStep)
}

// slope returns the slope to expect past the knee.
func (b *belief) slope() (mean float64) {
	for kind, slope := range slopes {
		for _, g := range &b.guesses[kind] {
			mean += slope * g.weight
		}
	}
	return mean
}

// found reports whether the readings have shown a knee, and not only sizes that are below it.
func (b *belief) found() bool { return b.quantile(0.9) < 3*b.quantile(0.5) }
