package executor_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
)

// This gives the table of replicas in docs/sizing.md.
func TestAdaptiveReplicas(t *testing.T) {
	t.Parallel()
	testproc.Slow(t)
	const slots = 100
	medianSlowdown := func(t *testing.T, pools, ceiling int) float64 {
		var all []float64
		for seed := range uint64(7) {
			l := load{
				seed: 100 + seed, lasts: 2 * time.Minute, slots: slots, work: 200 * time.Millisecond,
				shape: logNormal(0.25), demand: [3]float64{2, 2, 2}, pools: pools,
			}
			seen := l.run(t, executor.Adaptive(ceiling))
			assert.Greater(t, float64(seen.succeeded), 0.85*l.capacity()*l.lasts.Seconds())
			all = append(all, seen.slowdown())
		}
		slices.Sort(all)
		t.Logf("run time against uncongested: %.1f (%.1f–%.1f)", all[3], all[0], all[6])
		return all[3]
	}
	for _, pools := range []int{1, 4, 8, 16, 32} {
		t.Run(fmt.Sprint(pools, " with a high ceiling"), func(t *testing.T) {
			assert.Equal(t, pools <= 8, medianSlowdown(t, pools, loadCeiling) <= 1.6, "it works with up to eight")
		})
	}
	t.Run("32 with ceilings that add up to twice the slots", func(t *testing.T) {
		assert.LessOrEqual(t, medianSlowdown(t, 32, 2*slots/32), 2.0)
	})
}
