package config

import (
	"fmt"
	"slices"
	"strings"
)

// reportUnknown says why e matches none of the section's settings, and returns
// the members that it was meant for.
func (s *schema) reportUnknown(e entry, r *report) []string {
	head, p := e.path[:2], e.path[2:]
	if s.isHeading(p) {
		reportValueAtHeading(quote(e.path.String()), e, r)
		return nil
	}
	for n := 1; n < len(p); n++ {
		if found := s.match(p[:n]); len(found) > 0 && p.inFile() {
			r.add(p[n-1].at, "%v takes a value, not keys under it", found[0])
			return []string{found[0].member}
		}
	}

	// If p starts with a member's name, the key is what is wrong.
	for n := len(p) - 1; n >= 0; n-- {
		if members := s.membersNamed(p[:n]); len(members) > 0 {
			key, subject := p[n:], quote(e.path.String())
			if e.shape == scalar && !s.mayBeSecret(key) {
				subject += " = " + quote(e.value)
			}
			r.add(e.at(), "%s: unknown key %s%s", subject, quote(key.String()), suggest(key.folded(), s.choices))
			return members
		}
	}
	name := p[:max(s.keyStart(p), 1)]
	r.add(name[len(name)-1].at, "%s: no %s named %s is declared%s",
		quote(slices.Concat(head, name).String()), s.noun, quote(name.String()), s.suggestMember(name))
	return nil
}

func reportValueAtHeading(subject string, e entry, r *report) {
	hint := ""
	if e.shape == scalar && strings.ContainsAny(e.value, ":=") {
		hint = `: write each as "key: value", with a space after the colon`
	}
	r.add(e.at(), "%s takes keys under it, not a value or a list%s", subject, hint)
}

// mayBeSecret reports whether an unknown key could be the token's, either
// misspelt in the token's own section or misplaced in another.
func (s *schema) mayBeSecret(key path) bool {
	for _, known := range s.keys {
		if known.Secret {
			return true
		}
	}
	return strings.Contains(key.folded(), "token")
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
	var choices []choice
	for folded, names := range s.members {
		for _, name := range names {
			choices = append(choices, choice{name, folded})
		}
	}
	if len(choices) == 0 {
		return fmt.Sprintf(", nor any other %s", s.noun)
	}
	slices.SortFunc(choices, func(a, b choice) int { return strings.Compare(a.name, b.name) })
	return suggest(written.folded(), choices)
}

// reportUnknownSections reports the entries that are in no section. It spares and
// returns the variables that look like no setting at all, since they may be the
// application's own.
func reportUnknownSections(source []entry, schemas []*schema, r *report) (foreign []string) {
	var sections []choice
	for _, s := range schemas {
		sections = append(sections, choice{s.section, s.section})
	}
	for _, e := range source {
		if r.full() {
			break
		}
		if len(e.path) == 1 {
			if e.shape != blank {
				reportValueAtHeading(root, e, r)
			}
			continue
		}
		section := fold(e.path[1].text)
		if slices.Contains(sections, choice{section, section}) || isServiceLink(e) {
			continue
		}
		_, nearSection := nearest(section, sections)
		endsInKey := slices.ContainsFunc(schemas, func(s *schema) bool { return s.keyStart(e.path) >= 0 })
		if !e.path.inFile() && !nearSection && !endsInKey {
			foreign = append(foreign, e.at().variable)
			continue
		}
		r.add(e.path[1].at, "unknown key %s%s", quote(e.path[:2].String()), suggest(section, sections))
	}
	return foreign
}

// A choice is one folded spelling of a name that exists.
type choice struct{ name, folded string }

// suggest returns the end of a message: the choice that was probably meant, or
// else all of them if they are few.
func suggest(folded string, choices []choice) string {
	const mostToList = 12
	var names []string
	for _, c := range choices {
		names = append(names, c.name)
	}
	names = slices.Compact(names)
	best, near := nearest(folded, choices)
	if near || len(names) > mostToList {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return "; use one of: " + strings.Join(names, ", ")
}

// nearest returns the closest choice, and whether it is within a typing mistake or two.
func nearest(folded string, choices []choice) (best string, near bool) {
	written := []rune(clip(folded))
	least := -1
	for _, c := range choices {
		if d := distance(written, []rune(c.folded)); least < 0 || d < least {
			best, least = c.name, d
		}
	}
	return best, least >= 0 && least <= max(2, len(written)/3)
}

// distance is the fewest letters to insert, delete or replace that turn a into b.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			substitute := diagonal
			if a[i] != b[j] {
				substitute++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitute, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
