package config

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/threadpool/threadpool/internal/setting"
)

// An address names one setting of one member.
type address struct {
	section, member string
	key             *setting.Key
}

func (a address) String() string { return a.heading() + "." + a.key.Name }

// heading returns the path of the member.
func (a address) heading() string { return strings.TrimSuffix(root+"."+a.section+"."+a.member, ".") }

func (a address) owner() setting.Member { return setting.Member{Section: a.section, Name: a.member} }

// An override is a source's value for a setting. The zero value stands for none.
type override struct {
	value  string // in its canonical spelling
	set    bool
	at     place
	merges int  // as in its entry
	filled bool // it was written with a placeholder
}

type overrides map[address]override

// A schema says which paths exist in one section. Its methods take paths that
// start after the section's word, and compare them folded.
type schema struct {
	section string
	noun    string // as in setting.Table

	members  map[string][]string     // the members' names, by their folded form
	keys     map[string]*setting.Key // by each folded name and alias
	choices  []choice                // the same, in the table's order
	headings map[string]bool         // what comes before a dot in a key, such as "breaker"
	hints    map[string]string       // advice, by the folded name that another library uses
}

func newSchema(section, noun string, members []string, keys []*setting.Key, hints []setting.Hint) *schema {
	s := &schema{
		section: section, noun: noun,
		members: map[string][]string{}, keys: map[string]*setting.Key{}, headings: map[string]bool{}, hints: map[string]string{},
	}
	for _, hint := range hints {
		for _, name := range hint.Names {
			s.hints[fold(name)] = hint.Advice
		}
	}
	for _, name := range members {
		if name != "" {
			s.members[fold(name)] = append(s.members[fold(name)], name)
		}
	}
	for _, key := range keys {
		for _, name := range append([]string{key.Name}, key.Aliases...) {
			s.keys[fold(name)] = key
			suggested := key.Name
			if key.Convert[name] != nil { // the value would not fit the key's own name
				suggested = name
			}
			s.choices = append(s.choices, choice{suggested, fold(name)})
			if heading, _, nested := strings.Cut(name, "."); nested {
				s.headings[fold(heading)] = true
			}
		}
	}
	return s
}

// membersNamed returns the members that p could mean. A dotted path can tell
// order-pool from orderPool by spelling it exactly.
func (s *schema) membersNamed(p path) []string {
	if s.noun == "" && len(p) == 0 {
		return []string{""}
	}
	names := s.members[p.folded()]
	if len(names) > 1 && slices.ContainsFunc(names, p.spells) {
		return []string{p.String()}
	}
	return names
}

// match returns the settings that p could mean. Both a member's name and a key
// may have several words, so it tries each place to split p.
func (s *schema) match(p path) []address {
	var found, atDash []address
	for i := range p {
		key := s.keys[p[i:].folded()]
		if key == nil {
			continue
		}
		for _, member := range s.membersNamed(p[:i]) {
			switch a := (address{s.section, member, key}); {
			case p[:i].spells(member):
				return []address{a}
			case i > 0 && p[i-1].separator == "-":
				atDash = append(atDash, a)
			case !slices.Contains(found, a):
				found = append(found, a)
			}
		}
	}
	if len(found) == 0 { // in a variable, a dash is more likely to be within a name than to end it
		return slices.Compact(atDash)
	}
	return found
}

// isHeading reports whether keys go under p: it is the section, a member, or a
// member's heading.
func (s *schema) isHeading(p path) bool {
	for i := range len(p) + 1 {
		if rest := p[i:].folded(); (rest == "" || s.headings[rest]) && len(s.membersNamed(p[:i])) > 0 {
			return true
		}
	}
	return len(p) == 0
}

// overridesIn returns what one source sets in the section, and reports its
// mistakes. faulty has the members that the mistakes were meant for.
func (s *schema) overridesIn(source []entry, env environment, r *report) (found overrides, faulty map[string]bool) {
	found, faulty = make(overrides), make(map[string]bool)
	for _, e := range source {
		if r.full() {
			break
		}
		if len(e.path) < 2 || e.path[1].folded != s.section {
			continue
		}
		switch meanings := s.match(e.path[2:]); {
		case len(meanings) == 0 && (isServiceLink(e) || e.shape == blank && s.isHeading(e.path[2:])):
		case len(meanings) == 0:
			for _, member := range s.reportUnknown(e, r) {
				faulty[member] = true
			}
		case len(meanings) > 1:
			r.add(e.at(), "%s could mean %v or %v: %s", r.quotePath(e.path), meanings[0], meanings[1], howToTellApart(e, meanings))
		case !found.add(meanings[0], e, env, r):
			faulty[meanings[0].member] = true
		}
	}
	return found, faulty
}

func howToTellApart(e entry, meanings []address) string {
	switch {
	case e.path.inFile():
		return "spell the name as the code does"
	case meanings[0].key == meanings[1].key:
		return "set it in the file, or rename one of them"
	}
	return "leave out the underscores inside the name and the key"
}

// add records e as the override of a. It returns false if it reports a mistake.
func (o overrides) add(a address, e entry, env environment, r *report) bool {
	earlier := o[a]
	if earlier.set && earlier.merges < e.merges {
		return true // a mapping's own key beats one that it merges in
	}
	subject := a.String()
	if e.path.inFile() {
		subject = strings.Trim(strconv.Quote(clip(e.path.String(), 120)), `"`) // it has only known words
	}
	if e.shape == scalar && !a.key.Secret {
		subject += " = " + r.quote(e.value)
	}
	repeated := earlier.set && earlier.merges == e.merges
	if repeated {
		r.add(e.at(), "%s: %s is set twice, here and at %v", subject, a.key.Name, earlier.at)
	}

	value, err := canonical(a.key, e, env)
	o[a] = override{value: value, set: true, at: e.at(), merges: e.merges, filled: hasPlaceholder(e.value)}
	switch takesList := a.key.Type == setting.TypeList; {
	case e.shape == blank:
		r.add(e.at(), "%s has no value: give it one, or remove it to use the code's", subject)
	case e.shape == tagged:
		r.add(e.at(), "%s has a YAML tag, which is not interpreted: if the value starts with !, put it in quotes", subject)
	case e.shape == nested && takesList:
		r.add(e.at(), "%s takes a list of names", subject)
	case e.shape != scalar && !takesList:
		r.add(e.at(), "%s takes one value, not a list", subject)
	case err != nil:
		r.add(e.at(), "%s: %v", subject, err)
	default:
		return !repeated
	}
	return false
}

// canonical returns the value that e gives a key.
func canonical(key *setting.Key, e entry, env environment) (string, error) {
	text, err := env.expand(e.value, key.Secret)
	if err != nil {
		return "", err
	}
	if (key.Secret || !e.path.inFile()) && isQuoted(text) {
		return "", errors.New("the value " + keptQuotes)
	}
	for alias, convert := range key.Convert {
		if strings.HasSuffix(e.path.folded(), fold(alias)) {
			text = convert(strings.TrimSpace(text))
		}
	}
	return key.Canonical(text)
}
