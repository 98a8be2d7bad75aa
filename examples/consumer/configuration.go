package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/poolfx"
)

var configFlag = flag.String("config", "", "the configuration `file` (default: the example's poolfx.yaml)")

//go:embed poolfx.yaml
var defaultConfig []byte

// configuration overrides the settings in code with those of a file, whose path
// poolfx logs at start. A real application needs only the first case.
func configuration() fx.Option {
	if *configFlag != "" {
		return poolfx.ConfigFile(*configFlag)
	}
	for _, path := range []string{"poolfx.yaml", "examples/consumer/poolfx.yaml"} {
		if _, err := os.Stat(path); err == nil {
			return poolfx.ConfigFile(path)
		}
	}

	// Away from the repository, a copy in the temporary directory is there to edit.
	file, err := os.CreateTemp("", "poolfx-*.yaml")
	if err == nil {
		_, err = file.Write(defaultConfig)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fx.Error(fmt.Errorf("%w: name a file with -config", err))
	}
	// Invokes in a module run first, so this hook stops after the application's.
	removeAtStop := fx.Module("configuration", fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StopHook(func() error { return os.RemoveAll(file.Name()) }))
	}))
	return fx.Options(poolfx.ConfigFile(file.Name()), removeAtStop)
}
