package poolfx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// Command declares a command, and provides it as a *command.Command with the
// tag `name:"<name>"`. It works inside nested modules too. Invalid settings and
// a name that is empty or taken fail fx.New.
//
// The command runs on the [Pool] that its pool key names. If none is declared,
// one is created with Hystrix's defaults, and monitored and drained like any
// other. That, and each change of the breaker's state, is logged.
func Command(name string, cfg command.Config, opts ...command.Option) fx.Option {
	return fx.Options(
		requireModule(fmt.Sprintf("poolfx.Command(%q)", name)),
		fx.Supply(fx.Annotated{Group: "poolfx.commands", Target: commandDeclaration{name, cfg, opts}}),
		fx.ErrorHook(nameHint{kind: "*command.Command", declared: name}),
		fx.Provide(fx.Annotated{
			Name:   name,
			Target: func(_ needsModule, commands commandSet) *command.Command { return commands[name] },
		}),
	)
}

type commandDeclaration struct {
	name string
	cfg  command.Config
	opts []command.Option
}

// commandWiring is the part of Module that serves commands. They are built
// whether or not anything injects them.
var commandWiring = fx.Options(fx.Provide(newCommandSet), fx.Invoke(func(commandSet) {}))

// A commandSet holds the app's commands by name. It does not change once built.
type commandSet map[string]*command.Command

type commandParams struct {
	fx.In
	Registry *executor.Registry
	Log      logger
	Config   *config.Configuration
	Commands []commandDeclaration `group:"poolfx.commands"`
}

// newCommandSet reports all invalid declarations at once.
func newCommandSet(in commandParams) (commandSet, error) {
	slices.SortFunc(in.Commands, func(a, b commandDeclaration) int { return strings.Compare(a.name, b.name) })
	set := make(commandSet)
	var errs []error
	for _, d := range in.Commands {
		d.cfg = in.Config.Commands.AtStart(d.name)
		c, err := d.build(in.Registry, in.Config, in.Log)
		errs = append(errs, err)
		set[d.name] = c
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return set, nil
}

func (d commandDeclaration) build(registry *executor.Registry, c *config.Configuration, log logger) (*command.Command, error) {
	key, usesPool := cmp.Or(d.cfg.Pool, d.cfg.Group, d.name), d.cfg.Isolation == command.Thread
	if usesPool && key == defaultPoolName { // naming it is as good as injecting it
		if _, err := newDefaultPool(registry, c); err != nil {
			return nil, err
		}
	}
	_, declared := registry.Get(key)
	opts := append([]command.Option{command.WithStateListener(log.breakerMoved)}, d.opts...)
	cmd, err := command.New(registry, d.name, d.cfg, opts...)
	if pool, exists := registry.Get(key); exists && !declared {
		err = pool.Reconfigure(func(cfg *executor.Config) { *cfg = c.Pools.AtStart(key) })
		cfg := pool.Config()
		log.Info("created a pool for a command: it has Hystrix's defaults unless configured, or declared with poolfx.Pool",
			zap.String("pool", key), zap.String("command", d.name),
			zap.Int("workers", cfg.MaxPoolSize), zap.Int("queueCapacity", cfg.QueueCapacity))
	}
	return cmd, err
}

func (l logger) breakerMoved(name string, from, to command.State) {
	level := zap.InfoLevel
	if to == command.Open {
		level = zap.WarnLevel
	}
	l.Log(level, "circuit breaker changed state", zap.String("command", name), zap.Stringer("from", from), zap.Stringer("to", to))
}
