package config

import (
	"fmt"
	"slices"
	"strings"
)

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

// nearest also reports whether the best choice is within a typing mistake or two.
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

// distance is Levenshtein's.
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
