package config

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// Poll reads the file, and applies it if it has changed and the previous call
// read the same. That keeps out a file that is being written.
func (c *Configuration) Poll() {
	now := readFile(c.status.Path)
	settled := now == c.previous
	c.previous = now
	if !settled || now == c.judged {
		return
	}
	c.judged = now

	v, err := c.interpret(now)
	if v.empty && now.problem == "" {
		err = errors.New(c.status.Path + `: the file is empty: to return to the code's values, write "poolfx: {}"`)
	}
	if err == nil {
		if err = c.apply(v); err != nil {
			c.judged = reading{problem: "to be tried again"} // the actuator may yet remove the conflict
		}
	}
	if err != nil && err.Error() != c.status.Problem {
		c.status.Problem = err.Error()
		c.log.Error("configuration file not applied: keeping the last good settings", zap.String("file", c.status.Path), zap.Error(err))
	}
	c.ledger.SetFile(c.status)
}

// A reload takes what is running from one version to the next.
type reload struct {
	from, to overrides
	ledger   *setting.Ledger
	log      *zap.Logger
	report   report

	steps    []func() // each changes one member
	changes  int
	deferred []change  // until a restart
	inForce  []address // read only at start, and still as the sources say
	moved    []address // unchanged, but perhaps on another line
}

type change struct {
	address
	old, new string
}

func (c *Configuration) apply(v version) error {
	r := &reload{from: c.applied.overrides, to: v.overrides, ledger: c.ledger, log: c.log}
	c.Pools.plan(r, v.pools)
	c.Commands.plan(r, c.Commands.code)
	c.Actuator.plan(r, c.Actuator.code)
	c.Shutdown.plan(r, c.Shutdown.code)
	// Planning has checked every step. One fails only if its member has been changed
	// since. Holding them all would close that gap, but run breakers' listeners under locks.
	for _, step := range r.steps {
		if len(r.report.problems) == 0 {
			step()
		}
	}
	if err := r.report.err(); err != nil {
		return err
	}

	for _, a := range r.inForce {
		c.ledger.Set(a.section, a.name, a.key.name, r.to[a].at.origin())
	}
	for _, a := range r.moved {
		c.ledger.Move(a.section, a.name, a.key.name, r.from[a].at.origin(), r.to[a].at.origin())
	}
	c.status.NeedsRestart = nil
	for _, ch := range r.deferred {
		c.status.NeedsRestart = append(c.status.NeedsRestart, ch.String())
		if r.changed(ch.address) {
			c.log.Warn("setting changed in the file, but needs a restart", ch.fields(r.to)...)
		}
	}
	for a, o := range v.hidden {
		if before := c.applied.hidden[a]; !before.set || before.value != o.value {
			c.log.Warn("setting changed in the file, but the environment overrides it",
				zap.Stringer("key", a), zap.Stringer("variable", v.overrides[a].at))
		}
	}
	if !v.hasValues {
		c.warnNoValues()
	}
	c.log.Info("configuration reloaded", zap.String("file", c.status.Path), zap.Int("changes", r.changes))
	c.applied, c.status.AppliedAt, c.status.Problem = v, time.Now(), ""
	return nil
}

func (r *reload) changed(a address) bool {
	return r.from[a].set != r.to[a].set || r.from[a].value != r.to[a].value
}

func (ch change) fields(o overrides) []zap.Field {
	if ch.key.is(secret) {
		ch.old, ch.new = "******", "******"
	}
	source := "code"
	if v := o[ch.address]; v.set {
		source = v.at.String()
	}
	return []zap.Field{zap.String("key", ch.String()), zap.String("old", ch.old), zap.String("new", ch.new), zap.String("source", source)}
}

// plan adds the section's part to r. It leaves alone a member that is not among
// next, as when the file moves a command to another pool from the next start.
func (s *Section[C]) plan(r *reload, next map[string]C) {
	for _, name := range slices.Sorted(maps.Keys(s.code)) {
		if _, ok := next[name]; !ok {
			for _, b := range s.bindings {
				a := address{s.name, name, b.key}
				r.to[a] = r.from[a] // still in force, for the next reload to compare with
			}
			continue
		}
		wanted := s.overridden(name, s.code[name], r.to)
		atStart, _ := s.complete(name, s.AtStart(name)) // both are known to be valid
		atRestart, _ := s.complete(name, wanted)
		var edited []binding[C]
		for _, b := range s.bindings {
			switch a := (address{s.name, name, b.key}); {
			case b.is(restart) && b.get(atStart) != b.get(atRestart):
				r.deferred = append(r.deferred, change{a, b.get(atStart), b.get(atRestart)})
			case b.is(restart):
				r.inForce = append(r.inForce, a)
			case r.changed(a):
				edited = append(edited, b)
			case r.to[a].set:
				r.moved = append(r.moved, a)
			}
		}
		if len(edited) > 0 {
			s.planEdit(r, name, edited, wanted)
		}
	}
}

// planEdit checks and adds the step that gives a member the wanted values of some
// keys. Its other keys keep what the actuator or the application has set.
func (s *Section[C]) planEdit(r *reload, name string, edited []binding[C], wanted C) {
	reconfigure := s.Running(name)
	if reconfigure == nil {
		unbuilt := s.overridden(name, s.code[name], r.from)
		reconfigure = func(edit func(*C)) error { edit(&unbuilt); return nil }
	}
	merge := func(c C) C {
		for _, b := range edited {
			b.copy(&c, wanted)
		}
		s.validate(name, c, r.to, "it conflicts with a change made while running: ", &r.report)
		return c
	}

	// These edits leave only valid settings, so reconfigure cannot fail.
	_ = reconfigure(func(c *C) { merge(*c) })
	r.steps = append(r.steps, func() {
		var before, after C
		_ = reconfigure(func(c *C) {
			if before, after = *c, merge(*c); len(r.report.problems) > 0 {
				after = before
				return
			}
			*c = after
			for _, b := range edited {
				a := address{s.name, name, b.key}
				r.ledger.Set(s.name, name, b.name, r.to[a].at.origin())
				r.from[a] = r.to[a] // in force even if a later step fails, so the next reload compares with it
			}
		})
		before, _ = s.complete(name, before)
		after, _ = s.complete(name, after)
		for _, b := range edited {
			if ch := (change{address{s.name, name, b.key}, b.get(before), b.get(after)}); ch.old != ch.new {
				r.changes++
				r.log.Info("setting changed", ch.fields(r.to)...)
			}
		}
	})
}
