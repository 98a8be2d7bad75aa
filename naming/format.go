// Package naming gives goroutines names, as a Java thread factory does for
// threads. A [Format] turns an index into a name, and [Label] puts the name on
// a goroutine, where CPU and goroutine profiles show it.
package naming

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// A Format is a validated name pattern such as "consumer-%d". The zero value
// gives the bare number.
type Format struct {
	pattern string
}

// Parse checks that pattern has exactly one number verb: %d, or %d with a
// width of up to two digits, as in %02d. A literal percent sign is written %%.
func Parse(pattern string) (Format, error) {
	if !utf8.ValidString(pattern) {
		return Format{}, fmt.Errorf("name format %q is not valid UTF-8", pattern)
	}
	numbers := 0
	for _, verb := range anyVerb.FindAllString(pattern, -1) {
		switch {
		case verb == "%%":
		case numberVerb.MatchString(verb):
			numbers++
		default:
			return Format{}, fmt.Errorf("name format %q has the verb %q: use %%d or %%02d for the number, and %%%% for a percent sign", pattern, verb)
		}
	}
	if numbers != 1 {
		return Format{}, fmt.Errorf("name format %q has %d numbers: give it exactly one %%d, as in \"worker-%%d\"", pattern, numbers)
	}
	return Format{pattern}, nil
}

var (
	anyVerb    = regexp.MustCompile(`(?s)%[-+# .0-9]*.?`)
	numberVerb = regexp.MustCompile(`^%0?[0-9]{0,2}d$`)
)

// Name returns the name with the given index.
func (f Format) Name(index int) string {
	return fmt.Sprintf(f.String(), index)
}

// String returns the pattern, in the form that [Parse] accepts.
func (f Format) String() string {
	if f.pattern == "" {
		return "%d"
	}
	return f.pattern
}
