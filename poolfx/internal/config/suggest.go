package config

import (
	"fmt"
	"slices"
	"strings"
)

// A choice is one folded spelling of a name that exists.
type choice struct{ name, folded string }

// suggest returns the end of a message: the choice that was mistyped, or else all
// of them if there are no more than most.
func suggest(folded string, choices []choice, most int) string {
	if name, found := nearest(folded, choices); found {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	if len(choices) > most {
		return ""
	}
	var names []string
	for _, c := range choices {
		names = append(names, c.name)
	}
	slices.Sort(names)
	return "; use one of: " + strings.Join(slices.Compact(names), ", ")
}

// nearest returns the name of which folded is a mistyping, if there is exactly one.
func nearest(folded string, choices []choice) (name string, found bool) {
	for _, c := range choices {
		if !isTypo(folded, c.folded) {
			continue
		}
		if found && c.name != name {
			return "", false
		}
		name, found = c.name, true
	}
	return name, found
}

// isTypo reports whether a and b differ by one wrong letter, by two letters that are
// swapped, or by up to two adjacent letters that one of them lacks. Anything more
// lenient takes one word for another, such as min for max.
func isTypo(a, b string) bool {
	shorter := min(len(a), len(b))
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	switch {
	case shorter < 3:
		return false
	case a == "" || b == "":
		return len(a)+len(b) <= 2
	case len(a) == 2 && len(b) == 2:
		return a[0] == b[1] && a[1] == b[0]
	}
	return len(a) == 1 && len(b) == 1
}
