package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// profileKeys make Spring skip a document, unless a profile or a platform is active.
// There are no profiles here, so such a document always applies.
var profileKeys = []struct{ name, folded string }{
	{"spring.config.activate.on-profile", "springconfigactivateonprofile"},
	{"spring.config.activate.on-cloud-platform", "springconfigactivateoncloudplatform"},
	{"spring.profiles", "springprofiles"},
	{"on-profile", "onprofile"},
}

// findProfile notes each of profileKeys in a document. n is a mapping in it, and
// above is the folded path that leads there.
func (w *walker) findProfile(above string, n *yaml.Node) {
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := target(pair[0]), target(pair[1])
		if !w.visit(k) {
			return
		}
		here, leadsOn := above+fold(k.Value), false
		for _, key := range profileKeys {
			leadsOn = leadsOn || here != above && strings.HasPrefix(key.folded, here)
			if here == key.folded && v.Kind != yaml.MappingNode && !isNull(v) && len(w.profiles) < maxMistakes {
				w.profiles = append(w.profiles, note{w.at(pair[0]),
					key.name + " has no effect: poolfx has no profiles, so this document's settings always apply; give each profile its own file"})
			}
		}
		if leadsOn && v.Kind == yaml.MappingNode {
			w.findProfile(here, v)
		}
	}
}
