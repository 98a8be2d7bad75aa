package config

import (
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// A warning is about something in a valid source that does nothing, or not what it
// says. The rules are in each kind's table. This file finds their places, and tells
// the user.

// noValues is for a file whose keys are all the application's own.
const noValues = "the configuration file has nothing under the key poolfx, so it overrides nothing"

// warnings returns the section's warnings about the applied version.
func (s *Section[C]) warnings(c *Configuration) (found []note) {
	o := c.applied.overrides
	for _, member := range slices.Sorted(maps.Keys(s.Members)) {
		if set := s.overriddenKeys(member, o, anyKey); len(set) > 0 && c.started && !s.isBuilt(member) {
			found = append(found, note{o[set[0]].at,
				fmt.Sprintf("%v has no effect: nothing in the app uses this %s, so it was not built", set[0], s.Table.Noun)})
			continue
		}
		found = slices.Concat(found, s.tableWarnings(member, o), s.poolWarnings(member, c))
	}
	return found
}

func (s *Section[C]) isBuilt(member string) bool {
	if s.Running == nil {
		return true
	}
	_, built := s.Running(member)
	return built
}

// tableWarnings places the table's warnings for a member at its overrides. It leaves
// out those that the code alone is to blame for.
func (s *Section[C]) tableWarnings(member string, o overrides) (found []note) {
	ofCode := s.Table.Warnings(member, s.Members[member])
	for _, problem := range s.Table.Warnings(member, s.overridden(member, o)) {
		blamed := s.overriddenKeys(member, o, problem.StartsWith)
		same := func(other *setting.Problem) bool { return other.Error() == problem.Error() }
		if len(blamed) == 0 && !slices.ContainsFunc(ofCode, same) {
			blamed = s.overriddenKeys(member, o, problem.Involves)
		}
		if len(blamed) > 0 {
			found = append(found, note{o[blamed[0]].at, blamed[0].heading() + "." + problem.InKeys(s.Table.Keys())})
		}
	}
	return found
}

// poolWarnings is for a member whose pool the code does not declare, and so has no
// other work for. It warns of that pool's overrides that the member ignores.
func (s *Section[C]) poolWarnings(member string, c *Configuration) (found []note) {
	if s.Pool == nil {
		return nil
	}
	pool, defaults := s.Pool(member, s.AtStart(member))
	if _, declared := c.declaredPools[pool]; declared {
		return nil
	}
	for _, row := range c.pools.Table.Rows {
		a := c.pools.address(pool, row.Key)
		if o := c.applied.overrides[a]; o.set && o.value != row.Get(defaults).Text && slices.Contains(s.Table.IgnoredOfPool, row.Field) {
			found = append(found, note{o.at, fmt.Sprintf("%v has no effect on a %s, and this pool was created for one", a, s.Table.Noun)})
		}
	}
	return found
}

// Started adds the warnings that must wait until fx has built all that it will.
func (c *Configuration) Started() {
	c.started = true
	c.Warn()
}

// Warn brings the warnings in the ledger up to date, and logs those that are new.
func (c *Configuration) Warn() {
	c.warn(false)
	c.ledger.SetFile(c.status)
}

// warn puts the applied version's warnings in the status, and logs those that are
// new. After an edit it logs all of the file's, for whoever made it.
func (c *Configuration) warn(edited bool) {
	warnings := slices.Clone(c.applied.warnings)
	for _, s := range c.sections() {
		warnings = append(warnings, s.warnings(c)...)
	}
	sortNotes(warnings)
	var texts []string
	for _, w := range slices.Compact(warnings) { // members may share a pool
		if edited && w.at.file != "" || !slices.Contains(c.status.Warnings, w.String()) {
			source := "file"
			if w.at.file == "" {
				source = "variable"
			}
			c.log.Warn(w.message, zap.String(source, w.at.shown()))
		}
		texts = append(texts, w.String())
	}
	c.status.Warnings = texts
}
