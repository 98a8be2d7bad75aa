package executor_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// A shape draws run times whose mean is 1.
type shape struct {
	name string
	draw func(*rand.Rand) float64
}

func logNormal(sigma float64) shape {
	return shape{fmt.Sprintf("log-normal %v", sigma), func(r *rand.Rand) float64 {
		return math.Exp(sigma*r.NormFloat64() - sigma*sigma/2)
	}}
}

// bimodal makes a share of the tasks so many times longer than the rest.
func bimodal(share, times float64) shape {
	short := 1 / (1 - share + share*times)
	return shape{fmt.Sprintf("%v%% are %v times longer", 100*share, times), func(r *rand.Rand) float64 {
		if r.Float64() < share {
			return short * times * (0.9 + 0.2*r.Float64())
		}
		return short * (0.9 + 0.2*r.Float64())
	}}
}

var (
	plainShapes = []shape{logNormal(0.02), logNormal(0.25), logNormal(0.5), {"exponential", (*rand.Rand).ExpFloat64}}
	wildShapes  = []shape{logNormal(1), logNormal(1.4), bimodal(0.1, 20), bimodal(0.05, 50)}
)

// A load is some minutes of tasks that call one downstream. The same load can be given to
// several kinds of pool.
type load struct {
	seed  uint64
	lasts time.Duration

	past     pastItsSlots
	slots    int
	work     time.Duration // the mean time for which a task needs a slot
	shape    shape
	failRate float64

	// Each third of the time has its own arrival rate, as a multiple of the capacity.
	demand [3]float64
	// These change the downstream when the first and the second third end.
	changes [2]func(*downstream)
	hangs   bool // one of them makes it hang

	pools  int
	blocks bool // instead of arrivals, there is one producer that waits for room
}

// drawLoad returns a steady overload of a downstream that has 4 to 500 slots, with tasks of
// 20 to 500 ms. The time that it takes to simulate grows with its capacity.
func drawLoad(seed uint64, mostCapacity float64) load {
	r := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	for {
		l := load{
			seed: seed, lasts: time.Duration(between(120, 180)) * time.Second,
			slots: int(between(4, 501)), work: time.Duration(between(20, 501)) * time.Millisecond,
			shape: plainShapes[r.IntN(len(plainShapes))], demand: [3]float64{2, 2, 2}, pools: 1,
		}
		if l.capacity() <= mostCapacity {
			return l
		}
	}
}

// capacity is how many tasks a second the downstream can serve at first.
func (l load) capacity() float64 { return float64(l.slots) / l.work.Seconds() }

func (l load) String() string {
	return fmt.Sprintf("seed %d: %d slots, tasks of %v (%s), for %v", l.seed, l.slots, l.work, l.shape.name, l.lasts)
}

// slowdown is how many times longer the calls took than with no congestion.
func (c callTotals) slowdown() float64 { return float64(c.took) / float64(c.work) }

// run gives the load to new pools, and returns what the downstream has seen when its time is up.
func (l load) run(t *testing.T, cfg executor.Config) (seen callTotals) {
	synctest.Test(t, func(t *testing.T) {
		if l.blocks {
			cfg.Rejection = executor.Block
		}
		// Every bubble starts at the same round time, which the controller's beats would share.
		time.Sleep(time.Duration(rand.New(rand.NewPCG(l.seed, 1)).Int64N(int64(time.Hour))))

		d := newDownstream(l.past, l.slots)
		ctx, cancel := context.WithCancel(bg)
		var running sync.WaitGroup
		for i := range l.pools {
			p, err := executor.New("load", cfg)
			require.NoError(t, err)
			running.Go(func() {
				l.produce(ctx, p, d, rand.New(rand.NewPCG(l.seed, uint64(2+i))))
				p.ShutdownNow()
				_ = p.AwaitTermination(bg)
			})
		}
		for _, change := range l.changes {
			if time.Sleep(l.lasts / 3); change != nil {
				d.change(func() { change(d) })
			}
		}
		time.Sleep(l.lasts / 3)
		seen = d.totals()
		cancel()
		running.Wait()
	})
	return seen
}

// produce submits one pool's part of the load, as Poisson arrivals, until ctx ends.
func (l load) produce(ctx context.Context, p *executor.Pool, d *downstream, r *rand.Rand) {
	start := time.Now()
	time.Sleep(time.Duration(r.Int64N(int64(time.Duration(l.pools-1)*time.Second + 1)))) // replicas do not start together
	for ctx.Err() == nil {
		// A full pool refuses the task, which then is one success fewer.
		_ = p.Execute(ctx, d.task(time.Duration(l.shape.draw(r)*float64(l.work)), r.Float64() < l.failRate))
		if !l.blocks {
			perSecond := l.demand[min(2, 3*time.Since(start)/l.lasts)] * l.capacity() / float64(l.pools)
			time.Sleep(time.Duration(r.ExpFloat64() / perSecond * float64(time.Second)))
		}
	}
}

// fixedAt returns the settings of executor.Adaptive, but with a size that does not change.
func fixedAt(size int) executor.Config {
	return executor.Config{CorePoolSize: size, QueueCapacity: executor.Adaptive(size).QueueCapacity}
}
