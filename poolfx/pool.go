package poolfx

import (
	"fmt"
	"reflect"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// Pool declares a pool, and provides it as an *executor.Pool with the tag
// `name:"<name>"`. It works inside nested modules too. Invalid settings and a
// name that is empty or taken fail fx.New.
//
// If fx.Replace swaps the pool, the app drains the new one too. That one gets no
// [Hooks], and commands do not use it.
func Pool(name string, cfg executor.Config, opts ...executor.Option) fx.Option {
	return fx.Options(declare("poolfx.Pool", name, cfg, poolBuilder(name, opts)), providePool(name))
}

// PoolFrom is [Pool] with settings that come from the app's own. config is called once,
// with the app's T, which may be an fx.In struct. The file and the environment override
// its result, and commands, jobs and feeds can name the pool.
//
//	poolfx.PoolFrom("orders", func(s Settings) executor.Config { return executor.Fixed(s.Workers) })
//
// T is built before all pools, and before the Invokes that are passed to fx.New, so it
// should be settings and not a server. If it injects a pool, a command or the registry,
// even indirectly, fx.New fails.
func PoolFrom[T any](name string, config func(T) executor.Config, opts ...executor.Option) fx.Option {
	return fx.Options(providePool(name), declareFrom("poolfx.PoolFrom", name, config, poolBuilder(name, opts)))
}

func poolBuilder(name string, opts []executor.Option) func(buildParams, executor.Config) (*executor.Pool, error) {
	return func(in buildParams, cfg executor.Config) (*executor.Pool, error) {
		in.Registry.Seam().KeepPool(name, "the app declares it")
		return in.Registry.New(name, cfg, opts...)
	}
}

func providePool(name string) fx.Option {
	injected := fx.Provide(fx.Annotate(func(p *executor.Pool) injectedPool { return injectedPool{name, p} },
		fx.ParamTags(fmt.Sprintf("name:%q", name)), fx.ResultTags(`group:"poolfx.injected"`)))
	if name == defaultPoolName {
		return injected // Module provides it
	}
	return fx.Options(provide[*executor.Pool](name), injected)
}

// An injectedPool is what the app gets under a declared name. After fx.Replace or fx.Decorate,
// that may be another pool than the registry's.
type injectedPool struct {
	name string
	pool *executor.Pool
}

// adoptReplacedPools has the drain cover those too. It also makes the registry exist, whether or not
// anything injects it.
func adoptReplacedPools(registry *executor.Registry, in struct {
	fx.In
	Drain *drain
	All   []injectedPool `group:"poolfx.injected"`
},
) error {
	replaced, tags := replacements[*executor.Pool](in.Drain.app)
	for i, p := range replaced {
		name := reflect.StructTag(tags[i]).Get("name")
		if _, declared := registry.Get(name); declared || name == defaultPoolName {
			in.All = append(in.All, injectedPool{name, p})
		}
	}
	for _, one := range in.All {
		if one.pool == nil {
			continue
		}
		if err := registry.Seam().Adopt(one.pool.Seam()); err != nil {
			return fmt.Errorf("poolfx: the pool %q was replaced by one that the app cannot drain (%w): "+
				"replace it with a new one from executor.New, or change the declared one with Reconfigure", one.name, err)
		}
	}
	return nil
}

// declaredPools are built with the registry, so that whatever injects it finds them.
type declaredPools = declared[*executor.Pool, executor.Config]

// poolWiring is the part of Module that serves pools.
var poolWiring = fx.Options(
	fx.Provide(
		func(registry *executor.Registry) finder[*executor.Pool] { return registry.Get },
		fx.Annotated{Name: defaultPoolName, Target: newDefaultPool},
	),
	reloadable(executor.Kind),
	fx.ErrorHook(nameHint[*executor.Pool](defaultPoolName)),
)

// poolSection has the default pool too, which can be configured before it is built.
func poolSection(pools declaredPools) *config.Section[executor.Config] {
	s := pools.section(executor.Kind.Settings)
	if _, declared := s.Members[defaultPoolName]; !declared {
		s.Members[defaultPoolName] = defaultPoolConfig()
	}
	return s
}

const defaultPoolName = "applicationTaskExecutor"

// defaultPoolConfig has Spring Boot's defaults, but for its unbounded queue, which hung workers would turn into
// all of the process's memory.
func defaultPoolConfig() executor.Config {
	return executor.Config{
		CorePoolSize:     8,
		QueueCapacity:    10_000,
		Rejection:        executor.Block,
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
