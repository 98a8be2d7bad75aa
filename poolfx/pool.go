package poolfx

import (
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// Pool declares a pool, and provides it as an *executor.Pool with the tag
// `name:"<name>"`. It works inside nested modules too. Invalid settings and a
// name that is empty or taken fail fx.New.
func Pool(name string, cfg executor.Config, opts ...executor.Option) fx.Option {
	declaration := declare("poolfx.Pool", name, cfg, func(in buildParams, cfg executor.Config) (*executor.Pool, error) {
		return in.Registry.New(name, cfg, opts...)
	})
	if name == defaultPoolName {
		return declaration // Module provides it
	}
	return fx.Options(declaration, provide[*executor.Pool](name))
}

var poolKind = access.KindOf(new(executor.Pool))

// declaredPools are built with the registry, so that whatever injects it finds them.
type declaredPools = declared[*executor.Pool, executor.Config]

// poolWiring is the part of Module that serves pools.
var poolWiring = fx.Options(
	fx.Provide(
		func(registry *executor.Registry) finder[*executor.Pool] { return registry.Get },
		fx.Annotated{Name: defaultPoolName, Target: newDefaultPool},
	),
	reloadable(poolKind),
	fx.ErrorHook(nameHint[*executor.Pool](defaultPoolName)),
)

// poolSection has the default pool too, which can be configured before it is built.
func poolSection(pools declaredPools) *config.Section[executor.Config] {
	s := pools.section(poolKind.Settings())
	if _, declared := s.Members[defaultPoolName]; !declared {
		s.Members[defaultPoolName] = defaultPoolConfig()
	}
	return s
}

const defaultPoolName = "applicationTaskExecutor"

// defaultPoolConfig has Spring Boot's defaults.
func defaultPoolConfig() executor.Config {
	return executor.Config{
		CorePoolSize:     8,
		QueueCapacity:    executor.Unbounded,
		KeepAlive:        time.Minute,
		AllowCoreTimeout: true,
		ThreadNameFormat: "task-%d",
	}
}

func newDefaultPool(in buildParams) (*executor.Pool, error) {
	p, _, err := in.poolOnDemand(defaultPoolName)
	return p, err
}

// poolOnDemand returns a pool that need not be declared: the default pool, or one
// that a layer's member needs. It builds the pool if the registry lacks it.
func (in buildParams) poolOnDemand(name string) (p *executor.Pool, built bool, err error) {
	if p, exists := in.Registry.Get(name); exists {
		return p, false, nil
	}
	p, err = in.Registry.New(name, config.SectionOf[executor.Config](in.Config).AtStart(name))
	return p, err == nil, err
}
