package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Keys outside poolfx are the application's own, so no file is invalid for having them. But
// a lost indent, a misspelt poolfx or another library's layout puts settings there too. This
// file warns of those, and slip.go refuses an edit that moves a setting out.

// These are far beyond any setting's, and keep the search cheap in any file.
const (
	maxOutside      = 10_000 // keys
	maxOutsideWords = 12
	maxOutsideKey   = 200 // bytes
)

// noteOutside notes the paths of the values in the mapping n, other than those under poolfx.
// It follows no alias.
func (w *walker) noteOutside(above path, n *yaml.Node) {
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := pair[0], pair[1]
		if len(w.outside) == maxOutside || len(k.Value) > maxOutsideKey || len(above) == 0 && isRoot(k.Value) {
			continue
		}
		switch p := slices.Concat(above, split(k.Value, w.at(k))); {
		case len(p) > maxOutsideWords:
		case v.Kind == yaml.MappingNode:
			w.noteOutside(p, v)
		default:
			w.outside = append(w.outside, p)
		}
	}
}

// otherLayouts say where other libraries keep what belongs in a section. With no member, the
// member's name comes next in the path.
var otherLayouts = []struct{ prefix, section, member string }{
	{"spring.task.execution.shutdown", "shutdown", ""},
	{"spring.task.scheduling.shutdown", "shutdown", ""},
	{"spring.task.execution", "executors", "applicationTaskExecutor"},
	{"spring.task.scheduling", "executors", "taskScheduler"},
	{"hystrix.threadpool", "executors", ""},
	{"hystrix.command", "commands", ""},
	{"resilience4j.thread-pool-bulkhead.instances", "executors", ""},
	{"resilience4j.bulkhead.instances", "commands", ""},
	{"resilience4j.circuitbreaker.instances", "commands", ""},
	{"resilience4j.timelimiter.instances", "commands", ""},
}

// outsideWarnings names the right key for each path that was meant as a setting, unless that
// key is set too. A message has only known words, since any other may be a secret.
func outsideWarnings(outside []path, schemas []*schema, set overrides) (found []note) {
	byName := make(map[string]*schema)
	for _, s := range schemas {
		byName[s.section] = s
	}
	for _, p := range outside {
		if advice := adviceFor(p, byName, set); advice != "" && len(found) < maxMistakes {
			found = append(found, note{p[len(p)-1].at, "a key outside poolfx has no effect: " + advice})
		}
	}
	return found
}

// adviceFor says where p belongs, or returns "" if it does not look like a setting.
func adviceFor(p path, schemas map[string]*schema, set overrides) string {
	for _, layout := range otherLayouts {
		n := strings.Count(layout.prefix, ".") + 1
		if s := schemas[layout.section]; s != nil && len(p) > n && p[:n].folded() == fold(layout.prefix) {
			if layout.member != "" {
				return s.adviceFor(slices.Concat(split(layout.member, p[0].at), p[n:]), set)
			}
			return s.adviceFor(p[n:], set)
		}
	}
	// A section that has lost its indent takes those after it along, as its own keys.
	for i, w := range p {
		if s := schemas[w.folded]; s != nil && (i == 0 || schemas[p[0].folded] != nil || isTypo(p[i-1].folded, root)) {
			if advice := s.adviceFor(p[i+1:], set); advice != "" {
				return advice
			}
		}
	}
	return ""
}

// adviceFor says where p belongs, if it is one of the section's settings or starts with a member's name.
func (s *schema) adviceFor(p path, set overrides) string {
	if meanings := s.match(p); len(meanings) > 0 {
		a := meanings[0]
		if set[a].set {
			return ""
		}
		name := a.key.Name
		for alias := range a.key.Convert { // the value would not fit the key's own name
			if strings.HasSuffix(p.folded(), fold(alias)) {
				name = alias
			}
		}
		return fmt.Sprintf("write this one as %s.%s", a.heading(), name)
	}
	for n := len(p); n > 0; n-- {
		if members := s.membersNamed(p[:n]); len(members) > 0 {
			advice := "put this one under " + address{section: s.section, member: members[0]}.heading()
			if hint := s.hintFor(p[n:]); strings.HasPrefix(hint, "use ") {
				advice += ", and " + hint
			}
			return advice
		}
	}
	return ""
}
