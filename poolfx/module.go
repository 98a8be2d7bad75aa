package poolfx

import (
	"errors"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/tracing"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// Module provides the *executor.Registry, builds the declared pools, and drains
// them when the application stops. Pass it to fx.New itself: inside an
// fx.Module it does not see the stop hooks outside, and warns of that.
//
// It provides the [Intake] for the hooks of servers and consumers. It also provides
// a pool named "applicationTaskExecutor", built only if it is injected: 8 workers
// named task-%d that leave after a minute without work, and an unbounded queue.
// Declare a [Pool] of that name for other settings.
//
// Environment variables that start with POOLFX_ override what code declares;
// see [ConfigFile].
var Module = fx.Options(fx.Decorate(decorateLifecycle), PlainModule)

// PlainModule is [Module] for an application that decorates fx.Lifecycle
// itself, which fx allows only once. It does not flush before each stop hook,
// so name the resources that tasks use with [DependsOn]. It starts the actuator
// after what the mux, the health indicators and DependsOn inject, and readiness
// is UP from then until the pools begin to close.
var PlainModule = wiring()

func wiring() fx.Option {
	return fx.Module("poolfx",
		fx.Provide(
			newDrain,
			newLogger,
			newRegistry,
			newCutoff,
			newIntake,
			fx.Annotated{Name: "add poolfx.Module to fx.New", Target: func() *installed { return new(installed) }},
		),
		fx.Invoke(build),
		poolWiring,
		commandWiring,
		scheduleWiring,
		configWiring,
		watchMux(actuatorWiring),
	)
}

// installed is in the graph if Module is. Its name is the remedy, because fx
// prints the name of what is missing.
type installed struct{ _ byte }

type needsModule struct {
	fx.In
	Installed *installed `name:"add poolfx.Module to fx.New"`
}

// requireModule fails fx.New, naming the option, if Module is missing. It
// builds nothing, so it leaves the order of construction alone. In an fx.Module
// it would run sooner, but each of those holds a copy of the whole graph, which
// would make memory grow with the square of the pools.
func requireModule(option string) fx.Option {
	return fx.Invoke(func(in struct {
		fx.In
		Drain *drain `optional:"true"`
	},
	) error {
		if in.Drain == nil {
			return errors.New(option + " needs poolfx.Module: add it to fx.New")
		}
		return nil
	})
}

type registryParams struct {
	fx.In
	// First, so that their stop hooks run after those of all that follows.
	Resources resources

	Lifecycle fx.Lifecycle
	Log       logger
	Drain     *drain
	Config    *config.Configuration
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
	access.RegistryOf(registry).ReportTo(in.Log.failure)
	access.RegistryOf(registry).KeepPool(defaultPoolName, "it is the app's default pool")
	if len(in.Tracers) > 0 {
		access.RegistryOf(registry).TraceWith(in.Tracers[0])
	}
	commandKind.ListenToAll(registry, in.Log.breakerMoved)
	if _, err := in.Pools.build(buildParams{Registry: registry, Config: in.Config, Log: in.Log}); err != nil {
		return nil, err
	}
	in.Drain.attach(in.Lifecycle, registry, in.Log.Logger, configuredBudget(in.Config), len(in.Resources.All) > 0)
	return registry, nil
}

// build makes the registry exist whether or not anything injects it.
func build(_ *executor.Registry, d *drain) {
	d.nested = d.flushes() && moduleDepth() > 1
}

func warnNested(log *zap.Logger) {
	log.Warn("poolfx.Module is nested in an fx.Module, so stop hooks outside that module can run before accepted tasks finish: " +
		"pass poolfx.Module to fx.New itself, or name the resources that tasks use with poolfx.DependsOn")
}
