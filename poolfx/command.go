package poolfx

import (
	"fmt"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/command"
)

// Command declares a command, and provides it as a *command.Command with the
// tag `name:"<name>"`. It works inside nested modules too. Invalid settings and
// a name that is empty or taken fail fx.New.
//
// The command runs on the [Pool] that its pool key names. If none is declared,
// one is created as by [command.New], and monitored and drained like any
// other. That, and each change of the breaker's state, is logged.
func Command(name string, cfg command.Config, opts ...command.Option) fx.Option {
	return fx.Options(declare("poolfx.Command", name, cfg, commandBuilder(name, opts)), provide[*command.Command](name))
}

// CommandFrom is [Command] with settings that come from the app's own. What [PoolFrom]
// says of config and T holds here too.
func CommandFrom[T any](name string, config func(T) command.Config, opts ...command.Option) fx.Option {
	return fx.Options(provide[*command.Command](name), declareFrom("poolfx.CommandFrom", name, config, commandBuilder(name, opts)))
}

func commandBuilder(name string, opts []command.Option) func(buildParams, command.Config) (*command.Command, error) {
	return func(in buildParams, cfg command.Config) (*command.Command, error) {
		if cfg.Isolation == command.Thread {
			buildCommandPool(in, name, cfg)
		}
		return command.New(in.Registry, name, cfg, opts...)
	}
}

// commandWiring is the part of Module that serves commands.
var commandWiring = fx.Options(fx.Provide(buildCommands), layerWiring(command.Kind))

func buildCommands(in buildParams, d declared[*command.Command, command.Config]) (finder[*command.Command], error) {
	return d.build(in)
}

// buildCommandPool builds a command's pool with its configured settings, before
// command.New would build it with the defaults. It can fail only for a bad name,
// which command.New then reports as the command's mistake.
func buildCommandPool(in buildParams, name string, cfg command.Config) {
	poolName, _ := command.Kind.Pool(name, cfg)
	in.Registry.Seam().KeepPool(poolName, fmt.Sprintf("the declared command %q runs on it", name))
	if pool, built, _ := in.poolOnDemand(poolName); built && poolName != defaultPoolName {
		in.Log.Info("created a pool for a command: it has Hystrix's defaults unless configured, or declared with poolfx.Pool",
			zap.String("pool", poolName), zap.String("command", name),
			zap.Int("workers", pool.Config().MaxPoolSize), zap.Int("queueCapacity", pool.Config().QueueCapacity))
	}
}

func (l logger) breakerMoved(name string, from, to fmt.Stringer) {
	level := zap.InfoLevel
	if to == command.Open {
		level = zap.WarnLevel
	}
	l.Log(level, "circuit breaker changed state", zap.String("command", name), zap.Stringer("from", from), zap.Stringer("to", to))
}
