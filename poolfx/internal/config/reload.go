package config

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/setting"
)

// A reload takes what is running from one version to the next. It first plans
// and checks a step for each member that changes, and only then takes the steps.
type reload struct {
	*Configuration
	from, to overrides
	next     version
	report   report

	steps        []func()
	changes      int       // made by the steps
	needsRestart []change  // settings that cannot change now, and differ from those in force
	sameStatic   []address // settings that are not live, and still agree with those in force
	sameLive     []address // live settings with the same override, perhaps on another line
}

type change struct {
	address
	old, new string
}

func (c *Configuration) apply(v version) error {
	r := &reload{Configuration: c, from: c.applied.overrides, to: v.overrides, next: v, report: report{secrets: v.secrets}}
	c.pools.plan(r)
	for _, s := range c.others {
		s.plan(r)
	}
	// A step fails only if its member has changed since it was planned. Locking
	// all the members would close that gap, but run user code under locks.
	for _, step := range r.steps {
		if r.report.empty() {
			step()
		}
	}
	if err := r.report.err(); err != nil {
		return err
	}

	for _, a := range r.sameStatic {
		c.recordOrigin(a, r.to[a], 0)
	}
	for _, a := range r.sameLive {
		c.ledger.Move(a.owner(), a.key, r.from[a].at.origin(), r.to[a].at.origin())
	}
	c.status.NeedsRestart = nil
	for _, ch := range r.needsRestart {
		c.status.NeedsRestart = append(c.status.NeedsRestart, ch.String())
		if r.differs(ch.address) {
			c.log.Warn("setting changed in the file, but needs a restart", r.logFields(ch)...)
		}
	}
	for a, o := range v.shadowed {
		if before := c.applied.shadowed[a]; !before.set || before.value != o.value {
			c.log.Warn("setting changed in the file, but the environment overrides it",
				zap.Stringer("key", a), zap.Stringer("variable", v.overrides[a].at))
		}
	}
	c.log.Info("configuration reloaded", zap.String("file", c.path), zap.Int("changes", r.changes))
	c.applied, c.status.AppliedAt, c.status.Problem = v, time.Now(), ""
	c.warn(true)
	return nil
}

// differs reports whether the two versions override a differently.
func (r *reload) differs(a address) bool {
	return r.from[a].set != r.to[a].set || r.from[a].value != r.to[a].value
}

// drops reports whether a member is a pool that the next version lacks, because
// the file moves what needed it to another pool from the next start.
func (r *reload) drops(section, member string) bool {
	_, kept := r.next.pools[member]
	return section == r.pools.Name() && !kept
}

func (r *reload) logFields(ch change) []zap.Field {
	ch.old, ch.new = r.report.hide(ch.old), r.report.hide(ch.new)
	if ch.key.Secret {
		ch.old, ch.new = masked, masked
	}
	source := "code"
	if o := r.to[ch.address]; o.set {
		source = o.at.String()
	}
	return []zap.Field{zap.String("key", ch.String()), zap.String("old", ch.old), zap.String("new", ch.new), zap.String("source", source)}
}

// plan adds the section's part to r.
func (s *Section[C]) plan(r *reload) {
	for _, member := range slices.Sorted(maps.Keys(s.Members)) {
		if r.drops(s.Name(), member) {
			// It runs on as it is, and the next reload must compare with that.
			for _, key := range s.Table.Keys() {
				r.to[s.address(member, key)] = r.from[s.address(member, key)]
			}
			continue
		}
		wanted := s.overridden(member, r.to)
		atStart, _ := s.effective(member, s.AtStart(member)) // both are known to be valid
		atRestart, _ := s.effective(member, wanted)
		var edited []setting.Row[C]
		for _, row := range s.Table.Rows {
			a := s.address(member, row.Key)
			switch restart := (change{a, row.Get(atStart).Text, row.Get(atRestart).Text}); {
			case !row.Live && restart.old != restart.new:
				r.needsRestart = append(r.needsRestart, restart)
			case !row.Live:
				r.sameStatic = append(r.sameStatic, a)
			case r.differs(a), s.alternativeDiffers(r, member, row.Key):
				edited = append(edited, row)
			case r.to[a].set:
				r.sameLive = append(r.sameLive, a)
			}
		}
		if len(edited) > 0 {
			s.planEdit(r, member, edited, wanted)
		}
	}
}

// planEdit checks and adds the step that gives a member the wanted values of some
// rows. Its other settings keep what the actuator or the application has set.
func (s *Section[C]) planEdit(r *reload, member string, edited []setting.Row[C], wanted C) {
	running, built := s.Running(member)
	if !built { // the change is still checked, logged and recorded
		c := s.overridden(member, r.from)
		running = Running[C]{func() C { return c }, func(edit func(*C)) error { edit(&c); return nil }}
	}
	merge := func(c C) C {
		for _, row := range edited {
			row.Copy(&c, wanted)
		}
		const conflict = "it conflicts with a change made while running: "
		for _, problem := range s.validate(member, c, r.to, conflict, &r.report) {
			r.report.add(place{file: r.path}, "%v is removed: %s%s", s.address(member, edited[0].Key), conflict, problem.InKeys(s.Table.Keys()))
		}
		return c
	}
	merge(running.Declared())

	r.steps = append(r.steps, func() {
		var before, after C
		var edit setting.Edit
		err := running.Reconfigure(func(c *C) {
			before, after, edit = *c, merge(*c), r.ledger.NextEdit()
			*c = after
		})
		tooLate := errors.Is(err, ErrStopping)
		if err != nil && !tooLate && r.report.empty() { // merge has reported a broken rule in better words
			r.report.add(place{file: r.path}, "%v", err)
		}
		if !r.report.empty() {
			return
		}
		before, _ = s.effective(member, before)
		after, _ = s.effective(member, after)
		for _, row := range edited {
			a := s.address(member, row.Key)
			ch := change{a, row.Get(before).Text, row.Get(after).Text}
			if tooLate {
				r.log.Warn("setting changed in the file, but stopping has begun, so the old value stays", r.logFields(ch)...)
				r.needsRestart = append(r.needsRestart, ch)
				r.to[a] = r.from[a] // the next reload must compare with what is in force
				continue
			}
			r.recordOrigin(a, r.to[a], edit)
			r.from[a] = r.to[a] // it is in force even if a later step fails
			if ch.old != ch.new {
				r.changes++
				r.log.Info("setting changed", r.logFields(ch)...)
			}
		}
	})
}
