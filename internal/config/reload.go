package config

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/provenance"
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
	ledger   *provenance.Ledger
	report   report

	steps    []step
	changes  []change  // made by the steps
	deferred []change  // until a restart
	inForce  []address // read only at start, and still as the sources say
	moved    []address // unchanged, but perhaps on another line
}

// A step edits one member. It calls rest while it holds the member's settings,
// and changes them only if no step has reported a problem by then.
type step func(rest func())

type change struct {
	address
	old, new string
}

func (c *Configuration) apply(v version) error {
	r := &reload{from: c.applied.overrides, to: v.overrides, ledger: c.ledger}
	c.Pools.plan(r, v.pools)
	c.Actuator.plan(r, c.Actuator.code)
	c.Shutdown.plan(r, c.Shutdown.code)
	if nest(r.steps); len(r.report.problems) > 0 {
		return r.report.err()
	}

	for _, a := range r.inForce {
		c.ledger.Set(a.section, a.name, a.key.name, r.to[a].at.origin())
	}
	for _, a := range r.moved {
		c.ledger.Move(a.section, a.name, a.key.name, r.from[a].at.origin(), r.to[a].at.origin())
	}
	slices.Reverse(r.changes) // the innermost step finished first
	for _, ch := range r.changes {
		c.log.Info("setting changed", ch.fields(r.to)...)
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
	c.log.Info("configuration reloaded", zap.String("file", c.status.Path), zap.Int("changes", len(r.changes)))
	c.applied, c.status.AppliedAt, c.status.Problem = v, time.Now(), ""
	return nil
}

// nest runs each step inside the one before, so that the reload is all or
// nothing even if the actuator changes a member at the same moment. Checking
// all and then changing all would leave a gap between the two.
func nest(steps []step) {
	if len(steps) > 0 {
		steps[0](func() { nest(steps[1:]) })
	}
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
			continue
		}
		running, wanted := s.AtStart(name), s.overridden(name, s.code[name], r.to)
		var edited []binding[C]
		for _, b := range s.bindings {
			switch a := (address{s.name, name, b.key}); {
			case b.is(restart) && b.get(running) != b.get(wanted):
				r.deferred = append(r.deferred, change{a, b.get(running), b.get(wanted)})
			case b.is(restart):
				r.inForce = append(r.inForce, a)
			case r.changed(a):
				edited = append(edited, b)
			case r.to[a].set:
				r.moved = append(r.moved, a)
			}
		}
		if len(edited) > 0 {
			r.steps = append(r.steps, s.edit(r, name, edited, wanted))
		}
	}
}

// edit returns the step that gives a member the wanted values of some keys. Its
// other keys keep what the actuator or the application has set since the start.
func (s *Section[C]) edit(r *reload, name string, edited []binding[C], wanted C) step {
	return func(rest func()) {
		edit := func(c *C) {
			next := *c
			for _, b := range edited {
				b.copy(&next, wanted)
			}
			s.validate(name, next, r.to, "it conflicts with a change made while running: ", &r.report)
			if rest(); len(r.report.problems) > 0 {
				return
			}
			for _, b := range slices.Backward(edited) {
				a := address{s.name, name, b.key}
				r.ledger.Set(s.name, name, b.name, r.to[a].at.origin())
				if b.get(*c) != b.get(next) {
					r.changes = append(r.changes, change{a, b.get(*c), b.get(next)})
				}
			}
			*c = next
		}
		if reconfigure := s.Running(name); reconfigure != nil {
			_ = reconfigure(edit) // edit leaves only valid settings
		} else {
			unbuilt := s.overridden(name, s.code[name], r.from)
			edit(&unbuilt)
		}
	}
}
