package executor_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

type jdkScript struct {
	Core, Max, Queue int
	Policy           executor.Policy
	Steps            []jdkStep
}

type jdkStep struct {
	Op, Result, State         string
	Task, Dropped             int
	Running                   []int
	Queued, PoolSize, Largest int
	Completed                 uint64
}

func TestReplaysTheJDKsTraces(t *testing.T) {
	t.Parallel()
	file, err := os.Open("testdata/jdk-traces.jsonl.gz")
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)

	scripts := 0
	for lines := json.NewDecoder(unzipped); lines.More(); scripts++ {
		var script jdkScript
		require.NoError(t, lines.Decode(&script))
		t.Run(fmt.Sprint(scripts), func(t *testing.T) { synctest.Test(t, script.replay) })
	}
	require.Equal(t, 150, scripts)
}

func (script jdkScript) replay(t *testing.T) {
	lastDropped := -1
	p := executortest.New(t, executor.Config{
		CorePoolSize: script.Core, MaxPoolSize: script.Max, QueueCapacity: script.Queue,
		Rejection: script.Policy, KeepAlive: time.Hour,
	}, executor.WithHooks(executor.Hooks{
		Dropped: func(ctx context.Context, _ error) { lastDropped = ctx.Value(ctxKey{}).(int) },
	}))
	s := newStage(t)

	execute := func(id int) string {
		onCaller := false
		lastDropped = -1
		err := p.Execute(context.WithValue(bg, ctxKey{}, id), func(ctx context.Context) error {
			if executor.WorkerName(ctx) == "" {
				onCaller = true
				return nil
			}
			return s.task(id)(ctx)
		})
		switch {
		case errors.Is(err, executor.ErrSaturated):
			return "rejected"
		case errors.Is(err, executor.ErrShutdown):
			return "shut-down"
		case err != nil:
			return err.Error()
		case onCaller:
			return "ran-on-caller"
		case lastDropped == id:
			return "discarded"
		case lastDropped >= 0:
			return "evicted-oldest"
		}
		return "accepted"
	}

	for i, want := range script.Steps {
		got := jdkStep{Op: want.Op, Task: want.Task}
		switch want.Op {
		case "execute":
			got.Result = execute(want.Task)
		case "finish":
			s.finish(want.Task)
		case "shutdown":
			p.Shutdown()
		case "shutdownNow":
			got.Dropped = p.ShutdownNow()
		}
		got.Running = s.active()
		stats := p.Stats()
		got.State, got.Queued, got.Completed = stats.State.String(), stats.Queued, stats.Completed
		got.PoolSize, got.Largest = stats.PoolSize, stats.LargestPoolSize
		require.Equal(t, want, got, "step %d", i)
		require.Len(t, got.Running, stats.Active, "step %d", i)
	}
}
