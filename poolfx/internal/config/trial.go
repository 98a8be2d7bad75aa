package config

import (
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/access"
)

// Rules and defaults belong to the executor and the command, so these functions
// build one to ask it. Until it has had a task it holds nothing to close.

func effectivePool(name string, cfg executor.Config) (executor.Config, error) {
	p, err := executor.New(name, cfg)
	if err != nil {
		return cfg, err
	}
	return p.Config(), nil
}

func effectiveCommand(name string, cfg command.Config) (command.Config, error) {
	c, err := command.New(executor.NewRegistry(), name, cfg)
	if err != nil {
		return cfg, err
	}
	return c.Config(), nil
}

// poolOf returns the pool that a command creates if none is declared. It ignores
// the isolation, so that a switch to semaphore leaves the pool's keys valid.
func poolOf(name string, cfg command.Config) (key string, defaults executor.Config, ok bool) {
	registry := executor.NewRegistry()
	if _, err := command.New(registry, name, command.Config{Group: cfg.Group, Pool: cfg.Pool}); err != nil {
		return "", defaults, false
	}
	p := registry.Pools()[0]
	return p.Name(), access.KindOf(p).Declared(p), true
}
