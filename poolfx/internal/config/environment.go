package config

import (
	"regexp"
	"slices"
	"strings"
)

// serviceLink matches what Kubernetes injects for a service whose name starts
// with poolfx, such as poolfx-actuator.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)

// variables returns the POOLFX_ variables among environ, in order of name.
func variables(environ []string) (entries []entry) {
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(pair, "=")
		if !strings.HasPrefix(strings.ToLower(name), root+"_") {
			continue
		}
		e := entry{path: split(name, "_", place{variable: name}), value: value}
		e.path = slices.DeleteFunc(e.path, func(w word) bool { return w.text == "" }) // POOLFX__SHUTDOWN__...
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
