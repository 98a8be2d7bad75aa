package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// conditions are the keys that make Spring skip a document, unless a profile or a platform
// is active. There are no profiles here, so such a document may not have settings.
var conditions = []struct {
	name   string
	folded *regexp.Regexp // digits are an index, as in spring.profiles[0]
}{
	{"spring.config.activate.on-profile", regexp.MustCompile(`^springconfigactivateonprofile\d*$`)},
	{"spring.config.activate.on-cloud-platform", regexp.MustCompile(`^springconfigactivateoncloudplatform$`)},
	{"spring.config.activate", regexp.MustCompile(`^springconfigactivate.`)},
	{"spring.profiles", regexp.MustCompile(`^springprofiles\d*$`)},
	{"on-profile", regexp.MustCompile(`^onprofile\d*$`)},
}

// refuseConditions reports each of the conditions in a document. n is a mapping in it, and
// above is the folded path that leads there.
func (w *walker) refuseConditions(above string, n *yaml.Node, seen map[*yaml.Node]bool) {
	if seen[n] { // an alias contains itself
		return
	}
	seen[n] = true
	defer delete(seen, n)
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := target(pair[0]), target(pair[1])
		if !w.visit(k) {
			return
		}
		switch here := above + fold(k.Value); {
		case k.ShortTag() == "!!merge":
			for _, base := range mergedIn(v) {
				if w.visit(base) && target(base).Kind == yaml.MappingNode {
					w.refuseConditions(above, target(base), seen)
				}
			}
		case v.Kind == yaml.MappingNode && here != above && strings.HasPrefix("springconfigactivate", here):
			w.refuseConditions(here, v, seen)
		case v.Kind == yaml.MappingNode && here == "springprofiles": // its keys, such as active, are no conditions
		case !isNull(v) && (v.Value != "" || len(v.Content) > 0):
			w.refuseCondition(here, w.at(pair[0]))
		}
	}
}

func (w *walker) refuseCondition(folded string, at place) {
	for _, c := range conditions {
		if c.folded.MatchString(folded) {
			w.report.add(at, "%s marks a document that has settings under poolfx, but poolfx has no profiles, so they would always apply: "+
				"give each profile its own file, or use placeholders such as ${POOL_SIZE:8}", c.name)
			return
		}
	}
}
