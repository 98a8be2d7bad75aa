package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A report collects mistakes, so that the user sees them all at once.
type report struct{ mistakes []mistake }

type mistake struct {
	at      place
	message string
}

// maxMistakes bounds both the message and the work of finding suggestions.
const maxMistakes = 100

func (r *report) empty() bool { return len(r.mistakes) == 0 }
func (r *report) full() bool  { return len(r.mistakes) >= maxMistakes }

func (r *report) add(at place, format string, args ...any) {
	if m := (mistake{at, fmt.Sprintf(format, args...)}); !r.full() && !slices.Contains(r.mistakes, m) {
		r.mistakes = append(r.mistakes, m)
	}
}

// err lists the mistakes, one a line: the file's in order, then the environment's.
func (r *report) err() error {
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int {
		return cmp.Or(cmp.Compare(a.at.variable, b.at.variable), cmp.Compare(a.at.line, b.at.line))
	})
	var lines []error
	for _, m := range r.mistakes {
		lines = append(lines, fmt.Errorf("%v: %s", m.at, m.message))
	}
	if r.full() {
		lines = append(lines, fmt.Errorf("stopped after %d mistakes", maxMistakes))
	}
	return errors.Join(lines...)
}

// A missing space or a wrong indent makes "token: x" part of another key or value.
var strayToken = regexp.MustCompile(`(?is)(token)["']?[\s\pZ:=].*`)

// hideToken cuts s off where the actuator's token may follow.
func hideToken(s string) string { return strayToken.ReplaceAllString(s, "$1...") }

// quote makes the user's text fit for a message: short, and without the token.
func quote(s string) string { return fmt.Sprintf("%q", clip(hideToken(s))) }

func clip(s string) string {
	const most = 120
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "..."
}
