package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/setting"
)

// A Section holds the settings of one kind of member, such as pools.
type Section[C any] struct {
	Table *setting.Table[C]

	// Members are the settings that the code gives each member, by name.
	Members map[string]C

	// Pool, unless it is nil, returns the pool that a member needs and the
	// settings to create it with, or the empty name if it needs none. That pool
	// can be configured without being declared.
	Pool func(name string, cfg C) (string, executor.Config)

	// Running returns a member, unless it was not built. Set it before the
	// first Poll, if the table has a live setting.
	Running func(name string) (Running[C], bool)

	atStart overrides
	secrets secrets
}

// Running is a member that has been built.
type Running[C any] struct {
	Declared    func() C                  // its settings now, without the defaults
	Reconfigure func(edit func(*C)) error // edits those as one step
}

// ErrStopping is what a member's Reconfigure returns, after it has called edit, if
// its settings became final when the app began to stop. The rest of a reload goes on.
var ErrStopping = errors.New("stopping has begun")

// AnySection is a *Section of any type of settings.
type AnySection interface {
	Name() string
	start(v version)
	findSecrets(in sourceEntries) secrets
	resolve(in sourceEntries, v *version, r *report) *schema
	warnings(c *Configuration) []note
	plan(r *reload)
}

// Name returns the key that follows poolfx in the file.
func (s *Section[C]) Name() string { return s.Table.Section }

func (s *Section[C]) start(v version) { s.atStart, s.secrets = v.overrides, v.secrets }

func (s *Section[C]) address(member string, key *setting.Key) address {
	return address{s.Table.Section, member, key}
}

// AtStart returns the settings to build a member with: the code's, overridden.
func (s *Section[C]) AtStart(member string) C { return s.overridden(member, s.atStart) }

func (s *Section[C]) overridden(member string, o overrides) C {
	c := s.Members[member]
	for _, row := range s.Table.Rows {
		if v := o[s.address(member, row.Key)]; v.set {
			_ = row.Parse(&c, v.value) // if it is invalid, that has been reported
		}
	}
	return c
}

// effective fills in the defaults, and lists the rules that c breaks.
func (s *Section[C]) effective(member string, c C) (C, setting.Problems) {
	if s.Table.Resolve == nil {
		return c, nil
	}
	return s.Table.Resolve(member, c)
}

// sourceEntries are the entries of both sources.
type sourceEntries struct {
	file, variables []entry
	environment     environment
	unreadable      bool // the file could not be read or parsed, so its values are unknown
}

// resolve adds to v the section's overrides and the pools that its members need,
// and reports their mistakes. It returns the schema that it matched them with.
func (s *Section[C]) resolve(in sourceEntries, v *version, r *report) *schema {
	members := slices.Sorted(maps.Keys(s.Members))
	schema := newSchema(s.Table.Section, s.Table.Noun, members, s.Table.Keys(), s.Table.Hints)

	fromFile, faultyInFile := schema.overridesIn(in.file, in.environment, r)
	fromVariables, faultyInVariables := schema.overridesIn(in.variables, in.environment, r)
	s.clearAlternatives(fromFile)
	s.clearAlternatives(fromVariables)
	maps.Copy(v.overrides, fromFile)
	maps.Copy(v.overrides, fromVariables)
	for a := range fromVariables {
		if fromFile[a].set {
			v.shadowed[a] = fromFile[a]
		}
	}

	for _, member := range members {
		c := s.overridden(member, v.overrides)
		// With a value missing, the rules would blame the values that are left.
		if !in.unreadable && !faultyInFile[member] && !faultyInVariables[member] {
			s.checkEmptyValues(member, v, r)
			s.validate(member, c, v.overrides, "", r) // the constructor reports a fault of the code alone
		}
		if s.Pool != nil {
			pool, defaults := s.Pool(member, c)
			if _, known := v.pools[pool]; !known && pool != "" {
				v.pools[pool] = defaults
			}
		}
	}
	return schema
}

// checkEmptyValues reports the overrides that look like settings, and give nothing: a placeholder
// that erases the code's value, and an alternative that leaves another in force.
func (s *Section[C]) checkEmptyValues(member string, v *version, r *report) {
	chosen, _ := s.Table.Choice(s.overridden(member, v.overrides))
	for _, row := range s.Table.Rows {
		a := s.address(member, row.Key)
		switch o := v.overrides[a]; {
		case !o.set:
		case !s.Table.IsAlternative(row.Key):
			if o.filled && o.value == "" && row.Get(s.Members[member]).Text != "" {
				r.add(o.at, "%v is empty once its placeholders are filled in, which would erase the code's value: "+
					"set the variable, give it a default, or remove the key", a)
			}
		case chosen.Key == nil || v.overrides[s.address(member, chosen.Key)].at.sameSource(o.at):
		case o.value == "":
			r.add(o.at, "%v is empty, so the %s would keep its %s: give it a value, or remove the key", a, s.Table.Noun, chosen.Name)
		default:
			v.warnings = append(v.warnings, note{o.at, fmt.Sprintf("%v is %s, which chooses nothing: the %s keeps its %s", a, o.value, s.Table.Noun, chosen.Name)})
		}
	}
}

// validate reports each rule that c breaks, after the given prefix, at the
// overrides that take part in it. If the member has no override there is no line
// to point at, and it returns the problems instead.
func (s *Section[C]) validate(member string, c C, o overrides, prefix string, r *report) (unreported setting.Problems) {
	_, problems := s.effective(member, c)
	for _, problem := range problems {
		blamed := s.overriddenKeys(member, o, problem.Involves)
		if len(blamed) == 0 {
			blamed = s.overriddenKeys(member, o, anyKey)
		}
		if len(blamed) == 0 {
			return problems
		}
		subject := fmt.Sprintf("%v = %s", blamed[0], r.quote(o[blamed[0]].value))
		for _, a := range blamed[1:] {
			subject += fmt.Sprintf(" with %s = %s (%v)", a.key.Name, r.quote(o[a].value), o[a].at)
		}
		r.add(o[blamed[0]].at, "%s: %s%s", subject, prefix, r.hide(problem.InKeys(s.Table.Keys())))
	}
	return nil
}

func anyKey(*setting.Key) bool { return true }

// overriddenKeys returns the addresses of the wanted keys that o sets for a member.
func (s *Section[C]) overriddenKeys(member string, o overrides, wanted func(*setting.Key) bool) (found []address) {
	for _, row := range s.Table.Rows {
		if a := s.address(member, row.Key); o[a].set && wanted(row.Key) {
			found = append(found, a)
		}
	}
	return found
}

// Locate takes an error from building a member. If that is a [setting.Problem]
// with an overridden key, Locate adds the key and its line or variable.
func (s *Section[C]) Locate(member string, err error) error {
	if problem, ok := errors.AsType[*setting.Problem](err); ok {
		if blamed := s.overriddenKeys(member, s.atStart, problem.Involves); len(blamed) > 0 {
			if hidden := s.secrets.hide(err.Error()); hidden != err.Error() {
				err = errors.New(hidden)
			}
			return fmt.Errorf("%v: %v: %w", s.atStart[blamed[0]].at, blamed[0], err)
		}
	}
	return err
}
