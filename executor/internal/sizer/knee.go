package sizer

import "math"

// The knees that a belief considers are 3% apart, from 1 to over a million.
const (
	kneeStep = 0.03
	knees    = 470
)

// What a belief expects of the world. Sizes and costs are logarithms, so 0.02 is about 2%.
const (
	jumpsPerSecond = 0.01 // how often the knee jumps
	jumpDown       = 0.6  // how far, on average
	jumpUp         = 1.2
	blurShare      = 0.37 // how much of a guess goes to its neighbours at each reading

	baseJumps  = 0.01 // the odds that the base jumps between two readings
	baseDrift  = 0.02 // how far it moves otherwise
	leastNoise = 0.02 // of any reading
	slopeError = 0.3  // how far from 1 the slope past the knee may be
)

// A belief holds a guess for each possible knee. A guess predicts that
//
//	cost = base + max(0, ln(concurrency / knee))
//
// where base is the cost with no congestion. That is unknown too, so each guess has its own
// estimate of it. A reading makes the guesses that predicted it more likely, by Bayes's rule,
// and corrects each one's base, as a Kalman filter does.
type belief struct {
	guesses [knees]guess // guess i has the knee exp(i × kneeStep)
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

// reset forgets all but that the knee is somewhere around a size.
func (b *belief) reset(size float64) {
	*b = belief{last: reading{concurrency: size}}
	b.guesses[0] = newGuess(1, 0, 1e4)
	b.doubt(1, size)
}

// doubt allows, with the given probability, that the knee has jumped to somewhere around a size.
func (b *belief) doubt(probability, size float64) {
	var shape [knees]float64
	var all guess
	var total float64
	for i, g := range &b.guesses {
		distance := float64(i)*kneeStep - math.Log(size)
		shape[i] = math.Exp(min(distance/jumpDown, -distance/jumpUp))
		all, total = all.plus(g), total+shape[i]
	}
	for i, g := range &b.guesses {
		b.guesses[i] = g.mix(all.times(shape[i]/total), probability)
	}
}

// blur allows that the knee has moved a little.
func (b *belief) blur() {
	g := &b.guesses
	for i := 1; i < knees; i++ {
		g[i] = g[i].mix(g[i-1], blurShare)
	}
	for i := knees - 2; i >= 0; i-- {
		g[i] = g[i].mix(g[i+1], blurShare)
	}
}

// learn takes in a reading that was made over so many seconds.
func (b *belief) learn(r reading, seconds float64) {
	b.doubt(min(0.2, jumpsPerSecond*max(seconds, 0.5)), r.concurrency)
	b.blur()

	jumps := baseJumps
	if r.spread > 2*b.last.spread+1 { // earlier readings had not seen the long tasks
		jumps = 10
	}
	at, before := math.Log(r.concurrency), math.Log(b.last.concurrency)
	noise, total := r.variance+leastNoise*leastNoise, 0.0
	for i, g := range &b.guesses {
		knee := float64(i) * kneeStep
		congestion, base := max(0, at-knee), g.base/g.weight
		// Past its knee a real downstream slows down by more or less than in proportion.
		misfit := slopeError * (congestion - max(0, before-knee))
		variance := max(0, g.baseSquared/g.weight-base*base) + baseDrift*baseDrift + misfit*misfit

		surprise := r.cost - congestion - base
		corrected := func(prior, variance float64) guess {
			expected := variance + noise
			likelihood := math.Exp(-surprise*surprise/(2*expected)) / math.Sqrt(expected)
			return newGuess(max(prior*likelihood, 1e-100), base+surprise*variance/expected, variance*noise/expected)
		}
		// Either the base is about what it was, or the tasks have become slower or faster.
		b.guesses[i] = corrected(g.weight, variance).plus(corrected(g.weight*jumps, variance+1))
		total += b.guesses[i].weight
	}
	for i, g := range &b.guesses {
		b.guesses[i] = g.times(1 / total)
	}
	b.last = r
}

// quantile returns the size that the knee is below with the given probability.
func (b *belief) quantile(probability float64) float64 {
	i := 0
	for ; i < knees-1; i++ {
		if probability -= b.guesses[i].weight; probability <= 0 {
			break
		}
	}
	return math.Exp(float64(i) * kneeStep)
}

// found reports whether the readings have shown a knee, and not only sizes that are below it.
func (b *belief) found() bool { return b.quantile(0.9) < 3*b.quantile(0.5) }
