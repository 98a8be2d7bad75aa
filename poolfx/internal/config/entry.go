package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/threadpool/threadpool/internal/setting"
)

// root is the first word of every path.
const root = "poolfx"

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

// sameSource reports whether both places are in the file, both in the environment, or both in the code.
func (p place) sameSource(other place) bool { return p.origin().Source == other.origin().Source }

// origin is zero, which means the code, for the zero place.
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
	text, folded string
	separator    string // what comes after it
	at           place
	stray        bool // it may be a piece of the token: see secret.go
}

type path []word

// split returns the words of a key in the file.
func split(key string, at place) (p path) {
	for text := range strings.SplitSeq(key, ".") {
		p = append(p, word{text: text, folded: fold(text), separator: ".", at: at})
	}
	return p
}

func isRoot(key string) bool {
	first, _, _ := strings.Cut(key, ".")
	return fold(first) == root
}

// inFile reports whether p comes from the file, rather than from a variable.
func (p path) inFile() bool { return len(p) > 0 && p[0].at.variable == "" }

func (p path) String() string {
	var text strings.Builder
	for i, w := range p {
		if i > 0 {
			text.WriteString(p[i-1].separator)
		}
		text.WriteString(w.text)
	}
	return text.String()
}

// spells reports whether p is a name exactly as the code has it. That counts only before a dot:
// a variable with underscores has no choice of spelling.
func (p path) spells(name string) bool {
	return len(p) > 0 && p[len(p)-1].separator == "." && p.String() == name
}

func (p path) folded() string {
	size := 0
	for _, w := range p {
		size += len(w.folded)
	}
	var folded strings.Builder
	folded.Grow(size)
	for _, w := range p {
		folded.WriteString(w.folded)
	}
	return folded.String()
}

// fold drops case and separators, so that core-size, coreSize and CORE_SIZE
// are the same.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("-_./:[]\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, s)
}

// An entry is a value as it was written, not yet matched to a setting.
type entry struct {
	path   path // starts with root
	value  string
	shape  shape
	braces bool // it is blank because it is {}
	merges int  // how many YAML merge keys brought it here; the fewest wins
}

// A shape is the sort of thing that an entry has for a value.
type shape int

const (
	scalar   shape = iota // one text
	blank                 // nothing, null or {}
	sequence              // a list of scalars; value has them with commas between
	nested                // a list of more than scalars
	tagged                // it has a YAML tag of the application's own
)

func (e entry) at() place { return e.path[len(e.path)-1].at }

func setsValues(entries []entry) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.shape != blank })
}
