package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// A note is a mistake or a warning, and the place that it is about.
type note struct {
	at      place
	message string
}

// plainVariable matches a name that cannot have a value stuck to it.
var plainVariable = regexp.MustCompile(`^\w*$`)

// shown hides what follows in a variable that a line such as "POOLFX_ACTUATOR_TOKEN: abc=" made.
func (p place) shown() string {
	if plainVariable.MatchString(p.variable) {
		return p.String()
	}
	return secrets{}.hide(p.variable)
}

func (n note) String() string { return n.at.shown() + ": " + n.message }

// sortNotes puts the file's notes in order, and then the environment's.
func sortNotes(notes []note) {
	slices.SortStableFunc(notes, func(a, b note) int {
		return cmp.Or(cmp.Compare(a.at.variable, b.at.variable), cmp.Compare(a.at.line, b.at.line))
	})
}

// A report collects mistakes, so that the user sees them all at once.
type report struct {
	secrets
	mistakes []note
	found    int // mistakes with their repeats, of which aliases can make any number
}

// maxMistakes bounds both the message and the work of finding suggestions.
const maxMistakes = 100

func (r *report) empty() bool { return len(r.mistakes) == 0 }
func (r *report) full() bool  { return len(r.mistakes) >= maxMistakes || r.found >= 10*maxMistakes }

func (r *report) add(at place, format string, args ...any) {
	if r.full() {
		return
	}
	r.found++
	if m := (note{at, fmt.Sprintf(format, args...)}); !slices.Contains(r.mistakes, m) {
		r.mistakes = append(r.mistakes, m)
	}
}

// err lists the mistakes, one a line.
func (r *report) err() error {
	sortNotes(r.mistakes)
	var lines []error
	for _, m := range r.mistakes {
		lines = append(lines, errors.New(m.String()))
	}
	if r.full() {
		lines = append(lines, fmt.Errorf("stopped after %d mistakes", len(r.mistakes)))
	}
	return errors.Join(lines...)
}
