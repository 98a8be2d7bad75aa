package poolfx

import (
	"errors"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/internal/tracing"
	"github.com/threadpool/threadpool/poolfx/internal/config"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
)

// Module provides the *executor.Registry, builds the declared pools, and drains
// them when the application stops. Pass it to fx.New itself, which fails if it is inside
// an fx.Module. It sees the app's hooks by decorating fx.Lifecycle, so an app that has a
// decorator of its own puts that inside an fx.Module.
//
// It provides the [Intake] for the hooks of servers and consumers. It also provides
// a pool named "applicationTaskExecutor", built only if it is injected: 8 workers
// named task-%d that leave after a minute without work, and a queue of 10,000,
// beyond which submitters wait. Declare a [Pool] of that name for other settings.
//
// Environment variables that start with POOLFX_ override what code declares;
// see [ConfigFile].
var Module = fx.Options(fx.Decorate(decorateLifecycle), wiring())

func wiring() fx.Option {
	return fx.Module("poolfx",
		fx.Provide(
			newDrain,
			newLogger,
			newRegistry,
			newIntake,
		),
		installed.Marker,
		fx.Invoke(refuseNesting, adoptReplacedPools),
		poolWiring,
		commandWiring,
		scheduleWiring,
		configWiring,
		watchMux(actuatorWiring),
	)
}

type registryParams struct {
	fx.In
	Lifecycle fx.Lifecycle // so that fx has decorated it, and the drain knows its app
	Log       logger
	Drain     *drain
	Config    *config.Configuration
	Ledger    *setting.Ledger
	Hooks     []executor.Hooks `group:"poolfx.hooks"`
	Tracers   []tracing.Tracer `group:"poolfx.tracer"` // from otelfx; all alike
	Pools     declaredPools
}

func newRegistry(in registryParams) (*executor.Registry, error) {
	var opts []executor.Option
	for _, h := range in.Hooks {
		opts = append(opts, executor.WithHooks(h))
	}
	registry := executor.NewRegistry(opts...)
	app := seam.App{Report: in.Log.failure, BreakerMoved: in.Log.breakerMoved, Ledger: in.Ledger, Shutdown: in.Drain.settings, Started: in.Drain.started}
	if len(in.Tracers) > 0 {
		app.Tracer = in.Tracers[0]
	}
	registry.Seam().SetApp(app)
	registry.Seam().KeepPool(defaultPoolName, "it is the app's default pool")
	if _, err := in.Pools.build(buildParams{Registry: registry, Config: in.Config, Log: in.Log}); err != nil {
		return nil, err
	}
	in.Drain.attach(registry, in.Log.Logger, configuredBudget(in.Config))
	return registry, nil
}

func refuseNesting() error {
	if moduleDepth() > 1 {
		return errors.New("poolfx.Module is inside an fx.Module, where it cannot see the stop hooks outside and could lose accepted tasks: " +
			"pass it to fx.New itself, or group it with fx.Options")
	}
	return nil
}
