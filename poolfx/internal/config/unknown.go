package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reportUnknown says why e matches none of the section's settings, and returns
// the members that it was meant for.
func (s *schema) reportUnknown(e entry, r *report) []string {
	head, p := e.path[:2], e.path[2:]
	if s.isHeading(p) {
		s.reportValueAtHeading(e, r)
		return nil
	}
	// If p starts with a member's name, the key is what is wrong.
	for n := len(p) - 1; n >= 0; n-- {
		if members := s.membersNamed(p[:n]); len(members) > 0 {
			s.reportUnknownKey(e, len(head)+n, members[0], r)
			return members
		}
	}

	switch name := p[:max(s.keyStart(p), 1)]; {
	case s.keyStart(p) == 0:
		r.add(e.at(), "%s: the %s's name is missing: write %s", r.quotePath(e.path), s.noun, s.layout())
	case name[len(name)-1].stray:
		reportStray(e, r)
	default:
		r.add(name[len(name)-1].at, "%s: no %s named %s is declared%s",
			r.quotePath(slices.Concat(head, name)), s.noun, r.quotePath(name), s.suggestMember(name))
	}
	return nil
}

// reportUnknownKey is for an entry whose path is known as far as the index start.
func (s *schema) reportUnknownKey(e entry, start int, member string, r *report) {
	key := e.path[start:]
	advice := s.hintFor(key)
	for n := 1; n < len(key) && advice == "" && e.path.inFile(); n++ {
		if known := s.keys[key[:n].folded()]; known != nil {
			r.add(key[n-1].at, "%v takes a value, not keys under it", address{s.section, member, known})
			return
		}
	}
	// Next to the token's key, a word alone on a line may be the token's second half.
	if key[len(key)-1].stray || e.shape == blank && e.path.inFile() && s.hasSecret() {
		reportStray(e, r)
		return
	}

	// The value of any other unknown key could be the token, misspelt or misplaced.
	_, misspelt := nearest(key.folded(), s.choices)
	subject := r.quotePath(e.path)
	if e.shape == scalar && (misspelt || advice != "") && !s.hasSecret() {
		subject += " = " + r.quote(e.value)
	}
	switch list, indexed := cutIndex(key); {
	case advice != "":
		advice = "; " + advice
	case indexed && s.keys[list] != nil:
		advice = fmt.Sprintf("; a key takes no index: give %q its whole value", s.keys[list].Name)
	default:
		advice = suggest(key.folded(), s.choices, len(s.choices))
	}
	r.add(e.at(), "%s: unknown key %s%s", subject, r.quotePath(key), advice)
}

// hintFor returns the advice for the longest end of key that has any.
func (s *schema) hintFor(key path) string {
	for i := range key {
		if advice := s.hints[key[i:].folded()]; advice != "" {
			return advice
		}
	}
	return ""
}

func reportStray(e entry, r *report) {
	r.add(e.at(), `an unknown key, not shown because it may be part of the token: `+
		`write each setting as "key: value", with a space after the colon, and put quotes around a value that has a comma`)
}

func (s *schema) reportValueAtHeading(e entry, r *report) {
	hint := valueAtHeadingHint(e)
	if hint == "" && s.noun != "" && len(e.path) == 2 {
		hint = ": write " + s.layout()
	}
	// The path has only known words.
	r.add(e.at(), "%q takes keys under it, not a value or a list%s", clip(e.path.String(), 120), hint)
}

func valueAtHeadingHint(e entry) string {
	if e.shape == scalar && strings.ContainsAny(e.value, ":=") {
		return `: write each as "key: value", with a space after the colon`
	}
	return ""
}

// layout returns the form of the section's paths.
func (s *schema) layout() string {
	if s.noun == "" {
		return root + "." + s.section + ".<key>"
	}
	return root + "." + s.section + ".<name>.<key>"
}

func (s *schema) hasSecret() bool {
	for _, known := range s.keys {
		if known.Secret {
			return true
		}
	}
	return false
}

// keyStart returns the index from which the rest of p is a key, or -1.
func (s *schema) keyStart(p path) int {
	for i := range p {
		if s.keys[p[i:].folded()] != nil {
			return i
		}
	}
	return -1
}

func (s *schema) suggestMember(written path) string {
	const mostToList = 12
	var choices []choice
	for folded, names := range s.members {
		for _, name := range names {
			choices = append(choices, choice{name, folded})
		}
	}
	if len(choices) == 0 {
		return fmt.Sprintf(", nor any other %s", s.noun)
	}
	return suggest(written.folded(), choices, mostToList)
}

var index = regexp.MustCompile(`^([^\[]+)\[.*\]$`)

// cutIndex returns the folded name before an index such as the [0] of executors[0].
func cutIndex(p path) (folded string, found bool) {
	if match := index.FindStringSubmatch(clip(p.String(), 120)); match != nil {
		return fold(match[1]), true
	}
	return "", false
}

// reportUnknownSections reports the entries that are in no section. It spares and
// returns the variables that look like no setting at all, since they may be the
// application's own.
func reportUnknownSections(source []entry, schemas []*schema, r *report) (foreign []place) {
	var sections []choice
	byName := make(map[string]*schema)
	for _, s := range schemas {
		sections, byName[s.section] = append(sections, choice{s.section, s.section}), s
	}
	for _, e := range source {
		if r.full() {
			break
		}
		if len(e.path) == 1 {
			if e.shape != blank {
				r.add(e.at(), "%s takes keys under it, not a value or a list%s", root, valueAtHeadingHint(e))
			}
			continue
		}
		section := e.path[1]
		if byName[section.folded] != nil || isServiceLink(e) {
			continue
		}
		_, nearSection := nearest(section.folded, sections)
		endsInKey := func(s *schema) bool { return s.keyStart(e.path) >= 0 }
		switch list, indexed := cutIndex(e.path[1:2]); {
		case !e.path.inFile() && !nearSection && !slices.ContainsFunc(schemas, endsInKey):
			foreign = append(foreign, e.at())
		case section.stray:
			reportStray(e, r)
		case indexed && byName[list] != nil:
			r.add(section.at, "%s: a key takes no index: write %s", r.quotePath(e.path[:2]), byName[list].layout())
		default:
			advice := suggest(section.folded, sections, len(sections))
			if right := adviceFor(e.path[1:], byName, nil); right != "" { // another library's layout
				advice = "; " + right
			}
			r.add(section.at, "unknown key %s%s", r.quotePath(e.path[:2]), advice)
		}
	}
	return foreign
}
