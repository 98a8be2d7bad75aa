package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Section holds the settings of one kind of member, such as pools.
type Section[C any] struct {
	// Running returns the function that changes a member's settings as one
	// step, or nil if the member was not built. Set it before the first Poll.
	Running func(name string) func(edit func(*C)) error

	name     string
	noun     string
	bindings []binding[C]

	// effective fills in the defaults, or says what is wrong. It may be nil.
	effective func(name string, c C) (C, error)

	// Set by Load.
	code    map[string]C
	atStart overrides
}

// AtStart returns the settings to build a member with: the code's, overridden.
func (s *Section[C]) AtStart(name string) C { return s.overridden(name, s.code[name], s.atStart) }

func (s *Section[C]) overridden(name string, c C, o overrides) C {
	for _, b := range s.bindings {
		if v := o[address{s.name, name, b.key}]; v.set {
			b.set(&c, v.value)
		}
	}
	return c
}

func (s *Section[C]) complete(name string, c C) (C, error) {
	if s.effective == nil {
		return c, nil
	}
	return s.effective(name, c)
}

// A resolution turns entries into overrides.
type resolution struct {
	layers    [][]entry // each overrides those before
	partial   bool      // the file could not be parsed, so values cannot be judged together
	overrides overrides
	hidden    overrides // by a later layer
	report    *report
}

// resolve adds the section's settings to res, and checks what they make of the
// given members.
func (s *Section[C]) resolve(members map[string]C, res resolution) *schema {
	schema := &schema{section: s.name, noun: s.noun, names: make(map[string][]string)}
	for _, b := range s.bindings {
		schema.keys = append(schema.keys, b.key)
	}
	names := slices.Sorted(maps.Keys(members))
	for _, name := range names {
		if name != "" {
			schema.names[fold(name)] = append(schema.names[fold(name)], name)
		}
	}

	var faulty []string
	for _, entries := range res.layers {
		layer, mistaken := schema.resolve(entries, res.report)
		faulty = append(faulty, mistaken...)
		for a, o := range layer {
			if under := res.overrides[a]; under.set {
				res.hidden[a] = under
			}
			res.overrides[a] = o
		}
	}
	for _, name := range names {
		if !res.partial && !slices.Contains(faulty, name) { // what is left of them would only mislead
			s.validate(name, s.overridden(name, members[name], res.overrides), res.overrides, "", res.report)
		}
	}
	return schema
}

// validate reports what is wrong with c, in the user's terms and at the keys
// that have a part in it. Without overrides the fault is the code's, and the
// member's constructor reports it.
func (s *Section[C]) validate(name string, c C, o overrides, when string, r *report) {
	_, err := s.complete(name, c)
	if err == nil {
		return
	}
	renames := []string{"Unbounded", "unbounded", "DiscardOldest", "discard-oldest", "Discard", "discard"}
	for _, b := range s.bindings {
		renames = append(renames, b.field, b.name)
	}
	for _, cause := range causes(err) {
		var all, mentioned []address
		for _, b := range s.bindings {
			if a := (address{s.name, name, b.key}); o[a].set {
				all = append(all, a)
				if strings.Contains(cause.Error(), b.field) {
					mentioned = append(mentioned, a)
				}
			}
		}
		if len(mentioned) == 0 {
			mentioned = all
		}
		if len(mentioned) == 0 {
			continue
		}
		first := mentioned[0]
		subject := fmt.Sprintf("%v = %s", first, quote(o[first].value))
		for _, a := range mentioned[1:] {
			subject += fmt.Sprintf(" with %s = %s (%v)", a.key.name, quote(o[a].value), o[a].at)
		}
		message := strayToken.ReplaceAllString(cause.Error(), "$1...")
		r.add(o[first].at, "%s: %s%s", subject, when, strings.NewReplacer(renames...).Replace(message))
	}
}

// causes returns the errors that err joins, without the prefix that names the member.
func causes(err error) []error {
	switch e := err.(type) { //nolint:errorlint // this takes err apart
	case interface{ Unwrap() []error }:
		return e.Unwrap()
	case interface{ Unwrap() error }:
		return causes(e.Unwrap())
	}
	return []error{err}
}
