// Package config overrides the settings that code declares with those of a
// YAML file and the environment, and applies later edits of the file to what is
// running.
//
// Both sources become entries: a path of words and a value as written. A schema
// matches each entry to the address of a setting, which gives an override. A
// [Section] applies overrides to one kind of settings struct.
package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/setting"
)

// Declared is what the code says. Nothing outside it can be configured.
type Declared struct {
	Pools    map[string]executor.Config
	Commands map[string]command.Config
	Actuator actuator.Config
	Shutdown Shutdown
}

// Sources say where overrides come from.
type Sources struct {
	File    string   // "" for none
	Environ []string // as from os.Environ
}

// A Configuration is one application's settings. It is not safe for concurrent
// use, except that AtStart may be called at any time.
type Configuration struct {
	Pools    Section[executor.Config]
	Commands Section[command.Config]
	Actuator Section[actuator.Config] // its member's name is ""
	Shutdown Section[Shutdown]        // likewise

	declared  Declared
	variables []entry
	ledger    *setting.Ledger
	log       *zap.Logger

	applied  version
	status   setting.FileStatus
	previous reading // the last one
	judged   reading // the last that was applied or found invalid
}

// A version is what one reading of the file and the environment add up to.
type version struct {
	overrides overrides
	pools     map[string]executor.Config // as the code has them, with those that commands create
	hidden    overrides                  // the file's values that a variable overrides
	hasValues bool                       // the file sets something
	empty     bool                       // the file has nothing but comments
	foreign   []string                   // variables that were ignored
}

// Load reads the sources. Its error lists every mistake in them.
func Load(from Sources, declared Declared, ledger *setting.Ledger, log *zap.Logger) (*Configuration, error) {
	c := &Configuration{
		Pools:    Section[executor.Config]{name: setting.Executors, noun: "pool", bindings: poolKeys(), effective: effectivePool},
		Commands: Section[command.Config]{name: setting.Commands, noun: "command", bindings: commandKeys(), effective: effectiveCommand},
		Actuator: Section[actuator.Config]{name: setting.Actuator, bindings: actuatorKeys()},
		Shutdown: Section[Shutdown]{name: setting.Shutdown, bindings: shutdownKeys()},

		declared:  declared,
		variables: variables(from.Environ),
		ledger:    ledger,
		log:       log,
		status:    setting.FileStatus{Path: from.File},
	}
	c.Commands.code = declared.Commands
	c.Actuator.code = map[string]actuator.Config{"": declared.Actuator}
	c.Shutdown.code = map[string]Shutdown{"": declared.Shutdown}
	if from.File != "" {
		c.previous = readFile(from.File)
	}
	v, err := c.interpret(c.previous)
	if err != nil {
		return nil, fmt.Errorf("poolfx: invalid configuration:\n%w", err)
	}
	c.applied, c.judged = v, c.previous
	c.applied.overrides = maps.Clone(v.overrides) // a reload writes to it
	c.Pools.code = v.pools
	c.Pools.atStart, c.Commands.atStart = v.overrides, v.overrides
	c.Actuator.atStart, c.Shutdown.atStart = v.overrides, v.overrides

	for a, o := range v.overrides {
		ledger.Set(a.section, a.name, a.key.name, o.at.origin())
	}
	for _, name := range v.foreign {
		log.Warn("ignoring an environment variable that names no setting", zap.String("variable", name))
	}
	if from.File != "" {
		c.status.AppliedAt = time.Now()
		ledger.SetFile(c.status)
		if v.hasValues {
			log.Info("configuration loaded", zap.String("file", from.File))
		} else {
			c.warnNoValues()
		}
	}
	return c, nil
}

// warnNoValues is the only sign of a lost indent or a misspelt poolfx, which make
// every key the application's own.
func (c *Configuration) warnNoValues() {
	c.log.Warn("the configuration file has nothing under the key poolfx", zap.String("file", c.status.Path))
}

// interpret fails exactly when the application could not start with this file.
func (c *Configuration) interpret(file reading) (version, error) {
	var r report
	if file.problem != "" {
		r.add(place{file: c.status.Path}, "%s", file.problem)
	}
	entries, empty := flatten(c.status.Path, file.content, &r)
	v := version{overrides: make(overrides), pools: maps.Clone(c.declared.Pools), empty: empty}
	v.hasValues = slices.ContainsFunc(entries, func(e entry) bool { return e.shape != blank })
	s := resolution{layers: [][]entry{entries, c.variables}, overrides: v.overrides, hidden: make(overrides), report: &r}
	s.partial = len(entries) == 0 && len(r.problems) > 0

	commands := c.Commands.resolve(c.Commands.code, s) // first, because they name pools
	for name, code := range c.Commands.code {
		if key, defaults, ok := poolOf(name, c.Commands.overridden(name, code, v.overrides)); ok {
			if _, declared := v.pools[key]; !declared {
				v.pools[key] = defaults
			}
		}
	}
	schemas := []*schema{
		c.Pools.resolve(v.pools, s),
		commands,
		c.Actuator.resolve(c.Actuator.code, s),
		c.Shutdown.resolve(c.Shutdown.code, s),
	}
	checkSections(entries, schemas, &r)
	v.foreign, v.hidden = checkSections(c.variables, schemas, &r), s.hidden
	return v, r.err()
}
