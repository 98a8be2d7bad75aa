package fleet_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/test/broker"
)

// A longJob's run lasts until its process gets SIGUSR1.
type longJob chan os.Signal

func (finish longJob) Run(ctx context.Context) error {
	fmt.Println("began", time.Now().UnixNano())
	defer func() { fmt.Println("ended", time.Now().UnixNano(), context.Cause(ctx)) }()
	select {
	case <-finish:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runLongJob is the main function of a process with such a job. It prints what it knows of the fleet.
func runLongJob(url string) {
	finish := make(longJob, 1)
	signal.Notify(finish, syscall.SIGUSR1)
	report := func(job *schedule.Job) {
		go func() {
			for range time.Tick(500 * time.Millisecond) {
				f := job.Stats().Fleet
				if f != nil && f.Unfinished != nil {
					fmt.Println("unfinished in", f.Unfinished.Process)
				}
				if f != nil && f.Last != nil && f.Last.Error != nil {
					fmt.Println("failed in", f.Last.Process)
				}
			}
		}()
	}
	runScheduler(url, fx.Supply(finish), fx.Invoke(fx.Annotate(report, fx.ParamTags(`name:"long"`))),
		poolfx.Schedule("long", schedule.Config{FixedRate: 300 * time.Millisecond, OncePerFleet: true}, longJob.Run))
}

// moments returns when a process printed "began" or "ended".
func moments(p *process, event string) (times []int64) {
	for _, match := range regexp.MustCompile(`(?m)^`+event+` (\d+)\s`).FindAllStringSubmatch(p.output(), -1) {
		at, _ := strconv.ParseInt(match[1], 10, 64)
		times = append(times, at)
	}
	return times
}

// awaitRun waits for the fleet's nth run, which must be its latest, and returns who began it and when.
func awaitRun(t *testing.T, n int, all []*process) (winner *process, began int64) {
	t.Helper()
	runs := make(map[int64]*process)
	until(t, "another run has begun", func() bool {
		for _, p := range all {
			for _, at := range moments(p, "began") {
				runs[at] = p
			}
		}
		return len(runs) >= n
	})
	require.Len(t, runs, n, "runs overlap")
	began = slices.Max(slices.Collect(maps.Keys(runs)))
	return runs[began], began
}

func (p *process) finishRun() { require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGUSR1)) }

// awaitOthersShow waits until all processes but p have said what became of its run.
func (p *process) awaitOthersShow(what string, all []*process) {
	for _, other := range all {
		if other != p {
			other.await(what + ` in .*:` + strconv.Itoa(p.cmd.Process.Pid) + `\n`)
		}
	}
}

func TestALeaseAndAClaimOutlastAKilledLeader(t *testing.T) {
	testproc.Slow(t)
	t.Parallel()
	c := newCluster(t)
	all := []*process{spawn(t, "long job", c.url), spawn(t, "long job", c.url), spawn(t, "long job", c.url)}
	for _, p := range all {
		p.await("RUNNING")
	}
	winner, _ := awaitRun(t, 1, all)

	leader := c.bucket().Cluster.Leader
	c.nodes[leader].kill()
	time.Sleep(22 * time.Second) // longer than a lease
	awaitRun(t, 1, all)
	assert.Empty(t, moments(winner, "ended"))
	c.start(leader)

	c.nodes[c.bucket().Cluster.Leader].kill()
	killed := time.Now()
	winner.finishRun()
	awaitRun(t, 2, all)
	t.Logf("the next run began %v after the leader was killed", time.Since(killed))
	for _, p := range all {
		assert.NotContains(t, p.output(), "its lock failed")
		assert.NotContains(t, p.output(), "unfinished in")
	}
}

func TestALeaseLapsesWhenItsProcessIsCutOffOrKilled(t *testing.T) {
	testproc.Slow(t)
	t.Parallel()
	c := newCluster(t)
	var all []*process
	cables := make(map[*process]*broker.Cable)
	for port := range c.nodes {
		cable := broker.NewCable(t, port)
		p := spawn(t, "long job", cable.URL)
		p.await("RUNNING")
		all, cables[p] = append(all, p), cable
	}

	cutOff, _ := awaitRun(t, 1, all)
	mend := cables[cutOff].Cut()
	defer mend()
	killed, began := awaitRun(t, 2, all)
	require.Len(t, moments(cutOff, "ended"), 1)
	t.Logf("its run was cancelled %v before the next began", time.Duration(began-moments(cutOff, "ended")[0]))
	assert.Less(t, moments(cutOff, "ended")[0], began)
	assert.Contains(t, cutOff.output(), schedule.ErrLeaseLost.Error()+": context canceled", "the log says why the run failed")
	cutOff.awaitOthersShow("unfinished", all)
	mend()
	cutOff.awaitOthersShow("failed", all)
	awaitRun(t, 2, all) // the late end of the first run has not freed the second's lease

	killed.kill()
	killedAt := time.Now()
	awaitRun(t, 3, all)
	t.Logf("the next run began %v after the winner was killed", time.Since(killedAt))
	killed.awaitOthersShow("unfinished", all)
}
