package poolfx

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// Pool declares a pool, and provides it as an *executor.Pool with the tag
// `name:"<name>"`. It works inside nested modules too. Invalid settings and a
// name that is empty or taken fail fx.New.
func Pool(name string, cfg executor.Config, opts ...executor.Option) fx.Option {
	declare := fx.Options(
		requireModule(fmt.Sprintf("poolfx.Pool(%q)", name)),
		fx.Supply(fx.Annotated{Group: "poolfx.pools", Target: poolDeclaration{name, cfg, opts}}),
		fx.ErrorHook(nameHint{kind: "*executor.Pool", declared: name}),
	)
	if name == defaultPoolName {
		return declare // Module provides it
	}
	return fx.Options(declare, fx.Provide(fx.Annotated{
		Name: name,
		Target: func(_ needsModule, registry *executor.Registry) *executor.Pool {
			p, _ := registry.Get(name)
			return p
		},
	}))
}

type poolDeclaration struct {
	name string
	cfg  executor.Config
	opts []executor.Option
}

type declaredPools struct {
	fx.In
	All []poolDeclaration `group:"poolfx.pools"`
}

// poolWiring is the part of Module that serves pools.
var poolWiring = fx.Options(
	fx.Provide(fx.Annotated{Name: defaultPoolName, Target: newDefaultPool}),
	fx.ErrorHook(nameHint{kind: "*executor.Pool", declared: defaultPoolName}),
)

// buildPools reports all invalid declarations at once.
func buildPools(registry *executor.Registry, declared declaredPools, c *config.Configuration) error {
	slices.SortFunc(declared.All, func(a, b poolDeclaration) int { return strings.Compare(a.name, b.name) })
	var errs []error
	for _, d := range declared.All {
		_, err := registry.New(d.name, c.Pools.AtStart(d.name), d.opts...)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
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

func newDefaultPool(registry *executor.Registry, c *config.Configuration) (*executor.Pool, error) {
	if p, declared := registry.Get(defaultPoolName); declared {
		return p, nil
	}
	return registry.New(defaultPoolName, c.Pools.AtStart(defaultPoolName))
}

// A nameHint tells the user of one name that exists when fx.New fails for one
// that does not. An ErrorHook can neither change the error nor reach the app's
// logger or its other declarations, so each prints a line of its own.
type nameHint struct {
	kind     string // the type, as fx prints it
	declared string
}

func (h nameHint) HandleError(err error) {
	_, missing, _ := strings.Cut(err.Error(), "missing type")
	wanted := regexp.MustCompile(regexp.QuoteMeta(h.kind) + `(\[name=".*?"\])?`).FindString(missing)
	if wanted != "" && wanted != fmt.Sprintf("%s[name=%q]", h.kind, h.declared) {
		fmt.Fprintf(os.Stderr, "poolfx: nothing provides %s; this app declares `name:%q`\n", wanted, h.declared)
	}
}
