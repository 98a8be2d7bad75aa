package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/threadpool/threadpool/internal/setting"
)

// An address names one setting.
type address struct {
	section, name string
	key           *key
}

// member returns the path of the pool, command or section that has the setting.
func (a address) member() string {
	return strings.TrimSuffix(root+"."+a.section+"."+a.name, ".")
}

func (a address) String() string { return a.member() + "." + a.key.name }

// An override is a valid value for a setting. The zero value stands for none.
type override struct {
	value  string // canonical
	set    bool
	at     place
	merges int
}

type overrides map[address]override

// A schema says which paths exist in one section.
type schema struct {
	section string
	noun    string              // for a member; empty if the section has only one, with no name
	names   map[string][]string // the members' names, by their folded form
	keys    []*key
}

// named returns the members that p could mean. Only the environment cannot
// tell order-pool from orderPool.
func (s *schema) named(p path) []string {
	if s.noun == "" && len(p) == 0 {
		return []string{""}
	}
	names := s.names[p.folded()]
	if exact := p.String(); len(p) > 0 && p[0].at.variable == "" && slices.Contains(names, exact) {
		return []string{exact}
	}
	return names
}

// match returns the settings that p, which starts after the section, could mean.
func (s *schema) match(p path) (found []address) {
	for i := range p {
		k := findKey(s.keys, p[i:].folded())
		if k == nil {
			continue
		}
		for _, name := range s.named(p[:i]) {
			a := address{s.section, name, k}
			if p[0].at.variable == "" && name == p[:i].String() {
				return []address{a}
			}
			if !slices.Contains(found, a) {
				found = append(found, a)
			}
		}
	}
	return found
}

// isHeading reports whether p is the section, a member or a group of keys.
func (s *schema) isHeading(p path) bool {
	for i := range len(p) + 1 {
		if len(s.named(p[:i])) > 0 && slices.Contains([]string{"", "breaker", "circuitbreaker"}, p[i:].folded()) {
			return true
		}
	}
	return len(p) == 0
}

// resolve returns the section's overrides among entries, and the members that
// have mistakes.
func (s *schema) resolve(entries []entry, r *report) (layer overrides, faulty []string) {
	layer = make(overrides)
	for _, e := range entries {
		if r.full() {
			break
		}
		if len(e.path) < 2 || fold(e.path[1].text) != s.section {
			continue
		}
		found := s.match(e.path[2:])
		switch {
		case len(found) == 0 && (isServiceLink(e) || e.shape == blank && s.isHeading(e.path[2:])):
		case len(found) == 0:
			faulty = append(faulty, s.reportUnknown(e, r)...)
		case len(found) > 1:
			r.add(e.at(), "%s could mean %v or %v: %s", quote(e.path.String()), found[0], found[1], disambiguate(e, found))
		case !s.accept(found[0], e, layer, r):
			faulty = append(faulty, found[0].name)
		}
	}
	return layer, faulty
}

func disambiguate(e entry, found []address) string {
	switch {
	case e.at().variable == "":
		return "spell the name as the code does"
	case found[0].key == found[1].key:
		return "set it in the file, or rename one of them"
	}
	return "leave out the underscores inside the name and the key"
}

// accept records e's value for a, and reports whether it is valid.
func (s *schema) accept(a address, e entry, layer overrides, r *report) bool {
	subject := strings.Trim(quote(e.path.String()), `"`)
	if e.at().variable != "" {
		subject = a.String()
	}
	first, repeated := layer[a]
	if repeated && first.merges < e.merges {
		return true
	}
	if e.shape == scalar && !a.key.is(secret) {
		subject += " = " + quote(e.value)
	}
	ok := !repeated || first.merges > e.merges
	if !ok {
		r.add(e.at(), "%s: %s is set twice, here and at %v", subject, a.key.name, first.at)
	}

	value, err := a.key.read(e.value)
	layer[a] = override{value: value, set: true, at: e.at(), merges: e.merges}
	switch {
	case e.shape == blank:
		r.add(e.at(), "%s has no value: give it one, or remove it to use the code's", subject)
	case e.shape == tagged:
		r.add(e.at(), "%s has a YAML tag, which is not interpreted: if the value starts with !, put it in quotes", subject)
	case e.shape == nested && a.key.is(many):
		r.add(e.at(), "%s takes a list of names", subject)
	case e.shape != scalar && !a.key.is(many):
		r.add(e.at(), "%s takes one value, not a list", subject)
	case err != nil:
		r.add(e.at(), "%s: %v", subject, err)
	default:
		return ok
	}
	return false
}

// reportUnknown says why e matches no setting, and returns the members that it
// was meant for.
func (s *schema) reportUnknown(e entry, r *report) []string {
	head, p := e.path[:2], e.path[2:]
	if s.isHeading(p) {
		r.add(e.at(), "%s takes keys under it, not a value or a list%s", quote(e.path.String()), headingHint(e))
		return nil
	}
	for n := 1; n < len(p); n++ {
		if found := s.match(p[:n]); len(found) > 0 && e.at().variable == "" {
			r.add(p[n-1].at, "%v takes a value, not keys under it", found[0])
			return []string{found[0].name}
		}
	}

	// The name ends where a known key starts or, failing that, where a known name does.
	end := slices.IndexFunc(suffixes(p), func(rest path) bool { return findKey(s.keys, rest.folded()) != nil })
	known := len(p) - 1
	for known >= 0 && len(s.named(p[:known])) == 0 {
		known--
	}
	if known < 0 {
		name := p[:max(end, 1)]
		r.add(name[len(name)-1].at, "%s: no %s named %s is declared%s",
			quote(slices.Concat(head, name).String()), s.noun, quote(name.String()), s.suggestName(name))
		return nil
	}
	subject := quote(e.path.String())
	// A misspelt or misplaced token is still the token.
	if e.shape == scalar && s.section != setting.Actuator && !strings.Contains(p[known:].folded(), "token") {
		subject += " = " + quote(e.value)
	}
	r.add(e.at(), "%s: unknown key %s%s", subject, quote(p[known:].String()), s.suggestKey(p[known:]))
	return s.named(p[:known])
}

func headingHint(e entry) string {
	if strings.Contains(e.value, ":\u00a0") {
		return ": replace the no-break space (U+00A0) after the colon with a space"
	}
	if e.shape == scalar && strings.ContainsAny(e.value, ":=") {
		return `: write each as "key: value", with a space after the colon`
	}
	return ""
}

func suffixes(p path) (all []path) {
	for i := range p {
		all = append(all, p[i:])
	}
	return all
}

func (s *schema) suggestName(name path) string {
	var choices []choice
	for folded, names := range s.names {
		for _, name := range names {
			choices = append(choices, choice{name, folded})
		}
	}
	if len(choices) == 0 {
		return fmt.Sprintf(", nor any other %s", s.noun)
	}
	slices.SortFunc(choices, func(a, b choice) int { return strings.Compare(a.name, b.name) })
	return suggest(name.folded(), choices)
}

func (s *schema) suggestKey(written path) string {
	var choices []choice
	for _, k := range s.keys {
		for _, spelling := range k.spellings {
			choices = append(choices, choice{k.name, spelling})
		}
	}
	return suggest(written.folded(), choices)
}

// checkSections reports the entries that are in no section. It returns the
// variables that look like no setting at all, which may be the application's own.
func checkSections(entries []entry, schemas []*schema, r *report) (foreign []string) {
	var sections []choice
	var keys []*key
	for _, s := range schemas {
		sections = append(sections, choice{s.section, s.section})
		keys = append(keys, s.keys...)
	}
	for _, e := range entries {
		if r.full() {
			break
		}
		if len(e.path) == 1 {
			if e.shape != blank {
				r.add(e.at(), "%s takes keys under it, not a value or a list%s", root, headingHint(e))
			}
			continue
		}
		word := fold(e.path[1].text)
		if slices.Contains(sections, choice{word, word}) || isServiceLink(e) {
			continue
		}
		_, near := nearest(word, sections)
		endsInKey := slices.ContainsFunc(suffixes(e.path), func(rest path) bool { return findKey(keys, rest.folded()) != nil })
		if e.at().variable != "" && !near && !endsInKey {
			foreign = append(foreign, e.at().variable)
			continue
		}
		r.add(e.path[1].at, "unknown key %s%s", quote(e.path[:2].String()), suggest(word, sections))
	}
	return foreign
}
