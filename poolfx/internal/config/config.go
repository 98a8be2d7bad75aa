// Package config overrides the settings that code declares with those of a
// YAML file and the environment, and applies later edits of the file to what is
// running. It knows no setting by name: it iterates over each [setting.Table].
//
// In poolfx.executors.orders.core-size, executors is the section, orders is one
// of its members, and core-size is the key. The three together are an address.
// A section such as shutdown has a single member, whose name is empty.
//
// A value passes through these steps:
//
//  1. yaml.go or json.go parses the file. walk.go and environment.go turn each
//     source into entries: a path of words and a value, both as the user wrote them.
//  2. schema.go matches each entry to an address, placeholder.go fills in its
//     variables, and the parsed value is an override. unknown.go explains an entry
//     that matches none, and secret.go keeps the token out of every message.
//  3. section.go applies the overrides to each member's settings, and checks the
//     result as a whole. warning.go tells of those that do nothing, and outside.go
//     of settings that are not under poolfx.
//  4. poll.go repeats those steps when the file changes, slip.go refuses an edit that
//     drops settings by accident, and reload.go reconfigures the members whose overrides differ.
package config

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/setting"
)

// Sources say where overrides come from.
type Sources struct {
	File    string   // "" for none
	Environ []string // as from os.Environ
}

// A Configuration is one application's settings. It is not safe for concurrent
// use, except that a section's AtStart may be called at any time.
type Configuration struct {
	// Pools are kept apart because the file decides which of them exist: it can
	// give a member of another section a pool that the code does not declare.
	pools         *Section[executor.Config]
	declaredPools map[string]executor.Config
	others        []AnySection

	path        string // of the file, or ""
	variables   []entry
	springs     []entry // Spring's variables, which set nothing
	environment environment
	ledger      *setting.Ledger
	log         *zap.Logger

	started    bool // see Started
	applied    version
	status     setting.FileStatus
	lastRead   reading
	lastJudged reading // the last that was applied or found invalid
}

// A version is what one reading of the file and the environment add up to.
type version struct {
	overrides overrides
	shadowed  overrides                  // the file's values that a variable overrides
	pools     map[string]executor.Config // the declared ones, and those that other members need
	secrets   secrets
	file      parsedFile
	warnings  []note  // about the file, beyond those of the tables
	foreign   []place // variables that look like no setting, and were ignored
}

// Load reads the sources, and gives each section its overrides. Nothing outside
// the sections' members can be configured. The error lists every mistake.
func Load(from Sources, ledger *setting.Ledger, log *zap.Logger, pools *Section[executor.Config], others ...AnySection) (*Configuration, error) {
	c := &Configuration{
		pools:         pools,
		declaredPools: pools.Members,
		others:        others,
		path:          from.File,
		variables:     variables(from.Environ, root),
		springs:       variables(from.Environ, "spring"),
		environment:   newEnvironment(from.Environ),
		ledger:        ledger,
		log:           log,
		status:        setting.FileStatus{Path: from.File},
	}
	if from.File != "" {
		c.lastRead = readFile(from.File)
	}
	v, err := c.interpret(c.lastRead)
	if err != nil {
		return nil, fmt.Errorf("poolfx: invalid configuration:\n%w", err)
	}
	c.applied, c.lastJudged, pools.Members = v, c.lastRead, v.pools
	v.overrides = maps.Clone(v.overrides) // a reload writes to the original
	for _, s := range c.sections() {
		s.start(v)
	}

	for a, o := range v.overrides {
		c.recordOrigin(a, o, 0)
	}
	for _, variable := range v.foreign {
		log.Warn("ignoring an environment variable that names no setting", zap.String("variable", variable.shown()))
	}
	if setsValues(v.file.entries) {
		log.Info("configuration loaded", zap.String("file", from.File))
	}
	c.status.AppliedAt = time.Now()
	c.Warn()
	return c, nil
}

func (c *Configuration) sections() []AnySection { return append([]AnySection{c.pools}, c.others...) }

// HasSources reports whether there is a file, or a variable that sets something.
func (c *Configuration) HasSources() bool { return c.path != "" || len(c.applied.overrides) > 0 }

// SectionOf returns the section that was given to Load for settings of type C.
func SectionOf[C any](c *Configuration) *Section[C] {
	for _, s := range c.sections() {
		if typed, ok := s.(*Section[C]); ok {
			return typed
		}
	}
	panic(fmt.Sprintf("poolfx: no section holds a %T", *new(C)))
}

func (c *Configuration) recordOrigin(a address, o override, edit setting.Edit) {
	c.ledger.Set(a.owner(), setting.Value{Key: a.key, Text: o.value}, o.at.origin(), edit)
}

// interpret combines a reading of the file with the environment, and changes
// nothing. It fails exactly when the application could not start with this file.
func (c *Configuration) interpret(file reading) (version, error) {
	r := new(report)
	if file.problem != "" {
		r.add(place{file: c.path}, "%s", file.problem)
	}
	parsed := parseFile(c.path, file.content, r)
	in := sourceEntries{
		file: parsed.entries, variables: c.variables, environment: c.environment,
		unreadable: len(parsed.entries) == 0 && !r.empty(),
	}
	for _, s := range c.others {
		r.secrets = append(r.secrets, s.findSecrets(in)...)
	}
	v := version{
		overrides: make(overrides),
		shadowed:  make(overrides),
		pools:     maps.Clone(c.declaredPools),
		secrets:   r.secrets,
		file:      parsed,
	}
	if c.path != "" && !setsValues(parsed.entries) {
		v.warnings = append(v.warnings, note{place{file: c.path}, noValues})
	}

	var schemas []*schema
	for _, s := range c.others { // before the pools, because they add to them
		schemas = append(schemas, s.resolve(in, &v, r))
	}
	pools := &Section[executor.Config]{Table: c.pools.Table, Members: v.pools}
	schemas = slices.Insert(schemas, 0, pools.resolve(in, &v, r))

	reportUnknownSections(parsed.entries, schemas, r)
	v.foreign = reportUnknownSections(c.variables, schemas, r)
	outside := slices.Clone(parsed.outside)
	for _, e := range c.springs {
		outside = append(outside, e.path)
	}
	v.warnings = append(v.warnings, outsideWarnings(outside, schemas, v.overrides)...)
	return v, r.err()
}
