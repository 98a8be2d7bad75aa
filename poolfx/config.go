package poolfx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// ConfigFile overrides the settings that code declares with those under the key
// poolfx in a YAML or JSON file. It declares nothing itself. Environment
// variables such as POOLFX_EXECUTORS_ORDERS_CORESIZE override both, with or
// without a file.
//
//	poolfx:
//	  executors:
//	    orders: {core-size: 16, queue-capacity: 500, rejection: caller-runs}
//	  commands:
//	    payment: {timeout: 200ms}
//
// A missing file or any mistake in it fails fx.New. From start to stop the file
// is read once a second, and an edit is applied once two reads agree and all of
// it is valid. Otherwise the last good settings stay, and the log and the
// actuator say why. docs/configuration.md lists the keys.
func ConfigFile(path string) fx.Option {
	if path == "" {
		return fx.Error(errors.New("poolfx.ConfigFile got an empty path: name a file, or leave the option out"))
	}
	return fx.Options(
		requireModule("poolfx.ConfigFile"),
		fx.Supply(fx.Annotated{Group: "poolfx.files", Target: configFile(path)}),
	)
}

type configFile string

// configWiring is the part of Module that reads the file and the environment.
var configWiring = fx.Options(
	fx.Provide(newConfiguration, func() *setting.Ledger { return new(setting.Ledger) }),
	fx.Invoke(watchConfigFile),
)

type configurationParams struct {
	fx.In
	Log      logger
	Ledger   *setting.Ledger
	Files    []configFile         `group:"poolfx.files"`
	Pools    []poolDeclaration    `group:"poolfx.pools"`
	Commands []commandDeclaration `group:"poolfx.commands"`
	Actuator declaredActuator     `optional:"true"`
	Budget   budget               `optional:"true"`
}

func newConfiguration(in configurationParams) (*config.Configuration, error) {
	from := config.Sources{Environ: os.Environ()}
	if len(in.Files) > 1 {
		slices.Sort(in.Files)
		return nil, fmt.Errorf("poolfx.ConfigFile got %q: an app has one configuration file", in.Files)
	}
	if len(in.Files) == 1 {
		var err error // absolute, because the app may change its directory
		if from.File, err = filepath.Abs(string(in.Files[0])); err != nil {
			return nil, fmt.Errorf("poolfx.ConfigFile(%q): %w", in.Files[0], err)
		}
	}

	declared := config.Declared{
		Pools:    map[string]executor.Config{defaultPoolName: defaultPoolConfig()},
		Commands: make(map[string]command.Config),
		Actuator: actuator.Config(in.Actuator),
		Shutdown: config.Shutdown{AwaitTermination: time.Duration(in.Budget)},
	}
	for _, d := range in.Pools {
		declared.Pools[d.name] = d.cfg
	}
	for _, d := range in.Commands {
		declared.Commands[d.name] = d.cfg
	}
	return config.Load(from, declared, in.Ledger, in.Log.Logger)
}

type watchParams struct {
	fx.In
	Registry  *executor.Registry
	Commands  commandSet
	Config    *config.Configuration
	Files     []configFile `group:"poolfx.files"`
	Drain     *drain
	Lifecycle fx.Lifecycle
}

// watchConfigFile polls rather than subscribes: notifications miss network
// mounts, and a watch does not survive a rename or a swap of symbolic links.
func watchConfigFile(in watchParams) {
	if len(in.Files) == 0 {
		return
	}
	in.Config.Pools.Running = func(name string) func(func(*executor.Config)) error {
		if p, ok := in.Registry.Get(name); ok {
			return p.Reconfigure
		}
		return nil
	}
	in.Config.Commands.Running = func(name string) func(func(*command.Config)) error {
		return in.Commands[name].Reconfigure
	}
	in.Config.Shutdown.Running = func(string) func(func(*config.Shutdown)) error { return in.Drain.reconfigure }

	w := &watcher{poll: in.Config.Poll}
	in.Lifecycle.Append(fx.StartHook(w.start))
	in.Drain.afterwards(w.stop) // an OnStop would cost the drain one more flush
}

type watcher struct {
	poll func()

	mu      sync.Mutex // fx may abandon a start, and stop at the same time
	end     func()
	stopped bool
}

func (w *watcher) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.end = every(time.Second, w.poll)
	}
}

func (w *watcher) stop(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped = true; w.end != nil {
		w.end()
	}
	return nil
}

// configuredBudget returns the drain's budget at start, or 0 if none is set.
func configuredBudget(c *config.Configuration) budget {
	return budget(c.Shutdown.AtStart("").AwaitTermination)
}

func (d *drain) currentBudget() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Duration(d.budget)
}

// reconfigure changes the budget of a drain that has yet to begin. Only the
// watcher calls it, so edit needs no lock.
func (d *drain) reconfigure(edit func(*config.Shutdown)) error {
	settings := config.Shutdown{AwaitTermination: d.currentBudget()}
	edit(&settings)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.budget = budget(settings.AwaitTermination)
	return nil
}
