package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// run starts the app, out of step with its polls, and stops it with the test.
func (c *configured) run() *configured {
	c.t.Helper()
	require.NoError(c.t, c.Start(bg))
	c.t.Cleanup(func() { assert.NoError(c.t, c.Stop(bg)) })
	time.Sleep(time.Millisecond)
	return c
}

func (c *configured) write(content string) {
	require.NoError(c.t, os.WriteFile(c.path, []byte(content), 0o600))
}

// edit rewrites the file and gives the app the five seconds that it is allowed.
func (c *configured) edit(content string) {
	c.write(content)
	time.Sleep(5 * time.Second)
}

// changes returns "key old new" for each log entry with such a message since the last call.
func (c *configured) changes(message string) (all []string) {
	for _, entry := range c.logs.TakeAll() {
		if f := entry.ContextMap(); entry.Message == message {
			all = append(all, fmt.Sprint(f["key"], " ", f["old"], " ", f["new"]))
		}
	}
	return all
}

func TestReload(t *testing.T) {
	bubble(t, "applies and logs each change, and restores the code's value of a removed key", func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 4", "keep-alive: 60s", "queue-capacity: 0"), served).run()
		c.edit(orderPool("# bigger", "keep-alive: PT1M", "core-size: 6"))
		assert.Equal(t, executor.Config{
			CorePoolSize: 6, MaxPoolSize: 6, QueueCapacity: 10, KeepAlive: time.Minute, ThreadNameFormat: "orderPool-%d",
		}, c.orders())
		assert.Equal(t, []string{
			"poolfx.executors.orderPool.core-size 4 6", "poolfx.executors.orderPool.queue-capacity 0 10",
		}, c.changes("setting changed"))
		assert.Equal(t, map[string]string{"keepAlive": "app.yaml:5", "corePoolSize": "app.yaml:6"}, c.origins("executors/orderPool"))

		c.edit("poolfx: {}")
		assert.Equal(t, 2, c.orders().MaxPoolSize)
		assert.Empty(t, c.origins("executors/orderPool"))
	})

	bubble(t, "does not log a default as zero", func(t *testing.T) {
		c := newConfigured(t, "poolfx.shutdown.await-termination: 3s").run()
		c.edit(orderPool("stuck-after: 5s"))
		assert.Equal(t, []string{
			"poolfx.executors.orderPool.stuck-after default 5s", "poolfx.shutdown.await-termination 3s default",
		}, c.changes("setting changed"))
	})

	bubble(t, "follows an editor's rename", func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 4")).run()
		require.NoError(t, os.Rename(c.path, c.path+"~"))
		time.Sleep(time.Second) // one poll finds no file
		require.NoError(t, os.WriteFile(c.path+".new", []byte(orderPool("core-size: 5")), 0o600))
		require.NoError(t, os.Rename(c.path+".new", c.path))
		time.Sleep(5 * time.Second)
		assert.Equal(t, 5, c.orders().CorePoolSize)
		assert.Zero(t, c.logs.FilterMessageSnippet("not applied").Len())
	})

	bubble(t, "follows a ConfigMap's swap of links", func(t *testing.T) {
		in := func(dir string) func(string) string {
			return func(name string) string { return filepath.Join(dir, name) }
		}(t.TempDir())
		publish := func(version, content string) {
			require.NoError(t, errors.Join(
				os.Mkdir(in(version), 0o700), os.WriteFile(in(version+"/app.yaml"), []byte(content), 0o600),
				os.Symlink(version, in("..data_tmp")), os.Rename(in("..data_tmp"), in("..data")),
			))
		}
		publish("..v1", orderPool("core-size: 4"))
		require.NoError(t, os.Symlink("..data/app.yaml", in("app.yaml")))
		c := newConfiguredAt(t, in("app.yaml")).run()
		publish("..v2", orderPool("core-size: 5"))
		time.Sleep(5 * time.Second)
		assert.Equal(t, 5, c.orders().CorePoolSize)
	})

	bubble(t, "never applies a half-written file", func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 40")).run()
		c.write(orderPool("core-size: 5"))
		time.Sleep(time.Second)
		c.edit(orderPool("core-size: 50"))
		assert.Equal(t, []string{"poolfx.executors.orderPool.core-size 40 50"}, c.changes("setting changed"))
	})

	for problem, spoil := range map[string]func(*configured){
		"not valid YAML": func(c *configured) { c.write("poolfx: [") },
		"is empty":       func(c *configured) { c.write("# nothing\n") },
		"no such file":   func(c *configured) { require.NoError(c.t, os.Remove(c.path)) },
		"whole number":   func(c *configured) { c.write(orderPool("core-size: 9", "queue-capacity: 2.5")) },
		"below core":     func(c *configured) { c.write(orderPool("core-size: 9") + "    applicationTaskExecutor: {max-size: 2}") },
	} {
		bubble(t, "keeps the last good settings: "+problem, func(t *testing.T) {
			good := orderPool("core-size: 4")
			c := newConfigured(t, good).run()
			before := c.ledger.File()
			spoil(c)
			time.Sleep(time.Minute)
			assert.Equal(t, 4, c.orders().CorePoolSize)
			assert.Contains(t, c.ledger.File().Problem, problem)
			assert.Equal(t, before.AppliedAt, c.ledger.File().AppliedAt)
			reports := c.logs.FilterMessageSnippet("not applied").All()
			require.Len(t, reports, 1)
			assert.Contains(t, reports[0].ContextMap()["error"], problem)

			c.edit(good)
			assert.Empty(t, c.ledger.File().Problem)
		})
	}

	bubble(t, "leaves a key to the environment, and says so", func(t *testing.T) {
		t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", "8")
		c := newConfigured(t, orderPool("core-size: 4")).run()
		c.edit(orderPool("core-size: 5"))
		assert.Equal(t, 8, c.orders().CorePoolSize)
		assert.Equal(t, 1, c.logs.FilterMessageSnippet("the environment overrides it").Len())
	})

	bubble(t, "says what needs a restart, without the token", func(t *testing.T) {
		c := newConfigured(t, "poolfx.actuator: {token: hunter2-hunter2-a}").run()
		c.edit("poolfx.actuator: {token: hunter2-hunter2-b, expose: [health, info]}")
		assert.Equal(t, []string{"poolfx.actuator.token", "poolfx.actuator.expose"}, c.ledger.File().NeedsRestart)
		assert.NotContains(t, fmt.Sprint(c.logs.All(), c.ledger.File()), "hunter2")
		assert.Equal(t, []string{"poolfx.actuator.token ****** ******", "poolfx.actuator.expose  health,info"},
			c.changes("setting changed in the file, but needs a restart"))

		c.edit("poolfx.actuator: {token: hunter2-hunter2-a}")
		assert.Empty(t, c.ledger.File().NeedsRestart)
	})

	bubble(t, "keeps to its file when the app changes directory", func(t *testing.T) {
		t.Chdir(t.TempDir())
		require.NoError(t, os.WriteFile("app.yaml", nil, 0o600))
		c := newConfiguredAt(t, "app.yaml").run()
		c.path = c.ledger.File().Path
		t.Chdir(t.TempDir())
		c.edit(orderPool("core-size: 5"))
		assert.Equal(t, 5, c.orders().CorePoolSize)
	})
}

func TestAReloadAndTheActuatorCombineKeyByKey(t *testing.T) {
	t.Parallel()
	bubble(t, "the later change wins", func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 4", "queue-capacity: 20"), served).run()
		c.post("executors/orderPool", `{"corePoolSize": 9}`)
		c.edit(orderPool("queue-capacity: 30", "core-size: 4"))
		assert.Equal(t, []int{9, 30}, []int{c.orders().CorePoolSize, c.orders().QueueCapacity})
		assert.Equal(t, "actuator", c.origins("executors/orderPool")["corePoolSize"])

		c.edit(orderPool("queue-capacity: 30", "core-size: 5"))
		assert.Contains(t, c.changes("setting changed"), "poolfx.executors.orderPool.core-size 9 5")
		assert.Equal(t, "app.yaml:5", c.origins("executors/orderPool")["corePoolSize"])
	})

	bubble(t, "undoing an edit that a POST cut short restores what it had changed", func(t *testing.T) {
		var c *configured
		postMidway := zap.Hooks(func(e zapcore.Entry) error {
			if e.Message == "setting changed" {
				c.post("executors/orderPool", `{"maxPoolSize": 3}`)
			}
			return nil
		})
		const good = "poolfx.executors.a.keep-alive: 1h"
		c = newConfigured(t, good, twoPools, served, fx.Decorate(func(log *zap.Logger) *zap.Logger { return log.WithOptions(postMidway) }))
		c.run().edit(orderPool("core-size: 5") + "    a: {keep-alive: 7h}")
		require.Contains(t, c.ledger.File().Problem, "conflicts with a change made while running")

		c.edit(good)
		assert.Empty(t, c.ledger.File().Problem)
		assert.Equal(t, time.Hour, c.pool("a").Config().KeepAlive)
		assert.Equal(t, "app.yaml:1", c.origins("executors/a")["keepAlive"])
	})

	bubble(t, "removing a pool's last key can conflict too", func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 1"), twoPools, served).run()
		before := c.pool("a").Config()
		c.post("executors/orderPool", `{"maxPoolSize": 1}`)
		c.edit("poolfx.executors.a.keep-alive: 7h")
		assert.Contains(t, c.ledger.File().Problem,
			"orderPool.core-size is removed: it conflicts with a change made while running: max-size is 1, below core-size 2")
		assert.Equal(t, before, c.pool("a").Config())
		assert.Empty(t, c.changes("setting changed"))
	})

	bubble(t, "a conflict holds back the whole file until it is gone", func(t *testing.T) {
		c := newConfigured(t, "", twoPools, served).run()
		before := c.pool("a").Config()
		c.post("executors/orderPool", `{"maxPoolSize": 3}`)
		c.edit(orderPool("core-size: 5") + "    a: {keep-alive: 7h}")
		assert.Equal(t, before, c.pool("a").Config())
		assert.Equal(t, 2, c.orders().CorePoolSize)
		assert.Contains(t, c.ledger.File().Problem, "conflicts with a change made while running: max-size is 3")
		assert.Equal(t, 1, c.logs.FilterMessageSnippet("not applied").Len())

		c.post("executors/orderPool", `{"maxPoolSize": 8}`)
		time.Sleep(5 * time.Second)
		assert.Equal(t, 7*time.Hour, c.pool("a").Config().KeepAlive)
		assert.Equal(t, 5, c.orders().CorePoolSize)
		assert.Empty(t, c.ledger.File().Problem)
	})
}

func TestAFileThatSetsNothingGetsAWarningAtStartAndIsRefusedAsAnEdit(t *testing.T) {
	t.Parallel()
	good := orderPool("core-size: 4")
	for name, content := range map[string]string{
		"a lost indent":   strings.ReplaceAll(good, "\n  ", "\n"),
		"a misspelt root": strings.Replace(good, "poolfx", "polfx", 1),
		"only headings":   orderPool("# core-size: 4"),
	} {
		bubble(t, name, func(t *testing.T) {
			warnings := func(c *configured) int { return c.logs.FilterMessageSnippet("nothing under the key poolfx").Len() }
			assert.Equal(t, 1, warnings(newConfigured(t, content)), "at start")

			c := newConfigured(t, good).run()
			c.edit(orderPool("core-size: 5"))
			assert.Zero(t, warnings(c))
			c.edit(content)
			assert.Contains(t, c.ledger.File().Problem, "poolfx")
			assert.Equal(t, 5, c.orders().CorePoolSize)
		})
	}
}

func TestTheDrainsBudgetIsConfigurable(t *testing.T) {
	t.Parallel()
	for name, edited := range map[string]string{"at start": "3s", "and live": "5s"} {
		bubble(t, name, func(t *testing.T) {
			c := newConfigured(t, "poolfx.shutdown.await-termination: 3s", poolfx.AwaitTermination(time.Second))
			require.NoError(t, c.Start(bg))
			c.edit("poolfx.shutdown.await-termination: " + edited)
			require.NoError(t, c.pool("orderPool").Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
			took, err := c.stop()
			require.Error(t, err)
			assert.Equal(t, edited, took.Truncate(time.Second).String())
		})
	}
}

func TestTheDrainsBudgetIsFinalOnceStoppingHasBegun(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const budget = "  shutdown.await-termination: "
		c := newConfigured(t, orderPool("core-size: 3")+budget+"11s", served)
		require.NoError(t, c.Start(bg))
		require.NoError(t, c.pool("orderPool").Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		stopped := make(chan time.Duration)
		go func() {
			took, _ := c.stop()
			stopped <- took
		}()
		for _, size := range []string{"4", "5"} {
			c.edit(orderPool("core-size: "+size) + budget + "7s")
			assert.Equal(t, 1, c.logs.FilterMessageSnippet("stopping has begun").Len())
			changes := c.changes("setting changed")
			require.Len(t, changes, 1)
			assert.Regexp(t, `core-size \d `+size, changes[0])
			assert.Equal(t, fileStatus{NeedsRestart: []string{"poolfx.shutdown.await-termination"}}, c.status())
			assert.Contains(t, c.get("executors"), `"awaitTermination":"11s"`)
		}
		assert.Equal(t, 11*time.Second, (<-stopped).Truncate(time.Second))
	})
}

func TestResizingByFileUnderLoadLosesNoTask(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newConfigured(t, orderPool("rejection: block")).run()
		pool := c.pool("orderPool")
		var accepted, ran atomic.Uint64
		var producers sync.WaitGroup
		load, stopLoad := context.WithCancel(bg)
		for range 40 {
			producers.Go(func() {
				for load.Err() == nil {
					if assert.NoError(t, pool.Execute(bg, func(context.Context) error {
						time.Sleep(50 * time.Millisecond)
						ran.Add(1)
						return nil
					})) {
						accepted.Add(1)
					}
				}
			})
		}
		for _, size := range [][2]int{{16, 200}, {1, 0}, {32, 5}, {3, 50}, {8, 0}} {
			c.edit(orderPool("rejection: block", fmt.Sprint("core-size: ", size[0]), fmt.Sprint("queue-capacity: ", size[1])))
			assert.Equal(t, size[0], pool.Stats().PoolSize)
		}
		stopLoad()
		producers.Wait()
		require.NoError(t, c.Stop(bg))
		assert.Greater(t, accepted.Load(), uint64(1000))
		assert.Equal(t, accepted.Load(), ran.Load())
		assert.Zero(t, pool.Stats().Dropped)
	})
}

// A bubble fails if a goroutine outlives it.
func TestTheWatcherNeverOutlivesTheApp(t *testing.T) {
	t.Parallel()
	bubble(t, "failed fx.New", func(t *testing.T) {
		require.Error(t, newConfigured(t, "", fx.Invoke(func() error { return errors.New("no") })).Err())
	})
	bubble(t, "failed start", func(t *testing.T) {
		c := newConfigured(t, "", fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("no") })) }))
		require.EqualError(t, c.Start(bg), "no")
	})
}
