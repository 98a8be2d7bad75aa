package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Aliases let a small file describe a huge or endless tree. So the walk has a budget,
// which pays for each node whenever it is visited, and for the whole path of each key.
const (
	maxExpanded = 16 << 20 // the budget, in bytes
	overhead    = 64       // what a node or a word costs beyond its text

	maxWords = 32      // in a path, and levels of nesting
	maxKey   = 1 << 10 // bytes
	maxPath  = 2 << 10 // bytes in a key and those above it
	maxValue = 8 << 10 // bytes
)

// YAML reads a JavaScript comment in JSON as the start of the next key. If that
// key is poolfx, the file is valid and sets nothing, so it has to be refused.
var commentedRoot = regexp.MustCompile(`(?s)^/[/*].*"` + root + `"$`)

// A parsedFile is what the walk finds in all the documents of a file.
type parsedFile struct {
	text    string
	entries []entry // the values under the key poolfx
	outside []path  // of the application's own values: see outside.go
	empty   bool    // it has nothing but comments
}

func parseFile(file, text string, r *report) parsedFile {
	tops, ok := parse(file, text, r)
	w := walker{file: file, report: r, parsedFile: parsedFile{text: text, empty: ok}}
	for _, top := range tops {
		if isNull(top) {
			continue
		}
		w.empty = false
		if top.Kind == yaml.MappingNode {
			before := len(w.entries)
			w.mapping(nil, top, 0, 0, map[string]bool{})
			if setsValues(w.entries[before:]) {
				w.refuseConditions("", top, map[*yaml.Node]bool{})
			}
			w.noteOutside(nil, top)
		} else {
			r.add(w.at(top), `the file must be YAML or JSON with keys at the top: write "key: value", not "key=value"`)
		}
		if w.ended || r.full() {
			break
		}
	}
	if w.ended {
		return parsedFile{}
	}
	return w.parsedFile
}

// A walker collects the entries of a tree of YAML nodes.
type walker struct {
	parsedFile
	file   string
	report *report
	spent  int  // of maxExpanded
	ended  bool // by a limit, which has been reported
}

func (w *walker) at(n *yaml.Node) place { return place{file: w.file, line: n.Line} }

// spend takes bytes from the budget, and reports whether the walk may go on.
func (w *walker) spend(at place, bytes int) bool {
	if w.spent += bytes; w.spent > maxExpanded {
		w.end(at, "the file has too many keys or too much text once its aliases are expanded: the limit is 16 MiB")
	}
	return !w.ended && !w.report.full()
}

func (w *walker) visit(n *yaml.Node) bool { return w.spend(w.at(n), overhead+len(n.Value)) }

func (w *walker) end(at place, reason string) {
	if !w.ended {
		w.report.add(at, "%s", reason)
	}
	w.ended = true
}

const tooDeep = "keys are nested more than 32 deep, or an alias contains itself"

// mapping walks n's own keys, and then those that it merges in with "<<". taken
// holds the keys of the mappings that n is merged into, which win.
func (w *walker) mapping(p path, n *yaml.Node, merges, depth int, taken map[string]bool) {
	if depth > maxWords {
		w.end(w.at(n), tooDeep)
		return
	}
	var merged []*yaml.Node // the value of each "<<"
	own := make(map[string]*yaml.Node)
	var commas commaWatch
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := target(pair[0]), target(pair[1])
		stray := commas.isStray(n, k, v)
		switch {
		case !w.visit(k):
			return
		case k.ShortTag() == "!!merge":
			merged = append(merged, v)
		case len(k.Value) > maxKey:
			if len(p) > 0 {
				w.report.add(w.at(pair[0]), "the key is longer than %d bytes", maxKey)
			}
		case taken[k.Value]:
		case k.Style == 0 && strings.HasSuffix(k.Value, root+`"`) && commentedRoot.MatchString(k.Value):
			w.report.add(w.at(k), "a comment starts with #: this one has become part of the key %s", root)
		case len(p) == 0 && !isRoot(k.Value): // the application's own
		case k.Kind != yaml.ScalarNode:
			w.report.add(w.at(k), "a key must be text; if this is {{ a template }}, it was not rendered")
		default:
			key := split(k.Value, w.at(pair[0]))
			for i := range key {
				key[i].stray = stray || len(p) > 0 && p[len(p)-1].stray
			}
			// A repeated value is reported later, when aliases of its key are known too.
			if first := own[k.Value]; first != nil && v.Kind != yaml.ScalarNode {
				w.report.add(w.at(k), "%s is set twice: here and on line %d", w.report.quotePath(slices.Concat(p, key)), first.Line)
			}
			own[k.Value] = k
			w.value(slices.Concat(p, key), v, merges, depth)
		}
	}
	for k := range own {
		taken[k] = true
	}
	for _, v := range merged {
		for _, base := range mergedIn(v) {
			switch {
			case !w.visit(base):
				return
			case target(base).Kind == yaml.MappingNode:
				w.mapping(p, target(base), merges+1, depth+1, taken)
			case len(p) > 0:
				w.report.add(w.at(base), `"<<" needs an alias of a mapping`)
			}
		}
	}
}

// mergedIn returns what the value of a "<<" names, which is one node or a list of them.
func mergedIn(v *yaml.Node) []*yaml.Node {
	if v.Kind == yaml.SequenceNode {
		return v.Content
	}
	return []*yaml.Node{v}
}

// value adds the entries at or below the path p, whose node is n.
func (w *walker) value(p path, n *yaml.Node, merges, depth int) {
	e := entry{path: p, value: n.Value, merges: merges}
	pathSize := 0
	for _, word := range p {
		pathSize += len(word.text)
	}
	switch {
	case !w.spend(e.at(), len(p)*overhead+pathSize+len(n.Value)):
		return
	case pathSize > maxPath:
		w.end(e.at(), "the key and those above it are longer than 2 KiB")
		return
	case len(p) > maxWords:
		w.end(e.at(), tooDeep)
		return
	case hasOwnTag(n):
		e.shape = tagged
	case n.Kind == yaml.MappingNode && len(n.Content) > 0:
		w.mapping(p, n, merges, depth+1, map[string]bool{})
		return
	case n.Kind == yaml.MappingNode, isNull(n):
		e.shape, e.braces = blank, n.Kind == yaml.MappingNode
	case n.Kind == yaml.SequenceNode:
		e.value, e.shape = w.items(n)
	}
	if len(e.value) > maxValue {
		w.report.add(e.at(), "the value of %s is longer than 8 KiB", w.report.quotePath(p))
		return
	}
	w.entries = append(w.entries, e)
}

// items returns the value and the shape of an entry for the list n.
func (w *walker) items(n *yaml.Node) (string, shape) {
	var items []string
	for _, item := range n.Content {
		if item = target(item); !w.visit(item) || item.Kind != yaml.ScalarNode || hasOwnTag(item) {
			return "", nested
		}
		items = append(items, item.Value)
	}
	return strings.Join(items, ","), sequence
}

// target returns the node that n stands for, which is n unless it is an alias.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// hasOwnTag reports whether n means something other than its text, as with
// !secret, !env or !!binary.
func hasOwnTag(n *yaml.Node) bool {
	plain := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}
	return n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plain, n.ShortTag())
}
