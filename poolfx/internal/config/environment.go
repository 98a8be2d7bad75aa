package config

import (
	"regexp"
	"slices"
	"strings"
)

// serviceLink matches what Kubernetes injects for a service whose name starts
// with poolfx, such as poolfx-actuator.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)

// variableWord matches a word of a variable's name, and the separators after it.
var variableWord = regexp.MustCompile(`([^_.-]+)([_.-]*)`)

// variables returns those among environ that have the given first word, in order of name.
func variables(environ []string, first string) (entries []entry) {
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(pair, "=")
		if end := strings.IndexAny(name, "_.-"); end < 0 || fold(name[:end]) != first {
			continue
		}
		e := entry{value: value}
		for _, match := range variableWord.FindAllStringSubmatch(name, -1) {
			e.path = append(e.path, word{text: match[1], folded: fold(match[1]), separator: match[2], at: place{variable: name}})
		}
		if strings.TrimSpace(value) == "" {
			e.shape = blank
		}
		entries = append(entries, e)
	}
	return entries
}

func isServiceLink(e entry) bool {
	name := e.at().variable
	return serviceLink.MatchString(name) || name == "POOLFX_PORT" ||
		strings.HasSuffix(name, "_PORT") && strings.Contains(e.value, "://")
}
