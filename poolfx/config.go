package poolfx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx/internal/config"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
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
// A value may name environment variables, as ${NAME} or ${NAME:default}. A
// setting that is valid but has no effect gets a warning.
//
// A missing file or any mistake in it fails fx.New. From start to stop the file
// is read once a second, and an edit is applied once two reads agree and all of
// it is valid. Otherwise the last good settings stay, and the log and the
// actuator say why. docs/configuration.md lists the keys.
//
// The file is in UTF-8, or in UTF-16 with a byte-order mark. Anchors, merge keys, several
// documents and Windows line ends all work. An error lists up to 100 mistakes, and never shows
// the token. The names in the actuator's expose are checked only at start, after all else is valid.
// Neither the file nor a variable can configure what the app makes at run time.
//
// An edit is also refused if it seems to drop settings by accident: the file is empty or ends
// within a line that it had, a setting has moved outside poolfx, or nothing is left under poolfx
// and that is not written as {}. A document that has settings and one of Spring's conditions,
// spring.config.activate.* or spring.profiles, is always a mistake.
//
// Stop never waits for a read, as of a hung mount, but fx.New does. An edit of a key that
// needs a restart, or of await-termination once stopping has begun, is reported by name, and
// the rest of the edit is applied.
//
// An edit that conflicts with a value that was posted to the actuator waits until one of
// them is corrected. If that POST arrives in the instant that the edit is applied, the
// pools already changed keep their new values meanwhile. An edit touches only the keys
// whose value in the file changed, so reformatting the file undoes no POST.
//
// # Variables
//
// A variable's name may have dots, dashes and any case, as in poolfx.executors.orders.core-size.
// One that is empty, or could mean two settings, is a mistake. A POOLFX_ variable that resembles no
// setting gets a warning, apart from those that Kubernetes adds for a service, such as
// POOLFX_SERVICE_HOST. A variable wins over an edit of the file, and the log says so.
//
// # Placeholders
//
// $NAME without braces is plain text. These forms are refused:
//
//   - $(NAME), which is what Kubernetes leaves when NAME is not defined.
//   - ${app.pool.size}, since a placeholder cannot name another key.
//   - ${NAME:-1}, whose default is 1 to a shell and -1 to Spring.
//   - ${NAME:-} with NAME unset, where the empty value would erase the code's, or leave a job
//     with the code's timing.
//
// A variable's value may have placeholders too. A default may be empty, or have placeholders
// of its own. What a placeholder gives is not expanded again, and ${...} in it is a mistake.
// In the token, only a name in capitals may have a default, or is shown in an error.
// A value that comes out empty is a mistake if the code gives the setting one. So is a token,
// or any variable's value, that has quotes around it.
//
// # Warnings
//
// These get a warning, unless only the code sets them:
//
//   - max-size above core-size, behind a queue of a million or more, unless the pool grows first.
//   - On a pool of a fixed size: grow-first, adaptive, and keep-alive without allow-core-timeout.
//   - rejection, with an unbounded queue and no key-queue-capacity.
//   - max-queue-wait with no queue, and a key-queue-capacity that is not below queue-capacity.
//   - rejection, max-queue-wait, key-queue-capacity and task-timeout on a pool that was
//     created by a command or a job, which ignore them.
//   - stuck-after, with disable-timing.
//   - Any key of a pool that is never built: nothing injects it, or its command uses a semaphore.
//   - A command's max-concurrent under thread isolation, and its pool under semaphore isolation.
//   - A breaker's numbers and windows with force-closed, and force-closed with force-open.
//   - The zone of a job that has no cron, and one such as Etc/GMT+7, which is UTC-7.
//   - A fixed-rate or fixed-delay of 0 from a source that gives the job no other timing.
//   - An await-termination above 80% of fx.StopTimeout.
//   - A token that looks like a placeholder which nothing filled in, such as $TOKEN or {{token}}.
//   - A key outside poolfx that looks like a setting which is not under it: one that has lost its
//     indent, or is in the layout of Spring, Hystrix or resilience4j.
//   - A file that sets nothing under poolfx.
//
// # Limits
//
// A file past one of these is refused like any other mistake:
//
//   - 256 KiB in all.
//   - 16 MiB for the top-level keys and all under poolfx, with aliases and merges expanded. Each key and
//     list item counts 64 bytes more than its text, and a key counts with those above it. That is over
//     30,000 settings.
//   - 32 levels of nesting under poolfx, and of placeholders; 10,000 in the app's own keys.
//   - 1 KiB for a key, and 2 KiB with those above it.
//   - 8 KiB for a value, before and after its placeholders are filled in.
//   - 200 bytes for a duration that is not in Go's syntax.
//
// Aliases inside the app's own keys are never expanded, but those keys are parsed: a full file of
// one-letter items allocates up to 300 MB while it is read, as BenchmarkCostlyFiles shows.
func ConfigFile(path string) fx.Option {
	if path == "" {
		return fx.Error(errors.New("poolfx.ConfigFile got an empty path: name a file, or leave the option out"))
	}
	return fx.Options(
		installed.Require("poolfx.ConfigFile"),
		fx.Supply(fx.Annotated{Group: "poolfx.files", Target: configFile(path)}),
	)
}

type configFile string

// configWiring is the part of Module that reads the file and the environment.
var configWiring = fx.Options(
	fx.Provide(newConfiguration, func() *setting.Ledger { return new(setting.Ledger) }),
	fx.Invoke(completeWarnings, watchConfigFile),
)

type configurationParams struct {
	fx.In
	Log      logger
	Ledger   *setting.Ledger
	Files    []configFile `group:"poolfx.files"`
	Pools    declaredPools
	Layers   []config.AnySection `group:"poolfx.sections"`
	Actuator declaredActuator    `optional:"true"`
	Budget   budget              `optional:"true"`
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

	slices.SortFunc(in.Layers, func(a, b config.AnySection) int { return strings.Compare(a.Name(), b.Name()) }) // fx shuffles a group
	others := append(in.Layers,
		&config.Section[actuator.Config]{
			Table:   actuator.Kind.Settings,
			Members: map[string]actuator.Config{"": actuator.Config(in.Actuator)},
		},
		&config.Section[setting.Shutdown]{
			Table:   setting.ShutdownTable,
			Members: map[string]setting.Shutdown{"": {AwaitTermination: time.Duration(in.Budget)}},
		},
	)
	return config.Load(from, in.Ledger, in.Log.Logger, poolSection(in.Pools), others...)
}

// completeWarnings adds the warnings that need more than the configuration knows.
func completeWarnings(c *config.Configuration, d *drain, lc fx.Lifecycle) {
	config.SectionOf[setting.Shutdown](c).Table = setting.ShutdownTableWithin(d.stopTimeout)
	c.Warn()
	if c.HasSources() {
		lc.Append(fx.StartHook(c.Started))
	}
}

type watchParams struct {
	fx.In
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
	config.SectionOf[setting.Shutdown](in.Config).Running = func(string) (config.Running[setting.Shutdown], bool) {
		return config.Running[setting.Shutdown]{Declared: in.Drain.settings, Reconfigure: in.Drain.reconfigure}, true
	}

	w := &watcher{poll: in.Config.Poll}
	in.Lifecycle.Append(fx.StartHook(w.start))
	in.Drain.afterwards(w.stop) // an OnStop would cost the drain one more flush
}

type watcher struct {
	poll func(context.Context)

	mu      sync.Mutex // fx may abandon a start, and stop at the same time
	end     func()
	stopped bool
}

func (w *watcher) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopPolling := every(time.Second, func() {
		if ctx.Err() == nil {
			w.poll(ctx)
		}
	})
	w.end = func() {
		cancel() // a poll then stops waiting for the file
		stopPolling()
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
	return budget(config.SectionOf[setting.Shutdown](c).AtStart("").AwaitTermination)
}

func (d *drain) settings() setting.Shutdown {
	d.mu.Lock()
	defer d.mu.Unlock()
	return setting.Shutdown{AwaitTermination: time.Duration(d.budget)}
}

// reconfigure changes the budget of a drain that has yet to begin. Only the
// watcher calls it, so edit needs no lock.
func (d *drain) reconfigure(edit func(*setting.Shutdown)) error {
	settings := d.settings()
	edit(&settings)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.began.IsZero() {
		return config.ErrStopping
	}
	d.setBudget(budget(settings.AwaitTermination))
	return nil
}
