package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/threadpool/threadpool/internal/setting"
)

// A place is a line of the file, the whole file, or a variable.
type place struct {
	file     string
	line     int
	variable string
}

func (p place) String() string {
	switch {
	case p.variable != "":
		return p.variable
	case p.line > 0:
		return fmt.Sprintf("%s:%d", p.file, p.line)
	}
	return p.file
}

func (p place) origin() setting.Origin {
	switch {
	case p.variable != "":
		return setting.Origin{Source: "environment", Detail: p.String()}
	case p.file != "":
		return setting.Origin{Source: "file", Detail: p.String()}
	}
	return setting.Origin{}
}

// A word is one step of a path: a part of a dotted key, or of a variable's name.
type word struct {
	text string
	at   place
}

type path []word

func split(s, separator string, at place) (p path) {
	for text := range strings.SplitSeq(s, separator) {
		p = append(p, word{text, at})
	}
	return p
}

func (p path) String() string {
	separator := "."
	if len(p) > 0 && p[0].at.variable != "" {
		separator = "_"
	}
	texts := make([]string, len(p))
	for i, w := range p {
		texts[i] = w.text
	}
	return strings.Join(texts, separator)
}

func (p path) folded() string { return fold(p.String()) }

// An entry is a value as it was written, not yet matched to a setting.
type entry struct {
	path   path // starts with the word for poolfx
	value  string
	shape  shape
	merges int // how many YAML merge keys brought it here; the fewest wins
}

type shape int

const (
	scalar shape = iota
	blank
	sequence // of scalars; value has them with commas between
	nested   // a list of more than scalars
	tagged   // it has a YAML tag of the application's own
)

func (e entry) at() place { return e.path[len(e.path)-1].at }

// A report collects mistakes, so that the user sees them all at once.
type report struct{ problems []problem }

type problem struct {
	at      place
	message string
}

// maxProblems bounds both the message and the work of finding suggestions.
const maxProblems = 100

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) add(at place, format string, args ...any) {
	if p := (problem{at, fmt.Sprintf(format, args...)}); !r.full() && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// err lists the problems, one a line: the file's in order, then the environment's.
func (r *report) err() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.at.variable, b.at.variable), cmp.Compare(a.at.line, b.at.line))
	})
	var lines []error
	for _, p := range r.problems {
		lines = append(lines, fmt.Errorf("%v: %s", p.at, p.message))
	}
	if r.full() {
		lines = append(lines, fmt.Errorf("stopped after %d mistakes", maxProblems))
	}
	return errors.Join(lines...)
}

// A missing space or a wrong indent makes "token: x" part of another key or value.
var strayToken = regexp.MustCompile(`(?is)(token)["']?[\s\pZ:=].*`)

// quote makes the user's text fit for a message.
func quote(s string) string {
	return fmt.Sprintf("%q", clip(strayToken.ReplaceAllString(s, "$1...")))
}

func clip(s string) string {
	const most = 120
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "..."
}
